"""Laws that every family's learned prior obeys."""

import warnings
from functools import cache

import numpy as np
import pytest
from battery import BY_NAME, CASES, assert_same
from numpy.testing import assert_allclose
from scipy import special, stats

import mpdfit as mpd
from mpdfit.families.learning import learn_prior

BUILT_IN = [case.name for case in CASES if "," not in case.name and case.engine != "sampling"]
BUILT_IN.append("Dirichlet")
CONJUGATE = ["Categorical", "MultivariateNormal"]
LOCATED = ["Normal", "Gumbel", "Logistic", "Laplace", "StudentT"]
POSITIVE = ["LogNormal", "Exponential", "Gamma", "Weibull"]
CENSORED = [*LOCATED, *POSITIVE, "Beta"]
LINKS = {
    "": (np.positive, np.positive),
    "log": (np.log, np.exp),
    "logit": (special.logit, special.expit),
}


def each(names):
    """These families on plain rows and, where they take them, on censored ones."""
    censored = [(name, True) for name in names if name in CENSORED]
    return pytest.mark.parametrize(
        ("name", "censors"), [*((name, False) for name in names), *censored]
    )


def learn(name, x, **options):
    case = BY_NAME[name]
    # The Dirichlet's estimates take a thirtieth of a second each.
    options = {"method": "map"} | options if name == "Dirichlet" else options
    return type(case.family)(prior="learn").fit(x, **case.extras, **options)


def learned(name, x, **options):
    """The prior alone. The modes are far cheaper than the estimates."""
    with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
        return learn(name, x, method="map", **options).prior


def unequal_keys(rng, groups):
    return np.repeat(np.arange(groups), rng.choice([1, 2, 10], groups, p=[0.6, 0.2, 0.2]))


@cache
def true_prior(name):
    """The names, means and sds of a normal prior around the battery's member."""
    case = BY_NAME[name]
    names = learned(name, case.sample((3, 30)), axis=1).parameters
    values = np.hstack(list(case.fit(case.sample(500), method="mle").params.values()))
    links = [label.rpartition(" ")[0] for label in names]
    mean = [LINKS[link][0](value) for link, value in zip(links, values, strict=True)]
    sd = [2.0 if label in ("mean", "loc") else 0.8 if "logit" in label else 0.4 for label in names]
    return names, np.array(mean), np.array(sd)


def draw(name, keys, rng):
    """Rows whose groups' parameters come from a prior."""
    groups = keys.max() + 1
    if name == "Categorical":
        shares = rng.dirichlet([1, 2, 4], groups)[keys]
        return rng.multinomial(1, shares).argmax(axis=1)
    if name == "MultivariateNormal":
        roots = np.linalg.cholesky(stats.invwishart(9, [[6, 2], [2, 3]]).rvs(groups, rng))[keys]
        z = rng.normal(size=(len(keys), 2)) + rng.normal(0, 2, (groups, 2))[keys]
        return np.add([5, -1], np.matvec(roots, z))
    names, mean, sd = true_prior(name)
    frees = rng.normal(mean, sd, (groups, len(mean)))[keys]
    if name == "Dirichlet":
        parts = rng.gamma(np.exp(frees))
        return parts / parts.sum(axis=1, keepdims=True)
    labels = [label.rpartition(" ") for label in names]
    params = {own: LINKS[link][1](frees[:, j]) for j, (link, _, own) in enumerate(labels)}
    return BY_NAME[name].oracle(**params).rvs(random_state=rng)


def censor(name, x, censors):
    """Each row's two ends. Censoring hides the highest fifth of the values."""
    if not censors:
        return x, None
    limit = np.quantile(x, 0.8)
    return np.minimum(x, limit), np.where(x > limit, 1 if name == "Beta" else np.inf, x)


def batch(name, censors, groups=30, seed=0):
    rng = np.random.default_rng(seed)
    keys = unequal_keys(rng, groups)
    return keys, *censor(name, draw(name, keys, rng), censors)


def numbers(prior):
    return np.hstack(
        [np.ravel(value) for value in prior._numbers() if np.ravel(value).dtype == float]
    )


def tolerance(name):
    """Quadrature promises 1e-3, and sampling about 2% of a parameter."""
    return 0.05 if name == "Dirichlet" else 2e-3


@each([name for name in BUILT_IN if name not in CONJUGATE])
def test_the_prior_is_recovered_from_unequal_groups(name, censors):
    _, mean, sd = true_prior(name)
    groups, seeds = 150, 6
    found = []
    for seed in range(seeds):
        keys, x, upper = batch(name, censors, groups, seed)
        found.append(learned(name, x, upper=upper, by=keys))
    # A fifth of the groups have ten rows, whose noise at most doubles the prior's variance.
    error = np.sqrt(2 / (groups / 5))
    misses = np.array([[(prior.mean - mean) / sd, prior.sd / sd - 1] for prior in found])
    assert_allclose(misses, 0, atol=4 * error)
    assert_allclose(misses.mean(axis=0), 0, atol=3 * error / np.sqrt(seeds))


@pytest.mark.parametrize(
    ("name", "truth"),
    [("Categorical", [1, 2, 4]), ("MultivariateNormal", [5, -1, 0.25, 9, 6, 2, 2, 3])],
)
def test_conjugate_priors_are_recovered_from_unequal_groups(name, truth):
    batches = (batch(name, False, 1500, seed) for seed in range(12))
    found = np.array([numbers(learn(name, x, by=keys).prior) for keys, x, _ in batches])
    error = found.std(axis=0, ddof=1)
    assert np.all(error < 0.15 * np.abs(truth))
    assert np.all(np.abs(found.mean(axis=0) - truth) < 4 * error / np.sqrt(len(found)))


def negated(params):
    first, *rest = params
    return {first: -params[first]} | {name: params[name] for name in rest}


# The mirror images of the data and of the parameters.
MIRRORS = {
    **dict.fromkeys(
        ["Normal", "Logistic", "Laplace", "StudentT", "VonMises"], (np.negative, negated)
    ),
    "LogNormal": (np.reciprocal, negated),
    "Bernoulli": (lambda x: 1 - x, lambda p: {"p": 1 - p["p"]}),
    "Binomial": (lambda x: 9 - x, lambda p: {"p": 1 - p["p"]}),
    "Beta": (lambda x: 1 - x, lambda p: {"a": p["b"], "b": p["a"]}),
    "Categorical": (lambda x: 2 - x, lambda p: {"p": p["p"][..., ::-1]}),
    "Dirichlet": (np.fliplr, lambda p: {"alpha": p["alpha"][..., ::-1]}),
    "MultivariateNormal": (
        lambda x: -np.fliplr(x),
        lambda p: {"mean": -p["mean"][..., ::-1], "cov": p["cov"][..., ::-1, ::-1]},
    ),
}


def assert_close(params, expected, rtol):
    """A location near 0 is judged by the size of all the groups'."""
    for name, value in expected.items():
        assert_allclose(params[name], value, rtol, rtol * np.abs(value).mean(), err_msg=name)


@each(MIRRORS)
def test_mirrored_data_give_mirrored_estimates(name, censors):
    (keys, x, upper), (flip, mirrored) = batch(name, censors), MIRRORS[name]
    ends = {"x": flip(upper), "upper": flip(x)} if censors else {"x": flip(x)}
    fit, image = learn(name, x, upper=upper, by=keys), learn(name, **ends, by=keys)
    assert_close(image.params, mirrored(fit.params), tolerance(name))
    if not censors:
        assert_close(image[-1].params, mirrored(fit[-1].params), tolerance(name))


@each([*LOCATED, *POSITIVE, "MultivariateNormal"])
def test_a_change_of_unit_and_origin_moves_the_estimates(name, censors):
    keys, x, upper = batch(name, censors)
    unit, origin = 1e-30, 0 if name in POSITIVE else 1e-26
    fit = learn(name, x, upper=upper, by=keys)
    moved = learn(
        name, origin + unit * x, upper=origin + unit * upper if censors else None, by=keys
    )
    first = next(iter(fit.params))
    params = moved.params | {first: moved.params[first] - origin}
    assert_close(BY_NAME[name].rescale(params, 1 / unit), fit.params, tolerance(name))


def test_a_turn_moves_the_directions():
    keys, x, _ = batch("VonMises", False)
    fit, turned = (learn("VonMises", x + turn, by=keys).params for turn in (0, 2.2))
    assert_allclose(np.exp(1j * turned["mu"]), np.exp(1j * (fit["mu"] + 2.2)), atol=2e-3)
    assert_allclose(turned["kappa"], fit["kappa"], rtol=2e-3)


@pytest.mark.parametrize("name", ["Poisson", "NegativeBinomial"])
def test_a_change_in_the_unit_of_exposure_scales_the_rates(name):
    keys, x, _ = batch(name, False)
    fit, scaled = (learn(name, x, exposure=unit, by=keys) for unit in (1, 1e12))
    assert_allclose(scaled.logpdf(x, exposure=1e12, by=keys), fit.logpdf(x, by=keys), rtol=2e-3)


@each(BUILT_IN)
def test_whole_weights_are_copies(name, censors):
    keys, x, upper = batch(name, censors)
    weights = np.arange(len(keys)) % 3
    rows = np.repeat(np.arange(len(keys)), weights)
    weighted = learned(name, x, upper=upper, weights=weights, by=keys)
    copied = learned(name, x[rows], upper=upper[rows] if censors else None, by=keys[rows])
    assert_allclose(numbers(weighted), numbers(copied), rtol=1e-6, atol=1e-9)


@each(BUILT_IN)
def test_equal_weights_below_one_teach_what_whole_rows_do(name, censors):
    keys, x, upper = batch(name, censors)
    weights = np.geomspace(1e-20, 0.9, keys.max() + 1)[keys]
    light = learned(name, x, upper=upper, weights=weights, by=keys)
    whole = learned(name, x, upper=upper, by=keys)
    assert_allclose(numbers(light), numbers(whole), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "name", ["Poisson", "Bernoulli", "Binomial", "Geometric", "Exponential", "Normal", *CONJUGATE]
)
def test_fading_weights_teach_the_spread_that_equal_ones_do(name):
    groups, rows = 3000, 20
    keys = np.repeat(np.arange(groups), rows)
    x = draw(name, keys, np.random.default_rng(0))

    def spread(weights):
        prior = learned(name, x, weights=weights, by=keys)
        if name == "Categorical":
            return (sum(prior.alpha) + 1) ** -0.5
        return prior.count**-0.5 if name == "MultivariateNormal" else prior.sd[0]

    # The fading rows count as 5.7, whose noise at most trebles the prior's variance.
    error = 3 / np.sqrt(2 * groups)
    assert spread(np.tile(0.7 ** np.arange(rows), groups)) == pytest.approx(spread(None), 3 * error)


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("name", [*CENSORED, "VonMises"])
def test_very_narrow_intervals_teach_what_their_points_do(name, has_ties):
    keys, x, _ = batch(name, False)
    if has_ties:
        x = np.where(keys % 4, x, x[np.searchsorted(keys, keys)])
    points, narrow = learn(name, x, by=keys), learn(name, x, upper=x + 1e-9 * abs(x), by=keys)
    assert_close(narrow.params, points.params, tolerance(name))


def test_groups_that_rounding_ties_teach_through_their_intervals():
    rng, groups = np.random.default_rng(0), 400
    x = np.floor(rng.normal(rng.normal(0, 3, groups), 0.4, (4, groups)))
    assert np.mean(np.ptp(x, axis=0) == 0) > 0.2
    prior = learned("Normal", x, upper=x + 1, axis=0)
    assert prior.mean[1] == pytest.approx(np.log(0.4), abs=3 * 2 / np.sqrt(6 * groups))


@pytest.mark.parametrize("name", CENSORED)
def test_every_spelling_of_an_open_end_teaches_the_same(name):
    keys, x, upper = batch(name, True)
    is_open, is_low = upper > x, x < np.quantile(x, 0.1)
    bottom, top = BY_NAME[name].fit(x).ppf([0, 1])
    flagged = learned(name, x, censored=is_open, by=keys)
    assert_allclose(numbers(flagged), numbers(learned(name, x, upper=upper, by=keys)), rtol=1e-9)
    first, *others = (
        numbers(
            learned(name, np.where(is_low, below, x), upper=np.where(is_open, above, x), by=keys)
        )
        for below, above in [(-np.inf, np.inf), (np.nan, top), (bottom, np.inf)]
    )
    assert_allclose(others, [first] * 2, rtol=1e-9)


@each(BUILT_IN)
def test_keys_a_matrix_and_summaries_agree(name, censors):
    keys = np.repeat(np.arange(12), 4)
    x = draw(name, keys, np.random.default_rng(0))
    upper = np.where(np.arange(48) % 5, x, 1 if name == "Beta" else np.inf) if censors else None
    fit = learn(name, x, upper=upper, by=keys)
    shape = (12, 4, *x.shape[1:])
    matrix = learn(name, x.reshape(shape), upper=upper.reshape(shape) if censors else None, axis=1)
    assert_same(matrix.params, fit.params, 1e-6)
    case = BY_NAME[name]
    if case.statistics and not censors:
        family = type(case.family)(prior="learn")
        parts = [family.summarize(x[i::3], by=keys[i::3], **case.extras) for i in range(3)]
        method = "map" if name == "Dirichlet" else "mpd"
        assert_close(family.fit(sum(parts), method=method).params, fit.params, tolerance(name))


@pytest.mark.parametrize("far", [1e20, 1e100, 1e300])
@pytest.mark.parametrize("name", LOCATED)
def test_a_pair_with_a_far_value_gets_its_own_level_and_spread(name, far):
    keys, x, _ = batch(name, False, 60)
    calm, fit = learn(name, x, by=keys), learn(name, np.r_[x, 1, far], by=np.r_[keys, 60, 60])
    assert_close({own: value[:60] for own, value in fit.params.items()}, calm.params, 0.05)
    assert fit[60].ppf(0.05) < far / 2 < fit[60].ppf(0.95)
    assert 0.01 < fit[60].sf(far) < 0.5


@pytest.mark.parametrize("far", [1e6, 1e300])
@pytest.mark.parametrize("name", ["Exponential", "Gamma", "Normal"])
def test_a_group_that_only_outlasts_a_far_limit_hardly_moves_the_others(name, far):
    keys, x, upper = batch(name, True, 60)
    calm = learn(name, x, upper=upper, by=keys)
    fit = learn(name, np.r_[x, far], upper=np.r_[upper, np.inf], by=np.r_[keys, 60])
    assert_close({own: value[:60] for own, value in fit.params.items()}, calm.params, 0.05)
    assert fit[60].sf(far) > 0.2


def assert_contained(name, censors, value):
    """Puts the value into a large group, which gets a sound estimate or none."""
    keys, x, upper = batch(name, censors, 60)
    sizes = np.bincount(keys)
    group, row = sizes.argmax(), np.searchsorted(keys, sizes.argmax())
    x, kept = x.astype(float), keys != group
    without = learn(name, x[kept], upper=upper[kept] if censors else None, by=keys[kept])
    x[row] = [value, 0.5, 0.5] if name == "Dirichlet" else value
    if censors:
        upper[row] = value
    with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
        fit = learn(name, x, upper=upper, by=keys)
    assert np.delete(fit.ok, group).all()
    assert not fit.ok[group] or np.isfinite(fit.logpdf(x[row : row + 1], by=[group])).all()
    # Heavy tails may make the group an ordinary one, and it is then one of a dozen large ones.
    losses = [-own.logpdf(x[kept], by=keys[kept]).mean() for own in (fit, without)]
    assert losses[0] == pytest.approx(losses[1], abs=0.02)


@each([*LOCATED, *POSITIVE, "Poisson", "Geometric", "NegativeBinomial", "MultivariateNormal"])
def test_one_huge_value_hardly_moves_the_other_groups(name, censors):
    assert_contained(name, censors, 1e300)


@each([*POSITIVE, "Beta", "Dirichlet"])
def test_one_tiny_value_hardly_moves_the_other_groups(name, censors):
    assert_contained(name, censors, 1e-300)


@pytest.mark.parametrize(("size", "centre", "sd"), [(3, 1, 2), (3, -1.5, 1), (10, 1, 0.5)])
def test_unlike_groups_of_shares_teach_their_prior(size, centre, sd):
    rng = np.random.default_rng(0)
    logs = rng.normal(centre, sd, (100, 1, size))
    parts = np.maximum(rng.gamma(np.exp(logs), size=(100, 6, size)), 1e-200)
    summary = mpd.Dirichlet().summarize(parts / parts.sum(-1, keepdims=True), axis=1)
    prior = learn_prior(summary)
    # Six rows fix a log shape to about 0.5, so a hundred groups leave an error of 0.05.
    assert_allclose([prior.mean, prior.sd], [logs.mean(0)[0], logs.std(0)[0]], atol=0.2)
