"""The total of several future values, against closed forms, quadrature and simulation."""

import numpy as np
import pytest
from scipy import integrate, stats

import mpdfit as mpd

VALUES = np.array([2.1, 3.4, 1.2, 5.5, 2.8, 4.1, 1.9, 3.0])
COUNTS = np.array([0, 3, 0, 0, 7, 1, 0, 2])
LEVELS = np.array([0.001, 0.05, 0.45, 0.95, 0.999])
N, TOTAL, SD = len(VALUES), VALUES.sum(), VALUES.std(ddof=1)


def student(k):
    return stats.t(N - 1, k * VALUES.mean(), SD * np.sqrt(k + k * k / N))


def assert_same(own, exact, rtol):
    x = exact.ppf(LEVELS)
    log_density = exact.logpmf if hasattr(exact, "pmf") else exact.logpdf
    np.testing.assert_allclose(own.cdf(x), exact.cdf(x), rtol=rtol)
    np.testing.assert_allclose(own.sf(x), exact.sf(x), rtol=rtol)
    np.testing.assert_allclose(own.logpdf(x), log_density(x), atol=5 * rtol)
    np.testing.assert_allclose(own.ppf(LEVELS), x, rtol=rtol)


@pytest.mark.parametrize("k", [2, 7, 1000])
def test_conjugate_totals_have_their_closed_forms(k):
    ones = np.count_nonzero(COUNTS)
    for fit, exact in [
        (mpd.Normal().fit(VALUES), student(k)),
        (mpd.Exponential().fit(VALUES), stats.betaprime(k, N, scale=TOTAL)),
        (mpd.Poisson().fit(COUNTS), stats.nbinom(COUNTS.sum() + 0.5, N / (N + k))),
        (mpd.Bernoulli().fit(COUNTS > 0), stats.betabinom(k, ones + 0.5, N - ones + 0.5)),
        (mpd.Binomial().fit(COUNTS, trials=9), stats.betabinom(9 * k, 13.5, 59.5)),
    ]:
        assert_same(fit.predictive.sum(k), exact, 1e-6)


@pytest.mark.parametrize("k", [3, 1000])
def test_quadrature_finds_the_closed_forms(k):
    flat = mpd.Normal({"mean": mpd.priors.Normal(0, 1e6)})
    assert_same(flat.fit(VALUES).predictive.sum(k), student(k), 2e-3)
    known = mpd.Normal(sd=2).fit(VALUES).predictive.sum(k)
    assert_same(known, stats.norm(k * VALUES.mean(), 2 * np.sqrt(k + k * k / N)), 1e-3)


def integrated(fit, k):
    """The total under the posterior's draws, for a family in which it is a member too."""
    draws = fit.posterior.sample(100_000, rng=0)
    shape = k / draws["dispersion"]
    return stats.nbinom(shape, shape / (shape + k * draws["mean"]))


@pytest.mark.parametrize("scale", [1, 3000])
def test_negative_binomials_add_their_shapes_and_not_their_exposures(scale):
    fit = mpd.NegativeBinomial().fit(scale * (COUNTS + (scale > 1)))
    limits, members = fit.predictive.sum(6).ppf(LEVELS), integrated(fit, 6)
    for limit in limits:
        each = members.cdf(limit)
        assert abs(fit.predictive.sum(6).cdf(limit) - each.mean()) < 4 * stats.sem(each) + 1e-4
    assert np.all(fit.predictive.sum(6).cdf(limits - 1) < LEVELS)
    assert limits[3] < 0.9 * fit.predictive.ppf(0.95, exposure=6)


@pytest.mark.parametrize(
    ("family", "x"),
    [
        *[(own(), VALUES) for own in (mpd.LogNormal, mpd.Gamma, mpd.Weibull, mpd.LogLogistic)],
        *[(own(), VALUES) for own in (mpd.Gumbel, mpd.Laplace, mpd.Logistic, mpd.StudentT)],
        (mpd.Weibull(shape=2), VALUES),
        (mpd.Beta(), VALUES / 6),
        (mpd.Geometric(), COUNTS),
    ],
    ids=lambda own: repr(own) if isinstance(own, mpd.Family) else "",
)
def test_a_total_is_that_of_simulated_values(family, x):
    fit, k, count = family.fit(x), 5, 40_000
    members = family._twin(stats, **fit.params | fit.posterior.sample(count, rng=0))
    total = fit.predictive.sum(k)
    limits = total.ppf(LEVELS)
    promised = total.cdf(limits)
    for draws in members.rvs((k, count), random_state=1).sum(axis=0), total.sample(count, rng=2):
        seen = np.mean(draws[:, None] <= limits, axis=0)
        assert np.all(np.abs(seen - promised) < 4 * np.sqrt(promised * (1 - promised) / count))
    if not family._discrete:
        np.testing.assert_allclose(promised, LEVELS, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "params"),
    [
        (mpd.LogNormal(), {"mu": 1.0, "sigma": 0.01}),
        (mpd.LogNormal(), {"mu": 1.0, "sigma": 3.0}),
        (mpd.Weibull(), {"shape": 0.5, "scale": 2.0}),
        (mpd.LogLogistic(), {"shape": 1.5, "scale": 2.0}),
        (mpd.Gumbel(), {"loc": 1.0, "scale": 2.0}),
        (mpd.Laplace(), {"loc": 1.0, "scale": 2.0}),
        (mpd.StudentT(df=2), {"loc": 1.0, "scale": 2.0}),
        (mpd.Beta(), {"a": 2.0, "b": 5.0}),
    ],
    ids=str,
)
def test_convolution_keeps_its_stated_error(family, params):
    fit = family.project({name: np.full(25, value) for name, value in params.items()})
    member, total = family._twin(stats, **params), fit.predictive.sum(2)
    for p in [1e-6, 0.01, 0.5, 0.99, 1 - 1e-6]:
        limit, tail = total.ppf(p), member.cdf if p < 0.5 else member.sf
        # By symmetry, the smaller of the two values lies below half the limit.
        low, half = member.support()[0], limit / 2
        cuts = np.clip([low, *member.ppf([1e-9, 1e-4, 0.1, 0.5, 0.9, 0.9999]), half], low, half)
        parts = integrate.tanhsinh(
            lambda x, tail=tail, limit=limit: np.exp(member.logpdf(x)) * tail(limit - x),
            cuts[:-1],
            cuts[1:],
        )
        exact = 2 * parts.integral.sum() + (-1 if p < 0.5 else 1) * tail(half) ** 2
        assert exact == pytest.approx(min(p, 1 - p), rel=5e-3)


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(0)
    x = rng.negative_binomial(2, 2 / (2 + np.exp(rng.normal(size=(300, 1)))), size=(300, 8))
    return x, mpd.Poisson("learn").fit(x, axis=1)


def test_the_total_of_one_value_is_that_value(shops):
    for own in shops[1].predictive, shops[1].calibrated:
        assert np.array_equal(own.sum(1).sf(3), own.sf(3))
    assert not np.allclose(shops[1].calibrated.sf(3), shops[1].predictive.sf(3))


def test_k_may_differ_by_group(shops):
    k = np.arange(300) % 3 + 1
    for own in shops[1].predictive, shops[1].calibrated:
        each = np.array([own.sum(one).ppf(0.9) for one in (1, 2, 3)])
        assert np.array_equal(own.sum(k).ppf(0.9), each[k - 1, np.arange(300)])
        assert np.array_equal(own.sum(k).ppf(0.9, by=[5, 1]), each[[2, 1], [5, 1]])
    with pytest.raises(ValueError, match="a new key has none"):
        shops[1].predictive.sum(k).ppf(0.9, by=[999])
    assert np.isnan(shops[1].predictive.sum(k).ppf(0.9, by=[999], unknown="nan")).all()


def test_totals_serve_new_keys_exposures_summaries_and_files(shops, tmp_path):
    x, fit = shops
    log_rates = stats.norm(fit.prior.mean[0], fit.prior.sd[0])
    exact = log_rates.expect(lambda log: stats.poisson.sf(9, 6 * np.exp(log)), lb=-15, ub=15)
    assert fit.predictive.sum(3).sf(9, by=[999], exposure=2) == pytest.approx([exact], abs=1e-4)
    fit.save(tmp_path / "fit.mpd")
    loaded = mpd.load(tmp_path / "fit.mpd")
    assert np.array_equal(loaded.calibrated.sum(3).sf(9), fit.calibrated.sum(3).sf(9))
    again = fit.family.fit(mpd.Poisson().summarize(x, axis=1), threads=1)
    np.testing.assert_allclose(again.calibrated.sum(3).sf(9), fit.calibrated.sum(3).sf(9))
    fit.save(tmp_path / "bare.mpd", posterior=False)
    with pytest.raises(ValueError, match="posterior=False"):
        mpd.load(tmp_path / "bare.mpd").predictive.sum(3).ppf(0.5)


def test_calibration_mends_the_tails_of_totals():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 1)) + rng.exponential(size=(1000, 38))
    fit = mpd.Normal("learn").fit(x[:, :8], axis=1)
    totals = x[:, 8:].reshape(1000, 10, 3).sum(axis=2).T
    assert np.mean(fit.predictive.sum(3).cdf(totals) < 0.05) < 0.025
    total = fit.calibrated.sum(3)
    # The factor by which `check` trusts a tail of 5%, which is five standard errors here.
    for tail in total.cdf(totals), total.sf(totals):
        assert 0.05 / 1.25 < np.mean(tail < 0.05) < 0.05 * 1.25
    one = fit[0].calibrated.sum(3)
    limits = one.ppf(LEVELS)
    np.testing.assert_allclose(one.cdf(limits), LEVELS, rtol=1e-6)
    grid = np.linspace(limits[1], limits[3], 201)
    assert integrate.simpson(np.exp(one.logpdf(grid)), x=grid) == pytest.approx(0.9, abs=1e-4)


@pytest.mark.parametrize("k", [0, -1, 2.5, 1001, np.nan, np.inf, [1, 2]])
def test_a_wrong_k_is_refused(k):
    with pytest.raises(ValueError, match="k must be"):
        mpd.Poisson().fit(COUNTS).predictive.sum(k)


def test_values_without_a_sum_are_refused_by_name():
    vectors = np.random.default_rng(0).normal(size=(9, 2))
    for fit, kind in [
        (mpd.VonMises().fit(VALUES / 6), "angles"),
        (mpd.Categorical().fit(["a", "b"]), "classes"),
        (mpd.MultivariateNormal().fit(vectors), "vectors"),
    ]:
        with pytest.raises(TypeError, match=f"has no sum, since its values are {kind}"):
            fit.predictive.sum(2)
