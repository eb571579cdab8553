"""The estimators in scikit-learn's ecosystem, and by group."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import mpdfit as mpd
from mpdfit import priors
from mpdfit.regression import (
    GammaRegression,
    LinearRegression,
    LogisticRegression,
    NegativeBinomialRegression,
    PoissonRegression,
    fit_groups,
)

KINDS = [
    LinearRegression,
    LogisticRegression,
    PoissonRegression,
    NegativeBinomialRegression,
    GammaRegression,
]
RNG = np.random.default_rng(0)
X = RNG.integers(-40, 40, (120, 2)) / 16
COUNTS = RNG.poisson(np.exp(0.4 * X[:, 0]))
COLUMNS = {"a": X[:, 0], "b": X[:, 1]}


def response(kind):
    if kind is GammaRegression:
        return COUNTS + 1
    return np.where(COUNTS > 0, "some", "none") if kind is LogisticRegression else COUNTS


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.parametrize("kind", KINDS)
def test_frames_dtypes_threads_and_pickles_change_nothing(kind):
    plain = kind(threads=1).fit(X, response(kind))
    for x, y in [
        (pd.DataFrame(COLUMNS, index=-np.arange(120)).astype("Float32"), pd.Series(response(kind))),
        (pl.DataFrame(COLUMNS), pl.Series(response(kind))),
        (X[::-1].astype(">f4"), response(kind)[::-1].tolist()),
    ]:
        model = pickle.loads(pickle.dumps(kind(threads=3).fit(x, y)))
        np.testing.assert_array_equal(model.coef_, plain.coef_)
        np.testing.assert_array_equal(
            model.posterior_.interval()["coef"], plain.posterior_.interval()["coef"]
        )
    assert model.posterior_.sample(7)["coef"].shape == (7, *model.coef_.shape)
    assert "x1" in repr(model.posterior_)


@pytest.mark.parametrize(
    "predictors",
    ["auto", "observed", "gaussian", "smoothed", X[:50]],
    ids=lambda value: str(value)[:8],
)
@pytest.mark.parametrize("kind", KINDS)
def test_every_choice_of_predictors_agrees_when_rows_are_many(kind, predictors):
    model, usual = kind(predictors=predictors).fit(X, response(kind)), kind().fit(X, response(kind))
    np.testing.assert_allclose(model.coef_, usual.coef_, atol=0.03)


def test_pipelines_and_cross_validation():
    pipeline = make_pipeline(PolynomialFeatures(2), LinearRegression())
    assert cross_val_score(pipeline, X, X[:, 0] * X[:, 1] + 0.01 * COUNTS).min() > 0.99


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LinearRegression("weak").fit(X, COUNTS), "prior must be"),
        (lambda: LinearRegression(predictors="all").fit(X, COUNTS), "predictors must be"),
        (lambda: LinearRegression(predictors=X[:, :1]).fit(X, COUNTS), "2 predictors"),
        (lambda: LinearRegression().fit(pd.DataFrame({"town": [1, "a"] * 60}), COUNTS), "'town'"),
        (
            lambda: LinearRegression().fit(pd.DataFrame({"a": [1, None]}, dtype="Int64"), [1, 2]),
            "row 1, column 0",
        ),
        (lambda: LinearRegression().fit(X, np.full(120, 0.1)), "no spread"),
        (lambda: LinearRegression("flat").fit(X, X @ [1, 2]), "no spread"),
        (
            lambda: LinearRegression().fit(X, COUNTS, np.full(120, 1 / 120)),
            "weights are frequencies",
        ),
        (lambda: LinearRegression().fit(np.ones((5, 2000)), np.arange(5)), "2001 coefficients"),
        (lambda: LogisticRegression().fit(X, ["a", None] * 60), "missing label"),
        (lambda: PoissonRegression().fit(X, COUNTS - 1), "not negative, but row"),
        (lambda: PoissonRegression().fit(X, COUNTS, exposure=0), "positive where there are events"),
        (lambda: PoissonRegression().fit(X, 0 * COUNTS, exposure=0), "no rows"),
        (lambda: PoissonRegression().fit(X, COUNTS).predictive(X, np.nan), "exposure must have no"),
        (lambda: LinearRegression().fit(X, COUNTS).predictive(X).ppf(95), "between 0 and 1"),
        (lambda: LogisticRegression().fit(X, COUNTS > 0).predictive(X).cdf(0), "no order"),
        (lambda: LinearRegression().fit(X * [1, 1e-200], COUNTS), "column 1 of X .* units"),
        (lambda: LinearRegression().fit(X, COUNTS * 1e200), r"within ±1e\+50, but row"),
        (lambda: LinearRegression().fit(COUNTS.astype("M8[D]")[:, None], COUNTS), "dates"),
        (lambda: LinearRegression(fit_intercept=2).fit(X, COUNTS), "True or False"),
        (lambda: LinearRegression(tol=None).fit(X, COUNTS), "tol must be"),
        (lambda: fit_groups(LinearRegression(), np.ones((2, 2000)), [1, 2], by=[0, 0]), "limit"),
        (lambda: fit_groups(LinearRegression(), X, COUNTS, by="a"), "each row's key"),
        (lambda: fit_groups(LogisticRegression(), X[:0], [], by=[]), "y has no labels"),
        (lambda: fit_groups(LogisticRegression(), X, COUNTS, by=COUNTS), "two labels"),
        (lambda: fit_groups(LinearRegression(), X, COUNTS, by=COUNTS[1:]), "by has 119"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_a_masked_column_of_responses_is_not_unmasked():
    with pytest.raises(ValueError, match="no missing value"):
        LinearRegression().fit(X, np.ma.masked_equal(COUNTS, 0)[:, None])


@pytest.mark.parametrize("labels", [[1, 2], ["a", "b", "c"], [1, "a"]], ids=str)
def test_a_classifiers_predictive_speaks_of_labels(labels):
    places = np.minimum(COUNTS, len(labels) - 1)
    y = [labels[place] for place in places]
    model = LogisticRegression().fit(X, y)
    predictive, order = model.predictive(X), [model.classes_.tolist().index(own) for own in labels]
    chances = predictive.mean[:, order]
    np.testing.assert_allclose(predictive.logpdf(y), np.log(chances[np.arange(120), places]))
    draws = predictive.sample(4000, 0)
    for label, chance in zip(labels, chances.T, strict=True):
        np.testing.assert_allclose((draws == label).mean(axis=1), chance, atol=0.04)


def test_results_outlive_changes_to_the_callers_objects():
    x, model = X.copy(), LinearRegression().fit(X, COUNTS)
    predictive, path, expected = model.predictive(x), mpd.select(model), model.predict(X)
    x *= 0
    with pytest.raises(mpd.EstimateError, match="column 2 is redundant"):
        model.set_params(prior="flat", fit_intercept=False).fit(np.c_[X, X], COUNTS)
    with pytest.raises(NotFittedError):
        model.predict(np.c_[X, X])
    np.testing.assert_allclose(predictive.mean, expected)
    np.testing.assert_allclose(path.student(2).predict(X), expected)


@pytest.mark.parametrize("prior", [None, "flat", priors.Normal(0, 2)])
@pytest.mark.parametrize("kind", KINDS)
def test_each_group_equals_its_own_fit(kind, prior):
    keys, y, weights = np.tile(["b", "a"], 60), response(kind), np.arange(120) % 5
    extra = {"exposure": 1 + np.arange(120) % 3} if kind._counts else {}
    fit = fit_groups(kind(prior, "observed"), X, y, by=keys, sample_weight=weights, **extra)
    assert fit.keys.tolist() == ["b", "a"]
    for place, rows in enumerate((keys == "b", keys == "a")):
        own = kind(prior, "observed").fit(
            X[rows], y[rows], weights[rows], *(each[rows] for each in extra.values())
        )
        np.testing.assert_allclose(
            fit.coef[place], own.coef_.ravel(), atol=1e-9 if kind is LinearRegression else 0.01
        )
        expected = own.predict_proba(X)[:, 1] if kind is LogisticRegression else own.predict(X)
        np.testing.assert_allclose(fit.predict(X, by=keys)[rows], expected[rows], atol=0.02)
        if kind is LinearRegression:
            assert fit.sd[place] == pytest.approx(own.sd_)


def test_groups_without_an_estimate_get_a_status():
    keys, x, y = (
        np.r_[[0] * 50, [1] * 2, [2] * 18, [3] * 25, [4] * 25],
        X.copy(),
        COUNTS.astype(float),
    )
    x[0, 0], y[52:70], x[70:95, 1], x[100, 0] = np.nan, 4, 2 * x[70:95, 0], np.inf
    with pytest.warns(mpd.FitWarning, match="4 of 5 groups.*The first is 1: too few"):
        fit = fit_groups(LinearRegression("flat"), x, y, by=keys)
    assert fit.status.tolist() == ["ok", "too_few", "no_spread", "singular", "outside_support"]
    assert (fit.n[0], fit.n_missing[0]) == (49, 1)
    np.testing.assert_allclose(fit.coef[0], LinearRegression("flat").fit(x[1:50], y[1:50]).coef_)
    assert np.isnan(fit.coef[1:]).all()
    with pytest.raises(KeyError, match="9 was not in the fit"):
        fit.predict(X[:1], by=[9])
