"""What a learned prior takes from left-out rows: the row weight and the calibration. And its tail."""

import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import mpdfit as mpd

GROUPS = 4000


def population(seed=0, groups=GROUPS):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(0, 1, (groups, 1)), rng.lognormal(0, 0.3, (groups, 1))


def wrong(name, seed=0, groups=GROUPS, rows=5):
    """A family, rows that do not follow it, and the groups' true distribution."""
    rng, level, spread = population(seed, groups)
    if name == "overdispersed":
        family, law = mpd.Poisson, stats.geom(1 / (1 + np.exp(2 + 0.5 * level.T)), loc=-1)
    else:
        shape = {"skewed": stats.expon, "heavy": lambda *place: stats.t(3, *place)}[name]
        family, law = mpd.Normal, shape(level.T, spread.T)
    return family, law.rvs((rows, groups), rng).T, law


@pytest.fixture(scope="module")
def skewed():
    family, x, _ = wrong("skewed")
    return family("learn").fit(x, axis=1)


@pytest.mark.parametrize("name", ["skewed", "heavy", "overdispersed"])
def test_calibrated_alarms_keep_their_promise_where_the_family_is_wrong(name):
    family, x, law = wrong(name)
    fit = family("learn").fit(x, axis=1)
    assert law.sf(fit.ppf(0.999)).mean() > 0.003
    for level, factor in (0.01, 1.5), (0.001, 2):
        assert level / factor < law.sf(fit.calibrated.ppf(1 - level)).mean() < level * factor


@pytest.mark.parametrize("rows", [0, 1, 20])
def test_a_calibration_serves_new_keys_and_other_sizes(skewed, rows):
    _, x, law = wrong("skewed", seed=1, rows=rows)
    fit = mpd.Normal(skewed.prior).fit(x, axis=1) if rows else skewed[-1]
    assert 0.01 / 1.5 < law.sf(fit.calibrated.ppf(0.99)).mean() < 0.01 * 1.5


def test_censored_rows_are_calibrated_too():
    rng, level, _ = population(groups=2000)
    law = stats.weibull_min(2, scale=np.exp(0.3 * level.T))
    lives, ends = law.rvs((5, 2000), rng).T, rng.uniform(0, 4, (2000, 5))
    fit = mpd.Exponential("learn").fit(np.minimum(lives, ends), axis=1, censored=lives > ends)
    assert law.cdf(fit.predictive.ppf(0.05)).mean() < 0.01
    assert 0.05 / 1.5 < law.cdf(fit.calibrated.ppf(0.05)).mean() < 0.05 * 1.5


@pytest.mark.parametrize("groups", [30, 300, 3000])
@pytest.mark.parametrize("seed", range(3))
def test_a_right_family_keeps_its_rows_and_loses_next_to_nothing(groups, seed):
    rng, level, spread = population(seed, groups)
    normal, counts = rng.normal(level, spread, (groups, 15)), rng.poisson(3 * spread, (groups, 15))
    for family, x in (mpd.Normal, normal), (mpd.Poisson, counts):
        fit, new = family("learn").fit(x[:, :5], axis=1), x[:, 5:].T
        assert fit.prior.row_weight == 1
        assert (fit.predictive.logpdf(new) - fit.calibrated.logpdf(new)).mean() < 0.003
        summarised = family("learn").fit(family().summarize(x[:, :5], axis=1))
        assert dataclasses.replace(fit.prior, calibration=()) == summarised.prior


def test_groups_that_only_seem_to_differ_do_as_well_as_one_fit_for_all():
    x = np.random.default_rng(0).lognormal(0, 1, (2000, 45))
    fit, new = mpd.Normal("learn").fit(x[:, :5], axis=1), x[:, 5:].T
    assert fit.prior.row_weight < 0.1
    assert fit.logpdf(new).mean() > mpd.Normal().fit(x[:, :5].ravel()).logpdf(new).mean() - 0.015


def test_a_row_weight_is_a_power_of_the_likelihood(skewed):
    x, prior = [0.3, 2.5, 1.1], dataclasses.replace(skewed.prior, row_weight=0.25)
    whole = mpd.Normal(dataclasses.replace(prior, row_weight=1)).fit(x, weights=0.25)
    assert mpd.Normal(prior).fit(x).params == pytest.approx(whole.params)
    assert mpd.Normal(prior).fit(x).n == 3


def test_the_five_methods_agree(skewed):
    own, levels = skewed[0].calibrated, np.array([1e-9, 1e-3, 0.3, 0.9, 1 - 1e-6])
    x = own.ppf(levels)
    assert (np.diff(own.cdf(np.linspace(-30, 300, 3000))) >= 0).all()
    assert_allclose([own.cdf(x), own.sf(x)], [levels, 1 - levels], rtol=1e-6)
    mass = integrate.quad(lambda x: np.exp(own.logpdf(x)), x[1], x[3])[0]
    assert_allclose([mass, np.exp(own.logpdf(x[1], upper=x[3]))], 0.899, rtol=1e-5)
    for size in 300, 20_000:
        assert stats.kstest(own.sample(size, rng=0), own.cdf).pvalue > 0.001
    assert np.isfinite(own.logpdf([-1e3, 1e3])).all()


def test_calibrated_counts_are_a_distribution():
    family, x, _ = wrong("overdispersed", groups=500)
    own, counts = family("learn").fit(x, axis=1)[0].calibrated, np.arange(60)
    assert_allclose(np.cumsum(np.exp(own.logpdf(counts))), own.cdf(counts), rtol=1e-9)
    assert own.cdf(own.ppf(0.9) - 1) < 0.9 <= own.cdf(own.ppf(0.9))
    draws = own.sample(20_000, rng=0)
    assert_allclose(np.mean(draws[:, None] <= counts, axis=0), own.cdf(counts), atol=0.015)


def test_the_calibration_travels_with_the_prior_and_holds_no_rows(skewed, tmp_path):
    skewed.prior.save(path := tmp_path / "prior.mpd")
    assert mpd.load(path) == skewed.prior == pickle.loads(stored := pickle.dumps(skewed.prior))
    assert max(len(stored), path.stat().st_size) < 4000
    skewed.save(path)
    assert mpd.load(path)[3].calibrated.ppf(0.999) == skewed[3].calibrated.ppf(0.999)


def test_elsewhere_the_error_gives_the_way_out():
    x = np.random.default_rng(0).normal(size=(9, 5))
    summary = mpd.Normal().summarize(x, axis=1)
    classes = mpd.Categorical(prior="learn").fit(x > 0, axis=1)
    for fit in mpd.Normal().fit(summary), mpd.Normal("learn").fit(summary), classes:
        with pytest.raises(ValueError, match='prior="learn"'):
            fit.calibrated  # noqa: B018


@pytest.fixture(scope="module")
def rare():
    return np.random.default_rng(0).binomial(50, 0.002, 2000).astype(float)


def test_an_odd_group_moves_smoothly_from_the_crowd_to_its_own_rows(rare):
    def estimate(successes):
        x = np.r_[successes, rare]
        return mpd.Binomial("learn").fit(x[:, None], axis=1, trials=50).params["p"][0]

    path = np.array([estimate(successes) for successes in range(13)])
    # One more success is worth 0.02 to a group on its own.
    assert 0 < np.diff(path).min() <= np.diff(path).max() < 0.05
    assert path[2] < 0.005
    assert_allclose(path[8:], np.arange(8, 13) / 50, rtol=0.1)

    family = mpd.Bernoulli(mpd.Binomial("learn").fit(rare[:, None], axis=1, trials=50).prior)
    weights = np.linspace(0.01, 12, 1200)[:, None] * [1, -1] + [0, 50]
    fine = family.fit(np.tile([1, 0], (1200, 1)), axis=1, weights=weights).params["p"]
    assert np.abs(np.diff(np.log(fine))).max() < 0.1


def test_an_odd_groups_interval_is_what_its_rows_support(rare):
    trials = np.r_[4, np.full(2000, 50)][:, None]
    fit = mpd.Binomial("learn").fit(np.r_[4, rare][:, None], axis=1, trials=trials)
    assert_allclose(fit[0].posterior.interval()["p"], stats.beta(4.5, 0.5).interval(0.95), atol=0.05)


def test_a_few_close_rows_do_not_make_a_group_overconfident():
    x = np.random.default_rng(0).gamma(3, 2, (500, 4))
    x[0] = [5.38, 5.28, 5.32, 5.30]
    assert mpd.Gamma("learn").fit(x, axis=1).params["shape"][0] < 10
