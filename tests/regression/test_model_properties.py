"""Seeded searches through regressions and Gibbs losses for a wrong answer or a quiet NaN."""

import re
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mpdfit as mpd
from mpdfit import gibbs
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression, fit_groups

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)
KINDS = [LinearRegression, LogisticRegression, PoissonRegression]
LOSSES = [gibbs.Squared(), gibbs.Pinball(0.8), gibbs.Huber(1), gibbs.Logistic(), gibbs.Hinge()]
X = np.random.default_rng(0).normal(size=(60, 2))
COUNTS = np.random.default_rng(1).poisson(np.exp(X[:, 0] / 2)).astype(float)
# This only shortens the fits that are found by sampling.
TOL = 0.05
REFUSALS = "must be finite|no missing|must hold counts|change its units|no rows|one class|label"

units = st.one_of(st.integers(-300, 300), st.integers(-51, 51)).map(lambda power: 10.0**power)
wild = st.one_of(st.floats(), units, st.sampled_from([0.0, 1.0, -1e49, 1e49]))


@st.composite
def tables(draw):
    """Two columns and a count, with few rows, ties, odd units and wild cells."""
    table = np.c_[X, COUNTS][: draw(st.sampled_from([1, 2, 5, 12, 60]))].copy()
    for column in table.T:
        change = draw(st.sampled_from(["none", "none", "unit", "constant", "copy", "cell"]))
        if change == "unit":
            column *= draw(units)
        elif change == "cell":
            column[draw(st.integers(0, len(column) - 1))] = draw(wild)
        elif change != "none":
            column[:] = table[:, 0] if change == "copy" else draw(wild)
    return table[:, :2], table[:, 2]


def response(model, y):
    classifies = isinstance(model, LogisticRegression) or getattr(model, "_classifies", False)
    return y > 0 if classifies else y


def attempt(call):
    """The result, or None after a refusal that names its cause."""
    try:
        return call()
    except mpd.EstimateError:
        return None
    except ValueError as error:
        if not re.search(REFUSALS, str(error)):
            raise
        return None


@pytest.mark.parametrize("kind", KINDS)
@seeded
@given(table=tables(), prior=st.sampled_from([None, "flat", mpd.priors.Normal(0, 2)]))
def test_any_table_gives_a_usable_regression_or_a_reason(kind, table, prior):
    model, (x, y) = kind(prior, tol=TOL), table
    if attempt(lambda: model.fit(x, response(model, y))):
        assert np.isfinite([*model.coef_.ravel(), np.sum(model.intercept_)]).all()
        assert 0 < getattr(model, "sd_", 1) < np.inf
        assert np.all(np.diff(model.posterior_.interval()["coef"]) >= 0)
        assert not np.isnan(model.predictive(x).logpdf(response(model, y))).any()


@pytest.mark.parametrize("kind", KINDS)
@seeded
@given(table=tables())
def test_a_wild_group_gets_a_result_or_a_status_and_spares_its_neighbour(kind, table):
    model, (x, y) = kind(), table
    keys = np.repeat([0, 1], [len(x), len(X)])
    with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
        fit = fit_groups(model, np.r_[x, X], response(model, np.r_[y, COUNTS]), by=keys)
    assert np.isfinite(fit.coef[0]).all() == fit.ok[0]
    alone = fit_groups(model, X, response(model, COUNTS), by=keys[len(x) :])
    assert_allclose(fit.coef[1], alone.coef[0], rtol=1e-9)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@seeded
@given(table=tables(), rate=st.sampled_from([1, "information"]))
def test_any_table_gives_a_usable_gibbs_posterior_or_a_reason(loss, table, rate):
    x, y = table
    model = gibbs.Model(loss)
    if post := attempt(lambda: model.fit(x, response(loss, y), rate=rate, method="rounds")):
        assert np.isfinite([*post.mean, *post.sd, post.rate, post.risk]).all()
        assert post.sd.min() > 0


@pytest.mark.parametrize("kind", KINDS)
@seeded
@given(unit=units, other=units)
def test_units_change_no_regression_that_is_not_refused(kind, unit, other):
    model, scale = kind(tol=TOL), other if kind is LinearRegression else 1
    y, keys = response(model, COUNTS), np.zeros(60)
    expected, x = model.fit(X, y).coef_.ravel(), X * [unit, 1]
    with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
        groups = fit_groups(model, x, y * scale, by=keys)
    fitted = attempt(lambda: model.fit(x, y * scale))
    if 1e-48 < min(unit, scale) <= max(unit, scale) < 1e48:
        assert fitted
        assert groups.ok[0]
    for coef in [*groups.coef[groups.ok], *([model.coef_.ravel()] if fitted else [])]:
        assert_allclose(coef * [unit, 1] / scale, expected, atol=0.02)


@pytest.mark.parametrize("unit", [1e-49, 1e49])
@pytest.mark.parametrize("loss", [*LOSSES, gibbs.ZeroOne()], ids=repr)
def test_a_gibbs_posterior_follows_the_most_extreme_units(loss, unit):
    y = response(loss, X[:, 0] + X[::-1, 1])
    scale = 1 if y.dtype == bool else 1 / unit
    plain = gibbs.Model(loss).fit(X, y)
    loss = gibbs.Huber(scale) if isinstance(loss, gibbs.Huber) else loss
    post, factors = gibbs.Model(loss).fit(X * unit, y * scale), np.array([1, unit, unit]) / scale
    assert_allclose((post.mean * factors - plain.mean) / plain.sd, 0, atol=0.2)
    assert_allclose(post.sd * factors, plain.sd, rtol=0.2)


@pytest.mark.parametrize("family", [mpd.Normal(), mpd.Gamma(), mpd.Exponential()], ids=repr)
@settings(seeded, max_examples=10)
@given(unit=units)
def test_units_change_no_log_loss_that_is_not_refused(family, unit):
    model, x = gibbs.Model(gibbs.LogLoss(family)), np.exp(X[:, 0])
    post = attempt(lambda: model.fit(x * unit, rate=1))
    assert post or not 1e-48 < unit < 1e48
    if post:
        plain = model.fit(x, rate=1)
        assert_allclose(post.mean / post.sd, plain.mean / plain.sd, rtol=0.05)
