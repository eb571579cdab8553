"""A check scores rows that the estimates have not seen."""

import pickle

import numpy as np
import pandas as pd
import pytest
from battery import BY_NAME, CASES
from numpy.testing import assert_allclose
from scipy import stats

import mpdfit as mpd
from mpdfit import priors

SCALARS = [case for case in CASES if not case.vector and case.engine != "sampling"]


def refitted(family, x, keys, **extras):
    """Each row's log density and distribution function under a fit of its group's other rows."""
    logs, below = [], []
    for row in range(len(x)):
        rest = (keys == keys[row]) & (np.arange(len(x)) != row)
        own, others = ({name: each[at] for name, each in extras.items()} for at in (row, rest))
        fit = family.fit(x[rest], **others)
        logs.append(fit.logpdf(x[row], **own))
        below.append(fit.cdf(x[row]) if not extras else np.nan)
    return np.array(logs), np.array(below)


def shares(check, distribution):
    table = check.to_frame().query("distribution == @distribution")
    return table.set_index(["tail", "promised"])["seen"]


@pytest.mark.parametrize("case", SCALARS, ids=lambda case: case.name)
def test_the_left_out_loss_is_that_of_refitting_without_each_row(case):
    x, keys = case.sample(18), np.arange(18) % 2
    extras = {name: np.full(18, value) for name, value in case.extras.items()}
    check = case.fit(x, by=keys).check()
    logs, _ = refitted(case.family, x, keys, **extras)
    assert (check.n, check.n_unscored) == (18, 0)
    assert_allclose(check.log_loss, -logs.mean(), rtol=1e-6)


@pytest.mark.parametrize("name", ["Normal", "Weibull", "Exponential", "NegativeBinomial"])
def test_the_same_holds_under_a_learned_prior_with_censoring_and_exposure(name):
    case, rng, keys = BY_NAME[name], np.random.default_rng(0), np.arange(40) % 10
    x = case.sample(40)
    extras = {"exposure": rng.uniform(1, 2, 40)} if case.discrete else {"censored": x > 4}
    fit = type(case.family)("learn").fit(x, by=keys, **extras)
    logs, _ = refitted(fit.family, x, keys, **extras)
    assert_allclose(fit.check().log_loss, -logs.mean(), rtol=1e-6)


def test_the_seen_shares_count_the_rows_beyond_each_level():
    x, keys = np.random.default_rng(0).standard_t(2, 240), np.arange(240) % 30
    _, below = refitted(mpd.Normal(), x, keys)
    seen = shares(mpd.Normal().fit(x, by=keys).check(), "estimate")
    for level in (0.05, 0.01, 0.001):
        expected = [np.mean(below < level), np.mean(below > 1 - level)]
        assert_allclose([seen["lower", level], seen["upper", level]], expected, atol=1e-12)


def test_whole_weights_are_copies_in_any_order():
    rng = np.random.default_rng(0)
    x, keys, weights = rng.normal(size=60), np.arange(60) % 10, rng.integers(1, 4, 60)
    order = rng.permutation(weights.sum())
    copies = mpd.Normal().fit(np.repeat(x, weights)[order], by=np.repeat(keys, weights)[order])
    weighted = mpd.Normal().fit(x, by=keys, weights=weights).check()
    assert_allclose(weighted.log_loss, copies.check().log_loss, rtol=1e-12)
    pd.testing.assert_frame_equal(weighted.to_frame(), copies.check().to_frame())


def test_a_large_sample_is_left_out_in_folds_and_a_huge_one_thinned():
    x = np.random.default_rng(0).normal(size=5_000_000)
    entropy = stats.norm.entropy()
    for rows, scored in [(x[:300], 300), (x[:100_000], 50_000), (x, 64_936)]:
        check = mpd.Normal().fit(rows).check()
        assert check.n == scored
        assert abs(check.log_loss - entropy) < 4 * check.log_loss_error
    wide = mpd.Normal().fit(x.reshape(-1, 50), axis=1).check()
    assert 65_536 <= wide.n < 68_000


def test_new_rows_are_scored_as_logpdf_scores_them():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.weibull(2, 400), "key": rng.integers(0, 22, 400)})
    rows["w"], rows["alive"] = rng.uniform(0, 2, 400), rng.random(400) < 0.2
    rows.loc[300, "x"] = np.nan
    old, new = rows[:200].query("key < 20"), rows[200:]
    fit = mpd.Weibull("learn").fit("x", by="key", data=old, censored="alive")
    check, kept = fit.check("x", data=new, weights="w"), new.dropna()
    assert_allclose(check.log_loss, -np.average(fit.logpdf("x", data=kept), weights=kept["w"]))
    assert_allclose(check.n, kept["w"].sum())
    exact = kept[~kept["alive"]]
    for name, model in [("estimate", fit), ("predictive", fit.predictive)]:
        seen = shares(fit.check("x", data=exact), name)
        assert_allclose(seen["upper", 0.05], np.mean(model.sf("x", data=exact) < 0.05))


def test_counts_from_the_right_distribution_meet_each_level():
    fit = mpd.Poisson().fit([2.0], weights=[1e9])
    counts = np.arange(40)
    table = fit.check(counts, weights=stats.poisson(2).pmf(counts)).to_frame()
    assert_allclose(table["seen"], table["promised"], rtol=1e-4)


@pytest.mark.parametrize("name", ["Categorical", "MultivariateNormal", "ExponentialFamily"])
def test_new_rows_serve_any_family(name):
    case = BY_NAME[name]
    fit, new = case.fit(case.sample(30), tol=1e-2), case.sample(20, seed=1)
    check = fit.check(new)
    assert_allclose(check.log_loss, -fit.logpdf(new).mean())
    assert len(check.to_frame()) == 12 * (name == "ExponentialFamily")
    assert "log loss" in repr(check)


def test_rows_whose_group_has_no_estimate_are_counted_apart():
    x = np.random.default_rng(0).normal(size=10)
    check = mpd.Normal().fit(x, by=[0] * 4 + [1] * 6).check()
    assert (check.n, check.n_unscored) == (6, 4)
    with pytest.raises(mpd.EstimateError, match="once a row is left out"):
        mpd.Normal().fit(x[:4]).check()


def test_a_fit_without_its_rows_says_so():
    x = np.random.default_rng(0).normal(size=(20, 6))
    fit = mpd.Normal().fit(x, axis=1)
    summarised = mpd.Normal("learn").fit(mpd.Normal().summarize(x, axis=1))
    for own in summarised, fit[0], pickle.loads(pickle.dumps(fit)):
        with pytest.raises(ValueError, match=r"holds no rows.*new rows"):
            own.check()
    with pytest.raises(TypeError, match="give x too"):
        fit.check(by=[1])
    with pytest.raises(ValueError, match="weights must be"):
        fit[0].check([1.0], weights=[-1])
    x[0, 0] += 1
    with pytest.raises(ValueError, match="have changed"):
        fit.check()


def test_the_sentence_says_whether_the_tails_can_be_trusted():
    rng, known = np.random.default_rng(0), mpd.Normal(priors.NormalGamma(0, 1e6, 1e6, 1e6))
    right, heavy = rng.normal(size=(2500, 5)), rng.standard_t(3, (2500, 5))
    assert "tails can be trusted down to 0.1%" in repr(known.fit(right, axis=1).check())
    assert "too few" in repr(known.fit(right[0]).check())
    assert "cannot be trusted" in (plain := repr(known.fit(heavy, axis=1).check()))
    assert 'prior="learn"' in plain
    check = mpd.Normal("learn").fit(heavy, axis=1).check()
    assert "those of fit.calibrated can" in repr(check)
    assert "<table" in check._repr_html_()
    with pytest.raises(AttributeError):
        check.log_loss = 0


def test_the_plot_has_a_series_for_each_distribution():
    from matplotlib.figure import Figure

    x, ax = np.random.default_rng(0).normal(size=(50, 5)), Figure().subplots()
    mpd.Normal("learn").fit(x, axis=1).check().plot(ax=ax)
    assert ax.get_legend_handles_labels()[1] == ["estimate", "predictive", "calibrated"]
