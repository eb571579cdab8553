"""New rows meet the fit's own keys and columns, or are refused."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import mpdfit as mpd
from mpdfit import priors

LEARNED = priors.JointNormal(("log rate",), [0.0], [1.0], [[1.0]])
TRIPS = pd.DataFrame(
    {
        "origin": list("abab"),
        "dest": list("bbba"),
        "count": [1, 9, 3, 20],
        "days": [2.0, 3, 5, 7],
        "tries": [30, 40, 50, 60],
    }
)
ROUTE = ["origin", "dest"]
HOURS = pd.Series(pd.date_range("2024-01-01", periods=2, freq="h"))


def copies(fit, path):
    fit.save(path / "whole")
    fit.save(path / "bare", posterior=False)
    return fit, pickle.loads(pickle.dumps(fit)), mpd.load(path / "whole"), mpd.load(path / "bare")


def test_columns_of_keys_are_matched_by_name(tmp_path):
    original = mpd.Poisson(LEARNED).fit("count", by=ROUTE, data=TRIPS)
    expected = -original.params["rate"][[0, 1, 0, 2]]
    swapped, renamed = TRIPS[ROUTE[::-1]], TRIPS[ROUTE].rename(columns={"dest": "to"})
    for fit in copies(original, tmp_path):
        for by in (
            ROUTE[::-1],
            swapped,
            pa.record_batch(swapped),
            mpd.Groups(swapped),
            renamed,
            None,
        ):
            assert_allclose(fit.logpdf(0, by=by, data=TRIPS), expected)
        for by in renamed[["to", "origin"]], swapped.rename(columns=str.upper):
            with pytest.raises(ValueError, match=r"columns \['origin', 'dest'\], not"):
                fit.logpdf(0, by=by)


def test_summaries_add_by_the_names_and_types_of_their_keys():
    family = mpd.Poisson()
    parts = [family.summarize("count", by=by, data=TRIPS) for by in (ROUTE, ROUTE[::-1])]
    assert_allclose(family.fit(sum(parts), method="mle").params["rate"], [2, 9, 20])
    with pytest.raises(TypeError, match="numbers, so text cannot match"):
        family.fit(family.summarize([1], by=[7]) + family.summarize([1], by=["7"]))


@pytest.mark.parametrize(
    ("known", "new"),
    [
        ([1, 2], ["1", "2"]),
        ([1, 2], [1, "2"]),
        ([1, 2], pd.Series([None, "2"], dtype="category")),
        (pl.Series(["1", "2"]), np.array([1, 2])),
        (["a", "b"], [b"a", b"b"]),
        (HOURS, HOURS.astype(str)),
        (HOURS, HOURS.astype("int64")),
        (HOURS, HOURS.dt.to_period("h")),
        (HOURS, HOURS.dt.tz_localize("Europe/Paris")),
        (HOURS.dt.tz_localize("Europe/Paris"), HOURS),
        (HOURS.dt.to_period("h"), HOURS.dt.to_period("D")),
        ([dt.timedelta(1), dt.timedelta(2)], [1, 2]),
        (np.array([0.1, 0.2]), np.array([0.1, 0.2], "f4")),
        (np.array([0.1, 0.2], "f4"), [0.1, 0.2]),
        ([1, 2**60 + 1], np.array([1, 2**60 + 1], float)),
    ],
)
def test_keys_of_another_type_are_refused(known, new):
    fit, key = mpd.Poisson(LEARNED).fit([1, 2], by=known), list(new)[1]
    for scorer in fit, fit.predictive:
        with pytest.raises(TypeError, match=r"cannot match|only by rounding"):
            scorer.cdf(1, by=new)
    with pytest.raises(KeyError, match=r"cannot match|only by rounding"):
        fit[key]
    assert key not in fit


@pytest.mark.parametrize(
    ("known", "new"),
    [
        ([1, 2], [3.0, 0.5]),
        ([1, 2], pl.Series([None, None], dtype=pl.String)),
        (["a", "b"], [np.nan, np.nan]),
        (["a", 1], [2, "b"]),
        (HOURS, [dt.date(2020, 1, 1), None]),
    ],
)
def test_new_and_missing_keys_get_the_prior(known, new):
    fit = mpd.Poisson(LEARNED).fit([1, 2], by=known)
    # The mean of a standard lognormal rate.
    assert_allclose(fit.logpdf(0, by=new), [-np.exp(0.5)] * 2, rtol=1e-4)


@pytest.mark.parametrize("exposure", ["days", TRIPS["days"]], ids=type)
def test_the_exposure_comes_from_the_fits_own_column(exposure, tmp_path):
    family, options = mpd.Poisson(), {"by": "origin", "exposure": exposure}
    original = family.fit("count", data=TRIPS, **options)
    summary = family.summarize("count", data=TRIPS, **options)
    merged = family.fit(family.summarize([], by=[]) + summary)
    rates = np.array([4.5 / 7, 29.5 / 10] * 2)
    for fit in *copies(original, tmp_path), merged:
        assert_allclose(
            fit.logpdf("count", by="origin", data=TRIPS),
            stats.poisson.logpmf(TRIPS["count"], rates * TRIPS["days"]),
        )
        assert_allclose(fit.logpdf(0, by="origin", data=TRIPS, exposure=1), -rates)
        assert_allclose(fit.logpdf(0), -rates[:2])
        with pytest.raises(TypeError, match="the fit had exposure='days'"):
            fit.cdf("count", by="origin", data=TRIPS.drop(columns="days"))
        one_day = fit.ppf(0.9, by="origin", data=TRIPS.drop(columns="days"))
        assert_allclose(one_day, stats.poisson.ppf(0.9, rates))
    again = original.family.fit("count", by="origin", data=TRIPS)
    assert_allclose(again.logpdf(0, by="origin", data=TRIPS), [-2.25, -14.75] * 2)


@pytest.mark.parametrize("family", [mpd.Poisson(), mpd.NegativeBinomial()], ids=repr)
@pytest.mark.parametrize("exposure", [7, [2, 3, 5, 7]], ids=str)
def test_an_exposure_without_a_name_must_be_given_again(family, exposure):
    fit = family.fit("count", by="origin", exposure=exposure, data=TRIPS)
    with pytest.raises(TypeError, match="give exposure="):
        fit.predictive.sf("count", by="origin", data=TRIPS)


def test_the_trials_come_from_the_fits_own_column(tmp_path):
    original = mpd.Binomial().fit("count", by="origin", trials="tries", data=TRIPS[:2])
    for fit in copies(original, tmp_path):
        assert_allclose(
            fit.cdf("count", by="origin", data=TRIPS),
            stats.binom.cdf(TRIPS["count"], TRIPS["tries"], [1.5 / 31, 9.5 / 41] * 2),
        )
        with pytest.raises(TypeError, match="the fit had trials='tries'"):
            fit.cdf(TRIPS["count"], by=TRIPS["origin"])
    alike = mpd.Binomial().fit([1, 9], by=["a", "b"], trials=[30, 30])
    assert_allclose(alike.cdf(5, by=["b"]), stats.binom.cdf(5, 30, 9.5 / 31))


@pytest.mark.parametrize("family", [mpd.Exponential(), mpd.StudentT()], ids=repr)
def test_censored_rows_are_not_scored_as_values(family, tmp_path):
    data = {"life": np.arange(1.0, 9), "running": np.arange(8) > 5}
    for fit in copies(family.fit("life", censored="running", data=data), tmp_path):
        densities = fit.dist.logpdf(data["life"])
        expected = np.where(data["running"], fit.dist.logsf(data["life"]), densities)
        assert_allclose(fit.logpdf("life", data=data), expected)
        assert_allclose(fit.logpdf("life", censored=False, data=data), densities)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("family", [mpd.MultivariateNormal(), mpd.Dirichlet()], ids=repr)
def test_components_are_never_matched_by_position_against_their_names(family, make):
    shares = np.random.default_rng(0).dirichlet([2, 5, 9], 30)
    shares[:, 2] += 0 if isinstance(family, mpd.Dirichlet) else shares[:, 0] ** 2
    a, b, c = shares.T.copy()
    fit = family.fit(make({"a": a, "b": b, "c": c}), method="mle")
    expected = [fit.dist.logpdf(row) for row in shares]
    assert_allclose(fit.logpdf(make({"c": c, "a": a, "b": b})), expected)
    assert_allclose(fit.logpdf(pd.DataFrame(shares)), expected)
    assert_allclose(fit.logpdf(pd.Series({"c": c[0], "a": a[0], "b": b[0]})), expected[0])
    labelled = xr.DataArray(shares[:, ::-1], {"part": list("cba")}, ["row", "part"])
    assert_allclose(fit.logpdf(labelled), expected)
    renamed = make({"c": c, "a": a, "B": b})
    with pytest.raises(ValueError, match=r"lacks the fitted columns \['b'\]"):
        fit.logpdf(renamed)
    with pytest.raises(ValueError, match=r"lacks the fitted columns \['b'\]"):
        fit.logpdf(["c", "a", "B"], data=renamed)


def test_a_frames_columns_meet_the_groups_of_their_names():
    wide = pd.DataFrame({"c": [1, 2], "a": [10, 12], "b": [30, 31]})
    long, new = wide.melt(), wide[["a", "b", "c"]]
    for fit in (
        mpd.Poisson().fit(wide, axis=0),
        mpd.Poisson().fit("value", by="variable", data=long),
    ):
        assert_allclose(fit.cdf(new), stats.poisson.cdf(new, [11.25, 30.75, 1.75]))
        with pytest.raises(ValueError, match=r"lacks the fitted columns \['b'\]"):
            fit.cdf(new.rename(columns={"b": "B"}))
