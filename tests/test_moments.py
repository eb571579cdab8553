"""Means and standard deviations, and the columns that a frame gains."""

import numpy as np
import pytest
from scipy import integrate, stats

import mpdfit as mpd

VALUES = np.array([2.1, 3.4, 1.2, 5.5, 2.8, 4.1, 1.9, 3.0])
COUNTS = np.array([0, 3, 0, 0, 7, 1, 0, 2])
INF, NAN = np.inf, np.nan
FLAT = {"mean": mpd.priors.Normal(0, 1e9)}
CASES = [
    *[(own(), VALUES) for own in (mpd.Normal, mpd.LogNormal, mpd.Exponential, mpd.Gamma)],
    *[(own(), VALUES) for own in (mpd.Weibull, mpd.LogLogistic, mpd.Gumbel, mpd.Laplace)],
    *[(own(), VALUES) for own in (mpd.Logistic, mpd.StudentT)],
    *[(own(), COUNTS) for own in (mpd.Poisson, mpd.Geometric, mpd.NegativeBinomial)],
    (mpd.Beta(), VALUES / 6),
    (mpd.Bernoulli(), COUNTS > 0),
]


def name(value):
    return repr(value) if isinstance(value, mpd.Family) else ""


def both(own):
    return [own.mean, own.sd]


@pytest.mark.parametrize(("family", "x"), CASES, ids=name)
def test_an_estimate_has_the_moments_of_scipys_twin(family, x):
    fit = family.fit(x)
    np.testing.assert_allclose(both(fit), [fit.dist.mean(), fit.dist.std()], rtol=1e-10)


@pytest.mark.parametrize("k", [1, 4])
def test_conjugate_predictives_have_their_closed_forms(k):
    n, sd = len(VALUES), VALUES.std(ddof=1)
    student = stats.t(n - 1, k * VALUES.mean(), sd * np.sqrt(k + k * k / n))
    for fit, exact in [
        (mpd.Normal().fit(VALUES), student),
        (mpd.Normal(FLAT).fit(VALUES), student),
        (mpd.Exponential().fit(VALUES), stats.betaprime(k, n, scale=VALUES.sum())),
        (mpd.Poisson().fit(COUNTS), stats.nbinom(13.5, n / (n + k))),
        (mpd.Binomial().fit(COUNTS, trials=9), stats.betabinom(9 * k, 13.5, 59.5)),
    ]:
        found = both(fit.predictive.sum(k))
        np.testing.assert_allclose(found, [exact.mean(), exact.std()], rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "x"),
    [
        *[(own(), VALUES) for own in (mpd.Gumbel, mpd.Laplace, mpd.Logistic, mpd.StudentT)],
        *[(own, VALUES) for own in (mpd.LogNormal(sigma=0.5), mpd.Weibull(shape=2))],
        *[(own, VALUES) for own in (mpd.Gamma(shape=3), mpd.LogLogistic(shape=5))],
        (mpd.Geometric(), COUNTS),
        (mpd.NegativeBinomial(dispersion=0.5), COUNTS),
        (mpd.Beta(), VALUES / 6),
    ],
    ids=name,
)
@pytest.mark.parametrize("k", [1, 3])
def test_a_predictive_has_the_moments_of_the_posteriors_members(family, x, k):
    fit = family.fit(np.tile(x, 2))
    draws = fit.posterior.sample(50_000, rng=0)
    means, variances = family._twin(stats, **fit.params | draws).stats()
    mean, sd = both(fit.predictive.sum(k))
    for found, terms in (mean, k * means), (sd**2, k * variances + (k * means - mean) ** 2):
        assert abs(found - terms.mean()) < 4 * stats.sem(terms)


@pytest.mark.parametrize(
    ("family", "x", "expected"),
    [
        # The tails of Student's t with 1 and 2 degrees of freedom, by formula and by quadrature.
        *[(own(), [1, 2], [NAN, NAN]) for own in (mpd.Normal, mpd.Logistic)],
        *[(own(), [1, 2, 3], [2, INF]) for own in (mpd.Normal, mpd.Logistic)],
        (mpd.StudentT(df=1), VALUES, [NAN, NAN]),
        (mpd.Exponential(), VALUES[:1], [INF, INF]),
        (mpd.Exponential(), VALUES[:2], [5.5, INF]),
        # However many rows there are, the posterior reaches members that outweigh their rarity.
        *[
            (own(), np.tile(VALUES, copies), [INF, INF])
            for own in (mpd.LogNormal, mpd.Weibull, mpd.LogLogistic)
            for copies in (1, 500)
        ],
        (mpd.LogNormal(mu=1), VALUES, [INF, INF]),
        (mpd.Weibull(scale=3), VALUES, [INF, INF]),
        *[
            (mpd.Gamma(), np.resize(VALUES, n), [np.resize(VALUES, n).mean(), INF])
            for n in (3, 4000)
        ],
        *[
            (mpd.NegativeBinomial(), x, [(x.sum() + 0.5) / len(x), INF])
            for x in (COUNTS[:2], np.tile(COUNTS, 500))
        ],
    ],
    ids=name,
)
def test_a_moment_that_does_not_exist_is_not_finite(family, x, expected):
    fit = family.fit(x, method="mle")
    np.testing.assert_allclose(both(fit.predictive), expected, rtol=1e-3)


def test_a_learned_prior_decides_which_moments_exist():
    rng = np.random.default_rng(0)
    x = rng.gamma(4, np.exp(rng.normal(size=(100, 1))), size=(100, 6))
    assert np.all(mpd.LogNormal("learn").fit(x, axis=1).predictive.mean == INF)
    for family, values in (mpd.Gamma, x), (mpd.NegativeBinomial, x.round()):
        fit = family("learn").fit(values, axis=1)
        assert np.isfinite(both(fit.predictive)).all()
        own, grid = fit[0].predictive, np.arange(3000.0)
        if family is mpd.Gamma:
            mean = integrate.tanhsinh(own.sf, 0, INF).integral
            square = integrate.tanhsinh(lambda x, own=own: 2 * x * own.sf(x), 0, INF).integral
        else:
            mean, square = own.sf(grid).sum(), ((2 * grid + 1) * own.sf(grid)).sum()
        np.testing.assert_allclose(both(own), [mean, np.sqrt(square - mean**2)], rtol=1e-3)
    with pytest.raises(TypeError, match="calibrated distribution has no mean"):
        _ = fit.calibrated.sum(2).mean


def test_vectors_have_moments_for_each_component():
    rng = np.random.default_rng(0)
    fit = mpd.MultivariateNormal().fit(rng.normal(size=(3, 9, 2)), axis=1)
    for own in fit, fit.predictive:
        np.testing.assert_allclose(own.mean, fit.params["mean"])
        np.testing.assert_allclose(own.sd**2, np.einsum("gii->gi", fit.params["cov"]))
    fit = mpd.Dirichlet().fit(rng.dirichlet([2, 3, 4], size=12))
    np.testing.assert_allclose(both(fit), [fit.dist.mean(), np.sqrt(fit.dist.var())])
    draws = fit.predictive.sample(40_000, rng=0)
    assert np.all(np.abs(fit.predictive.mean - draws.mean(axis=0)) < 4 * stats.sem(draws))


def test_draws_give_the_moments_of_their_mixture():
    rates = np.linspace(2, 4, 100)
    found = both(mpd.Poisson().project({"rate": rates}).predictive.sum(2))
    np.testing.assert_allclose(found, [6, np.sqrt(6 + 4 * rates.var())])


def test_values_without_moments_are_refused_by_name():
    for fit, cause in [
        (mpd.VonMises().fit(VALUES / 6), "angles"),
        (mpd.Categorical().fit(["a", "b"]), "classes"),
        (mpd.Binomial().fit([1, 2], trials=[3, 4]), "one number of trials"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            _ = fit.mean


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frame_gains_quantiles_and_intervals(library):
    with pytest.warns(mpd.FitWarning):
        fit = mpd.Poisson().fit([3, 0, 1, -4], by=["a", "a", "b", "c"])
    frame = fit.to_frame(library, quantiles=[0.5, 0.99], interval=0.9)
    posterior = stats.gamma([3.5, 1.5, NAN], scale=[1 / 2, 1, 1])
    np.testing.assert_allclose(frame["rate_low"], posterior.ppf(0.05))
    np.testing.assert_allclose(frame["rate_high"], posterior.ppf(0.95))
    np.testing.assert_allclose(frame["q0.99"], stats.poisson.ppf(0.99, posterior.mean()))
    np.testing.assert_allclose(fit.mean, posterior.mean())
    totals = fit.predictive.sum(3).to_frame(library, quantiles=0.9, exposure=2)
    exact = stats.nbinom([3.5, 1.5, NAN], [2 / 8, 1 / 7, 0.5])
    np.testing.assert_allclose(totals["q0.9"], exact.ppf(0.9))


def test_one_sample_has_a_frame_of_one_row():
    fit = mpd.Weibull(shape=2).fit(VALUES)
    frame = fit.to_frame(quantiles=[0.1], interval=0.5)
    assert list(frame)[:6] == ["shape", "scale", "scale_low", "scale_high", "q0.1", "n"]
    assert frame["q0.1"].tolist() == pytest.approx([fit.dist.ppf(0.1)])
    for wrong in [0.5, 0.5], [[0.5]], [NAN], [1.5]:
        with pytest.raises(ValueError, match=r"quantiles must|between 0 and 1"):
            fit.to_frame(quantiles=wrong)
