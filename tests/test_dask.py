"""Dask's results against one machine's, on a cluster of worker processes."""

import contextlib
import os
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from battery import CASES
from distributed import Client, LocalCluster

import mpdfit as mpd

BUILT_IN = [case for case in CASES if "," not in case.name and case.name != "ExponentialFamily"]
BY = ["site", "week"]
pytestmark = [
    pytest.mark.filterwarnings("ignore::mpdfit.FitWarning"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


@contextlib.contextmanager
def two_workers():
    # Clusters may run side by side, so none takes the usual port.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


def table(case, rows=240):
    rng = np.random.default_rng(0)
    values = pd.DataFrame(case.sample(rows).astype(float)).add_prefix("x")
    frame = values.assign(
        site=rng.choice(["a", "b", "c", None], rows),
        week=rng.integers(4, size=rows),
        weight=rng.integers(1, 3, rows),
    )
    frame.loc[5, "x0"], frame.loc[7, "week"] = np.nan, 99
    return frame, list(values) if case.vector else "x0"


def assert_same_frames(result, fit):
    result, expected = (
        frame.astype({"site": "str", "status": "str"}).sort_values(BY, ignore_index=True)
        for frame in (result, fit.to_frame())
    )
    pd.testing.assert_frame_equal(result, expected, rtol=1e-5)


@pytest.mark.parametrize("prior", [None, "learn"])
@pytest.mark.parametrize("case", BUILT_IN, ids=lambda case: case.name)
def test_every_family_equals_one_machine(client, case, prior):
    (frame, x), family = table(case), type(case.family)(prior=prior)
    options = {"by": BY, "weights": "weight", **case.extras}
    result = mpd.dask.fit(family, dd.from_pandas(frame, npartitions=3), x, **options)
    assert (type(result), result.npartitions) == (dd.DataFrame, 3)
    computed = result.compute()
    assert list(result.columns) == list(computed.columns)
    assert_same_frames(computed, family.fit(x, data=frame, **options))


@pytest.mark.parametrize(
    "family", [mpd.Exponential(), mpd.LogNormal(), mpd.Weibull("learn")], ids=repr
)
def test_censoring_bad_rows_and_empty_partitions(client, family):
    frame, x = table(CASES[1])
    frame["running"], frame.loc[9, x] = frame[x] > 4, -1
    spread = dd.from_pandas(frame, npartitions=10)
    result = mpd.dask.fit(family, spread, x, by=BY, censored="running", npartitions=30)
    assert_same_frames(result.compute(), family.fit(x, by=BY, censored="running", data=frame))


def test_nothing_runs_until_it_is_asked_for(client):
    def fail(_):
        raise RuntimeError("it ran")

    frame, x = table(CASES[0])
    failing = dd.from_pandas(frame, npartitions=2).map_partitions(fail, meta=frame[:0])
    result = mpd.dask.fit(mpd.Normal("learn"), failing, x, by="site")
    with pytest.raises(RuntimeError, match="it ran"):
        result.compute()
    with pytest.raises(ValueError, match="no column 'town'"):
        mpd.dask.fit(mpd.Normal(), failing, x, by="town")


def test_wrong_arguments_are_named():
    frame, x = table(CASES[0])
    spread = dd.from_pandas(frame, npartitions=2)
    for change, message in [
        ({"family": mpd.Normal}, "family must be"),
        ({"frame": frame}, "must be a Dask frame"),
        ({"x": spread[x]}, "x must be the name"),
        ({"by": []}, "by must be the name"),
        ({"weights": spread["weight"]}, "weights must be the name"),
    ]:
        with pytest.raises(TypeError, match=message):
            mpd.dask.fit(**{"family": mpd.Normal(), "frame": spread, "x": x, "by": BY} | change)


def test_the_teachers_are_the_same_however_the_groups_are_divided(client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"key": rng.integers(70_000, size=200_000), "x": rng.poisson(rng.gamma(2, 2, 200_000))}
    )
    prior = mpd.dask.learn(
        mpd.Poisson("learn"), dd.from_pandas(frame, npartitions=10), "x", by="key"
    )
    assert prior.compute() == mpd.Poisson("learn").fit("x", by="key", data=frame).prior


@pytest.mark.parametrize("family", [mpd.Gamma("learn"), mpd.Weibull()], ids=repr)
def test_a_worker_that_dies_part_way_changes_nothing(family, tmp_path):
    frame, x = table(CASES[1], 2000)
    marker = tmp_path / "died"

    def die_once(rows, partition_info=None):
        time.sleep(0.05)
        if partition_info["number"] == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return rows

    spread = dd.from_pandas(frame, npartitions=12)
    dying = spread.map_partitions(die_once, meta=spread._meta)
    # Dask does not always replace a worker, so the other tests must not share this cluster.
    with two_workers():
        result = mpd.dask.fit(family, dying, x, by=BY).compute()
    assert marker.exists()
    assert_same_frames(result, family.fit(x, by=BY, data=frame))


@pytest.mark.parametrize(
    ("keys", "declared"),
    [
        (pd.Series(["b", "a", None]), object),
        (pd.Series([2**60 + 1, 2, None], dtype="Int64"), "Int64"),
        (pd.Series([1, 2, 3]), "UInt8"),
        (pd.Series([True, False, None], dtype="boolean"), "boolean"),
        (pd.Series(["b", "a", None]), "category"),
        (pd.Series(["5", "3", "4"]), pd.CategoricalDtype(list(map(str, range(2000))))),
    ],
)
def test_the_declared_types_are_the_computed_ones(client, keys, declared, tmp_path):
    frame = pd.DataFrame({"key": keys, "x": [1, 2, 3]}).iloc[[0, 1, 2, 2, 1, 0]]
    spread = dd.from_pandas(frame, npartitions=2).astype({"key": declared})
    result = mpd.dask.fit(mpd.Poisson(), spread, "x", by="key", npartitions=5)
    for part in dask.compute(*result.to_delayed()):
        assert list(map(str, part.dtypes)) == list(map(str, result.dtypes))
    result.to_parquet(tmp_path)
    stored = pd.read_parquet(tmp_path).sort_values("rate")
    assert stored["key"].dropna().tolist() == keys.dropna().tolist()
    assert stored["rate"].tolist() == [1.25, 2.25, 3.25]


def test_weights_below_one_teach_the_prior_of_one_machine(client):
    rng, keys = np.random.default_rng(0), np.arange(600) % 60
    counts = rng.poisson(rng.lognormal(1, 0.5, 60)[keys])
    frame = pd.DataFrame({"key": keys, "x": counts, "weight": 0.7 ** (np.arange(600) // 60)})
    family, options = mpd.Poisson("learn"), {"by": "key", "weights": "weight"}
    spread = mpd.dask.learn(family, dd.from_pandas(frame, npartitions=3), "x", **options)
    prior = family.fit("x", data=frame, **options).prior
    assert spread.compute().sd == pytest.approx(prior.sd, rel=1e-6)


@pytest.mark.parametrize("family", [mpd.Normal("learn"), mpd.Poisson("learn")], ids=repr)
def test_a_wrong_family_gets_the_weight_and_the_calibration_of_one_machine(family, client):
    rng = np.random.default_rng(0)
    keys = pd.Series(rng.integers(20_000, size=100_000)).astype(str)
    frame = pd.DataFrame({"key": keys, "x": rng.geometric(0.1, 100_000)})
    prior = mpd.dask.learn(family, dd.from_pandas(frame, npartitions=10), "x", by="key").compute()
    alone = family.fit("x", by="key", data=frame).prior
    assert prior.row_weight == alone.row_weight < 1
    assert np.any(alone.calibration)
    np.testing.assert_allclose(prior.mean, alone.mean, rtol=1e-6)
    np.testing.assert_allclose(prior.calibration, alone.calibration, atol=1e-3)
