"""One value far out, or next to the edge of the support, gives a right answer or a refusal."""

import exact
import mpmath as mp
import numpy as np
import pytest
from battery import CASES, assert_same
from numpy.testing import assert_allclose
from scipy import special

import mpdfit as mpd
from mpdfit import priors

X = np.array([0.13, 0.41, 0.22, 0.79, 0.3, 0.52, 0.36])
LIGHT = [mpd.Normal(), mpd.Gumbel(), mpd.Logistic(), mpd.Laplace()]
HEAVY = [mpd.StudentT(), mpd.StudentT(1)]
POSITIVE = [mpd.LogNormal(), mpd.Exponential(), mpd.Gamma(), mpd.Weibull(), mpd.LogLogistic()]
FAR_VALUES = [
    *((family, far) for family in LIGHT + HEAVY for far in (1e300, -1e300, 1e20)),
    *((family, far) for family in POSITIVE for far in (1e100, 1e-300)),
    *((mpd.Beta(), far) for far in (1e-300, 1 - 1e-15)),
]
every_kind = pytest.mark.parametrize("kind", ["exact", "above", "below", "interval"])


def with_far_row(far, kind, x=X):
    ends = {"exact": [far] * 2, "above": [far, np.inf], "below": [-np.inf, far]}
    low, high = ends.get(kind, sorted([far / 2, far]))
    return np.r_[x, low], np.r_[x, high]


@every_kind
@pytest.mark.parametrize(("family", "far"), FAR_VALUES, ids=str)
def test_the_mle_is_the_peak_of_the_exact_likelihood(family, far, kind):
    x, upper = with_far_row(far, kind)
    fit = family.fit(x, upper=None if kind == "exact" else upper, method="mle")
    exact.assert_is_peak(family, fit.params, x, upper)
    expected = exact.log_likelihood(family, fit.params.values(), x, upper)
    assert_allclose(fit.logpdf(x, upper=upper).sum(), float(expected), rtol=1e-8)


@pytest.mark.parametrize("family", LIGHT, ids=str)
@pytest.mark.parametrize(
    ("far", "kind"), [(1, "exact"), (-1, "exact"), (1, "above"), (-1, "below")]
)
def test_under_light_tails_a_far_value_sets_the_unit(family, far, kind):
    x, upper = with_far_row(far * 1e300, kind)
    near, near_upper = with_far_row(far, kind, 1e-7 * X)
    expected = {
        name: 1e300 * value for name, value in family.fit(near, upper=near_upper).params.items()
    }
    assert_same(family.fit(x, upper=upper).params, expected, 2e-3)


@every_kind
@pytest.mark.parametrize(
    "family", [*HEAVY, mpd.StudentT(4, {"scale": priors.Gamma(2, 4)})], ids=str
)
def test_under_heavy_tails_a_far_value_stops_mattering(family, kind):
    fits = [
        family.fit(x, upper=upper) for x, upper in (with_far_row(far, kind) for far in (1e6, 1e300))
    ]
    assert_same(fits[1].params, fits[0].params, 2e-3)


@every_kind
@pytest.mark.parametrize("far", [1e100, 1e-300])
def test_families_of_logarithms_fit_as_the_logarithms_do(far, kind):
    x, upper = with_far_row(far, kind)
    logs = np.log(np.maximum(x, 0), where=x > 0, out=np.full(len(x), -np.inf)), np.log(upper)
    mean, sd = mpd.Normal().fit(logs[0], upper=logs[1]).params.values()
    assert_same(mpd.LogNormal().fit(x, upper=upper).params, {"mu": mean, "sigma": sd}, 2e-3)
    loc, scale = mpd.Gumbel().fit(-logs[1], upper=-logs[0]).params.values()
    found = mpd.Weibull().fit(x, upper=upper).params
    assert_allclose([-np.log(found["scale"]), 1 / found["shape"]], [loc, scale], atol=2e-3 * scale)


@pytest.mark.parametrize("method", ["mpd", "mle", "map"])
@pytest.mark.parametrize("far", [1e300, 1e-300])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_any_family_scores_its_own_rows_or_refuses(case, far, method):
    x = case.sample().astype(float)
    x.flat[0] = far
    x = x / x.sum(1, keepdims=True) if case.name.startswith("Dirichlet") else x
    try:
        fit = case.fit(x, method=method, tol=1e-2)
    except mpd.EstimateError:
        return
    # Only a prior can hold the estimate so far from a row that its log density overflows.
    assert np.isfinite(fit.logpdf(x[int(case.family.prior is not None) :])).all()


@pytest.mark.parametrize(
    ("family", "far"),
    [
        *((mpd.Gamma(), far) for far in (1e-300, 1e-30, 40, 1e3, 1e300)),
        *((mpd.Beta(), far) for far in (1e-300, 1e-30, 0.01, 0.99, 1 - 1e-15)),
        *((mpd.StudentT(df), far) for df in (0.5, 4, 1000) for far in (-1e300, 30, 1e160)),
    ],
    ids=str,
)
@pytest.mark.parametrize("tightness", [1, 30])
def test_a_far_tail_has_its_logarithm(family, far, tightness):
    fit = family.fit(0.4 + (X - 0.4) / tightness)
    for kind in "above", "below", "interval":
        x, upper = with_far_row(far, kind, [])
        expected = exact.log_likelihood(family, fit.params.values(), x, upper)
        assert_allclose(fit.logpdf(x, upper=upper), float(expected), rtol=1e-9, atol=1e-50)
        assert np.isfinite(fit.predictive.logpdf(x, upper=upper)).all()


@pytest.mark.parametrize("arc", [(1, 2), (3, 4), (-2, -1.999), (0.5, 6.5)], ids=str)
def test_a_far_arc_has_its_logarithm(arc):
    fit = mpd.VonMises().fit(X / 100)
    mu, kappa = fit.params.values()
    # The integrand is largest at the ends, or at the mean one turn on.
    steps = np.r_[0, np.geomspace(1e-7, 0.5, 25)] * (arc[1] - arc[0])
    edges = np.r_[arc[0] + steps, arc[1] - steps, mu + 2 * np.pi + np.r_[-steps, steps]]
    mass = mp.mpf(0)
    for low, high in np.lib.stride_tricks.sliding_window_view(np.unique(edges.clip(*arc)), 2):
        level = kappa * max(np.cos(low - mu), np.cos(high - mu))
        shape = lambda x, level=level: mp.exp(kappa * mp.cos(x - mu) - level)  # noqa: E731
        mass += mp.exp(level) * mp.quad(shape, [low, high], maxdegree=3)
    expected = mp.log(mass / (2 * mp.pi * mp.besseli(0, kappa)))
    assert_allclose(fit.logpdf(arc[0], upper=arc[1]), float(expected), rtol=1e-8, atol=1e-8)


def test_a_row_censored_far_beyond_the_rest():
    fit = mpd.Gamma().fit([1, 2, 3, 4, 5, 1000], censored=[0] * 5 + [1], method="mle")
    assert_same(fit.params, {"shape": 0.190401, "rate": 0.000491558}, 1e-5)


def test_shares_next_to_an_edge():
    fit = mpd.Beta().fit([1e-30, 1e-25, 1e-10, 1e-5, 0.04], method="mle")
    assert_same(fit.params, {"a": 0.0322802, "b": 4.41584}, 1e-5)
    fit = mpd.Beta().fit([1e-30, 1e-25, 1e-15, 1e-10, 0.04])
    assert_same(fit.params, {"a": 0.019592, "b": 0.20442}, 1e-3)


@pytest.mark.parametrize("unit", [1e-12, 1e-20, 1e-100])
def test_tiny_shares_are_a_gamma_sample(unit):
    shape, rate = mpd.Gamma().fit(unit * X, method="mle").params.values()
    assert_same(mpd.Beta().fit(unit * X, method="mle").params, {"a": shape, "b": rate}, 1e-7)
    rows = np.c_[unit * X, 1 - unit * X]
    assert_allclose(mpd.Dirichlet().fit(rows, method="mle").params["alpha"], [shape, rate], 1e-7)


@pytest.mark.parametrize(
    "x",
    [1e-4 * X, 1e-12 * X, 1e-40 * X[:3], np.r_[X, 1e-300], np.r_[1e-200, 1e-9, 1 - 1e-15]],
    ids=str,
)
def test_the_moments_of_shares_next_to_an_edge_against_a_grid(x):
    """Equation 1: the estimate has the predictive's means of log x and log(1 - x)."""

    def means(a, b):
        # Where one shape dwarfs the other, the difference of the digammas would cancel.
        def lack(own, other):
            far = special.digamma(own + other) - special.digamma(own)
            return np.where(other < 1e-6 * own, other * special.polygamma(1, own), far)

        return np.array([lack(a, b), lack(b, a)])

    a, b = np.exp(np.meshgrid(np.arange(-25, 6, 0.2), np.arange(-25, 120, 0.2)))
    logs = a * np.log(x).sum() + b * np.log1p(-x).sum() - len(x) * special.betaln(a, b)
    expected = (special.softmax(logs) * means(a, b)).sum((1, 2))
    assert_allclose(means(*mpd.Beta().fit(x).params.values()), expected, rtol=2e-3)


@pytest.mark.parametrize("count", [1e14, 1e22, 1e30])
def test_the_discrepancy_of_vast_counts_is_that_of_two_normals(count):
    assert_allclose(mpd.Poisson().fit([count]).discrepancy, (1 - np.log(2)) / 2, atol=0.02)


def test_the_discrepancy_of_vast_dispersed_counts_does_not_depend_on_their_unit():
    fit = mpd.NegativeBinomial().fit(np.outer([1e14, 1e17, 1e40], [5, 5, 8.75, 1.25]), axis=1)
    assert_allclose(fit.discrepancy, fit.discrepancy[0], rtol=0.01)
