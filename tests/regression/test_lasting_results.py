"""A result never changes, and survives a pickle."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mpdfit as mpd
from mpdfit.regression import LinearRegression, LogisticRegression, fit_groups

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(80, 2)), columns=["a", "b"])
Y, KEYS = X.a + RNG.normal(size=80), np.arange(80) % 2
LABELS = np.where(Y > 0, "up", "no")

every_copy = pytest.mark.parametrize(
    "again",
    [lambda it: it, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it, 4))],
    ids=["itself", "copied", "pickled"],
)


def assert_read_only(result, *names):
    for name in names:
        with pytest.raises(ValueError, match="read-only"):
            getattr(result, name)[0] = 0
        with pytest.raises(AttributeError):
            setattr(result, name, 0)


@every_copy
def test_a_grouped_fit(again):
    keys = KEYS.copy()
    fit = fit_groups(LinearRegression(), X, Y, by=keys)
    expected, fit = fit.predict(X, by=KEYS), again(fit)
    keys[:] = 7
    assert_read_only(fit, "coef", "intercept", "sd", "n", "n_missing", "keys")
    assert_read_only(again(fit_groups(LogisticRegression(), X, LABELS, by=KEYS)), "classes")
    assert_array_equal(fit.predict(X, by=KEYS), expected)


@every_copy
def test_a_selection_and_its_students(again):
    teacher = LogisticRegression(tol=0.01).fit(X, LABELS)
    path, distilled = mpd.select(teacher), mpd.distill(teacher, teacher, max_rows=100)
    expected = [student.predict(X) for student in (path.student(), distilled.student)]
    path, distilled, predictive = again(path), again(distilled), teacher.predictive(X)
    for model in (teacher, path.student()):
        model.classes_[:], model.coef_[:], model.feature_names_in_[:] = "x", 0, "x"
    path.names.clear()
    assert_read_only(path, "order", "discrepancy", "score", "error")
    assert path.names == ["a", "b"]
    assert_array_equal([path.student().predict(X), distilled.student.predict(X)], expected)
    assert set(again(predictive).sample(5, 0).ravel()) == {"up", "no"}


@every_copy
def test_a_decision(again):
    fit, start = mpd.Normal().fit(Y), {"q": np.zeros(1)}
    best = mpd.decide(fit, lambda w, p: p["q"], lambda a, x, w: -((a - x) ** 2), start, draws=2000)
    best = again(best)
    best.params["q"] += 100
    assert_allclose(best.params["q"], Y.mean(), atol=4 * Y.std() / np.sqrt(2000))


def test_a_simulation_that_overwrites_its_rows_does_not_mislead_the_student():
    def simulate(draws, w, rng):
        w *= 2
        return rng.normal(w[:, 0], 1e-3)

    teacher = mpd.Teacher({"_": [0]}, simulate, X)
    student = mpd.distill(teacher, LinearRegression(), max_rows=100).student
    assert_allclose(student.coef_, [2, 0], atol=0.01)
