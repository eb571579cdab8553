"""Turns any column of numbers into an array that the core reads, with NaN for missing values."""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.arrow import as_arrow, in_plain_layout
from mpdfit._input.source import check_limit, is_frame, is_series

CORE_TYPES = frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "i2", "i1", "u1"]))


def is_missing(value: object) -> bool:
    """Whether a Python object is any library's null."""
    return value is None or type(value).__name__ in ("NAType", "MaskedConstant") or value != value


def read_numbers(column: Any, name: str) -> NDArray[Any]:
    """Nothing is copied where the core can read the caller's own array."""
    if type(column) is np.ndarray:
        array = column
    elif isinstance(column, np.ma.MaskedArray):
        known = read_numbers(column.filled(0) if column.dtype == object else column.data, name)
        return np.where(np.ma.getmaskarray(column), np.nan, known)
    elif is_frame(column):
        parts = [read_numbers(part, f"column {part.name!r}") for part in column.iter_columns()]
        for label, part in zip(column.columns, parts, strict=True):
            if part.ndim > 1:
                raise TypeError(f"column {label!r} of {name} holds vectors: pass that column alone")
        return np.stack(parts).T if parts else np.empty((0, 0))
    elif is_series(column):
        array = _from_series(in_plain_layout(column), name)
    elif hasattr(column, "toarray"):
        raise TypeError(f"{name} is a sparse matrix: convert it with .toarray()")
    else:
        try:
            array = np.asarray(column)
        except ValueError as error:
            raise _ragged(name) from error
        check_limit(array.shape, name)
    if array.dtype in CORE_TYPES:
        return array if array.flags.aligned else array.copy()
    if array.dtype.kind == "b":
        return array.view(np.uint8)
    if array.dtype.kind in "iuf" or not array.size:
        return array.astype(np.float64)
    if array.dtype.kind in "Mm":
        raise TypeError(
            f"{name} holds dates or durations: convert them to numbers, in a unit of your choice"
        )
    # NumPy has turned every number of a list into text if one item was text.
    objects = np.asarray(column if isinstance(column, list | tuple) else array, dtype=object)
    numbers = (_to_float(value, row, name) for row, value in enumerate(objects.flat))
    return np.fromiter(numbers, np.float64, objects.size).reshape(objects.shape)


def _from_series(series: Any, name: str) -> NDArray[Any]:
    import narwhals.stable.v2 as nw

    dtype, arrow = series.dtype, as_arrow(series)
    if dtype in (nw.Array, nw.List) or "list" in str(getattr(arrow, "type", "")).split("<")[0]:
        return _from_vectors(series, arrow, name)
    whole = dtype.is_integer() or dtype == nw.Boolean
    # NumPy has no type for these.
    if dtype.is_decimal() or dtype in (nw.Int128, nw.UInt128) or (whole and series.null_count()):
        if arrow is not None:
            return np.asarray(arrow.cast("float64", safe=False))  # Or it would refuse to round.
        series = series.cast(nw.Float64)
    elif not (whole or dtype.is_float() or dtype.is_temporal()):
        values = series.to_list()
        first = next((value for value in values if value is not None), None)
        if isinstance(first, list | np.ndarray):  # This is how pandas holds Arrow's lists.
            missing = [np.nan] * len(first)
            return read_numbers([missing if row is None else row for row in values], name)
        return np.fromiter(values, object, len(values))
    return np.asarray(series.to_numpy())


def _from_vectors(series: Any, arrow: Any, name: str) -> NDArray[Any]:
    """A matrix from a column of lists. A missing list is a row of NaN."""
    import narwhals.stable.v2 as nw

    if arrow is None:
        known = series.to_native().drop_nulls()
        lists = known.arr if series.dtype == nw.Array else known.list
        lengths, entries = lists.len(), known.filter(lists.len() > 0).explode()
    else:
        compute = import_module("pyarrow.compute")

        lengths, entries = compute.list_value_length(arrow).drop_null(), compute.list_flatten(arrow)
    if len(widths := np.unique(np.asarray(lengths))) > 1:
        raise _ragged(name)
    values = read_numbers(nw.from_native(entries, series_only=True), name)
    width = widths[0] if len(widths) else getattr(series.dtype, "size", 0)
    values = values.reshape(len(lengths), width, *values.shape[1:])
    if len(values) == len(series):
        return values
    table = np.full((len(series), *values.shape[1:]), np.nan)
    table[~series.is_null().to_numpy()] = values
    return table


def _ragged(name: str) -> ValueError:
    return ValueError(f"the rows of {name} differ in length: use by= for groups")


def _to_float(value: Any, row: int, name: str) -> float:
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} must hold numbers, but row {row} has the text {value!r}")
    try:
        if not isinstance(value, complex):
            return np.nan if is_missing(value) else float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise TypeError(f"{name} must hold real numbers, but row {row} has {value!r:.60}")
