"""Values as users hold them give what the clean float64 array gives."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from battery import assert_same
from numpy.testing import assert_allclose, assert_array_equal

import mpdfit as mpd

CLEAN = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
WHOLE = CLEAN.astype(int).tolist()
HOLED = [*WHOLE[:3], None, *WHOLE[3:]]
MASK = [value is None for value in HOLED]


def read_only(array):
    array.flags.writeable = False
    return array


FULL_COLUMNS = {
    "list": WHOLE,
    "tuple": tuple(WHOLE),
    "strided": np.repeat(CLEAN, 3)[::3],
    "reversed": CLEAN[::-1].copy()[::-1],
    "read-only": read_only(CLEAN.copy()),
    "unaligned": np.rec.fromarrays([np.zeros(8, "u1"), CLEAN])["f1"],
    **{
        dtype: CLEAN.astype(dtype)
        for dtype in [">f8", ">i4", "f2", "f4", "g", "i1", "i2", "u2", "u8", "O"]
    },
    "pandas index": pd.Index(CLEAN),
    "pandas with labels": pd.Series(CLEAN, index=list("hgfedcba")),
    "pandas categorical": pd.Series(WHOLE, dtype="category"),
    "pandas sparse": pd.Series(pd.arrays.SparseArray(CLEAN)),
}
HOLED_COLUMNS = {
    "list": HOLED,
    "list with NA": [pd.NA if value is None else value for value in HOLED],
    "decimals": [value and decimal.Decimal(value) for value in HOLED],
    "masked": np.ma.array([value or -1 for value in HOLED], mask=MASK),
    **{
        dtype: pd.Series(HOLED, dtype=dtype)
        for dtype in ["Int64", "Float32", "int32[pyarrow]", "double[pyarrow]", "O"]
    },
    "pandas array": pd.array(HOLED),
    **{
        f"polars {dtype}": pl.Series(HOLED).cast(dtype)
        for dtype in [pl.UInt8, pl.Float32, pl.Decimal(9, 2), pl.Int128]
    },
    "arrow": pa.array(HOLED),
    "arrow chunks": pa.chunked_array([HOLED[:2], [], HOLED[2:]], pa.float64()),
    "arrow slice": pa.array([0, *HOLED])[1:],
}


@pytest.mark.parametrize("name", FULL_COLUMNS)
def test_full_columns(name):
    column, keys = FULL_COLUMNS[name], [0, 1] * 4
    assert mpd.Normal().fit(column).params == mpd.Normal().fit(CLEAN).params
    assert_same(mpd.Normal().fit(column, by=keys).params, mpd.Normal().fit(CLEAN, by=keys).params)
    assert_same(
        mpd.Normal().fit(CLEAN, weights=column).params,
        mpd.Normal().fit(CLEAN, weights=CLEAN).params,
    )


@pytest.mark.parametrize("name", HOLED_COLUMNS)
def test_columns_with_a_null(name):
    fit = mpd.Normal().fit(HOLED_COLUMNS[name])
    assert (fit.params, fit.n, fit.n_missing) == (mpd.Normal().fit(CLEAN).params, 8, 1)


@pytest.mark.parametrize(
    "make", [list, pl.Series, pa.array, lambda flags: pd.array(flags, "boolean")]
)
def test_nullable_flags(make):
    flags = make([True, False, None, False])
    assert mpd.Bernoulli().fit(flags).params == {"p": 1.5 / 4}
    fit = mpd.Exponential().fit([1, 2, 3, 4], censored=flags, method="mle")
    assert (fit.params, fit.n_missing) == ({"rate": 2 / 7}, 1)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_names_in_any_frame(make):
    data = make(
        {"count": WHOLE, "days": CLEAN + 1, "site": list("abababab"), "word": list("12345678")}
    )
    fit = mpd.Poisson().fit("count", by="site", exposure="days", data=data)
    assert_allclose(fit.params["rate"], [14.5 / 18, 17.5 / 21])
    vectors = mpd.MultivariateNormal().fit(
        ["count", "days"], data=make({"count": WHOLE, "days": CLEAN**2})
    )
    assert_allclose(vectors.params["mean"], [CLEAN.mean(), (CLEAN**2).mean()])
    with pytest.raises(
        TypeError, match="column 'word' must hold numbers, but row 0 has the text '1'"
    ):
        mpd.Normal().fit("word", data=data)


@pytest.mark.parametrize(
    ("x", "words"),
    [
        ([1, 2, "3", 4], "row 2 has the text '3'"),
        (np.array([1, 2j]), "real numbers"),
        (np.array([1, 2], "m8[s]"), "durations"),
        (pl.Series([1, 2]).cast(pl.Date), "dates"),
    ],
)
def test_what_is_no_number_is_refused(x, words):
    with pytest.raises(TypeError, match=words):
        mpd.Normal().fit(x)


def test_matrices_in_any_layout():
    matrix = np.random.default_rng(0).integers(50, size=(3000, 13)).astype(float)
    weights = np.arange(1, 14)
    expected = (
        mpd.Normal()
        .fit(matrix.ravel(), by=np.arange(3000).repeat(13), weights=np.tile(weights, 3000))
        .params
    )
    forms = [
        matrix.tolist(),
        np.asfortranarray(matrix),
        matrix.repeat(2, 1)[:, ::2],
        matrix.astype("f4"),
        pd.DataFrame(matrix),
        pl.DataFrame(matrix),
    ]
    for form in forms:
        assert_same(mpd.Normal().fit(form, axis=1, weights=weights).params, expected)
    assert_same(mpd.Normal().fit(matrix.T.copy(), axis=-2, weights=weights).params, expected)


def test_components_are_matched_by_name_when_scoring():
    frame = pd.DataFrame({"a": CLEAN, "b": CLEAN**2})
    fit = mpd.MultivariateNormal().fit(frame)
    assert_array_equal(fit.logpdf(frame[["b", "a"]]), fit.logpdf(frame.to_numpy()))


@pytest.mark.parametrize(
    "empty",
    [[], np.empty(0), pd.Series([], dtype=float), pl.Series([]), pa.array([], pa.int8())],
    ids=type,
)
def test_empty_input(empty):
    with pytest.raises(mpd.EstimateError, match="too few"):
        mpd.Normal().fit(empty)
    fit = mpd.Normal().fit(empty, by=empty)
    assert (
        len(fit)
        == len(fit.params["sd"])
        == len(fit.to_frame())
        == len(fit.logpdf(empty, by=empty))
        == 0
    )
    assert fit.predictive.sample(3).shape == (0, 3)


@pytest.mark.parametrize("dtype", ["i8", "U3", "O"])
def test_a_fit_owns_what_it_needs(dtype):
    x, keys = CLEAN.copy(), np.array([7, 8] * 4).astype(dtype)
    fit, expected = (
        mpd.Gamma().fit(*arrays[:1], by=arrays[1])
        for arrays in [(x, keys), (x.copy(), keys.copy())]
    )
    x[:], keys[:] = 0, 0
    assert_array_equal(fit.keys, expected.keys)
    assert_array_equal(fit.predictive.ppf(0.5), expected.predictive.ppf(0.5))
    with pytest.raises(ValueError, match="read-only"):
        fit.params["shape"][0] = 1


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2**60 + 1, None, 2**61]),
        pd.Series([2**60 + 1, None, 2**61], dtype="uint64[pyarrow]"),
        pd.Series([2**60 + 1, None, 2**61], dtype="Int64"),
        pl.Series([2**60 + 1, None, 2**61]),
        pl.Series([2**60 + 1, 2**61], dtype=pl.Int128),
        pl.Series([2**60 + 1, 2**61], dtype=pl.UInt128),
        pa.RunEndEncodedArray.from_arrays([1, 3, 4], [2**60 + 1, None, 2**61]),
        pa.array([2**60 + 1, None, 2**61]).dictionary_encode(),
    ],
)
def test_large_integers_are_rounded_to_floats(column):
    assert mpd.Exponential().fit(column, method="mle").params == {"rate": 1 / (1.5 * 2**60)}


VECTORS = [*([value, value**2] for value in WHOLE), None, [1, None]]


@pytest.mark.parametrize(
    "column",
    [
        *(
            make(pa.array([[0, 0], *VECTORS], kind)[1:])
            for kind in [pa.list_(pa.int64(), 2), pa.list_(pa.float32()), pa.list_view(pa.int8())]
            for make in [lambda array: array, pd.arrays.ArrowExtensionArray]
        ),
        pa.array(VECTORS).to_pandas(),
        pl.Series(VECTORS),
        pl.Series(VECTORS, dtype=pl.Array(pl.Int128, 2)),
    ],
)
def test_a_column_of_vectors_with_nulls(column):
    fit = mpd.MultivariateNormal().fit(column)
    assert_same(fit.params, mpd.MultivariateNormal().fit(VECTORS[:-2]).params)
    assert fit.n_missing == 2
    with pytest.raises(ValueError, match="differ in length"):
        mpd.MultivariateNormal().fit(pl.Series([[1, 2], [3]]))


@pytest.mark.parametrize("names", [["a", "a"], [2024, 0]], ids=str)
def test_the_names_of_other_columns_do_not_matter(names):
    columns, names = [CLEAN, CLEAN, WHOLE, list("abababab")], [*names, "count", "site"]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1)
    for data in frame, pa.record_batch(columns, names=list(map(str, names))):
        fit = mpd.Poisson().fit("count", by=["site"], data=data)
        assert_allclose(fit.params["rate"], [14.5 / 4, 17.5 / 4])
        if names[0] == "a":
            with pytest.raises(ValueError, match="2 columns named 'a'"):
                mpd.Normal().fit("a", data=data)


HUGE = np.broadcast_to(1.0, (10**12,))
SMALL = mpd.Poisson().fit([1, 2], by=[1, 2])


@pytest.mark.parametrize(
    "call",
    [
        lambda: mpd.Normal().fit(HUGE),
        lambda: mpd.Normal().fit(range(10**12)),
        lambda: mpd.Normal().fit(pd.Series(HUGE, copy=False)),
        lambda: mpd.Normal().fit(np.ma.array(HUGE)),
        lambda: mpd.Normal().fit(np.empty((10**12, 0)), axis=1),
        lambda: mpd.Normal().fit([1], weights=HUGE),
        lambda: mpd.Normal().fit([1], by=HUGE[: 2**31]),
        lambda: mpd.Normal().summarize(HUGE),
        lambda: mpd.Normal().project({"mean": HUGE[: 2**32], "sd": HUGE[: 2**32]}),
        lambda: mpd.Categorical().fit(HUGE),
        lambda: mpd.MultivariateNormal().fit(HUGE[: 10**10].reshape(2, -1)),
        lambda: mpd.Groups(range(2**31)),
        lambda: SMALL.cdf(HUGE[: 2**31, None]),
        lambda: SMALL.cdf(1, by=HUGE),
        lambda: SMALL.sample(1, exposure=HUGE),
    ],
)
def test_input_past_the_limits_is_refused_before_it_is_copied(call):
    with pytest.raises(ValueError, match=r"the limit is|must have 1 to 2000"):
        call()
