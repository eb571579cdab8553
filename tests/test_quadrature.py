"""The families that are integrated, against reference values and brute force."""

import numpy as np
import oracle
import pytest
from battery import assert_same
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import mpdfit as mpd
from mpdfit import priors

X = np.array([1.3, 4.1, 2.2, 7.9, 3.0])
SIGNED = [-1.2, 0.4, 0.9, 2.3, 0.1, 6.0, 1.1]
LIVES = np.array([12, 31, 45, 50, 50, 50, 27, 8.5]) / 20


@pytest.mark.parametrize(
    ("family", "x", "options", "expected"),
    [
        (mpd.Weibull(), X, {}, [1.05122, 4.57309]),
        (
            mpd.Weibull(),
            [0.02, 1.7, 0.31, 5.5, 0.9, 0.11, 2.4, 0.6, 0.05, 3.3],
            {},
            [0.55439, 1.30818],
        ),
        (mpd.Weibull(), 20 * LIVES, {"censored": LIVES == 2.5}, [0.975773, 59.3237]),
        (mpd.Gumbel(), SIGNED, {}, [0.300508, 2.15746]),
        (mpd.Logistic(), SIGNED, {}, [1.09808, 1.51866]),
        (mpd.StudentT(df=4), SIGNED, {}, [0.948278, 1.94201]),
        (mpd.Beta(), [0.12, 0.35, 0.28, 0.61, 0.44, 0.2], {}, [1.4624, 2.78823]),
        (mpd.VonMises(), [2.9, -3.0, 2.4, -2.6, 3.1, 2.0], {}, [2.903, 2.34268]),
    ],
)
def test_reference_values(family, x, options, expected):
    fit = family.fit(x, **options)
    assert_allclose(list(fit.params.values()), expected, rtol=1e-3)
    assert fit.trimmed == isinstance(family, mpd.Weibull | mpd.Gumbel)


def located(law, *shape):
    return lambda loc, log_scale: law(*shape, loc, np.exp(log_scale))


def flat(a, b):
    return 0 * a


# The family, its SciPy twin and default prior over (location, log spread), and its parameters.
MODELS = {
    "Normal": (mpd.Normal(), located(stats.norm), flat, lambda a, b: [a, np.exp(b)]),
    "Gumbel": (mpd.Gumbel(), located(stats.gumbel_r), flat, lambda a, b: [a, np.exp(b)]),
    "Logistic": (mpd.Logistic(), located(stats.logistic), flat, lambda a, b: [a, np.exp(b)]),
    "Laplace": (mpd.Laplace(), located(stats.laplace), flat, lambda a, b: [a, np.exp(b)]),
    "StudentT": (mpd.StudentT(3), located(stats.t, 3), flat, lambda a, b: [a, np.exp(b)]),
    "LogNormal": (
        mpd.LogNormal(),
        lambda a, b: stats.lognorm(np.exp(b), scale=np.exp(a)),
        flat,
        lambda a, b: [a, np.exp(b)],
    ),
    "Weibull": (
        mpd.Weibull(),
        lambda a, b: stats.weibull_min(np.exp(-b), scale=np.exp(a)),
        flat,
        lambda a, b: np.exp([-b, a]),
    ),
    "Gamma": (
        mpd.Gamma(),
        lambda a, b: stats.gamma(np.exp(-2 * b), scale=np.exp(a + 2 * b)),
        lambda a, b: -a,
        lambda a, b: np.exp([-2 * b, -2 * b - a]),
    ),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", ["right", "left", "both", "intervals"])
def test_censoring_against_brute_force(name, kind):
    family, make, log_prior, to_params = MODELS[name]
    positive = name in ("LogNormal", "Weibull", "Gamma")
    x = np.array([0.6, 1.55, 2.25, 2.5, 1.9, 1.35, 0.9, 1.1, 1.7, 1.25, 2.9, 1.45])
    upper, lowest = x.copy(), 0 if positive else -np.inf
    far = np.geomspace(1e-7, 3e3, 90) if positive else 1.5 + np.sinh(np.linspace(-6, 6, 121))
    low, high = far[0], far[-1]
    if kind in ("right", "both"):
        upper[[3, 4]], high = np.inf, 2.9
    if kind in ("left", "both"):
        x[[0, 5]], low = lowest, 0.6
    if kind == "intervals":
        x, upper = np.floor(2 * x) / 2, np.floor(2 * x) / 2 + 0.5
    fit = family.fit(x, upper=upper)
    edges = np.union1d(
        far[(far > low) & (far < high)],
        [low, high, *np.clip(fit.ppf(np.linspace(0.4, 0.6, 41)), low, high)],
    )
    count = 400 if fit.trimmed else 75
    grid = (
        (0.5 if positive else 1.5)
        + np.linspace(-1, 1, count + 100 * (name == "Laplace")) * (1.7 if fit.trimmed else 3),
        np.linspace(-2.6, 1.4, count),
    )
    free = oracle.estimate(make, log_prior, grid, x, upper, edges, [1, -0.5], fit.trimmed)
    assert_allclose(list(fit.params.values()), to_params(*free), rtol=1e-3)

    mle = oracle.minimize(lambda p: -oracle.log_likelihood(make(*p), x, upper), free)
    found = family.fit(x, upper=upper, method="mle")
    assert_allclose(
        found.logpdf(x, upper=upper).sum(), oracle.log_likelihood(make(*mle), x, upper), rtol=1e-7
    )


def test_censored_beta_and_exponential_against_brute_force():
    x, upper = (
        np.array([0.12, 0.35, 0.28, 0.5, 0.44, 0, 0.2, 0.3]),
        np.array([0.12, 0.35, 0.28, 1, 0.44, 0.1, 0.2, 0.4]),
    )
    grid, edges = [np.linspace(-4, 4.5, 120)] * 2, np.linspace(0.1, 0.5, 12)
    free = oracle.estimate(
        lambda a, b: stats.beta(np.exp(a), np.exp(b)), flat, grid, x, upper, edges, [0, 1]
    )
    assert_allclose(list(mpd.Beta().fit(x, upper=upper).params.values()), np.exp(free), rtol=1e-3)
    grid, edges = [np.linspace(-4, 5, 200), [0]], np.geomspace(0.1, 1e3, 50)
    free = oracle.estimate(
        lambda a, b: stats.expon(scale=np.exp(-a)), flat, grid, x, upper, edges, [0, 1]
    )
    assert_allclose(
        mpd.Exponential().fit(x, upper=upper).params["rate"], np.exp(free[0]), rtol=1e-3
    )


def test_arcs_on_the_circle_tend_to_points():
    x = np.array([2.9, -3.0, 2.4, -2.6, 3.1, 2.0])
    assert_same(
        mpd.VonMises().fit(x - 1e-3, upper=x + 1e-3).params,
        mpd.VonMises().fit(x % (2 * np.pi)).params,
        1e-3,
    )


@pytest.mark.parametrize("name", MODELS)
def test_priors_by_parameter_against_brute_force(name):
    family, make, _, to_params = MODELS[name]
    positive = name in ("LogNormal", "Weibull", "Gamma")
    laws = [
        stats.gamma(4, scale=0.5) if name in ("Weibull", "Gamma") else stats.norm(1, 0.5),
        stats.lognorm(0.3),
    ]
    first = priors.Gamma(4, 2) if name in ("Weibull", "Gamma") else priors.Normal(1, 0.5)
    prior = dict(zip(family._parameters, [first, priors.LogNormal(0, 0.3)], strict=True))
    family = mpd.StudentT(3, prior) if name == "StudentT" else type(family)(prior)

    def log_density(a, b):
        return sum(law.logpdf(value) for law, value in zip(laws, to_params(a, b), strict=True))

    def log_prior(a, b):
        return log_density(a, b) + sum(
            np.log(value)
            for value, domain in zip(to_params(a, b), family._domains, strict=True)
            if domain == "positive"
        )

    x = np.array([1.4, 1.4])  # With a proper prior, two equal values will do.
    fit = family.fit(x)
    count = 400 if fit.trimmed else 90
    grid = np.linspace(-2.5, 4, count + 200 * (name == "Laplace")), np.linspace(-2.2, 2, count)
    edges = (
        np.geomspace(1e-14, 1e5, 90)
        if positive
        else fit.ppf(0.5) + 0.01 * np.sinh(np.linspace(-11, 11, 111))
    )
    free = oracle.estimate(make, log_prior, grid, x, x, edges, [1, 0], fit.trimmed)
    assert_allclose(list(fit.params.values()), to_params(*free), rtol=1e-3)
    mode = oracle.minimize(lambda p: -log_density(*p) - make(*p).logpdf(x).sum(), free)
    assert_allclose(list(family.fit(x, method="map").params.values()), to_params(*mode), rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "x", "options"),
    [
        (mpd.Normal(), X, {}),
        (mpd.Normal(priors.NormalGamma(1, 2, 3, 4)), X[:1], {}),
        (mpd.LogNormal(), X[:4], {}),
        (mpd.Gamma(), X[:3], {}),
        (mpd.Gamma(), X**9, {}),
        (mpd.Beta(), X / 10, {}),
        (mpd.Exponential(), X[:2], {}),
    ],
)
def test_tiny_intervals_give_what_exact_values_give(family, x, options):
    """This sets the general quadrature against the closed forms and the special rules."""
    general, exact = family.fit(x, upper=x * (1 + 1e-9)), family.fit(x)
    assert_same(general.params, exact.params, 1e-3)
    assert_allclose(general.predictive.cdf(X / 10), exact.predictive.cdf(X / 10), rtol=1e-3)
    assert_allclose(general.discrepancy, exact.discrepancy, rtol=5e-3)
    assert_same(general.posterior.interval(0.9), exact.posterior.interval(0.9), 3e-3)


@pytest.mark.parametrize(
    "counts",
    [[3, 4, 3, 4, 3, 4, 5, 3], [0] * 5, [0, 1, 40, 2, 9], [6], [210, 95, 340, 180, 120, 260]],
)
@pytest.mark.parametrize("uneven", [False, True])
def test_negative_binomial_against_brute_force(counts, uneven):
    exposure = (
        np.linspace(0.5, 1.5, len(counts)) if uneven and len(counts) > 1 else np.ones(len(counts))
    )
    centre = (sum(counts) + 0.5) / len(counts)
    mean, dispersion = (
        axis.reshape(-1, 1)
        for axis in np.meshgrid(
            centre * np.exp(np.sinh(np.linspace(-4, 4, 140)) * 1.2), np.geomspace(1e-9, 40, 70)
        )
    )

    def log_mass(k, mean, dispersion):
        shape = 1 / dispersion
        return (
            -special.betaln(shape, k + 1)
            - np.log(shape + k)
            + k * np.log(dispersion * mean)
            - (k + shape) * np.log1p(dispersion * mean)
        )

    spacing = np.log(np.hypot(1.2, np.log(mean / centre)))
    prior = (
        0.5 * np.log(mean)
        - 1.5 * np.log1p(dispersion * mean)
        + 0.5 * np.log(dispersion)
        - 0.25 * dispersion
    )
    weights = special.softmax(
        log_mass(np.array(counts), mean * exposure, dispersion).sum(1) + (prior + spacing).ravel()
    )
    k = np.unique(np.geomspace(1, 1e9, 3000).round() - 1)
    kept = weights > 1e-12
    masses = weights[kept] @ np.exp(log_mass(k, mean[kept], dispersion[kept])) * np.gradient(k)
    fit = mpd.NegativeBinomial().fit(counts, exposure=exposure)
    if not uneven:
        assert_allclose(fit.params["mean"], centre, rtol=1e-3)

    # The terms in k alone drop out, and with them the heaviest part of the tail.
    def loss(log_dispersion):
        shape, own = np.exp(-log_dispersion), fit.params["mean"]
        rising = special.gammaln(k + shape) - special.gammaln(shape) - special.gammaln(k + 1)
        return -masses @ rising + own * np.log(shape) + (own + shape) * np.log1p(own / shape)

    assert_allclose(
        fit.params["dispersion"],
        np.exp(optimize.minimize_scalar(loss, (-3, 0), tol=1e-9).x),
        rtol=2e-3,
    )


def test_negative_binomial_on_the_edge():
    tight = mpd.NegativeBinomial().fit([3, 4, 3, 4, 3, 4, 5, 3])
    assert 0 < tight.params["dispersion"] * tight.params["mean"] < 0.6
    assert mpd.NegativeBinomial().fit([0] * 5).params["mean"] == pytest.approx(0.1, rel=1e-3)
    assert_same(
        mpd.NegativeBinomial().fit([3, 4, 3, 4], method="mle").params,
        {"mean": 3.5, "dispersion": 0},
        1e-7,
    )
    assert mpd.NegativeBinomial().fit([0] * 5, method="mle").params == {"mean": 0, "dispersion": 0}


@pytest.mark.parametrize("name", ["Weibull", "Logistic", "StudentT", "Laplace", "Gamma"])
def test_a_long_sample_is_pooled_without_harm(name):
    """With 200,000 rows, the estimate is the MLE to about 1/n."""
    x = np.random.default_rng(0).weibull(2, 200_000)
    options = (
        {"censored": x > np.random.default_rng(1).uniform(0.5, 3, len(x))}
        if name != "Gamma"
        else {}
    )
    family = MODELS[name][0]
    assert_same(
        family.fit(x, **options).params, family.fit(x, method="mle", **options).params, 5e-4
    )


def test_an_infinite_d_is_refused():
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        mpd.Normal().fit([0, 2, 4], upper=[1, 3, 5], weights=1.00001)
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        mpd.Normal({"sd": priors.InverseGamma(1, 1)}).fit([1])
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        mpd.Weibull().fit([0, 0, 2, 1], upper=[1.5, 3, np.inf, np.inf])


def test_a_negative_binomial_of_one_or_two_rows_has_its_mean():
    for x in np.arange(30)[:, None], np.transpose(np.triu_indices(30)):
        means = mpd.NegativeBinomial().fit(x, axis=1).params["mean"]
        np.testing.assert_allclose(means, (x.sum(1) + 0.5) / x.shape[1], rtol=1e-3)


@pytest.mark.parametrize("x", [[3.14, -3.14], [0, 0.1], [3.1, -3.1, 3.0], [1, 2, 0, 5, 1.5, 1]])
def test_a_few_angles_against_a_fine_grid(x):
    kappa, length = np.geomspace(1e-7, 1e9, 40_000), np.abs(np.exp(1j * np.array(x)).sum())
    logs = np.log(special.i0e(kappa * length) / special.i0e(kappa) ** len(x) * kappa / (1 + kappa))

    def shortening(kappa):
        return special.i1e(kappa) / special.i0e(kappa)

    weights = special.softmax(logs + kappa * (length - len(x)))
    expected = 1 - weights @ (shortening(kappa) * shortening(kappa * length))
    assert 1 - shortening(mpd.VonMises().fit(x).params["kappa"]) == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize(("family", "failures"), [(mpd.Weibull, 2), (mpd.Exponential, 1)])
def test_too_few_failures_are_counted_in_the_message(family, failures):
    with pytest.raises(
        mpd.EstimateError, match=f"uncensored values?, and it has {failures} among 20"
    ):
        family().fit(np.arange(1, 21), censored=np.arange(20) >= failures)


def test_a_horizon_below_every_value():
    """The lower horizon, which would be the lowest value, gives way."""
    x, upper = [-np.inf, 5, 6, 7, 8, 9], [4, 5, 6, 7, 8, np.inf]
    _, make, log_prior, to_params = MODELS["Normal"]
    grid = 6.5 + np.sinh(np.linspace(-9, 9, 130)), np.linspace(-1, 10, 60)
    spaced = lambda a, b: log_prior(a, b) + np.log(np.hypot(1, a - 6.5))  # noqa: E731
    edges = 3 - np.sinh(np.linspace(12, 0, 60))
    expected = to_params(*oracle.estimate(make, spaced, grid, x, upper, edges, [10, 2]))
    fit = mpd.Normal().fit(x, upper=upper, horizon=3)
    assert_allclose(list(fit.params.values()), expected, rtol=1e-2)
    mirrored = mpd.Normal().fit(np.negative(upper), upper=np.negative(x), horizon=(-3, None))
    assert_same(mirrored.params, {"mean": -fit.params["mean"], "sd": fit.params["sd"]}, 1e-3)


@pytest.mark.parametrize(
    ("family", "horizon"),
    [
        *((family, -1) for family in (mpd.Exponential, mpd.Gamma, mpd.Weibull, mpd.Beta)),
        *((family, -1e9) for family in (mpd.Normal, mpd.Gumbel, mpd.Laplace)),
    ],
)
def test_a_horizon_with_nothing_within_it_is_refused(family, horizon):
    x = np.linspace(0.1, 0.9, 30)
    with pytest.raises(mpd.EstimateError, match="no mass within the horizon"):
        family().fit(x, censored=x > 0.8, horizon=horizon)


@pytest.mark.parametrize("start", [np.nan, None, -np.inf, 0])
def test_values_below_a_limit_of_detection(start):
    x = [4.2, 5.5, 7.1, 9.6, 12]
    fit = mpd.LogNormal().fit([start, start, *x], upper=[3, 3, *x], method="mle")
    assert_same(fit.params, {"mu": 1.609352, "sigma": 0.674385}, 1e-6)
    assert (fit.n, fit.n_missing) == (7, 0)
