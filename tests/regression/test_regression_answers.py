"""Regressions against closed forms, quadrature and other libraries."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import linear_model

import mpdfit as mpd
from mpdfit import priors
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression


def linear_data(n=25, p=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) * 10.0 ** (np.arange(p) % 3 - 1) + 3
    return x, 2 + (x / x.std(0)).sum(1) / p + rng.normal(size=n), np.c_[np.ones(n), x]


def coefficients(model):
    return np.r_[np.ravel(model.intercept_), model.coef_.ravel()]


@pytest.mark.parametrize("p", [3, 9])
def test_the_flat_linear_model_has_its_closed_form(p):
    x, y, design = linear_data(25, p)
    model, size = LinearRegression("flat", "observed").fit(x, y), p + 1
    best, (squares,), *_ = np.linalg.lstsq(design, y)
    np.testing.assert_allclose(coefficients(model), best, rtol=1e-10)
    assert model.sd_**2 == pytest.approx(squares * (1 + size / 25) / (25 - size - 2), rel=1e-12)
    cov = squares / (25 - size) * np.linalg.inv(design.T @ design)
    ends = np.transpose(stats.t(25 - size, best, np.sqrt(cov.diagonal())).interval(0.9))
    np.testing.assert_allclose(model.posterior_.interval(0.9)["coef"], ends[1:], rtol=1e-8)
    scales = np.sqrt(squares / (25 - size) + ((design @ cov) * design).sum(1))
    exact, predictive = stats.t(25 - size, design @ best, scales), model.predictive(x)
    np.testing.assert_allclose(predictive.logpdf(y), exact.logpdf(y), rtol=1e-9)
    np.testing.assert_allclose(predictive.ppf(0.9), exact.ppf(0.9), rtol=1e-8)
    assert stats.kstest(exact.cdf(predictive.sample(4000, 0).T)[:, 0], "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LinearRegression("flat", fit_intercept=False),
        LinearRegression(predictors="observed"),
    ],
    ids=repr,
)
def test_an_intercept_alone_gives_the_normal_estimate(model):
    y = np.array([1.3, 4.1, 2.2, 7.9, 3.0, 5.5])
    model.set_params(predictors=model.predictors if model.fit_intercept else "observed").fit(
        np.ones((6, 1)), y
    )
    assert model.predict([[1]])[0] == pytest.approx(y.mean())
    assert model.sd_**2 == pytest.approx(7 / 3 * y.var())


@pytest.mark.parametrize(
    ("n", "p", "sd"), [(25, 3, 2), (6, 2, 0.3), (25, 8, 0.01), (12, 9, 30), (300, 2, 5)]
)
def test_a_normal_prior_matches_quadrature_over_the_noise(n, p, sd):
    x, y, design = linear_data(n, p)
    variances = np.exp(np.linspace(-12, 25, 3000))
    left, values, right = np.linalg.svd(design, full_matrices=False)
    pulls, totals = left.T @ y, variances[:, None] + (sd * values) ** 2
    rest = (n - p - 1) * np.log(variances) + (y @ y - pulls @ pulls) / variances
    weights = special.softmax(-(rest + (np.log(totals) + pulls**2 / totals).sum(1)) / 2)
    shares = (sd * values) ** 2 / totals
    fitted = weights @ shares * pulls
    spread = weights @ (
        variances * (1 + shares.sum(1) / n) + ((shares * pulls - fitted) ** 2).sum(1) / n
    )
    model = LinearRegression(priors.Normal(0, sd), "observed").fit(x, y)
    np.testing.assert_allclose(coefficients(model), right.T @ (fitted / values), rtol=1e-4)
    assert model.sd_**2 == pytest.approx(spread, rel=1e-4)


@pytest.mark.parametrize(("n", "p"), [(25, 3), (12, 20)])
def test_the_learned_scale_matches_quadrature(n, p):
    x, y, _ = linear_data(n, p)
    z, centred, logs = (x - x.mean(0)) / x.std(0), y - y.mean(), np.linspace(-12, 14, 500)
    covs = np.eye(n) + z @ z.T / np.exp(logs)[:, None, None]
    solved = np.linalg.solve(covs, centred)
    levels = -np.linalg.slogdet(covs)[1] / 2 - (n - 1) / 2 * np.log(solved @ centred)
    weights = special.softmax(levels + stats.norm.logpdf(logs, np.log(p), 2))
    expected = weights / np.exp(logs) @ solved @ z / x.std(0)
    np.testing.assert_allclose(LinearRegression().fit(x, y).coef_, expected, rtol=1e-5)


def test_the_logistic_reference_case():
    x, y = np.c_[[-2, -1.1, -0.4, 0, 0.3, 0.9, 1.5, 2.2]], [0, 0, 1, 0, 0, 1, 1, 1]
    expected = np.array([-0.22636, 1.42564])
    chances = special.expit(expected[0] + expected[1] * x[:, 0])
    for tol in (1e-4, 1e-6):
        model = LogisticRegression(priors.Normal(0, 2.5), "observed", tol=tol).fit(x, y)
        regret = special.rel_entr(np.c_[1 - chances, chances], model.predict_proba(x)).sum(1).mean()
        assert regret < 2e-4
    np.testing.assert_allclose(coefficients(model), expected, atol=0.015)


@pytest.mark.parametrize("n", [12, 200])
@pytest.mark.parametrize("kind", [LogisticRegression, PoissonRegression])
def test_the_default_prior_matches_quadrature(kind, n):
    rng = np.random.default_rng(1)
    x, counts = stats.zscore(rng.normal(size=n)), kind is PoissonRegression
    y = rng.poisson(np.exp(0.5 * x)) if counts else 1.0 * (x > rng.logistic(size=n))
    axis = np.linspace(-1, 1, 301) * 50 / np.sqrt(n)
    a, b = (values.ravel() for values in np.meshgrid(axis, axis))
    logs = np.linspace(-12, 12, 200)
    slope_prior = stats.norm.pdf(
        axis[:, None], 0, np.exp(-logs / 2) + np.diff(axis)[0] / 4
    ) @ stats.norm.pdf(logs, 0 if counts else -np.log(np.pi**2 / 3), 2)
    f = a[:, None] + b[:, None] * x
    level, mean = (np.exp, np.exp) if counts else (lambda f: np.logaddexp(0, f), special.expit)
    weights = special.softmax(
        f @ y - level(f).sum(1) + np.log(slope_prior).repeat(301) - a**2 / 200
    )
    targets = weights @ mean(f)

    def loss(theta):
        return np.mean(level(theta[0] + theta[1] * x) - targets * (theta[0] + theta[1] * x))

    model = kind(predictors="observed").fit(x[:, None], y)
    assert loss(coefficients(model)) - optimize.minimize(loss, [0, 0]).fun < 2e-4
    ends = np.interp(
        [0.05, 0.95], np.cumsum(weights.reshape(301, 301).sum(1)), axis + np.diff(axis)[0] / 2
    )
    np.testing.assert_allclose(
        model.posterior_.interval(0.9)["coef"].ravel(), ends, atol=0.1 * np.ptp(ends)
    )


@pytest.mark.parametrize("n", [30, 400])
def test_three_classes_match_importance_sampling(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, 1))
    y = (x * [-1, 0, 1] + rng.gumbel(size=(n, 3))).argmax(1)
    model, design = (
        LogisticRegression(priors.Normal(0, 1), "observed").fit(x, y),
        np.c_[np.ones(n), x],
    )
    centre = linear_model.LogisticRegression(alpha=1, fit_intercept=False).fit(design, y).coef_
    noise = rng.normal(size=(20_000, 3, 2))
    draws = centre + (noise - noise.mean(1, keepdims=True)) * 3 / np.sqrt(n)
    logs = special.log_softmax(design @ draws.transpose(0, 2, 1), axis=2)
    proposal = -((draws - centre) ** 2).sum((1, 2)) * n / 18
    weights = special.softmax(
        logs[:, np.arange(n), y].sum(1) - (draws**2).sum((1, 2)) / 2 - proposal
    )
    chances = np.tensordot(weights, np.exp(logs), 1)
    assert special.rel_entr(chances, model.predictive(x).mean).sum(1).mean() < 2e-4
    student = linear_model.LogisticRegression(alpha=0, tol=1e-9).fit(
        x.repeat(3, 0), np.tile([0, 1, 2], n), chances.ravel()
    )
    assert special.rel_entr(student.predict_proba(x), model.predict_proba(x)).sum(1).mean() < 2e-4


def test_many_counts_with_exposure_give_the_maximum_likelihood():
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=(5000, 3)), rng.uniform(1, 50, 5000)
    y = rng.poisson(exposure * np.exp(x @ [0.3, -0.2, 0] - 1))
    model = PoissonRegression().fit(x, y, exposure=exposure)
    peer = linear_model.PoissonRegressor(alpha=0, tol=1e-10).fit(x, y / exposure, exposure)
    np.testing.assert_allclose(coefficients(model), coefficients(peer), atol=2e-4)
    plug_in = stats.poisson(model.predict(x[:50], exposure[:50]))
    np.testing.assert_allclose(
        model.predictive(x[:50], exposure[:50]).cdf(y[:50]), plug_in.cdf(y[:50]), atol=2e-3
    )


def test_future_rows_set_the_linear_sd():
    x, y, design = linear_data(30, 4)
    flat = LinearRegression("flat", "observed").fit(x, y)
    noise, inverse = flat.sd_**2 / (1 + 5 / 30), np.linalg.inv(design.T @ design)
    far = np.c_[np.ones(30), 3 * x]
    given = LinearRegression("flat", far[:, 1:]).fit(x, y)
    assert given.sd_**2 == pytest.approx(noise * (1 + ((far @ inverse) * far).sum(1).mean()))
    for kind in ("gaussian", "smoothed"):
        assert LinearRegression("flat", kind).fit(x, y).sd_ == pytest.approx(flat.sd_, rel=0.01)


@pytest.mark.parametrize("prior", [None, "flat"])
def test_intervals_cover_with_nearly_as_many_columns_as_rows(prior):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        x = rng.normal(size=(130, 19))
        y = x @ rng.normal(size=19) + rng.normal(size=130)
        model = LinearRegression(prior).fit(x[:30], y[:30])
        covered.append(np.mean(np.abs(y[30:] - model.predict(x[30:])) < 1.96 * model.sd_))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.01 + 3 * stats.sem(covered))


def test_separation_gives_a_moderate_slope_or_a_refusal():
    x, y = np.c_[[0, 0, 0, 0, 1, 1, 1]], [0, 1, 0, 1, 1, 1, 1]
    assert 0.2 < LogisticRegression().fit(x, y).coef_[0, 0] < 3
    for model, response in [
        (LogisticRegression("flat"), y),
        (LogisticRegression("flat"), [0, 1, 2, 1, 1, 1, 2]),
        (PoissonRegression("flat"), [1, 2, 0, 1, 0, 0, 0]),
    ]:
        with pytest.raises(mpd.EstimateError, match=r"separated.*default prior"):
            model.fit(x, response)


@pytest.mark.parametrize("prior", [None, "flat", priors.Normal(0, 10)])
def test_unscaled_predictors(prior):
    model = PoissonRegression(prior).fit(
        np.c_[[500, 1200, 2100, 3300, 4800, 6000]], [3, 5, 9, 20, 55, 130]
    )
    assert model.coef_[0] == pytest.approx(0.00068731916, rel=0.03)


@pytest.mark.parametrize("kind", [LinearRegression, PoissonRegression])
def test_redundant_columns_fit_or_are_named(kind):
    pd = pytest.importorskip("pandas")
    x, y = pd.get_dummies(list("uuvvww")), [1, 2, 4, 6, 7, 9]
    np.testing.assert_allclose(kind().fit(x, y).predict(x), np.repeat([1.5, 5, 8], 2), atol=1.2)
    with pytest.raises(mpd.EstimateError, match="column 'w' is redundant"):
        kind("flat").fit(x, y)


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, PoissonRegression])
def test_the_default_follows_the_units(kind):
    x, y, _ = linear_data(200)
    y = y if kind is LinearRegression else y > np.median(y)
    moved = x * [1e-9, 1, 1e9] + [0, 1e8, 0]
    np.testing.assert_allclose(
        kind().fit(moved, y).coef_ * [1e-9, 1, 1e9], kind().fit(x, y).coef_, rtol=1e-5
    )


def test_counts_that_say_little_do_not_explode_on_future_rows():
    x = np.random.default_rng(0).normal(size=(40, 3))
    assert PoissonRegression().fit(x, np.zeros(40)).predict(x).sum() < 0.5
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        PoissonRegression(predictors=10 * x).fit(x, np.zeros(40))
