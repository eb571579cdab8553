"""Families of the user's own, and posteriors from elsewhere."""

import numpy as np
import pytest
import xarray as xr
from battery import CASES, assert_same
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import mpdfit as mpd
from mpdfit import priors

X = np.array([1.3, 4.1, 2.2, 7.9, 3.0, 5.2, 3.3, 0.4])
PRIOR = {"mean": priors.Normal(2, 3), "sd": priors.Gamma(3, 1)}


def normal_log_density(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))


def custom_normal():
    return mpd.CustomFamily(normal_log_density, lambda rng, mean, sd: rng.normal(mean, sd), PRIOR)


def quadratic(**options):
    return mpd.ExponentialFamily(lambda x: np.c_[x**2, x], (-np.inf, np.inf), **options)


def regret(exact, mean, sd):
    """What a normal loses in D against the one whose moments are the predictive's."""
    return (
        np.log(sd / exact["sd"])
        + (exact["sd"] ** 2 + (mean - exact["mean"]) ** 2) / (2 * sd**2)
        - 0.5
    )


def test_a_custom_normal_is_the_built_in_one():
    exact, fit = mpd.Normal(PRIOR).fit(X), custom_normal().fit(X, rng=1)
    assert regret(exact.params, **fit.params) < 1e-4
    assert 0 < fit.diagnostics["error"] <= 1e-4
    assert (
        fit.diagnostics["draws"] > custom_normal().fit(X, rng=1, tol=1e-2).diagnostics["draws"] / 2
    )
    assert_allclose(fit.logpdf(X), normal_log_density(X, **fit.params))
    assert_allclose(fit.predictive.logpdf(X), exact.predictive.logpdf(X), atol=0.02)
    assert_allclose(fit.predictive.cdf(X), exact.predictive.cdf(X), atol=0.01)
    assert_same(fit.posterior.interval(0.8), exact.posterior.interval(0.8), 0.03)
    for method in "mle", "map":
        assert_same(
            custom_normal().fit(X, method=method).params,
            mpd.Normal(PRIOR).fit(X, method=method).params,
            1e-5,
        )


def test_a_custom_batch_equals_its_single_fits():
    family, options = custom_normal(), {"tol": 1e-2, "rng": 5}
    batch = family.fit(np.r_[X, X[:3], X[:3]], by=[0] * 8 + [1] * 6, **options)
    assert batch[1].params == family.fit(X[:3], weights=2, threads=1, **options).params


def test_a_custom_count_is_the_built_in_one():
    family = mpd.CustomFamily(
        lambda x, rate: x * np.log(rate) - rate - special.gammaln(x + 1),
        lambda rng, rate: rng.poisson(rate),
        {"rate": priors.Gamma(2, 1)},
    )
    rate = family.fit([0, 3, 1], rng=0).params["rate"]
    assert rate - 1.5 - 1.5 * np.log(rate / 1.5) < 1e-4


@pytest.mark.parametrize("prior", [None, priors.Conjugate(2, [5, 1])])
def test_a_normal_as_an_exponential_family_is_the_built_in_one(prior):
    # Jeffreys's prior is 1/sd², and the conjugate one a NormalGamma.
    same = priors.NormalGamma(1, 2, 2.5, 4) if prior else priors.NormalGamma(0, 1e-12, 1e-12, 1e-12)
    theta = quadratic(prior=prior).fit(X, rng=0).params["theta"]
    assert (
        regret(mpd.Normal(same).fit(X).params, -theta[1] / (2 * theta[0]), (2 * theta[0]) ** -0.5)
        < 1e-4
    )


def test_the_reference_exponential_family():
    family = mpd.ExponentialFamily(lambda x: np.c_[x, x**2], (0, 1), prior=priors.Normal(0, 3))
    theta, exact = (
        family.fit([0.1, 0.25, 0.3, 0.42, 0.5, 0.33, 0.8], rng=0).params["theta"],
        np.array([0.750165, 0.747303]),
    )
    assert (
        family.log_partition(theta)
        - family.log_partition(exact)
        + (theta - exact) @ family.moments(exact)
        < 1e-4
    )


def test_a_finite_support_with_jeffreys_prior_is_the_categorical():
    family = mpd.ExponentialFamily(lambda x: x[:, None] == [2, 5], [7, 2, 5])
    fit = family.fit([2, 2, 5, 2, 7, 2], rng=0)
    assert stats.entropy([4.5, 1.5, 1.5], np.exp(fit.logpdf([2, 5, 7]))) < 1e-4
    assert set(fit.predictive.sample(200, rng=0)) == {2, 5, 7}
    assert (fit.logpdf(3), fit.cdf(3), fit.ppf(0.99)) == (
        -np.inf,
        pytest.approx(np.exp(fit.logpdf(2))),
        7,
    )
    with pytest.raises(mpd.EstimateError, match="row 1 has the value 3"):
        family.fit([2, 3])


def test_twenty_statistics():
    def waves(x):
        return np.cos(np.pi * x[:, None] * np.arange(1, 21))

    family = mpd.ExponentialFamily(waves, (0, 1), prior=priors.Normal(0, 1))
    fit = family.fit(np.random.default_rng(0).beta(2, 4, 150), rng=0, tol=1e-3)
    x = np.linspace(0, 1, 4001)
    moments = [
        integrate.simpson(waves(x).T * np.exp(model.logpdf(x)), x=x)
        for model in (fit, fit.predictive)
    ]
    assert_allclose(moments[0], family.moments(fit.params["theta"]), atol=1e-9)
    assert_allclose(*moments, atol=5 * np.sqrt(0.5 / 150 / 500))


@pytest.mark.parametrize(
    ("statistics", "support", "theta", "expected"),
    [
        (lambda x: np.c_[x**2, x], (-np.inf, np.inf), [50, -1e5], 5e7 + np.log(np.pi / 50) / 2),
        (
            lambda x: np.c_[np.log(x), x],
            (0, np.inf),
            [0.8, 1e-6],
            special.gammaln(0.2) + 1.2 * np.log(10),
        ),
        (lambda x: np.c_[np.log(x), np.log1p(-x)], (0, 1), [0.5, -300], special.betaln(0.5, 301)),
        (np.log, (1, np.inf), [3], -np.log(2)),
        (lambda x: x > 0.3141, (0, 1), [2], np.log(0.3141 + 0.6859 * np.exp(-2))),
        (np.abs, (-np.inf, 5), [1], np.log(2 - np.exp(-5))),
    ],
)
def test_partition_functions_with_peaks_poles_and_jumps(statistics, support, theta, expected):
    family = mpd.ExponentialFamily(statistics, support)
    assert_allclose(family.log_partition(theta), expected, rtol=1e-13, atol=1e-6)
    assert_allclose(family.solve(family.moments(theta)), theta, rtol=1e-4)


def test_each_fault_of_an_exponential_family_has_its_message():
    with pytest.raises(ValueError, match=r"redundant.*statistic 2"):
        mpd.ExponentialFamily(lambda x: np.c_[x, x**2, (x + 1) ** 2], (0, np.inf))
    with pytest.raises(mpd.EstimateError, match="unreachable"):
        quadratic().solve([1, 2])
    with pytest.raises(mpd.EstimateError, match="unreachable"):
        quadratic().fit([3, 3, 3, 3])
    with pytest.raises(ValueError, match="cannot be normalised"):
        quadratic().log_partition([0, 1])
    with pytest.raises(mpd.EstimateError, match="cannot be normalised"):
        mpd.ExponentialFamily(lambda x: x, (-np.inf, np.inf)).fit(X)


def test_a_support_that_moves_is_refused():
    uniform = mpd.CustomFamily(
        lambda x, top: stats.uniform.logpdf(x, 0, top),
        lambda rng, top: rng.uniform(0, top),
        {"top": priors.LogNormal(2, 1)},
    )
    with pytest.raises(mpd.EstimateError, match="support moves"):
        uniform.fit(X)


def test_a_predictive_with_too_heavy_a_tail_is_refused():
    vague = {"mean": priors.Normal(0, 1e3), "sd": priors.InverseGamma(0.3, 1)}
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        mpd.CustomFamily(normal_log_density, custom_normal().sample, vague).fit([1.0])
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        quadratic().fit([1, 2])
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        mpd.Normal().project(mpd.Normal().fit([1, 2], method="mle").posterior.sample(4000, rng=0))
    with pytest.raises(mpd.EstimateError, match="does not settle"):
        mpd.Weibull().project(mpd.Weibull().fit(X[:3]).posterior.sample(4000, rng=0))


@pytest.mark.parametrize("after", [0, 1, 3, 30])
def test_an_exception_in_a_users_function_arrives_unchanged(after):
    fault, calls = ZeroDivisionError("mine"), []

    def failing(function):
        def wrapped(*arguments, **named):
            calls.append(None)
            if len(calls) > after:
                raise fault
            return function(*arguments, **named)

        return wrapped

    attempts = [
        lambda: mpd.CustomFamily(failing(normal_log_density), custom_normal().sample, PRIOR).fit(
            [X, X], axis=1
        ),
        lambda: mpd.CustomFamily(
            normal_log_density, lambda *_, **__: failing(int)(calls.extend([0] * 99)), PRIOR
        ).fit(X),
        lambda: mpd.ExponentialFamily(failing(np.abs), (-np.inf, np.inf)).fit(
            np.outer(np.arange(1, 40), X), axis=1
        ),
    ]
    for attempt in attempts:
        calls.clear()
        with pytest.raises(ZeroDivisionError) as caught:
            attempt()
        assert caught.value is fault


def test_dirichlet_of_two_shares_is_the_beta():
    x = X / 10
    (a, b), alpha = (
        mpd.Beta().fit(x).params.values(),
        mpd.Dirichlet().fit(np.c_[x, 1 - x], rng=0).params["alpha"],
    )
    moments = special.digamma([a, b]) - special.digamma(a + b)
    assert special.betaln(*alpha) - special.betaln(a, b) - (alpha - [a, b]) @ moments < 1e-4
    with pytest.raises(mpd.EstimateError, match=r"row 0 has the value 1\.1"):
        mpd.Dirichlet().fit([[0.5, 0.6], [0.3, 0.7], [0.2, 0.8], [0.1, 0.9]])


@pytest.mark.parametrize(
    "case", [case for case in CASES if "," not in case.name], ids=lambda case: case.name
)
def test_projecting_a_familys_own_draws_gives_its_estimate(case):
    fit, count = case.fit(case.sample(60)), 20_000
    projected = case.family.project(fit.posterior.sample(count, rng=0))
    # A trimmed posterior has 5% less variance, which is 0.1% of the predictive's here.
    for name, ends in fit.posterior.interval(0.68).items():
        error = (
            np.diff(ends)[..., 0]
            / 2
            * (
                5 / np.sqrt(min(count, 4000 if case.engine == "sampling" else count))
                + 0.03 * fit.trimmed
            )
        )
        assert np.all(np.abs(projected.params[name] - fit.params[name]) < error)
    x = case.sample(5, seed=3)
    assert_allclose(
        projected.predictive.logpdf(x, **case.extras), fit.predictive.logpdf(x), atol=0.03
    )


def test_draws_in_a_data_tree_or_along_any_axis():
    draws = mpd.Normal().fit([X, 2 * X], axis=1).posterior.sample(600, rng=0)
    expected = mpd.Normal().project(draws, axis=1).params
    assert_allclose(expected["sd"] ** 2, (draws["sd"] ** 2).mean(1) + draws["mean"].var(1))
    variables = {
        name: (("chain", "draw", "site"), values.T.reshape(2, 300, 2))
        for name, values in draws.items()
    }
    tree = xr.DataTree.from_dict({"posterior": xr.Dataset(variables, {"site": ["north", "south"]})})
    fit = mpd.Normal().project(tree)
    assert_same(fit.params, expected)
    assert_same(fit["south"].params, mpd.Normal().project(tree.sel(site="south")).params)
    with pytest.raises(ValueError, match="give the axis"):
        mpd.Normal().project(draws)
    with pytest.raises(ValueError, match="have no 'sd'"):
        mpd.Normal().project({"mean": X})
    with pytest.raises(ValueError, match="no value of it"):
        mpd.Normal().project({"mean": draws["mean"][0], "sd": -draws["sd"][0]})


def test_a_lopsided_dirichlet_is_not_mistaken_for_a_heavy_tail():
    x = np.random.default_rng(0).dirichlet([0.1, 0.2, 5], (12, 5))
    assert mpd.Dirichlet().fit(x, axis=1, tol=1e-3).ok.all()


def test_statistics_that_no_grid_resolves_are_refused():
    family = mpd.ExponentialFamily(lambda x: np.sin(1e7 * x), (0, 1))
    with pytest.raises(ValueError, match="vary too quickly"):
        family.fit([0.1, 0.25, 0.3, 0.42, 0.5], method="mle")
