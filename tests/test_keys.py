import datetime as dt
import pickle
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mpdfit as mpd

PATTERN = [2, 0, 2, 1, 0, 2]
COUNTS = [1, 2, 3, 4, 5, 6]
RATES = [10.5 / 3, 7.5 / 2, 4.5]
DAYS = [dt.date(2024, 2, 28), None, dt.date(1960, 1, 1)]
TIMES = [dt.datetime(2024, 2, 28, 1, 2, 3, 4000), None, dt.datetime(1960, 1, 1)]
TEXTS = ["é" * 20, None, ""]
INTEGERS = [2**60 + 1, None, 2**60]
PERIODS = [pd.Period("2024-02"), None, pd.Period("1960-01")]
BINS = [pd.Interval(0.0, 0.5), None, pd.Interval(0.5, 1.0)]
LIBRARIES = ["pandas", "polars", "pyarrow"]


def pandas(dtype):
    return lambda keys: pd.Series(keys, dtype=dtype, index=range(len(keys), 0, -1))


def polars(dtype=None):
    return lambda keys: pl.Series(keys, dtype=dtype)


def chunked(keys):
    return pa.chunked_array([pa.array(keys)[:1], pa.array(keys)[:0], pa.array(keys)[1:]])


def dictionary_chunks(keys):
    return pa.chunked_array(
        [pa.array(part, pa.string()).dictionary_encode() for part in (keys[:2], keys[2:])]
    )


def repeated_entries(keys):
    """A dictionary with an entry for each row, and a null among the entries."""
    return pa.DictionaryArray.from_arrays(np.arange(len(keys)), pa.array(keys))


def views(keys):
    return pa.array(keys, pa.string_view())


def runs(keys, kind=None):
    return pa.RunEndEncodedArray.from_arrays(
        np.arange(len(keys) + 1) + 2, pa.array([keys[1], *keys], kind)
    )[2:]


def in_pandas(make):
    return lambda keys: pd.Series(pd.arrays.ArrowExtensionArray(make(keys)))


def in_table(make):
    return lambda keys: pa.table({"key": make(keys)})


def masked(keys):
    return np.ma.array([key or 0 for key in keys], mask=[key is None for key in keys])


KINDS = [
    *[
        (TEXTS, make)
        for make in [
            list,
            np.array,
            pandas("str"),
            pandas("O"),
            pandas("string[python]"),
            pandas("category"),
            pandas(pd.ArrowDtype(pa.string())),
            polars(),
            polars(pl.Categorical),
            polars(pl.Enum(["", "é" * 20])),
            chunked,
            dictionary_chunks,
            lambda keys: pa.table(pl.DataFrame({"key": keys}, {"key": pl.Categorical})),
            lambda keys: runs(keys, pa.string_view()),
            *[
                wrap(make)
                for make in [views, runs, repeated_entries, dictionary_chunks]
                for wrap in [in_table, in_pandas]
            ],
        ]
    ],
    (["b", "a", "c"], repeated_entries),
    (["b", "a", "c"], lambda keys: pa.DictionaryArray.from_arrays(np.arange(6), views(keys))),
    ([0.5, None, 0.0], repeated_entries),
    ([b"a", None, b""], lambda keys: pa.array(keys, pa.binary_view())),
    *[(INTEGERS, make) for make in [runs, repeated_entries, polars(pl.Int128)]],
    ([2**100, None, -1], polars(pl.Int128)),
    *[([2**64 - 1, None, 0], make) for make in [list, pandas("UInt64"), polars(pl.UInt64)]],
    *[(PERIODS, make) for make in [list, pandas("period[M]"), pandas("category")]],
    (PERIODS, lambda keys: pa.array(pd.Series(keys))),
    *[(BINS, make) for make in [list, pandas("interval"), pandas("category")]],
    *[(["\ud800", "a", "b"], make) for make in [list, np.array, pandas("O")]],
    *[
        (["b", "a\0b", "ab"], make)
        for make in [np.array, lambda keys: np.array(keys, "T"), lambda keys: np.array(keys, ">U5")]
    ],
    *[
        (INTEGERS, make)
        for make in [list, masked, pandas("Int64"), pandas("int64[pyarrow]"), polars(), chunked]
    ],
    *[
        ([3, 100, 7], make)
        for make in [
            list,
            pandas("category"),
            polars(pl.UInt16),
            lambda keys: np.array(keys, ">i4"),
            lambda keys: np.array(keys, "f4"),
        ]
    ],
    ([2**64 - 1, 0, 2**63], lambda keys: np.array(keys, "u8")),
    *[([0.5, None, 0.0], make) for make in [list, pandas(float), pandas("Float64"), polars()]],
    *[([True, None, False], make) for make in [list, pandas("boolean"), polars()]],
    *[
        (DAYS, make)
        for make in [
            list,
            lambda keys: np.array(keys, "M8[D]"),
            polars(),
            chunked,
            pandas("date32[pyarrow]"),
        ]
    ],
    *[(TIMES, make) for make in [list, pandas("M8[ns]"), polars(pl.Datetime("ms"))]],
    (
        [time and time.replace(tzinfo=dt.UTC) for time in TIMES],
        pandas("datetime64[us, Asia/Tokyo]"),
    ),
    ([dt.timedelta(1.5), None, dt.timedelta(0)], polars()),
    ([1, "1", None], list),
    ([TIMES[0], None, DAYS[0]], list),
    ([b"a", b"b", b""], np.array),
    ([uuid.UUID(int=i) for i in range(3)], pandas("O")),
]


@pytest.mark.parametrize(("labels", "make"), KINDS)
def test_any_keys_group_and_are_found_again(labels, make):
    plain = [labels[i] for i in PATTERN]
    fit = mpd.Poisson().fit(COUNTS, by=make(plain))
    assert_allclose(fit.params["rate"], RATES)
    assert_allclose([fit[key].params["rate"] for key in fit.keys], RATES)
    assert_allclose([fit[labels[i]].params["rate"] for i in (2, 0, 1)], RATES)
    expected = -np.array(RATES)[[0, 1, 0, 2, 1, 0]]
    assert_allclose(fit.logpdf(0, by=make(plain)), expected)
    assert_allclose(fit.logpdf(0, by=plain[::-1]), expected[::-1])
    assert_allclose(np.asarray(fit.to_frame()["rate"]), RATES)
    assert_allclose([one.params["rate"] for one in dict(fit).values()], RATES)
    groups = pickle.loads(pickle.dumps(mpd.Groups(make(plain))))
    assert_allclose(fit.logpdf(0, by=groups), expected)
    halves = mpd.Poisson().summarize(COUNTS, by=groups, weights=0.5)
    halves += mpd.Poisson().summarize(COUNTS, by=plain, weights=0.5)
    assert_allclose(mpd.Poisson().fit(halves).logpdf(0, by=plain), expected)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("labels", "make"), KINDS)
def test_any_keys_go_into_any_frame(labels, make, library):
    fit = mpd.Poisson().fit(COUNTS, by=make([labels[i] for i in PATTERN]))
    if library == "pyarrow" and labels[0] in (1, "\ud800") and labels[0] is not True:
        with pytest.raises(TypeError, match="pyarrow has no type"):
            fit.to_frame(library)
    else:
        keys = fit.to_frame(library)["key"]
        assert_allclose(fit.logpdf(0, by=keys), -np.array(RATES))


def test_equal_numbers_are_one_key_whatever_their_type():
    fit = mpd.Poisson().fit([1, 2, 3, 4], by=np.array([0.0, -0.0, np.nan, -np.nan]))
    assert list(fit.n) == [2, 2]
    assert (0 in fit, None in fit, 0.5 in fit, "0" in fit) == (True, True, False, False)


def test_several_columns_in_any_form():
    shop, week = ["x", "y", "x", "x", "y", "x"], [1, 1, 1, None, 1, 1]
    frame = pl.DataFrame({"shop": shop, "week": week, "sold": COUNTS})
    forms = [
        [shop, week],
        (np.array(shop), frame["week"]),
        list(zip(shop, week, strict=True)),
        frame[["shop", "week"]],
        frame[["shop", "week"]].to_pandas(),
        ["shop", "week"],
        mpd.Groups(["shop", "week"], data=frame),
    ]
    for by in forms:
        fit = mpd.Poisson().fit("sold", by=by, data=frame)
        assert_allclose(fit.params["rate"], RATES)
        assert fit.keys[0] == ("x", 1)
        assert_allclose(fit.logpdf(0, by=fit.keys), -np.array(RATES))
        assert fit["x", None].params["rate"] == 4.5
        assert_allclose(fit.logpdf(0, by=by, data=frame)[:2], -np.array(RATES[:2]))


def test_columns_do_not_run_into_each_other():
    assert len(mpd.Groups([["ab", "a", "1", "2"], ["c", "bc", "2", "1"]])) == 4


def test_a_new_key_is_named():
    fit = mpd.Poisson().fit(COUNTS, by=list("cacbac"))
    with pytest.raises(KeyError, match="'z' was not in the fit"):
        fit.logpdf([1, 2], by=["a", "z"])
    with pytest.raises(KeyError, match="'z' was not in the fit"):
        fit["z"]


@pytest.mark.parametrize(
    "layout", ["sorted", "descending", "runs", "repeated runs", "shuffled", "few", "distinct"]
)
@pytest.mark.parametrize("as_text", [False, True])
def test_many_rows_group_as_pandas_does(layout, as_text):
    rng, rows = np.random.default_rng(0), 300_000
    runs = np.sort(rng.zipf(1.2, rows) % 100_000) * 2**33 - 2**40
    keys = {
        "sorted": runs,
        "descending": runs[::-1],
        "runs": np.roll(runs, -np.argmax(runs > runs[-5000])),
        "repeated runs": np.r_[runs[:-1], runs[0]],
        "shuffled": rng.permutation(runs),
        "few": rng.integers(3, size=rows),
        "distinct": rng.permutation(rows),
    }[layout]
    x, (codes, distinct) = rng.poisson(5, rows), pd.factorize(keys)
    by = pl.Series(keys).cast(pl.String) if as_text else keys
    fit = mpd.Poisson().fit(x, by=by)
    rates = (np.bincount(codes, x) + 0.5) / np.bincount(codes)
    assert_array_equal(fit.keys.astype(int), distinct)
    assert_allclose(fit.params["rate"], rates)
    assert_allclose(fit.logpdf(0, by=by), -rates[codes])


@pytest.mark.parametrize(
    "keys",
    [
        pd.array([None, 2**60 + 1, 2**60 + 2], "Int64"),
        pd.date_range("2024-03-30", periods=3, tz="Europe/Paris"),
        pd.Categorical(["b", "a", "c"], ["c", "b", "a"], ordered=True),
    ],
)
def test_a_frame_of_results_keeps_the_keys_and_their_type(keys):
    frame = pd.DataFrame({"key": keys, "x": [1, 2, 3]}, index=[7, 8, 9])
    fit = mpd.Poisson().fit("x", by="key", data=frame)
    pd.testing.assert_series_equal(fit.to_frame()["key"], frame["key"].reset_index(drop=True))


def test_keys_cross_between_libraries_whole():
    large = mpd.Poisson().fit([1, 2, 3], by=pl.Series([None, 2**60 + 1, 2**60 + 2]))
    assert large.to_frame("pandas")["key"].tolist()[1:] == [2**60 + 1, 2**60 + 2]
    months = mpd.Poisson().fit([1], by=np.array(["2024-03"], "M8[M]"))
    assert str(months.to_frame("polars")["key"][0]) == "2024-03-01"
    views = mpd.Poisson().fit([1, 2], by=pa.array(["a", "b"], pa.string_view()))
    assert views.logpdf(1, by=pa.array(["b"]).dictionary_encode()) == views["b"].logpdf(1)


def test_a_frames_columns_are_the_keys_of_its_samples():
    frame = pd.DataFrame({"a": [1, 2], "b": [5, 9]})
    assert mpd.Poisson().fit(frame, axis=0)["b"].params == mpd.Poisson().fit([5, 9]).params


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("unit", ["D", "h", "15m", "m", "s", "ms", "ns"])
def test_times_in_any_unit_go_into_any_frame(unit, library):
    for kind, first in ("M", dt.datetime(1970, 1, 3)), ("m", dt.timedelta(2)):
        keys = np.array([2, "NaT"], f"{kind}8[D]").astype(f"{kind}8[{unit}]")
        table = pa.table(mpd.Poisson().fit([1, 2], by=keys).to_frame(library))
        is_date = pa.types.is_date(table["key"].type)
        assert table["key"].to_pylist() == [first.date() if is_date else first, None]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "zone", ["UTC+02:00", "-03:00", "+05:30", "UTC", "Asia/Tokyo", "dateutil/Europe/Paris"]
)
def test_times_in_any_zone_go_into_any_frame(zone, library):
    keys = pd.Series(pd.date_range("2024-03-30", periods=2, tz=zone, unit="s"))
    for by in keys, pa.array(keys):
        times = pa.table(mpd.Poisson().fit([1, 2], by=by).to_frame(library))["key"].to_pylist()
        assert times == keys.tolist()
        if library != "polars" or zone != "+05:30":  # polars has no such zone.
            assert times[0].utcoffset() == keys[0].utcoffset()


def test_objects_that_are_found_as_one_key_are_one_group():
    days = [dt.date(2024, 1, 1), dt.datetime(2024, 1, 1), np.datetime64("2024-01-01"), None, pd.NaT]
    assert list(mpd.Poisson().fit([1] * 5, by=days).n) == [3, 2]
    pairs = pd.Series([("a", float("nan")), ("a", float("nan")), ("a", None)])
    assert len(mpd.Groups(pairs)) == 1


def test_a_date_is_found_beside_a_key_that_only_python_compares():
    ids = [uuid.UUID(int=1), uuid.UUID(int=2)]
    fit = mpd.Poisson().fit([1, 2], by=[ids, pl.Series([DAYS[0], DAYS[2]])])
    assert fit[ids[1], DAYS[2]].params == {"rate": 2.5}


def test_narrow_dictionaries_may_hold_more_entries_together():
    parts = [
        pa.DictionaryArray.from_arrays(
            np.arange(100, dtype="i1"), [f"{i + start}" for i in range(100)]
        )
        for start in (0, 50)
    ]
    assert len(mpd.Groups(pa.chunked_array(parts))) == 150


MANY = [f"category {i}" for i in range(50_000)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: pd.Series(MANY, dtype="category"),
        lambda: pd.Series(MANY, index=pd.MultiIndex.from_arrays([MANY, MANY])),
        lambda: pl.Series(MANY, dtype=pl.Enum(MANY)),
        lambda: pl.Series(MANY, dtype=pl.Categorical),
        lambda: pl.Series(MANY),
        lambda: pa.array(MANY).dictionary_encode(),
        lambda: views(MANY),
    ],
)
def test_results_carry_only_the_keys_that_were_seen(make, tmp_path):
    keys = make()[7:10]
    fit, summary = (
        mpd.Poisson().fit([1, 2, 3], by=keys),
        mpd.Poisson().summarize([1, 2, 3], by=keys),
    )
    for result in fit, summary, mpd.Groups(keys), mpd.Categorical().fit(keys):
        assert len(pickle.dumps(result)) < 5000
    fit.save(tmp_path / "fit")
    assert (tmp_path / "fit").stat().st_size < 5000
    assert list(pickle.loads(pickle.dumps(fit)).keys) == MANY[7:10]


def test_a_few_unused_categories_keep_their_place():
    keys = pd.Series(pd.Categorical(["high", "low"], ["low", "middle", "high"], ordered=True))
    assert mpd.Poisson().fit([1, 2], by=keys).to_frame()["key"].dtype == keys.dtype
