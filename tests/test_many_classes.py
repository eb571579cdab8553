"""A Categorical of many classes keeps only those that each group has."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mpdfit as mpd
from mpdfit import priors

CLASSES, GROUPS = 40, 6


def data(rows):
    """Labels, keys and weights, with a group that has nothing, and each group's counts."""
    rng = np.random.default_rng(0)
    x = rng.integers(1, CLASSES - 1, rows).astype(float)
    keys, weights = np.arange(rows) % GROUPS, rng.uniform(0, 3, rows)
    counts = np.zeros((GROUPS, CLASSES))
    np.add.at(counts, (keys, x.astype(int)), weights * (keys != 2))
    return np.where(keys == 2, np.nan, x), keys, weights, counts


@pytest.mark.parametrize("rows", [60, 300_000])
@pytest.mark.parametrize("method", ["mpd", "mle", "map"])
@pytest.mark.filterwarnings("ignore::mpdfit.FitWarning", "ignore::RuntimeWarning")
def test_every_answer_is_the_closed_form(method, rows):
    (x, keys, weights, counts), alpha = data(rows), np.linspace(0.2, 3, CLASSES)
    family = mpd.Categorical(range(CLASSES), priors.Dirichlet(alpha))
    fit = family.fit(x, by=keys, weights=weights, method=method)
    masses = {"mpd": alpha + counts, "mle": counts, "map": np.maximum(alpha + counts - 1, 0)}
    p, mean = (masses[own] / masses[own].sum(1, keepdims=True) for own in (method, "mpd"))
    mean[~fit.ok] = np.nan
    assert list(fit.ok) == [method != "mle" or group != 2 for group in range(GROUPS)]
    labels = np.arange(CLASSES)[:, None]
    assert_allclose(fit.params["p"], p)
    assert_allclose(fit[1].params["p"], p[1])
    assert_allclose(np.exp(fit.logpdf(labels)), p.T)
    assert_allclose(np.exp(fit.predictive.logpdf(labels)), mean.T)
    assert_allclose(fit.cdf(labels), p.cumsum(1).T)
    assert_allclose(fit[1].sf(labels[:, 0]), [p[1, i + 1 :].sum() for i in range(CLASSES)])
    levels = np.linspace(0.013, 0.987, 30)
    assert_array_equal(fit[1].ppf(levels), np.searchsorted(p[1].cumsum(), levels))
    assert_allclose(fit.discrepancy, stats.entropy(mean, p, axis=1), atol=1e-12)
    shapes = masses["mpd"][1]
    ends = stats.beta(shapes, shapes.sum() - shapes).ppf([[0.025], [0.975]])
    assert_allclose(fit[1].posterior.interval()["p"], ends.T, rtol=1e-6)


@pytest.mark.parametrize("size", [1, 2000])
def test_draws_follow_the_estimate(size):
    fit = mpd.Categorical(range(CLASSES)).fit(np.tile([3] * 9 + [20], (4000 // size, 1)), axis=1)
    found = np.bincount(fit.sample(size, rng=0).ravel(), minlength=CLASSES)
    assert stats.chisquare(found, 4000 * fit[0].params["p"]).pvalue > 1e-3


def test_parts_with_few_and_many_labels_add_up():
    x, keys, weights, counts = data(600)
    x, family = np.where(keys == 2, 7, x), mpd.Categorical()
    counts[2, 7] = weights[keys == 2].sum()
    parts = [x > 34, x <= 5, (x > 5) & (x <= 30), (x > 30) & (x <= 34)]
    total = sum(family.summarize(x[own], by=keys[own], weights=weights[own]) for own in parts)
    fit = mpd.Categorical(range(CLASSES)[::-1]).fit(total + total, method="mle")
    expected = counts / counts.sum(1, keepdims=True)
    assert_allclose(fit.params["p"], expected[fit.keys, ::-1])


def test_memory_follows_what_was_seen(tmp_path):
    count, rng = 20_000, np.random.default_rng(0)
    x, keys = rng.permutation(3 * count) % count, np.arange(3 * count) // 3
    summary = mpd.Categorical().summarize(x, by=keys)
    fit = mpd.Categorical().fit(summary + summary)
    for posterior in True, False:
        fit.save(path := tmp_path / "fit.mpd", posterior)
        assert max(path.stat().st_size, len(pickle.dumps(fit))) < 200 * count
        seen = (x.reshape(-1, 3)[keys] == x[:, None]).sum(1)
        assert_allclose(
            mpd.load(path).logpdf(x, by=keys), np.log((0.5 + 2 * seen) / (0.5 * count + 6))
        )


def test_the_prior_is_learned_from_lists_of_classes():
    rng, alpha = np.random.default_rng(0), np.linspace(0.05, 0.5, CLASSES)
    counts = rng.multinomial(20, rng.dirichlet(alpha, 3000))
    x = np.tile(np.arange(CLASSES), 3000).repeat(counts.ravel()).reshape(3000, 20)
    learned = np.array(mpd.Categorical(prior="learn").fit(x, axis=1).prior.alpha)
    # The rarest class stands in about 160 groups, so its standard error is 8%.
    assert_allclose(learned, alpha, rtol=0.3)
    assert_allclose(learned.sum(), alpha.sum(), rtol=0.05)


def test_labelled_draws_name_the_classes():
    xr = pytest.importorskip("xarray")
    shares = np.random.default_rng(0).dirichlet([1, 2, 3], (2, 50))
    draws = xr.DataArray(shares, {"fruit": ["pear", "fig", "kiwi"]}, ("chain", "draw", "fruit"))
    fit = mpd.Categorical().project(xr.Dataset({"p": draws}))
    assert_allclose(np.exp(fit.logpdf("fig")), shares[..., 1].mean())


def test_draws_of_many_classes_are_projected_onto_their_mean():
    draws = np.random.default_rng(0).dirichlet(np.ones(CLASSES), 50)
    fit = mpd.Categorical(range(CLASSES)).project({"p": draws})
    assert_allclose(fit.params["p"], draws.mean(axis=0), rtol=1e-12)
