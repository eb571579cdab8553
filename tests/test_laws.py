"""Laws that tie one fit to another, under default and named priors, with and without censoring."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from battery import BY_NAME, CASES, assert_same
from numpy.testing import assert_allclose

import mpdfit as mpd
from mpdfit import priors

METHODS = ["mpd", "mle", "map"]
CENSORINGS = ["none", "right", "left", "mixed"]
CENSORABLE = [case for case in CASES if "upper" in case.family._extras and not case.discrete]
# Each of two quadratures is within 1e-3 of the truth, and searches are far closer.
TOLERANCE = {"mpd": 2e-3, "mle": 1e-5, "map": 1e-5}


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def is_circular(family):
    return isinstance(family, mpd.VonMises)


def censor(family, x, kind):
    """Lower and upper ends. On the circle, an open end is a quarter turn."""
    low, high = np.array(x, float), np.array(x, float)
    reach = np.pi / 2 if is_circular(family) else np.inf
    if kind in ("right", "mixed"):
        high[..., [1, 4]] += reach
    if kind in ("left", "mixed"):
        low[..., [2, 6]] -= reach
    if kind == "mixed":
        low[..., 0], high[..., 0] = np.sort([x[..., 0], x[..., 3]], axis=0)
    return low, high


@dataclass
class Symmetry:
    """A map of the data, with the family and prior that it leads to."""

    name: str
    draw: str
    family: mpd.Family
    image: mpd.Family
    move: Callable
    # The mode in the parameters follows only the maps that are linear in them.
    keeps_mode: bool = True


def located(name, make, location, scale):
    def named(origin, unit):
        spread = priors.Gamma(3, 2 / abs(unit))
        return make({location: priors.Normal(origin + 2 * unit, abs(unit)), scale: spread})

    for label, origin, unit in [("mirror", 0, -1), ("far", 1e9, 60), ("tiny", -1e-200, 1e-201)]:
        if name == "Gumbel" and unit < 0:
            continue
        move = lambda x, origin=origin, unit=unit: origin + unit * x  # noqa: E731
        yield Symmetry(f"{name}, {label}", "Normal", make(None), make(None), move)
        yield Symmetry(f"{name}, {label}, named", "Normal", named(0, 1), named(origin, unit), move)


def positive(family, named):
    name = family.__name__
    for unit in 3600, 1e-200:
        move = lambda x, unit=unit: unit * x  # noqa: E731
        yield Symmetry(f"{name}, {unit}", name, family(), family(), move)
        yield Symmetry(f"{name}, {unit}, named", name, family(named(1)), family(named(unit)), move)


def pair(name, draw, make, prior, image, move, keeps_mode=True):
    yield Symmetry(name, draw, make(), make(), move, keeps_mode)
    yield Symmetry(f"{name}, named", draw, make(prior), make(image), move, keeps_mode)


def reciprocal(x):
    return np.divide(1, x, out=np.full_like(x, np.inf), where=x > 0)


SHAPE = priors.Gamma(3, 1)
SYMMETRIES = [
    *located("Normal", mpd.Normal, "mean", "sd"),
    *located("Gumbel", mpd.Gumbel, "loc", "scale"),
    *located("Logistic", mpd.Logistic, "loc", "scale"),
    *located("Laplace", mpd.Laplace, "loc", "scale"),
    *located("StudentT", lambda prior: mpd.StudentT(4, prior), "loc", "scale"),
    *located("Cauchy", lambda prior: mpd.StudentT(1, prior), "loc", "scale"),
    *positive(mpd.LogNormal, lambda unit: {"mu": priors.Normal(np.log(unit), 1)}),
    *positive(mpd.Exponential, lambda unit: priors.Gamma(2, unit)),
    *positive(mpd.Gamma, lambda unit: {"shape": SHAPE, "rate": priors.Gamma(2, unit)}),
    *positive(mpd.Weibull, lambda unit: {"scale": priors.Gamma(2, 1 / unit)}),
    *positive(mpd.LogLogistic, lambda unit: {"scale": priors.Gamma(2, 1 / unit)}),
    Symmetry(
        "Normal, mirror, conjugate",
        "Normal",
        mpd.Normal(priors.NormalGamma(1, 2, 3, 4)),
        mpd.Normal(priors.NormalGamma(-1, 2, 3, 4)),
        np.negative,
    ),
    *pair(
        "LogNormal, mirror",
        "LogNormal",
        mpd.LogNormal,
        {"mu": priors.Normal(2, 1)},
        {"mu": priors.Normal(-2, 1)},
        reciprocal,
    ),
    *pair("Beta, mirror", "Beta", mpd.Beta, {"a": SHAPE}, {"b": SHAPE}, lambda x: 1 - x),
    *pair(
        "VonMises, mirror and turn",
        "VonMises",
        mpd.VonMises,
        {"mu": priors.VonMises(0.5, 2), "kappa": SHAPE},
        {"mu": priors.VonMises(3.5, 2), "kappa": SHAPE},
        lambda x: 4 - x,
    ),
    Symmetry(
        "Gumbel to Weibull", "Gumbel", mpd.Gumbel(), mpd.Weibull(), lambda x: np.exp(-x), False
    ),
    Symmetry("Normal to LogNormal", "Normal", mpd.Normal(), mpd.LogNormal(), np.exp),
]


@pytest.mark.parametrize("kind", CENSORINGS)
@over(SYMMETRIES)
def test_the_fit_follows_a_mirror_a_unit_and_an_origin(case, kind):
    x = BY_NAME[case.draw].sample(9)
    low, high = censor(case.family, x, kind)
    moved = np.sort([case.move(low), case.move(high)], axis=0)
    # Masses between values are the same on both sides, whichever way the map runs.
    cells = np.array([np.sort(x)[:-1], np.sort(x)[1:]])
    images = np.sort(case.move(cells), axis=0)
    for method in METHODS[: 2 + case.keeps_mode]:
        fit = case.family.fit(low, upper=None if kind == "none" else high, method=method)
        image = case.image.fit(moved[0], upper=None if kind == "none" else moved[1], method=method)
        for own, other in [(fit, image)] + [(fit.predictive, image.predictive)] * (method == "mpd"):
            assert_allclose(
                other.logpdf(images[0], upper=images[1]),
                own.logpdf(cells[0], upper=cells[1]),
                atol=3 * TOLERANCE[method],
                err_msg=method,
            )


@pytest.mark.filterwarnings("ignore::mpdfit.FitWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("prior", "image"),
    [
        (None, None),
        (priors.Beta(2, 5), priors.Beta(5, 2)),
        (priors.Normal(0.2, 0.1), priors.Normal(0.8, 0.1)),
    ],
)
@pytest.mark.parametrize("x", [[0, 0, 0], [1], [0, 1, 1, 1, 0, 1]], ids=str)
def test_successes_and_failures_swap(x, prior, image, method):
    x = np.array([x])
    for family, trials, extras in (mpd.Bernoulli, 1, {}), (mpd.Binomial, 7, {"trials": 7}):
        fit = family(prior).fit(x, axis=1, method=method, **extras)
        mirrored = family(image).fit(trials - x, axis=1, method=method, **extras)
        assert mirrored.status == fit.status
        assert_allclose(1 - mirrored.params["p"], fit.params["p"], rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_labels_and_components_swap(method):
    order, shapes = np.array([2, 0, 1]), np.array([1.5, 2, 4])
    labels = BY_NAME["Categorical"].sample()
    for prior in lambda _: None, priors.Dirichlet:
        fit = mpd.Categorical([0, 1, 2], prior(shapes)).fit(labels, method=method)
        swapped = mpd.Categorical([0, 1, 2], prior(shapes[order]))
        found = swapped.fit(np.argsort(order)[labels], method=method)
        assert_allclose(found.params["p"], fit.params["p"][order])
    case = BY_NAME["Dirichlet"]
    fit, found = (case.fit(case.sample()[:, own], method=method) for own in (np.arange(3), order))
    assert_allclose(found.params["alpha"], fit.params["alpha"][order], rtol=case.tolerance(0))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("conjugate", [False, True])
def test_vectors_follow_any_affine_map(method, conjugate):
    x = BY_NAME["MultivariateNormal"].sample()

    def fit(origin, matrix):
        prior = priors.NormalInverseWishart(origin, 2, 5, matrix @ matrix.T) if conjugate else None
        return mpd.MultivariateNormal(prior).fit(origin + x @ matrix.T, method=method).params

    origin, matrix = np.array([1e6, -3]), np.array([[0, -60], [1e-3, 2e-3]])
    own = fit(np.zeros(2), np.eye(2))
    expected = {"mean": origin + matrix @ own["mean"], "cov": matrix @ own["cov"] @ matrix.T}
    assert_same(fit(origin, matrix), expected, 1e-8)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("family", [mpd.Poisson, mpd.NegativeBinomial])
def test_a_rate_follows_the_unit_of_exposure(family, named, method):
    x, exposure, name = (
        BY_NAME["NegativeBinomial"].sample(),
        np.arange(1, 13),
        family._parameters[0],
    )

    def fit(unit):
        prior = {name: priors.LogNormal(1 - np.log(unit), 1)} if named else None
        params = family(prior).fit(x, exposure=unit * exposure, method=method).params
        return params | {name: unit * params[name]}

    for unit in 1e-200, 3600:
        assert_same(fit(unit), fit(1), 1e-5)


@pytest.mark.parametrize("kind", CENSORINGS[1:])
@over(CENSORABLE)
def test_censored_rows_fit_alike_as_one_sample_a_group_a_matrix_and_weights(case, kind):
    low, high = censor(case.family, case.sample((3, 9)), kind)
    order, keys = np.random.default_rng(0).permutation(27), np.arange(3).repeat(9)
    weights = np.array([2, 3, 1, 0, 1, 1, 4, 1, 2])
    for method in METHODS:
        single = case.fit(low[1], upper=high[1], method=method).params
        for batch in [
            case.fit(low, upper=high, axis=1, method=method),
            case.fit(low.T, upper=high.T, axis=0, method=method),
            case.fit(low.flat[order], upper=high.flat[order], by=keys[order], method=method),
        ]:
            assert_same(batch[1].params, single, 1e-6)
        weighted = case.fit(low[0], upper=high[0], weights=weights, method=method)
        copies = case.fit(low[0].repeat(weights), upper=high[0].repeat(weights), method=method)
        assert_same(weighted.params, copies.params, 1e-6)


@pytest.mark.parametrize("kind", ["none", "right"])
@over(CENSORABLE)
def test_a_very_narrow_interval_is_its_point(case, kind):
    x, high = censor(case.family, case.sample(9), kind)
    for method in METHODS:
        point = case.fit(x, upper=high, method=method)
        for ends in x + 1e-7 * abs(x), x + 1e-12 * abs(x), np.nextafter(x, np.inf):
            narrow = case.fit(x, upper=np.maximum(ends, high), method=method)
            assert_same(narrow.params, point.params, TOLERANCE[method])
            masses = point.logpdf(x, upper=ends) - np.log(ends - x)
            assert_allclose(masses, point.logpdf(x), atol=1e-5)


@over([case for case in CENSORABLE if not is_circular(case.family)])
def test_every_spelling_of_an_open_end_means_the_same(case):
    low, high = censor(case.family, case.sample(9), "mixed")
    bottom, top = case.fit(case.sample()).ppf([0, 1])

    def spelled(below, above):
        # The last row could be anything.
        x = [below if end == -np.inf else end for end in [*low, -np.inf]]
        return x, [above if end == np.inf else end for end in [*high, np.inf]]

    for method in METHODS:
        fit = case.fit(low, upper=high, method=method)
        for below, above in (np.nan, np.inf), (None, top), (-np.inf, top), (bottom, np.inf):
            x, upper = spelled(below, above)
            other = case.fit(x, upper=upper, method=method)
            assert (other.params, other.n, other.n_missing) == (fit.params, 9, 1)
            assert_allclose(fit.logpdf(x[:-1], upper=upper[:-1]), fit.logpdf(low, upper=high))
        x, upper = censor(case.family, case.sample(9), "right")
        flagged = case.fit(x, censored=upper > x, method=method)
        assert_same(flagged.params, case.fit(x, upper=upper, method=method).params)
    # An end that is merely far has no horizon, but the same likelihood.
    x, upper = spelled(max(bottom, -1e300), min(top, 1e300))
    far = case.fit(x[:-1], upper=upper[:-1], method="mle")
    assert_same(far.params, case.fit(low, upper=high, method="mle").params, 1e-5)
