"""Powers of one variable, whose products lose the digits that a QR factorisation keeps."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import linear_model

import mpdfit as mpd
from mpdfit import priors
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression, fit_groups

YEARS = np.arange(1990.0, 2021)
# The same quartics as the powers of the years span, in columns that are nearly orthogonal.
LEGENDRE = np.polynomial.legendre.legvander((YEARS - 2005) / 15, 4)
CURVE = LEGENDRE @ [0, 0.4, -0.5, 0.6, 1]
NOISE = np.random.default_rng(0).normal(size=100)


def powers(x, degree):
    return np.vander(x, degree + 1, increasing=True)[:, 1:]


def coefficients(model):
    return np.r_[np.ravel(model.intercept_), model.coef_.ravel()]


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(100):
        yield


def least_squares(x, y):
    """The coefficients, the sum of squared residuals and the diagonal of (XᵀX)⁻¹."""
    design, y = mpmath.matrix(np.c_[np.ones(len(x)), x]), mpmath.matrix(y)
    inverse = (design.T * design) ** -1
    best = inverse * (design.T * y)
    diagonal = [inverse[j, j] for j in range(len(best))]
    squares = float(mpmath.norm(y - design * best) ** 2)
    return np.array(list(best), float), squares, np.array(diagonal, float)


STEPS, NARROW = np.arange(21.0), np.linspace(-8.8, -3.1, 82)
QUINTIC = powers(STEPS, 5)
PROBLEMS = {
    "a quartic in years": (powers(YEARS, 4), CURVE + 0.1 * NOISE[:31]),
    "fifteen years": (powers(YEARS[-15:], 4), NOISE[:15]),
    "an exact quintic": (QUINTIC, 1 + QUINTIC.sum(1)),
    "an exact quartic": (QUINTIC[:, :4], 1 + QUINTIC[:, :4].sum(1)),
    "a quintic in vast noise": (QUINTIC, 1 + QUINTIC.sum(1) + 1e7 * NOISE[:21]),
    "degree ten, off centre": (powers(NARROW, 10), np.tanh(NARROW + 6) + 0.01 * NOISE[:82]),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_least_squares_keep_their_digits(name):
    x, y = PROBLEMS[name]
    best, squares, diagonal = least_squares(x, y)
    model = LinearRegression("flat").fit(x, y)
    assert_allclose(coefficients(model), best, rtol=1e-9)
    groups = fit_groups(model, np.r_[x, x], np.r_[y, -y], by=np.repeat([0, 1], len(y)))
    assert_allclose(np.c_[groups.intercept, groups.coef], [best, -best], rtol=1e-9)
    if "exact" not in name:
        freedom = len(y) - len(best)
        reach = stats.t.ppf(0.95, freedom) * np.sqrt(squares / freedom * diagonal[1:])
        assert_allclose(np.diff(model.posterior_.interval(0.9)["coef"])[:, 0] / 2, reach, rtol=1e-4)


def test_many_weighted_rows_keep_their_digits():
    x, rng = powers(YEARS, 4), np.random.default_rng(0)
    halves = rng.integers(1, 2**20, (31, 100)) / 2**20
    y = np.round(CURVE * 64)[:, None] + np.c_[halves, -halves]
    model = LinearRegression("flat").fit(x.repeat(200, 0), y.ravel(), np.full(6200, 3))
    assert_allclose(coefficients(model), least_squares(x, np.round(CURVE * 64))[0], rtol=1e-9)


@pytest.mark.parametrize("prior", [None, priors.Normal(0, 1e12), priors.Normal(0, 100)], ids=repr)
def test_a_proper_prior_matches_quadrature_in_many_digits(prior):
    x, y = powers(YEARS, 4), CURVE + 1e-6 * NOISE[:31]
    if prior is None:
        centred = [[mpmath.mpf(cell) for cell in column] for column in x.T]
        centred = np.array(centred) - np.mean(centred, axis=1, keepdims=True)
        design, y = mpmath.matrix((centred.T / x.std(0)).tolist()), y - y.mean()
    else:
        design = mpmath.matrix(np.c_[np.ones(31), x]) * prior.sd
    left, values, _ = mpmath.svd_r(design)
    pulls = left.T * mpmath.matrix(y)
    rest = float(mpmath.norm(mpmath.matrix(y) - left * pulls) ** 2)
    left, squares = np.array(left.tolist(), float), np.array(list(values), float) ** 2
    # The default prior's t is the log of the slopes' precision, and otherwise it is ln σ².
    pulls, t = np.array(list(pulls), float), np.linspace(-80, 20, 20_001)[:, None]
    shrunk = 1 / (1 + squares / np.exp(t))
    misfit, logs = rest + shrunk @ pulls**2, np.log(shrunk).sum(1) / 2
    if prior is None:
        logs += stats.norm.logpdf(t[:, 0], np.log(4), 2) - 30 / 2 * np.log(misfit)
    else:
        logs -= (31 * t[:, 0] + misfit / np.exp(t[:, 0])) / 2
    expected = left @ (special.softmax(logs) @ (1 - shrunk) * pulls)
    assert_allclose(LinearRegression(prior).fit(x, y).predict(x), expected, atol=1e-4)
    groups = fit_groups(LinearRegression(prior), x, y, by=np.zeros(31))
    assert_allclose(groups.predict(x, by=np.zeros(31)), expected, atol=1e-4)


def counts_or_classes(kind):
    """Rows, responses, weights, and the predictor of maximum likelihood."""
    if kind is PoissonRegression:
        y, weights = np.random.default_rng(0).poisson(1e4 * np.exp(CURVE)), np.ones(31)
        peer = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10)
        rows = np.arange(31)
    else:
        rows, y = np.tile(np.arange(31), 2), np.repeat([0, 1], 31)
        weights = np.round(1e4 * special.expit(np.r_[-CURVE, CURVE]))
        peer = linear_model.LogisticRegression(alpha=0, solver="newton-cholesky", tol=1e-10)
    best = LEGENDRE @ coefficients(peer.fit(LEGENDRE[rows, 1:], y, weights))
    return powers(YEARS, 4)[rows], y, weights, best


def predictor(model):
    return powers(YEARS, 4) @ model.coef_.ravel() + model.intercept_


@pytest.mark.parametrize("prior", ["flat", priors.Normal(0, 1e12), None], ids=repr)
@pytest.mark.parametrize("kind", [LogisticRegression, PoissonRegression])
def test_many_counts_and_classes_give_the_maximum_likelihood(kind, prior):
    x, y, weights, best = counts_or_classes(kind)
    # The predictors' own sd is about 0.01, and the default prior shrinks by a part of that.
    assert_allclose(predictor(kind(prior).fit(x, y, weights)), best, atol=0.005)
    groups = fit_groups(kind(prior), x, y, by=np.zeros(len(y)), sample_weight=weights)
    assert_allclose(x[:31] @ groups.coef[0] + groups.intercept, best, atol=0.005)


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, PoissonRegression])
def test_students_keep_every_power(kind):
    linear = (*PROBLEMS["a quartic in years"], None)
    teacher = kind("flat", "observed")
    teacher.fit(*(linear if kind is LinearRegression else counts_or_classes(kind)[:3]))
    student = mpd.distill(teacher, kind(), max_rows=2000).student
    assert_allclose(predictor(student), predictor(teacher), atol=1e-3)
    assert_allclose(predictor(mpd.select(teacher).student(4)), predictor(teacher), atol=1e-3)


def test_selection_is_greedy_least_squares_among_the_powers():
    x = np.c_[powers(YEARS, 4), NOISE[:62].reshape(31, 2)]
    teacher = LinearRegression("flat", "observed").fit(x, CURVE + 0.01 * NOISE[-31:])
    path, means, chosen = mpd.select(teacher), teacher.predict(x), []
    for size in range(1, 6):
        left = {j: least_squares(x[:, [*chosen, j]], means)[1] for j in range(6) if j not in chosen}
        chosen.append(path.order[size - 1])
        assert left[chosen[-1]] == pytest.approx(min(left.values()), rel=1e-3)
        lost = np.log1p(left[chosen[-1]] / 31 / teacher.sd_**2) / 2
        assert path.discrepancy[size] == pytest.approx(lost, abs=1e-3)


@pytest.mark.parametrize("rows", [30, 20_000])
@pytest.mark.parametrize("origin", [0, 1e9])
@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, PoissonRegression])
def test_a_column_that_only_rounding_sets_apart_is_redundant(kind, origin, rows):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(origin, 1, (3, rows))
    x, y = np.c_[a, b, 0.3 * a - b / 7, c], rng.integers(2, size=rows)
    with pytest.raises(mpd.EstimateError, match="column 2 is redundant"):
        kind("flat").fit(x, y)
    with pytest.warns(mpd.FitWarning, match="singular"):
        fit_groups(kind("flat"), x, y, by=np.zeros(rows))
    assert np.abs(kind(tol=0.01).fit(x, y).coef_).max() < 2


def test_a_normal_prior_holds_the_intercept_of_timestamps():
    x, y = 1.7e9 + STEPS[:, None], 3 + NOISE[:21]
    # With the intercept within ±1, x·slope is one more intercept, and as good as flat.
    model = LinearRegression(priors.Normal(0, 1), "observed").fit(x, y)
    assert_allclose(model.predict(x), y.mean(), rtol=1e-6)
    assert model.sd_**2 == pytest.approx(22 / 18 * y.var(), rel=1e-4)
    counts = np.random.default_rng(0).poisson(50, 21)
    means = PoissonRegression(priors.Normal(0, 1)).fit(x, counts).predict(x)
    assert_allclose(means, counts.mean(), rtol=0.005)
