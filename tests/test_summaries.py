import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from battery import CASES, assert_same
from numpy.testing import assert_allclose, assert_array_equal

import mpdfit as mpd
from mpdfit import _core

SUMMARIZED = [case for case in CASES if case.theta and case.name != "ExponentialFamily"]


@pytest.mark.parametrize("case", SUMMARIZED, ids=lambda case: case.name)
def test_parts_merged_in_any_order_equal_one_pass(case):
    rng = np.random.default_rng(0)
    x, keys, weights = (
        case.sample(90).astype(float),
        rng.choice(["a", "b", None], 90),
        rng.integers(0, 3, 90),
    )
    x[[3, 50]], weights[[3, 50]] = np.nan, 1
    whole = case.fit(x, by=keys, weights=weights)
    cuts = [slice(0, 1), slice(1, 1), slice(1, 40), slice(40, 90)]
    parts = [
        case.family.summarize(x[cut], by=keys[cut], weights=weights[cut], **case.extras)
        for cut in cuts
    ]
    for summary in sum(parts), (parts[3] + parts[0]) + (parts[1] + parts[2]):
        fit = case.family.fit(summary)
        for key in whole:
            assert_same(
                fit[key].params, whole[key].params, 1e-10 if case.engine == "closed" else 1e-6
            )
            assert (fit[key].n, fit[key].n_missing) == (whole[key].n, whole[key].n_missing)
        assert_allclose(fit.logpdf(x[:3], by=keys[:3]), whole.logpdf(x[:3], by=keys[:3]), rtol=1e-5)


@pytest.mark.parametrize(
    "family", [mpd.Normal(), mpd.LogNormal(), mpd.Gamma(), mpd.MultivariateNormal()], ids=repr
)
def test_merging_far_from_zero(family):
    x = 1e12 + np.array([1, 2, 3, 5, 11, 7, 4])
    x = x[:, None] if family._vector else x
    assert_same(
        family.fit(family.summarize(x[:3]) + family.summarize(x[3:])).params,
        family.fit(x).params,
        1e-12,
    )


def test_a_horizon_sees_the_longest_time_of_any_part():
    family, x, censored = mpd.Exponential(), np.array([9, 1, 2, 3, 4]), np.array([0, 0, 0, 1, 1])
    summary = family.summarize(x[:2]) + family.summarize(x[2:], censored=censored[2:])
    for horizon in None, 3:
        assert_same(
            family.fit(summary, horizon=horizon).params,
            family.fit(x, censored=censored, horizon=horizon).params,
        )


def test_categories_merge_by_label():
    family = mpd.Categorical()
    summary = family.summarize(["z", "m", "z"]) + family.summarize(["a", "z"])
    assert list(family.fit(summary).family.categories) == ["a", "m", "z"]
    assert_allclose(family.fit(summary, method="mle").params["p"], [0.2, 0.2, 0.6])
    assert_allclose(
        mpd.Categorical(["z", "q", "m", "a"]).fit(summary, method="mle").params["p"],
        [0.6, 0, 0.2, 0.2],
    )
    with pytest.raises(ValueError, match="the label 'm'"):
        mpd.Categorical(["a", "z"]).fit(summary)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.array([1, 2], "i1"), np.array([2.0, 3.0])),
        (pd.Series([1, None], dtype="Int64"), [None, 2**60]),
        (pl.Series(["a", "b"]), pl.Series(["b", "c"])),
        (pl.Series(["a", "b"], dtype=pl.Categorical), pd.Series(["b", "c"], dtype="category")),
        (
            np.array(["2020-01-01", "2020-01-02"], "M8[D]"),
            pd.Series(pd.to_datetime(["2020-01-02", "2020-01-03"])),
        ),
    ],
)
def test_keys_merge_by_value(first, second):
    summary = mpd.Poisson().summarize([1, 2], by=first) + mpd.Poisson().summarize([4, 8], by=second)
    assert_array_equal(mpd.Poisson().fit(summary, method="mle").params["rate"], [1, 3, 8])


def test_a_prior_is_learned_from_a_summary():
    x, keys = np.random.default_rng(0).gamma(3, size=200), np.arange(200) % 50
    family = mpd.Gamma("learn")
    summary = family.summarize(x[:70], by=keys[:70]) + family.summarize(x[70:], by=keys[70:])
    assert_same(family.fit(summary).params, family.fit(x, by=keys).params, 1e-6)


def test_a_bad_row_in_one_part_marks_its_group():
    summary = mpd.Poisson().summarize([1, 2], by=["a", "b"]) + mpd.Poisson().summarize(
        [0.5], by=["b"]
    )
    with pytest.warns(mpd.FitWarning, match=r"'b': row 0 has the value 0\.5"):
        assert list(mpd.Poisson().fit(summary).ok) == [True, False]


def test_what_has_no_summary_says_so():
    for family, options in (
        (mpd.Weibull(), {}),
        (mpd.NegativeBinomial(), {}),
        (mpd.Normal(), {"censored": [0, 1]}),
    ):
        with pytest.raises(TypeError, match="needs the rows"):
            family.summarize([1, 2], **options)
    with pytest.raises(TypeError, match="summary for Normal, not for LogNormal"):
        mpd.LogNormal().summarize([1, 2]) + mpd.Normal().summarize([1, 2])
    with pytest.raises(ValueError, match="one sample cannot be added"):
        mpd.Normal().summarize([1, 2]) + mpd.Normal().summarize([1, 2], by=[1, 1])


@pytest.mark.parametrize("rows", [30, 100_000])
def test_the_effective_sample_size_follows_its_group(rows, tmp_path):
    rng = np.random.default_rng(0)
    x, keys, weights = rng.poisson(3.0, rows) * 1.0, np.arange(rows) % 3, rng.uniform(0, 2, rows)
    x[::7] = np.nan
    weights[keys == 2] *= 1e-30
    kept = np.isfinite(x) * weights
    n, squares = np.bincount(keys, kept), np.bincount(keys, kept * np.minimum(kept, 1))
    summary = mpd.Poisson().summarize(x, by=keys, weights=weights)
    plain = mpd.Poisson().summarize([1, 2], by=[1, 9], weights=[1, 3])
    assert plain._core.fractions().size == 0
    total = summary + plain + summary
    total.save(tmp_path / "total.mpd")
    for copy in total, pickle.loads(pickle.dumps(total)), mpd.load(tmp_path / "total.mpd"):
        assert_allclose(
            copy._core.fractions(), [*(2 * squares + [0, 1, 0]) / (2 * n + [0, 1, 0]), 1]
        )
    assert_allclose(summary._take(np.array([2, 0]))._core.fractions(), (squares / n)[[2, 0]])


@pytest.mark.parametrize("from_the_left", [True, False])
def test_a_long_sum_merges_each_group_a_few_times(from_the_left, monkeypatch):
    count, merged, merge = 1500, [], _core.Summaries.merge

    def counting(family, parts, *others):
        merged.append(sum(map(len, parts)))
        return merge(family, parts, *others)

    parts = [mpd.Poisson().summarize([i, 1], by=[i, -1]) for i in range(count)]
    # With so large a first term, the other terms wait, deeper than recursion reaches.
    total = mpd.Poisson().summarize(np.zeros(2500), by=np.arange(2500))
    monkeypatch.setattr(_core.Summaries, "merge", counting)
    for part in parts:
        total = total + part if from_the_left else part + total
    fit = mpd.Poisson().fit(pickle.loads(pickle.dumps(total)), method="mle")
    assert sum(merged) < 2 * (2500 + 2 * count)
    rates = dict(zip(fit.keys.tolist(), fit.params["rate"].tolist(), strict=True))
    assert rates == {-1: 1} | {i: i / 2 * (i < count) for i in range(2500)}


def test_a_running_sum_lets_go_of_its_terms():
    total = first = mpd.Poisson().summarize([1, 2], by=["a", "b"])
    before = sys.getrefcount(first._core)
    for _ in range(5):
        total += first
    assert (sys.getrefcount(first._core), list(total.n)) == (before, [6, 6])


def test_terms_that_do_not_fit_are_refused_at_once():
    total = mpd.Poisson().summarize([1] * 9, by=np.arange(9)) + mpd.Poisson().summarize([1], by=[0])
    for other, message in [
        (mpd.Geometric().summarize([1], by=[0]), "not for Poisson"),
        (mpd.Poisson().summarize([1]), "one sample"),
        (mpd.Poisson().summarize([1], by=["a"]), "text"),
    ]:
        with pytest.raises((TypeError, ValueError, KeyError), match=message):
            total + other
