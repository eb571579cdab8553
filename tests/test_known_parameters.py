"""Families of which one parameter is given, as in `Weibull(shape=2)`."""

import pickle

import dask.dataframe as dd
import numpy as np
import pytest
from battery import BY_NAME, assert_same
from numpy.testing import assert_allclose, assert_array_equal
from oracle import log_likelihood
from scipy import optimize, special, stats

import mpdfit as mpd
from mpdfit import priors

X = np.array([1.3, 4.1, 2.2, 7.9, 3.0, 5.5])
# Values near those that the battery draws from, and yet not the best.
VALUES = {
    "Normal": {"mean": 4, "sd": 1.5},
    "LogNormal": {"mu": 0.7, "sigma": 0.8},
    "Gamma": {"shape": 3, "rate": 0.5},
    "Beta": {"a": 2, "b": 8},
    "VonMises": {"mu": 0.7, "kappa": 2},
    "Weibull": {"shape": 2, "scale": 2.5},
    "LogLogistic": {"shape": 2, "scale": 2.5},
    "NegativeBinomial": {"mean": 14, "dispersion": 0.3},
    **{name: {"loc": 3.5, "scale": 1.5} for name in ("Gumbel", "Logistic", "Laplace", "StudentT")},
}
# The default log priors of the logarithms, where they are not flat.
DEFAULTS = {
    ("Gamma", "shape"): lambda shape: -np.log(shape),
    ("Gamma", "rate"): np.log,
    ("VonMises", "kappa"): lambda kappa: np.log(kappa / (1 + kappa)),
    ("NegativeBinomial", "mean"): lambda mean: np.log(mean) / 2 - 1.5 * np.log1p(0.3 * mean),
    ("NegativeBinomial", "dispersion"): lambda value: np.log(value) / 2 - value / 4,
}
PAIRS = [(name, known) for name, values in VALUES.items() for known in values]
every_pair = pytest.mark.parametrize(("name", "known"), PAIRS)


class Curve:
    """The members with one known parameter, by the other's value or its logarithm."""

    def __init__(self, name, known, prior=None):
        self.case, self.known = BY_NAME[name], {known: VALUES[name][known]}
        (self.unknown,) = VALUES[name].keys() - {known}
        self.family = type(self.case.family)(prior=prior, **self.known)
        self.value = (lambda t: t) if self.unknown in ("mean", "mu", "loc") else np.exp
        self.value = np.exp if name == "NegativeBinomial" else self.value
        self.log_prior = DEFAULTS.get((name, self.unknown), np.zeros_like)

    def law(self, t):
        return self.case.oracle(**self.known, **{self.unknown: self.value(t)})

    def likelihood(self, t, x, upper):
        law = self.law(t[:, None])
        return law.logpmf(x).sum(1) if self.case.discrete else log_likelihood(law, x, upper)

    def best(self, loss, fit):
        start = fit.params[self.unknown]
        start = np.log(start) if self.value is np.exp else start
        found = optimize.minimize_scalar(
            loss, bounds=(start - 0.5, start + 0.5), options={"xatol": 1e-8}
        )
        return self.value(found.x)


def rows(name, censored):
    x = BY_NAME[name].sample(9, seed=1)
    horizon = np.sort(x)[-3] if censored else np.inf
    return np.minimum(x, horizon), np.where(x > horizon, np.inf, x), horizon


@pytest.mark.parametrize(
    ("name", "known", "censored"),
    [(*pair, False) for pair in PAIRS]
    + [(*pair, True) for pair in PAIRS if pair[0] not in ("VonMises", "NegativeBinomial")],
)
def test_the_estimates_against_a_grid(name, known, censored):
    curve, (x, upper, horizon) = Curve(name, known), rows(name, censored)
    given = {"upper": upper} if censored else {}
    mle, fit = (curve.family.fit(x, method=method, **given) for method in ("mle", "mpd"))
    most_likely = curve.best(lambda t: -curve.likelihood(np.array([t]), x, upper)[0], mle)
    assert_same(mle.params, curve.known | {curve.unknown: most_likely}, 1e-5)

    is_direction = (name, known) == ("VonMises", "kappa")
    t = np.linspace(-np.pi, np.pi, 2000, False) if is_direction else np.linspace(-20, 12, 6401)
    logs = curve.likelihood(t, x, upper) + curve.log_prior(curve.value(t))
    assert fit.trimmed == ((name, known) in [("Weibull", "scale"), ("Gumbel", "loc")])
    kept = logs > logs.max() - (stats.chi2.ppf(0.99, 1) / 2 if fit.trimmed else 16)
    step = 1 + kept.sum() // 400
    weights, law = special.softmax(logs[kept][::step]), curve.law(t[kept][::step, None])
    if curve.case.discrete:
        values = np.arange(1500)
        masses, density = weights @ law.pmf(values), "logpmf"
    else:
        # Cells of equal logit under the predictive's quantiles, which only place them.
        edges = fit.predictive.ppf(special.expit(np.linspace(-19, 19, 1200)))
        edges = np.unique(np.minimum(edges, horizon))
        values, density = (edges[1:] + edges[:-1]) / 2, "logpdf"
        with np.errstate(all="ignore"):
            masses = weights @ np.nan_to_num(law.pdf(values)) * np.diff(edges)
    beyond = weights @ law.sf(horizon)[:, 0] if censored else 0

    def loss(t):
        member = curve.law(t)
        inside = masses[masses > 0] @ getattr(member, density)(values[masses > 0])
        return -inside - (beyond and beyond * member.logsf(horizon))

    assert_same(fit.params, curve.known | {curve.unknown: curve.best(loss, fit)}, 2e-3)


@pytest.mark.parametrize("n", [3, 6])
def test_closed_forms(n):
    x = X[:n]
    for family, expected in [
        (mpd.Normal(sd=2), {"mean": x.mean(), "sd": 2}),
        (mpd.Normal(mean=1), {"mean": 1, "sd": np.sqrt(np.sum((x - 1) ** 2) / (n - 2))}),
        (mpd.Gamma(shape=3), {"shape": 3, "rate": 3 / x.mean()}),
        (mpd.Weibull(shape=2), {"shape": 2, "scale": np.sqrt(x @ x / (n - 1))}),
        (mpd.Normal(priors.Normal(0, 1), sd=2), {"mean": x.sum() / (n + 4), "sd": 2}),
    ]:
        fit = family.fit(x)
        assert list(fit.params) == list(expected)
        assert_same(fit.params, expected, 1e-3)
        assert_allclose(fit.dist.cdf(3), fit.cdf(3))
    fit, sd = mpd.Normal(sd=2).fit(x), 2 / np.sqrt(n)
    assert_allclose(fit.posterior.interval()["mean"], stats.norm.interval(0.95, x.mean(), sd), 1e-3)
    assert_allclose(fit.predictive.sf(9), stats.norm.sf(9, x.mean(), np.hypot(2, sd)), 1e-3)
    assert_allclose(fit.discrepancy, (1 / n - np.log1p(1 / n)) / 2, 1e-3)


def test_a_weibull_of_shape_one_is_an_exponential():
    flags = X > 5
    rate = mpd.Exponential().fit(X, censored=flags).params["rate"]
    assert_allclose(mpd.Weibull(shape=1).fit(X, censored=flags).params["scale"], 1 / rate, 1e-3)


def test_one_row_is_enough_only_where_the_average_exists():
    assert_allclose(mpd.Normal(sd=1).fit([7]).params["mean"], 7, 1e-4)
    assert_allclose(mpd.Logistic(scale=1).fit([7]).params["loc"], 7, 1e-4)
    for family, x in (
        (mpd.Normal(mean=0), [1, 2]),
        (mpd.Weibull(shape=2), [3]),
        (mpd.Normal(sd=1), []),
    ):
        with pytest.raises(mpd.EstimateError, match=r"[Uu]se more data"):
            family.fit(x)


@pytest.mark.parametrize("make", [mpd.Normal, mpd.Gumbel, mpd.Laplace, mpd.StudentT])
@pytest.mark.parametrize(("origin", "unit"), [(1e9, 60), (0, 1e-200), (0, 1e200)])
def test_the_unit_and_the_origin(make, origin, unit):
    location, scale = make()._parameters
    for plain, moved in (
        ({scale: 2}, {scale: 2 * unit}),
        ({location: 3}, {location: origin + 3 * unit}),
    ):
        found = make(**moved).fit(origin + unit * X).params
        found = {location: (found[location] - origin) / unit, scale: found[scale] / unit}
        assert_same(found, make(**plain).fit(X).params, 1e-3)


def test_a_known_value_far_from_the_data():
    assert_allclose(mpd.Normal(mean=0).fit(1e6 + X).params["sd"], 1e6 * np.sqrt(6 / 4), 1e-3)
    assert_allclose(mpd.Normal(sd=1e-3).fit(X).params["mean"], X.mean())
    assert_allclose(mpd.Weibull(shape=80).fit(X, method="mle").params["scale"], 7.9 / 6 ** (1 / 80))


def test_the_highest_of_several_peaks():
    x, grid = np.array([-9, -8.5, -3, 0.5, 6, 6.01, 6.02]), np.linspace(-10, 10, 200_001)
    best = grid[stats.cauchy.logpdf(x, grid[:, None], 0.1).sum(1).argmax()]
    assert_allclose(mpd.StudentT(1, scale=0.1).fit(x, method="mle").params["loc"], best, atol=1e-4)


def test_a_peak_at_the_edge():
    assert mpd.NegativeBinomial(mean=5).fit([5, 5, 4, 6], method="mle").params["dispersion"] == 0
    assert mpd.NegativeBinomial(dispersion=1).fit([0, 0], method="mle").params["mean"] == 0
    assert mpd.VonMises(mu=0).fit([3, 2.5, -2], method="mle").params["kappa"] == 0


@every_pair
def test_batches_weights_and_files(name, known, tmp_path):
    curve = Curve(name, known)
    x, copies = curve.case.sample((3, 8)), np.arange(8) % 3
    fit = curve.family.fit(x, axis=1, weights=np.tile(copies, (3, 1)))
    assert_same(fit[1].params, curve.family.fit(x[1].repeat(copies)).params, 1e-6)
    assert list(fit.to_frame()[known]) == [curve.known[known]] * 3
    fit.save(tmp_path / "fit.mpd")
    for copy in mpd.load(tmp_path / "fit.mpd"), pickle.loads(pickle.dumps(fit)):
        assert repr(copy.family) == repr(curve.family)
        assert_array_equal(copy.predictive.cdf(x[0, 0]), fit.predictive.cdf(x[0, 0]))
    assert (fit.discrepancy >= 0).all()
    assert_same(curve.family.project(fit[1].posterior.sample(20_000, 0)).params, fit[1].params, 0.1)


@every_pair
def test_the_other_parameter_learns_its_prior(name, known):
    curve, rng = Curve(name, known, "learn"), np.random.default_rng(0)
    centre = VALUES[name][curve.unknown]
    t = rng.normal(np.log(centre) if curve.value is np.exp else centre, 0.6, (600, 1))
    prior = curve.family.fit(curve.law(t).rvs((600, 10), rng), axis=1).prior
    # A group's own estimate has an error of up to 0.9, which leaves these errors of 0.04 and 0.06.
    assert_allclose([prior.mean[0], prior.sd[0]], [t.mean(), t.std()], atol=0.15)


def test_a_new_key_under_a_spread_that_is_tiny_beside_the_prior():
    x = np.random.default_rng(0).normal(0, 1, (200, 1))
    fit = mpd.Normal("learn", sd=1e-4).fit(x, axis=1)
    points = np.linspace(-2, 2, 9)
    expected = stats.norm.logpdf(points, fit.prior.mean[0], fit.prior.sd[0])
    # Members are widened to half their distance, which leaves a ripple of 2·exp(-π²/2).
    assert_allclose(fit["new"].predictive.logpdf(points), expected, atol=0.02)


def test_summaries_and_dask():
    keys, expected = np.arange(6) % 2, [X[::2].mean(), X[1::2].mean()]
    for source in mpd.Normal(), mpd.Normal(mean=3):
        fit = mpd.Normal(sd=1).fit(source.summarize(X, by=keys))
        assert_same(fit.params, {"mean": expected, "sd": [1, 1]}, 1e-4)
    assert list(mpd.Normal().fit(mpd.Normal(sd=1).summarize(X)).posterior.interval()) == [
        "mean",
        "sd",
    ]
    frame = dd.from_dict({"x": X, "key": keys}, npartitions=2)
    table = mpd.dask.fit(mpd.Normal(sd=1), frame, "x", by="key").compute(scheduler="sync")
    assert_allclose(table.sort_values("key")[["mean", "sd"]], np.c_[expected, [1, 1]], 1e-4)


def test_what_cannot_be_known_is_refused():
    for make, error, message in [
        (lambda: mpd.Normal(sigma=1), TypeError, "has the parameters"),
        (lambda: mpd.Normal(sd=0), ValueError, "must be one positive number"),
        (lambda: mpd.Normal(mean=np.nan), ValueError, "must be one finite number"),
        (lambda: mpd.Normal(sd=priors.HalfNormal(1)), ValueError, "goes in prior="),
        (lambda: mpd.Normal(mean=0, sd=1), ValueError, "none to estimate"),
        (lambda: mpd.Poisson(rate=1), ValueError, "none to estimate"),
        (lambda: mpd.Normal({"sd": priors.HalfNormal(1)}, sd=1), ValueError, "takes no prior"),
        (lambda: mpd.Normal(priors.NormalGamma(0, 1, 1, 1), sd=1), TypeError, "prior of mean"),
    ]:
        with pytest.raises(error, match=message):
            make()
