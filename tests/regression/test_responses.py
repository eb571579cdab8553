"""Every response's predictions and draws, against NumPy and SciPy."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 17))
F = X[:, 0] + RNG.normal(size=300)
# Each model with responses, and its inverse link.
CASES = {
    "normal": (LinearRegression, F, lambda f: f),
    "poisson": (PoissonRegression, RNG.poisson(np.exp(F / 2)), np.exp),
    "binary": (LogisticRegression, F > 0, lambda f: special.expit(np.c_[-f, f])),
    "multinomial": (LogisticRegression, np.digitize(F, [-1, 1]), lambda f: special.softmax(f, 1)),
}


@pytest.fixture(
    scope="module", params=[(name, size) for name in CASES for size in (2, 17)], ids=str
)
def case(request):
    (kind, y, inverse_link), x = CASES[request.param[0]], X[:, : request.param[1]]
    return kind(tol=0.1).fit(x, y), x, inverse_link


def test_a_prediction_is_the_inverse_link_of_the_coefficients(case):
    model, x, inverse_link = case
    # Enough rows for several tasks, some of them far out.
    x = np.tile(x, (200, 1)) * np.linspace(0, 100, 60_000)[:, None]
    means = inverse_link(x @ model.coef_.T + model.intercept_)
    assert_allclose(getattr(model, "predict_proba", model.predict)(x), means, 1e-9, 1e-300)
    if hasattr(model, "classes_"):
        assert_allclose(np.exp(model.predict_log_proba(x)), means, 1e-9, 1e-300)
        assert np.isfinite(model.predict_log_proba(1e6 * x)).all()


def test_draws_have_the_predictive_mean(case):
    model, x, _ = case
    predictive = model.predictive(x[:12])
    draws = predictive.sample(20_000, 0)
    if hasattr(model, "classes_"):
        draws = draws[..., None] == model.classes_
    assert_allclose(draws.mean(axis=1), predictive.mean, rtol=0.02, atol=0.04)
    assert predictive.sample(0).shape == (12, 0)


def test_draws_do_not_depend_on_the_threads():
    models = (LinearRegression(threads=threads).fit(X, F) for threads in (1, 3))
    assert_array_equal(*(model.predictive(X).sample(1000, 0) for model in models))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_pickles_of_version_0_2_open():
    models, groups = pickle.loads(Path(__file__).with_name("models-0.2.pickle").read_bytes())
    for model, x, y, logs in models:
        assert_allclose(model.predictive(x).logpdf(y), logs)
        assert model.predictive(x).sample(3).shape == (len(x), 3)
    assert groups.status.tolist() == ["ok", "separated", "outside_support"]
