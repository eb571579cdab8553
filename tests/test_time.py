"""Rows that count for less as they age."""

import datetime as dt
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from battery import CASES, assert_same
from numpy.testing import assert_allclose

import mpdfit as mpd

TIMES = np.array([3, 0, 7, 1, 12, 12, 5, 9, 10, 2, 11, 8.5])


def weights_of(times, half_life, frequencies=1):
    fading = 0.5 ** ((times.max() - times) / half_life)
    return frequencies * fading * np.sum(frequencies * fading) / np.sum(frequencies * fading**2)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_times_are_weights_that_add_up_to_the_effective_number(case):
    x = case.sample(12)
    fit = case.fit(x, time=TIMES, half_life=9)
    assert_same(fit.params, case.fit(x, weights=weights_of(TIMES, 9)).params, case.tolerance(1e-9))
    assert fit.half_life == 9
    assert_same(
        case.fit(x, time=TIMES, half_life=np.inf).params, case.fit(x).params, case.tolerance(1e-12)
    )


def test_whole_weights_are_still_copies():
    x, weights = np.arange(12.0) ** 2, np.arange(12) % 4
    fit = mpd.Normal().fit(x, time=TIMES, half_life=4, weights=weights)
    copies = mpd.Normal().fit(x.repeat(weights), time=TIMES.repeat(weights), half_life=4)
    assert_same(fit.params, copies.params, 1e-12)
    assert_allclose(fit.n, weights_of(TIMES, 4, weights).sum())


def test_a_group_that_ended_long_ago_keeps_its_estimate():
    x, times = np.tile(np.arange(12.0), 3), np.r_[TIMES, TIMES - 1000, TIMES - 1e6]
    fit = mpd.Normal().fit(x, by=np.arange(3).repeat(12), time=times, half_life=4)
    assert_same(fit[1].params, fit[0].params, 1e-9)
    assert fit.ok.all()


DATES = pd.Series(pd.Timestamp("2021-03-22") + pd.to_timedelta([*TIMES.astype(int), None], "D"))
FORMS = {
    "pandas": DATES,
    "nanoseconds": DATES.astype("M8[ns]"),
    "zoned": DATES.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
    "periods": DATES.dt.to_period("D"),
    "spans": DATES - DATES[0],
    "numpy": DATES.to_numpy().astype("M8[D]"),
    "index": pd.DatetimeIndex(DATES),
    "list": [*DATES[:-1].dt.date, None],
    "polars": pl.Series([*DATES[:-1].dt.date, None]),
    "arrow": pa.chunked_array([[*DATES[:-1].dt.date, None]]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("half_life", [dt.timedelta(7), np.timedelta64(1, "W"), pd.Timedelta("7D")])
def test_dates_in_any_form(form, half_life):
    x = np.arange(13)
    fit = mpd.Poisson().fit(x, time=FORMS[form], half_life=half_life)
    expected = mpd.Poisson().fit(x[:-1], time=TIMES.astype(int), half_life=7)
    assert_same(fit.params, expected.params, 1e-12)
    assert (fit.half_life, fit.n_missing) == (dt.timedelta(7), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"half_life": 3}, "needs the rows' time"),
        ({"time": TIMES, "half_life": 0}, "must be positive"),
        ({"time": TIMES, "half_life": np.nan}, "must be positive"),
        ({"time": TIMES, "half_life": "7D"}, "a number or a duration"),
        ({"time": TIMES, "half_life": dt.timedelta(1)}, "times are numbers"),
        ({"time": DATES[:-1], "half_life": 3}, "times are dates"),
        ({"time": DATES[:-1].astype(str)}, "holds text"),
        ({"time": TIMES + np.inf}, "infinite time"),
    ],
)
def test_bad_times_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mpd.Poisson().fit(np.arange(12), **options)


def drifting(groups, periods, drift, seed=0):
    """Levels that walk at random, under noise of sd 1."""
    rng = np.random.default_rng(seed)
    steps = rng.normal(0, drift, (groups, periods))
    return rng.normal(rng.normal(size=(groups, 1)) + steps.cumsum(1))


@pytest.mark.parametrize(("groups", "periods", "prior"), [(400, 60, "learn"), (1, 2000, None)])
def test_the_half_life_is_about_that_of_the_kalman_filter(groups, periods, prior):
    x = drifting(groups, periods, 0.2)
    fit = mpd.Normal(prior).fit(x, axis=1, time=np.arange(periods))
    gain = (np.sqrt(0.04**2 + 4 * 0.04) - 0.04) / 2
    assert 0.6 < fit.half_life * -np.log2(1 - gain) < 2


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("family", [mpd.Normal("learn"), mpd.Normal(), mpd.Poisson("learn")])
def test_where_nothing_drifts_nothing_changes(family, seed):
    x = drifting(200, 24, 0, seed)
    x = np.random.default_rng(seed).poisson(np.exp(x[:, :1]), x.shape) if family._discrete else x
    fit = family.fit(x, axis=1, time=np.arange(24))
    assert fit.half_life == np.inf
    assert_same(fit.params, family.fit(x, axis=1).params, 1e-6)


def test_the_check_predicts_forwards_and_the_calibration_holds():
    x = drifting(1500, 31, 0.3)
    fit = mpd.Normal("learn").fit(x[:, :30], axis=1, time=np.arange(30))
    plain = mpd.Normal("learn").fit(x[:, :30], axis=1)
    future = -fit.logpdf(x[:, 30]).mean()
    assert future < -plain.logpdf(x[:, 30]).mean() - 0.1
    assert abs(fit.check().log_loss - future) < 0.08
    assert abs(np.mean(x[:, 30] > fit.calibrated.ppf(0.9)) - 0.1) < 0.03


def test_few_rows_are_left_their_estimates():
    x = drifting(300, 12, 3)
    fit = mpd.Normal().fit(x, axis=1, time=np.arange(12))
    assert fit.half_life < np.inf
    assert fit.ok.all()


def long_table(groups=60, periods=20):
    x = drifting(groups, periods, 0.4)
    table = pd.DataFrame({"x": x.ravel(), "site": np.arange(groups).repeat(periods)})
    days = pd.to_timedelta(np.tile(np.arange(periods), groups), "D")
    return table.assign(day=pd.Timestamp("2020-01-01") + days, zone=table.site % 5).sample(
        frac=1, random_state=0
    )


def test_a_daily_update_equals_a_fit_of_the_history(tmp_path):
    table, family, half_life = long_table(), mpd.Normal("learn"), dt.timedelta(3)
    options = {"by": "site", "time": "day", "half_life": half_life}
    days = [rows for _, rows in table.groupby("day")]
    stored = family.summarize("x", data=days[0], **options)
    for rows in days[1:]:
        stored.save(tmp_path / "summary.mpd")
        stored = mpd.load(tmp_path / "summary.mpd") + family.summarize("x", data=rows, **options)
    backwards = sum(family.summarize("x", data=rows, **options) for rows in days[::-1])
    by_hand = family.summarize("x", by="site", data=days[0]).aged(dt.timedelta(0), half_life)
    for rows in days[1:]:
        by_hand = by_hand.aged(dt.timedelta(1)) + family.summarize("x", by="site", data=rows)
    whole = family.fit(family.summarize("x", data=table, **options))
    direct = mpd.Normal(whole.prior).fit("x", data=table, **options)
    for fit in *map(family.fit, (stored, backwards, by_hand)), pickle.loads(pickle.dumps(direct)):
        assert fit.half_life == half_life
        assert_same(fit[7].params, whole[7].params, 1e-6)


def test_what_summaries_cannot_do_with_time_is_refused():
    family = mpd.Poisson()
    with pytest.raises(TypeError, match="time= and half_life= together"):
        family.summarize([1, 2], time=[0, 1])
    with pytest.raises(ValueError, match=r"share their half-life, but these have 1.0 and 2.0"):
        family.summarize([1], time=0, half_life=1) + family.summarize([1], time=0, half_life=2)
    with pytest.raises(TypeError, match="give half_life="):
        family.summarize([1]).aged(1)
    with pytest.raises(TypeError, match="cannot learn its half-life"):
        mpd.MultivariateNormal().fit(drifting(12, 2, 1), time=TIMES)


@pytest.mark.parametrize("options", [{}, {"half_life": dt.timedelta(5)}, {"levels": ["zone"]}])
def test_dask_agrees_with_one_machine(options):
    table, family = long_table(), mpd.Normal("learn")
    fit = family.fit("x", by="site", time="day", data=table, **options)
    frame = dd.from_pandas(table.reset_index(drop=True), npartitions=3)
    result = mpd.dask.fit(family, frame, "x", by="site", time="day", **options).compute()
    result, expected = (
        own.sort_values("site", ignore_index=True) for own in (result, fit.to_frame())
    )
    assert fit.half_life < dt.timedelta(10)
    pd.testing.assert_frame_equal(result, expected, rtol=1e-5)


def test_families_are_compared_by_their_forecasts():
    x = np.exp(drifting(150, 20, 0.3))
    ranking = mpd.compare(
        [mpd.Gamma(), mpd.LogNormal()], x, axis=1, time=np.arange(20), half_life=4
    )
    assert isinstance(ranking.best.family, mpd.LogNormal)
    assert ranking.best.half_life == 4


def test_families_that_disagree_about_drift_are_compared_on_the_same_rows():
    x = np.random.default_rng(0).normal(size=(100, 20))
    options = {"axis": 1, "time": np.arange(20)}
    families = [mpd.Normal(), mpd.Laplace({"scale": mpd.priors.Gamma(2, 2)})]
    losses = [
        mpd.compare(families, x, **options, half_life=own).to_frame()["log_loss"]
        for own in (np.inf, 1e9)
    ]
    assert_allclose(*losses, rtol=1e-3)


def test_the_shortest_half_life_keeps_the_latest_row():
    assert mpd.Poisson().fit([1, 2, 7], time=[1, 2, 3], half_life=1e-320).params == {"rate": 7.5}


def test_classes_drift_too():
    rng = np.random.default_rng(0)
    labels = np.where(rng.random((80, 40)) < np.linspace(0, 1, 40), "new", "old")
    fit = mpd.Categorical(prior="learn").fit(labels, axis=1, time=np.arange(40))
    assert np.exp(fit.logpdf("new")).mean() > 0.8
