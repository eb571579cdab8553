"""Estimates against the paper, closed forms and independent quadrature."""

import mpmath
import numpy as np
import pytest
from battery import assert_same
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import mpdfit as mpd
from mpdfit import priors

X = np.array([1.3, 4.1, 2.2, 7.9, 3.0])
COUNTS = np.array([0, 3, 1, 4, 2])


def test_the_papers_exponential_example():
    assert mpd.Exponential().fit([1, 2, 5]).params == {"rate": 2 / 8}
    assert mpd.Exponential().fit([1, 2, 5], method="map").params == {"rate": 2 / 8}


def test_the_papers_normal_example():
    fit = mpd.Normal().fit([1, 2, 3, 4, 5])
    assert fit.params["mean"] == 3
    assert fit.params["sd"] ** 2 == pytest.approx(6 / 2 * 2, rel=1e-15)
    assert_allclose(fit.predictive.logpdf(X), stats.t(4, 3, np.sqrt(6 / 4 * 2)).logpdf(X))


@pytest.mark.parametrize(
    ("family", "x", "options", "mpd_value", "map_value"),
    [
        (mpd.Poisson(), COUNTS, {}, 10.5 / 5, 9.5 / 5),
        (mpd.Poisson(), COUNTS, {"exposure": X}, 10.5 / 18.5, 9.5 / 18.5),
        (mpd.Poisson(), [0, 0], {}, 0.25, 0),
        (mpd.Poisson(priors.Gamma(2, 3)), COUNTS, {}, 12 / 8, 11 / 8),
        (mpd.Exponential({"rate": priors.Gamma(2, 1.5)}), X, {}, 6 / 20, 6 / 20),
        (mpd.Bernoulli(), [True, False, False], {}, 1.5 / 4, 0.5 / 2),
        (mpd.Bernoulli(), [1, 1], {}, 2.5 / 3, 1),
        (mpd.Binomial(), COUNTS, {"trials": [1, 4, 5, 4, 6]}, 10.5 / 21, 9.5 / 19),
        (mpd.Binomial(priors.Beta(2, 3)), COUNTS, {"trials": 5}, 12 / 30, 11 / 28),
        (mpd.Geometric(), COUNTS, {}, 1 / (1 + 10.5 / 4), 4 / 13.5),
        (mpd.Geometric(priors.Beta(2, 3)), COUNTS, {}, 6 / 19, 6 / 18),
        (
            mpd.Categorical(),
            list("babcb"),
            {},
            np.array([1.5, 3.5, 1.5]) / 6.5,
            np.array([1, 5, 1]) / 7,
        ),
        (
            mpd.Categorical(["b", "z", "a"], priors.Dirichlet([1, 2, 3])),
            list("bab"),
            {},
            np.array([3, 2, 4]) / 9,
            np.array([2, 1, 3]) / 6,
        ),
    ],
)
def test_closed_forms(family, x, options, mpd_value, map_value):
    for method, expected in {"mpd": mpd_value, "map": map_value}.items():
        assert_allclose(
            *family.fit(x, method=method, **options).params.values(), expected, rtol=1e-14
        )


@pytest.mark.parametrize("prior", [None, priors.NormalGamma(1, 2, 3, 4)])
def test_normal_against_a_grid_posterior(prior):
    x = np.r_[X, X[:3] + 1]
    mean, log_sd = np.meshgrid(np.linspace(-150, 150, 2001), np.linspace(-1, 5, 300))
    sd = np.exp(log_sd)

    def log_posterior(mean, sd):
        likelihood = sum(stats.norm.logpdf(value, mean, sd) for value in x)
        if prior is None:
            return likelihood - np.log(sd)
        precision = stats.gamma.logpdf(sd**-2, 3, scale=1 / 4) - 3 * np.log(sd)
        return likelihood + precision + stats.norm.logpdf(mean, 1, sd / np.sqrt(2))

    weights = special.softmax(log_posterior(mean, sd) + log_sd)
    centre = np.sum(weights * mean)
    expected = {"mean": centre, "sd": np.sqrt(np.sum(weights * (sd**2 + (mean - centre) ** 2)))}
    assert_same(mpd.Normal(prior).fit(x).params, expected, rtol=1e-6)
    mode = optimize.fmin(lambda p: -log_posterior(*p), [3, 2], xtol=1e-9, ftol=1e-13, disp=False)
    assert_allclose(list(mpd.Normal(prior).fit(x, method="map").params.values()), mode, rtol=1e-6)
    assert_allclose(
        *(
            list(fit.params.values())
            for fit in (mpd.LogNormal(prior).fit(np.exp(x)), mpd.Normal(prior).fit(x))
        )
    )


def test_multivariate_normal_closed_forms():
    x = np.random.default_rng(0).normal(size=(9, 3))
    scatter = 8 * np.cov(x.T)
    for method, divisor in {"mpd": 4 / (1 + 1 / 9), "mle": 9, "map": 13}.items():
        fit = mpd.MultivariateNormal().fit(x, method=method)
        assert_same(fit.params, {"mean": x.mean(0), "cov": scatter / divisor})


def test_multivariate_normal_with_one_component_is_the_normal():
    vector = mpd.MultivariateNormal(priors.NormalInverseWishart([1], 2, 6, [[8]])).fit(X[:, None])
    scalar = mpd.Normal(priors.NormalGamma(1, 2, 3, 4)).fit(X)
    assert_same(
        vector.params, {"mean": [scalar.params["mean"]], "cov": [[scalar.params["sd"] ** 2]]}
    )
    assert_allclose(vector.predictive.logpdf(X[:, None]), scalar.predictive.logpdf(X))


def test_multivariate_draws_have_the_stated_margins():
    fit = mpd.MultivariateNormal().fit(
        x := np.random.default_rng(0).normal(size=(8, 2)) @ [[1, 2], [0, 1]]
    )
    direction = np.array([0.6, -1.3])
    centre, scatter = x.mean(0) @ direction, direction @ (7 * np.cov(x.T)) @ direction
    student = stats.t(6, centre, np.sqrt(scatter * 9 / 8 / 6))
    assert stats.kstest(fit.predictive.sample(50_000, rng=0) @ direction, student.cdf).pvalue > 1e-4
    normal = stats.norm(centre, student.std())
    assert stats.kstest(fit.sample(50_000, rng=0) @ direction, normal.cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("x", "shape", "rate"),
    [
        (X, 1.26272, 0.341275),
        ([0.02, 1.7, 0.31, 5.5, 0.9, 0.11, 2.4, 0.6, 0.05, 3.3], 0.437893, 0.294085),
    ],
)
def test_gamma_reference_values(x, shape, rate):
    assert_same(mpd.Gamma().fit(x).params, {"shape": shape, "rate": rate}, rtol=1e-4)


@pytest.mark.parametrize("n", [3, 3.4, 4, 7, 40, 3000])
@pytest.mark.parametrize("pair", [(1, 1 + 1e-9), (1, 1.01), (1, 3), (1e-40, 1)])
def test_gamma_against_mpmath(n, pair):
    with mpmath.workdps(45):
        low, high = map(mpmath.mpf, pair)
        gap = mpmath.log((low + high) / 2) - mpmath.log(low * high) / 2
        step = min(0.25, 0.5 / n**0.5)
        depth = 75 if n < 5 else 60 * step + 60 / n
        shapes = (
            [mpmath.exp(t) / gap for t in np.arange(-depth, 5 if n < 100 else 1, step)]
            if n < 100
            else [mpmath.exp(t) / gap for t in np.arange(-1.2, 0.5, step)]
        )
        logs = [
            mpmath.loggamma(n * a + 1)
            - n * mpmath.loggamma(a)
            - n * a * (gap + mpmath.log(n))
            - mpmath.log(a)
            for a in shapes
        ]
        peak = max(logs)
        weights = [mpmath.exp(value - peak) for value in logs]
        terms = (mpmath.psi(0, n * a + 1) - mpmath.log(n) - mpmath.psi(0, a) for a in shapes)
        expected = mpmath.fdot(weights, terms) / mpmath.fsum(weights)
        shape = mpmath.mpf(mpd.Gamma().fit(pair, weights=n / 2).params["shape"])
        assert abs((mpmath.log(shape) - mpmath.psi(0, shape)) / expected - 1) < 1e-6


@pytest.mark.parametrize("x", [X, X[:3], 100 + X[:3], 100 + X[:4]])
def test_gamma_map_is_the_joint_mode(x):
    def profile(log_shape):
        shape = np.exp(log_shape)
        return 2 * log_shape - stats.gamma.logpdf(x, shape, scale=x.mean() / shape).sum()

    mode = optimize.minimize_scalar(profile, bounds=(-5, 10), options={"xatol": 1e-10}).x
    assert_allclose(mpd.Gamma().fit(x, method="map").params["shape"], np.exp(mode), rtol=1e-4)


@pytest.mark.parametrize("horizon", [None, 2.0, 50.0])
@pytest.mark.parametrize("prior", [None, priors.Gamma(0.5, 1)])
def test_censored_exponential_maximises_d_up_to_the_horizon(horizon, prior):
    censored = np.array([0, 1, 0, 1, 0], bool)
    fit = mpd.Exponential(prior).fit(X, censored=censored, horizon=horizon)
    law, end = stats.lomax(3.5 if prior else 3, scale=19.5 if prior else 18.5), horizon or 7.9
    rate = law.cdf(end) / integrate.quad(law.sf, 0, end)[0]
    assert_allclose(fit.params["rate"], rate)
    inside = integrate.quad(
        lambda x: law.pdf(x) * (law.logpdf(x) - np.log(rate) + rate * x), 0, end
    )
    assert_allclose(fit.discrepancy, inside[0] + law.sf(end) * (law.logsf(end) + rate * end))
    assert_allclose(fit.logpdf(X, censored=censored), ~censored * np.log(rate) - rate * X)


def test_the_horizon_only_touches_groups_with_censored_rows():
    fit = mpd.Exponential().fit([X, X], axis=1, censored=[[0] * 5, [0, 1, 0, 1, 0]])
    assert fit.params["rate"][0] == 4 / 18.5
    whole_life = mpd.Exponential().fit(X, censored=[0, 1, 0, 1, 0], horizon=np.inf)
    assert whole_life.params["rate"] == 2 / 18.5 < fit.params["rate"][1]


def test_named_predictives_match_scipy():
    k = np.arange(12)
    laws = [
        (mpd.Poisson().fit(COUNTS), {"exposure": 2}, stats.nbinom(10.5, 5 / 7)),
        (mpd.Binomial().fit(COUNTS, trials=6), {"trials": 11}, stats.betabinom(11, 10.5, 20.5)),
        (mpd.Geometric().fit(COUNTS), {}, stats.betanbinom(1, 5, 10.5)),
    ]
    for fit, size, law in laws:
        assert_allclose(fit.predictive.logpdf(k, **size), law.logpmf(k))
        assert_allclose(fit.predictive.cdf(k, **size), law.cdf(k))


def test_huge_counts_keep_their_precision():
    poisson = mpd.Poisson().fit([10**12] * 4)
    assert_allclose(poisson.discrepancy, (0.25 - np.log(1.25)) / 2, rtol=1e-5)
    assert_allclose(poisson.predictive.cdf(1e12 + 2e6), stats.norm.cdf(2 / 1.25**0.5), rtol=1e-6)
    with mpmath.workdps(40):
        rate, k = mpmath.mpf(poisson.params["rate"]), 10**12 + 10**6
        assert_allclose(
            poisson.logpdf(k), float(k * mpmath.log(rate) - rate - mpmath.loggamma(k + 1))
        )
    binomial = mpd.Binomial().fit([3 * 10**9], trials=10**10).predictive
    assert_allclose(binomial.sf(3e9 + 1e5), stats.norm.sf(1e5 / (2 * 2.1e9) ** 0.5), rtol=1e-4)
    for model, variance in (poisson.predictive, 1.25e12), (binomial, 4.2e9):
        assert_allclose(model.sample(20_000, rng=0).var(), variance, rtol=5 * (2 / 20_000) ** 0.5)


@pytest.mark.parametrize(
    ("family", "moments"),
    [
        (mpd.Normal(), [4, 2]),
        (mpd.Exponential(), [-1]),
        (mpd.Poisson(), [0]),
        (mpd.Bernoulli(), [1]),
        (mpd.Categorical(), [0.5, 0.6]),
        (mpd.Gamma(), [1, 2]),
        (mpd.MultivariateNormal(), [1, 2, 1, 0, 0]),
    ],
)
def test_unreachable_moments_are_refused(family, moments):
    with pytest.raises(mpd.EstimateError, match="unreachable"):
        family.solve(moments)


@pytest.mark.parametrize("mean", [1e-30, 1e-4, 1e6, 1e30])
def test_newton_reaches_distant_solutions(mean):
    assert_allclose(mpd.Exponential().solve(mean), [1 / mean])
    assert_allclose(mpd.Poisson().solve(mean), [-np.log(mean)])
    assert_allclose(mpd.Geometric().solve(mean), [np.log1p(1 / mean)])
    assert_allclose(
        mpd.Normal().solve([1.0001 * mean**2, mean]), [5e3 / mean**2, -1e4 / mean], rtol=1e-6
    )
