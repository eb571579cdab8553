"""A probability of its own for zero."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from battery import assert_same
from numpy.testing import assert_allclose
from oracle import minimize
from scipy import optimize, special, stats

import mpdfit as mpd
from mpdfit import priors

RAIN = np.array([0, 0.31, 0.05, 0, 0.82, 0.12, 0, 0.44, 0.27, 0.6, 0, 0.19])
SOLD = np.array([0, 1, 0, 4, 2, 0, 1, 7, 0, 3, 1, 0])
CONTINUOUS = [
    mpd.Gamma(),
    mpd.LogNormal(),
    mpd.Weibull(),
    mpd.Exponential(),
    mpd.Beta(),
    mpd.Weibull(shape=2),
]
P_ZERO = 4.5 / 13


@pytest.mark.parametrize("family", CONTINUOUS, ids=repr)
def test_the_two_parts_are_fitted_apart(family):
    fit, above = mpd.Hurdle(family).fit(RAIN), family.fit(RAIN[RAIN > 0])
    assert_same(fit.params, {"p_zero": P_ZERO, **above.params}, 1e-12)
    for own, part in (fit, above), (fit.predictive, above.predictive):
        assert_allclose(
            np.exp(own.logpdf([0, 0.3, -1])), [P_ZERO, (1 - P_ZERO) * np.exp(part.logpdf(0.3)), 0]
        )
        assert_allclose(own.cdf([-1, 0, 0.3]), [0, P_ZERO, P_ZERO + (1 - P_ZERO) * part.cdf(0.3)])
        assert_allclose(own.ppf([0, 0.3, 0.9]), [0, 0, part.ppf((0.9 - P_ZERO) / (1 - P_ZERO))])
        assert abs(np.mean(own.sample(10_000, 0) == 0) - P_ZERO) < 0.02
    assert_allclose(fit.mean, (1 - P_ZERO) * above.mean)
    assert_allclose(fit.discrepancy, (1 - P_ZERO) * above.discrepancy, rtol=1e-6)
    intervals = {"p_zero": stats.beta(4.5, 8.5).interval(0.9), **above.posterior.interval(0.9)}
    assert_same(fit.posterior.interval(0.9), intervals, 1e-8)
    assert abs(fit.posterior.sample(4000, 0)["p_zero"].mean() - P_ZERO) < 0.01


def above_zero(law, counts):
    return np.exp(law.logpmf(counts) - law.logsf(0))


@pytest.mark.parametrize("scale", [1, 40])
def test_a_poisson_matches_the_mean_above_zero(scale):
    x, rates = SOLD * scale, scale * np.exp(np.linspace(-4, 3, 3000))
    laws = stats.poisson(rates[:, None])
    logs = (laws.logpmf(x[x > 0]) - laws.logsf(0)).sum(1) + np.log(rates) / 2
    weights = special.softmax(logs)
    mean = weights @ (rates / -np.expm1(-rates))
    rate = optimize.brentq(lambda rate: rate / -np.expm1(-rate) - mean, 0.1, 1000)
    fit = mpd.Hurdle(mpd.Poisson()).fit(x)
    assert_same(fit.params, {"p_zero": 5.5 / 13, "rate": rate}, 5e-4)
    masses = 7.5 / 13 * weights @ above_zero(laws, scale * np.array([2, 3]))
    assert_allclose(np.exp(fit.predictive.logpdf(scale * np.array([2, 3]))), masses, rtol=1e-3)
    assert_allclose([fit.mean, fit.predictive.mean], 7.5 / 13 * mean, rtol=5e-4)
    counts = np.arange(300)
    own, member = fit.predictive.logpdf(counts), fit.logpdf(counts)
    assert_allclose(fit.discrepancy, np.exp(own) @ (own - member), rtol=1e-3)


def negative_binomial(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + mean * dispersion))


def test_a_negative_binomial_against_a_grid():
    x, counts = np.r_[SOLD, SOLD, 12], np.arange(1, 400)
    grid = np.meshgrid(np.linspace(-6, 5, 60), np.linspace(-12, 4, 60))
    mean, dispersion = (np.exp(axis).reshape(-1, 1) for axis in grid)
    prior = np.sqrt(mean * dispersion) * (1 + mean * dispersion) ** -1.5 * np.exp(-dispersion / 4)
    laws = negative_binomial(mean, dispersion)
    weights = above_zero(laws, x[x > 0]).prod(1) * prior.ravel()
    masses = weights @ above_zero(laws, counts)

    def loss(free):
        law = negative_binomial(*np.exp(free))
        return -masses @ (law.logpmf(counts) - law.logsf(0)) / masses.sum()

    _, *found = mpd.Hurdle(mpd.NegativeBinomial()).fit(x).params.values()
    assert loss(np.log(found)) < loss(minimize(loss, [0.5, 0.5])) + 1e-5


def test_a_geometric_above_zero_is_a_shifted_one():
    fit = mpd.Hurdle(mpd.Geometric()).fit(SOLD)
    assert_allclose(fit.params["p"], mpd.Geometric().fit(SOLD[SOLD > 0] - 1).params["p"], rtol=2e-3)


@pytest.mark.parametrize("family", [mpd.Poisson(), mpd.NegativeBinomial()], ids=repr)
def test_small_groups_of_counts_have_estimates(family):
    rng = np.random.default_rng(0)
    x = rng.negative_binomial(0.7, rng.uniform(0.02, 0.9, (60, 1)), (60, 8))
    fit = mpd.Hurdle(family).fit(x[x.any(1)], axis=1)
    assert fit.ok.all()


def test_a_total_against_simulation():
    fit, rng = mpd.Hurdle(mpd.Exponential()).fit(np.tile(RAIN, 2)), np.random.default_rng(0)
    p_zero, rate = fit.posterior.sample(200_000, 0).values()
    totals, own = rng.gamma(rng.binomial(3, 1 - p_zero), 1 / rate), fit.predictive.sum(3)
    assert_allclose(own.cdf([0, 0.5, 2]), [np.mean(totals <= x) for x in (0, 0.5, 2)], atol=0.004)
    assert_allclose([own.mean, own.sd], [totals.mean(), totals.std()], rtol=0.01)


def test_priors_censoring_and_times_reach_their_parts():
    options = {"censored": RAIN > 0.5, "time": np.arange(12), "half_life": np.inf}
    family = mpd.Weibull({"shape": priors.Gamma(4, 2)})
    fit = mpd.Hurdle(family, priors.Beta(2, 3)).fit(RAIN, **options)
    above = family.fit(RAIN[RAIN > 0], censored=RAIN[RAIN > 0] > 0.5)
    assert_same(fit.params, {"p_zero": 6 / 17, **above.params}, 1e-9)
    assert fit.horizon == pytest.approx(0.82)


def rain_table(sites=120, years=10, seed=0):
    rng = np.random.default_rng(seed)
    zone = np.arange(sites) % 6
    dry = special.expit(zone - 3 + rng.normal(0, 0.3, sites))
    scale = np.exp(2 - 0.4 * zone + rng.normal(0, 0.2, sites))
    rain = rng.gamma(2, scale, (years, sites)) * (rng.random((years, sites)) > dry)
    return pd.DataFrame(
        {
            "site": np.tile(np.arange(sites), years),
            "zone": np.tile(zone, years),
            "rain": rain.ravel(),
        }
    )


def test_summaries_add_up():
    table, family = rain_table(), mpd.Hurdle(mpd.Gamma(), "learn")
    total = sum(family.summarize("rain", by="site", data=table[at::7]) for at in range(7))
    whole = family.fit(family.summarize("rain", by="site", data=table))
    assert_same(family.fit(total)[5].params, whole[5].params, 1e-6)
    with pytest.raises(TypeError, match="a summary for Gamma, not for LogNormal"):
        mpd.Hurdle(mpd.LogNormal()).fit(total)


def test_levels_serve_both_parts_new_keys_checks_and_files(tmp_path):
    rows = rain_table(240, 30)
    known, later = rows[:2400].query("site >= 12"), rows[2400:]
    fit = mpd.Hurdle(mpd.Gamma("learn")).fit("rain", by="site", levels=["zone"], data=known)
    assert fit.prior.p_zero.levels == fit.prior.positive.levels == ("zone",)
    new = {"site": [0, 5], "zone": [0, 5]}
    assert_allclose(special.logit(fit.cdf(0, data=new)), [-3, 2], atol=0.5)
    for check in fit.check(), fit.check("rain", data=later):
        table = check.to_frame().query("distribution != 'estimate'")
        assert (abs(table["seen"] - table["promised"]) < 4 * table["error"] + 1e-3).all()
    fit.save(tmp_path / "fit.mpd")
    fit.prior.save(tmp_path / "prior.mpd")
    again = mpd.Hurdle(mpd.Gamma(), mpd.load(tmp_path / "prior.mpd")).fit(
        "rain", by="site", data=known
    )
    for own in mpd.load(tmp_path / "fit.mpd"), pickle.loads(pickle.dumps(fit)), again:
        assert_same(own.params, fit.params, 1e-9)
        assert_allclose(own.calibrated.ppf(0.95, data=new), fit.calibrated.ppf(0.95, data=new))


def test_a_calibration_keeps_the_atom():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.3, (1500, 9)) * (rng.random((1500, 9)) > 0.3)
    fit = mpd.Hurdle(mpd.Exponential(), "learn").fit(x[:, :8], axis=1)
    assert abs(np.mean(x[:, 8] > fit.calibrated.ppf(0.98)) - 0.02) < 0.012
    own = fit[0].calibrated
    assert_allclose(np.exp(own.logpdf(0)), own.cdf(0))
    assert own.ppf([1e-12, 0.1]).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("family", "options"),
    [(mpd.Gamma(), {}), (mpd.Weibull("learn"), {}), (mpd.Gamma("learn"), {"levels": ["zone"]})],
)
@pytest.mark.filterwarnings("ignore::mpdfit.FitWarning")
def test_dask_agrees_with_one_machine(family, options):
    table, family = rain_table(36), mpd.Hurdle(family)
    result = mpd.dask.fit(
        family, dd.from_pandas(table, npartitions=3), "rain", by="site", **options
    )
    expected = family.fit("rain", by="site", data=table, **options).to_frame()
    result = result.compute().sort_values("site", ignore_index=True)
    pd.testing.assert_frame_equal(result, expected, rtol=1e-4)


def test_a_lazy_grid():
    rain = xr.DataArray(np.outer([1, 2, 5], np.r_[RAIN, -9]), dims=["cell", "year"])
    options = {"dim": "year", "invalid": "skip", "time": np.arange(13), "half_life": 20}
    family = mpd.Hurdle(mpd.Gamma())
    lazy, fit = family.fit(rain.chunk(cell=1), **options), family.fit(rain, **options)
    xr.testing.assert_allclose(lazy.cdf(rain).compute(), fit.cdf(rain))
    assert lazy.to_xarray()["n_invalid"].values.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mpd.Hurdle(mpd.Normal()), "needs a family of values above zero"),
        (lambda: mpd.Hurdle(mpd.Gamma("learn"), priors.Beta(1, 1)), "both its parts"),
        (
            lambda: mpd.Hurdle(mpd.Gamma(), {"shape": priors.Gamma(1, 1)}),
            "belongs in the hurdle's family",
        ),
        (lambda: mpd.Hurdle(mpd.Poisson()).fit(SOLD, exposure=2), "Hurdle takes no exposure"),
        (lambda: mpd.Hurdle(mpd.Gamma()).fit(RAIN, entry=0), "Hurdle takes no entry"),
        (lambda: mpd.Hurdle(mpd.Gamma()).fit([0, 0, 0, 2]), "above zero.*it has 1 among 4 rows"),
        (lambda: mpd.Hurdle(mpd.Gamma()).fit([0, -1, 1, 2, 3]), "outside the support"),
        (lambda: mpd.Hurdle(mpd.Poisson()).fit(SOLD).predictive.sum(2).ppf(0.5), "have no sum"),
        (lambda: mpd.compare([mpd.Hurdle(mpd.Gamma()), mpd.Normal()], RAIN), "cannot be compared"),
    ],
)
def test_what_has_no_meaning_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
