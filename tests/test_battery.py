"""What must hold in every family."""

import numpy as np
import pytest
from battery import CASES, assert_same
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

METHODS = ["mpd", "mle", "map"]


def over(keep=lambda case: True):
    cases = [case for case in CASES if keep(case)]
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


every_case = over()
univariate = over(lambda case: not case.vector)
untrimmed = over(lambda case: not case.vector and not case.trimmed)
exponential = over(lambda case: case.theta)


def expect(case, fit, function):
    """The predictive mean of a function, by slow quadrature or summation."""
    if case.discrete:
        values, widths = np.arange(fit.predictive.ppf(1 - 1e-15) + 1).astype(int), 1
    else:
        tails = np.geomspace(1e-15, 0.45, 50)
        levels = np.sort(np.r_[tails, np.linspace(0.1, 0.9, 81), 1 - tails])
        edges = fit.predictive.ppf(levels)[:, None]
        edges = edges[edges < fit.predictive.ppf(1) - 1e-12][:, None]
        (points, weights), halves = np.polynomial.legendre.leggauss(16), np.diff(edges, axis=0) / 2
        values, widths = (edges[:-1] + halves * (1 + points)).ravel(), (halves * weights).ravel()
    return (widths * np.exp(fit.predictive.logpdf(values))) @ function(values)


def neighbours(params, step):
    for name, value in params.items():
        for index in np.ndindex(np.shape(value)):
            for sign in (-1, 1):
                moved = np.array(value)
                moved[index] *= 1 + sign * step
                yield params | {name: moved[()]}


def assert_follows(draws, cdf, ppf):
    """The largest gap between the distribution functions is under its 1e-6 critical value."""
    points = ppf(np.linspace(0.002, 0.998, 60))
    observed = np.searchsorted(np.sort(draws), points, side="right") / len(draws)
    assert np.abs(observed - cdf(points)).max() < np.sqrt(np.log(2e6) / (2 * len(draws)))


@exponential
def test_moments_and_covariance_are_derivatives_of_log_z(case):
    family, step = case.family, 1e-5
    theta = np.array(case.theta(**case.fit(case.sample()).params))
    steps = step * np.eye(len(theta))
    slope = (family.log_partition(theta + steps) - family.log_partition(theta - steps)) / (2 * step)
    bend = (family.moments(theta + steps) - family.moments(theta - steps)) / (2 * step)
    assert_allclose(family.moments(theta), -slope, rtol=1e-6)
    assert_allclose(family.covariance(theta), -bend, rtol=1e-5, atol=1e-8)


@exponential
def test_log_z_normalises_the_density(case):
    """Between two members, the log density differs by the natural form, whatever ψ is."""
    x = case.sample(5, seed=9)
    rests = []
    for seed in (1, 2):
        params = case.fit(case.sample(seed=seed)).params
        theta = np.array(case.theta(**params))
        natural = -case.statistics(x) @ theta - case.family.log_partition(theta)
        rests.append(case.log_density(params, x) - case.extras.get("trials", 1) * natural)
    assert_allclose(*rests, atol=1e-9)


@over(lambda case: case.theta and case.name != "MultivariateNormal, own prior")
def test_newton_finds_the_estimate_from_the_predictive_moments(case):
    fit = case.fit(x := case.sample())
    if case.name == "MultivariateNormal":
        n, d = x.shape
        cov = stats.multivariate_t(shape=np.cov(x.T) * (n + 1) * (n - 1) / (n * (n - d)), df=n - d)
        second = cov.shape * cov.df / (cov.df - 2) + np.outer(x.mean(0), x.mean(0))
        moments = np.r_[second[np.triu_indices(d)], x.mean(0)]
    elif case.vector:
        moments = case.statistics(fit.predictive.sample(200_000, rng=0)).mean(0)
    else:
        moments = expect(case, fit, case.statistics)
    assert_allclose(case.family.solve(moments), case.theta(**fit.params), rtol=case.tolerance(2e-6))


@untrimmed
def test_no_nearby_parameter_has_a_higher_d(case):
    fit = case.fit(case.sample())
    candidates = [fit.params, *neighbours(fit.params, 0.1 if case.engine == "sampling" else 0.01)]
    scores = expect(case, fit, lambda x: np.transpose([case.log_density(p, x) for p in candidates]))
    assert np.argmax(scores) == 0


@every_case
def test_no_nearby_parameter_has_a_higher_likelihood_than_the_mle(case):
    x = case.sample()
    params = case.fit(x, method="mle").params
    scores = [case.log_density(p, x).sum() for p in [params, *neighbours(params, 1e-3)]]
    assert max(scores) <= scores[0] + 1e-11  # The Laplace has a flat top.


@over(lambda case: not case.trimmed)
@pytest.mark.parametrize("method", ["mpd", "mle"])
def test_discrepancy_is_the_kl_divergence(case, method):
    fit = case.fit(case.sample(), method=method)
    ratio = lambda x: fit.predictive.logpdf(x) - case.log_density(fit.params, x)  # noqa: E731
    if case.vector:
        # A sampled family's discrepancy is itself a mean over 4,000 rows and 2,000 members.
        terms = ratio(fit.predictive.sample(400_000 if case.engine == "closed" else 4000, rng=0))
        assert abs(fit.discrepancy - terms.mean()) < 5 * stats.sem(terms)
    else:
        rtol = {"closed": 1e-5, "quadrature": 3e-3, "sampling": 0.15}[case.engine]
        assert_allclose(fit.discrepancy, expect(case, fit, ratio), rtol=rtol, atol=1e-12)


@every_case
def test_the_estimate_scores_as_scipy_does(case):
    fit, x = case.fit(case.sample()), case.sample(30, seed=1)
    assert_allclose(fit.logpdf(x), case.log_density(fit.params, x), rtol=1e-10)
    if case.name == "ExponentialFamily":  # Its distribution function is tabulated.
        assert_allclose(fit.cdf(x), case.oracle(**fit.params).cdf(x), atol=1e-8)
        assert_allclose(fit.ppf(fit.cdf(x)), x)
    elif case.name.startswith("VonMises"):  # SciPy's series has an absolute error.
        assert_allclose(fit.cdf(x), case.oracle(**fit.params).cdf(x), atol=1e-12)
        assert_allclose(fit.ppf(fit.cdf(x + 2 * np.pi)), x)
    elif not case.vector:
        law, levels = case.oracle(**fit.params), np.array([1e-9, 0.01, 0.3, 0.5, 0.9, 1 - 1e-9])
        assert_allclose(fit.cdf(x), law.cdf(x), rtol=1e-10)
        assert_allclose(fit.sf(x), law.sf(x), rtol=1e-9, atol=1e-15)
        assert_allclose(fit.ppf(levels), law.ppf(levels), rtol=1e-7)


@over(lambda case: case.name not in ("Categorical", "ExponentialFamily"))
def test_dist_is_the_estimate(case):
    fit, x = case.fit(case.sample()), case.sample(seed=1)
    score = fit.dist.logpmf if case.discrete else fit.dist.logpdf
    assert_allclose(score(x.T if case.name.startswith("Dirichlet") else x), fit.logpdf(x))


@univariate
@pytest.mark.parametrize("part", ["estimate", "predictive"])
def test_samplers_follow_their_distribution_functions(case, part):
    x, copies = case.sample(6), {"closed": 5000, "quadrature": 1000, "sampling": 2}[case.engine]
    one, many = case.fit(x), case.fit(np.tile(x, (copies, 1)), axis=1)
    if part == "predictive":
        one, many = one.predictive, many.predictive
    # Long and short runs of draws take different paths.
    assert_follows(one.sample(200_000, rng=1), one.cdf, one.ppf)
    assert_follows(many.sample(7, rng=2).ravel(), one.cdf, one.ppf)


@every_case
def test_the_predictive_is_the_posterior_mean_of_the_density(case):
    fit, x = case.fit(case.sample()), case.sample(4, seed=1)
    draws = fit.posterior.sample(
        3000 if case.vector or case.name == "Categorical" else 100_000, rng=0
    )
    if case.vector or case.name == "Categorical":
        rows = (
            dict(zip(draws, values, strict=True)) for values in zip(*draws.values(), strict=True)
        )
        densities = np.exp([case.log_density(params, x) for params in rows])
    else:
        densities = np.exp(case.log_density({k: v[:, None] for k, v in draws.items()}, x))
    error = np.abs(np.exp(fit.predictive.logpdf(x)) - densities.mean(0))
    assert np.all(
        error < 5 * stats.sem(densities) + (case.engine == "quadrature") * 1e-3 * densities.mean(0)
    )


@univariate
def test_the_predictive_density_sums_to_its_distribution_function(case):
    predictive = case.fit(case.sample()).predictive
    low, high = predictive.ppf([0.05, 0.9])
    if case.discrete:
        mass = np.exp(predictive.logpdf(np.arange(low + 1, high + 1))).sum()
    else:
        mass = integrate.simpson(np.exp(predictive.logpdf(x := np.linspace(low, high, 2001))), x=x)
        assert_allclose(predictive.cdf([low, high]), [0.05, 0.9], rtol=1e-9)
    assert_allclose(mass, predictive.sf(low) - predictive.sf(high), rtol=1e-6)


@every_case
def test_posterior_intervals_hold_their_share_of_the_draws(case):
    posterior, count = case.fit(case.sample()).posterior, 40_000
    draws = posterior.sample(count, rng=0)
    for name, ends in posterior.interval(0.9).items():
        # The covariances' ends are themselves from 20,000 draws.
        error = np.sqrt(0.05 * 0.95 * (1 / count + (name == "cov") / 20_000))
        assert_allclose((draws[name] < ends[..., 0]).mean(0), 0.05, atol=5 * error)
        assert_allclose((draws[name] > ends[..., 1]).mean(0), 0.05, atol=5 * error)


@every_case
@pytest.mark.parametrize("method", METHODS)
def test_batch_equals_single(case, method):
    rtol = 1e-9 if case.engine == "closed" else 1e-6
    matrix = case.sample((7, 11))
    order = np.random.default_rng(0).permutation(77)
    rows, keys = matrix.reshape(77, *matrix.shape[2:])[order], np.repeat(np.arange(7), 11)[order]
    batches = [
        case.fit(matrix, axis=1, method=method),
        case.fit(matrix.swapaxes(0, 1).copy(), axis=0, method=method),
        case.fit(rows, by=keys, method=method),
    ]
    for group, x in enumerate(matrix):
        single = case.fit(x, method=method)
        for batch in batches:
            assert_same(batch[group].params, single.params, rtol)
            assert_allclose(
                batch.logpdf(x, by=[group] * 11), single.logpdf(x), rtol=10 * rtol, atol=rtol
            )
    assert_allclose(batches[0][6].discrepancy, single.discrepancy, rtol=100 * rtol, atol=1e-12)


@every_case
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("copies", [1, 4000], ids=["small", "many pieces"])
def test_weights_equal_repeats(case, method, copies):
    x, weights = case.sample(9), copies * np.array([1, 0, 3, 2, 1, 1, 4, 0, 2])
    weighted = case.fit(x, weights=weights, method=method)
    repeated = case.fit(np.repeat(x, weights, axis=0), method=method)
    assert_same(weighted.params, repeated.params, 1e-9 if case.engine == "closed" else 1e-6)
    assert weighted.n == repeated.n == 14 * copies


@over(lambda case: case.rescale)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("factor", [1e-250, 1e-9, 3600, 1e250])
def test_a_change_of_units_changes_nothing(case, method, factor):
    factor **= 0.5 if case.vector else 1
    x = case.sample()
    fit, scaled = case.fit(x, method=method), case.fit(x * factor, method=method)
    assert_same(
        scaled.params, case.rescale(fit.params, factor), 1e-9 if case.engine == "closed" else 1e-6
    )
    assert_allclose(scaled.discrepancy, fit.discrepancy, rtol=case.tolerance(1e-6))


@every_case
def test_missing_rows_are_skipped_and_counted(case):
    x = case.sample().astype(float)
    holed = np.insert(x, [0, 5, 12], np.nan, axis=0)
    fit = case.fit(holed)
    assert_same(fit.params, case.fit(x).params)
    assert (fit.n, fit.n_missing) == (12, 3)
    assert_array_equal(np.isnan(fit.logpdf(holed)), np.isnan(holed).reshape(15, -1)[:, 0])


@every_case
def test_any_thread_count_gives_the_same_bits(case):
    groups = {"closed": 2000, "quadrature": 200, "sampling": 3}[case.engine]
    keys = np.r_[np.zeros(40_000, int), np.arange(groups).repeat(12)]
    keys, x = np.random.default_rng(0).permutation(keys), case.sample(len(keys))

    def results(threads):
        fit = case.fit(x, by=keys, threads=threads)
        yield from fit.params.values()
        yield fit.predictive.sample(50, rng=3)
        yield fit[0].predictive.sample(150_000, rng=3)
        yield from fit.posterior.sample(5, rng=4).values()

    for one, three in zip(results(1), results(3), strict=True):
        assert one.tobytes() == three.tobytes()
