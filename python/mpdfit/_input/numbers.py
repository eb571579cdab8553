"""Turns any column of numbers into an array that the core reads, with NaN for missing values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.source import is_frame, is_series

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
        return np.stack(parts).T if parts else np.empty((0, 0))
    else:
        try:
            array = _from_series(column) if is_series(column) else np.asarray(column)
        except ValueError as error:
            raise ValueError(f"the rows of {name} differ in length: use by= for groups") from error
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


def _from_series(series: Any) -> NDArray[Any]:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype.is_integer() or dtype == nw.Boolean:
        series = series.cast(nw.Float64) if series.null_count() else series
    elif dtype.is_decimal():
        series = series.cast(nw.Float64)
    elif not (dtype.is_float() or dtype.is_temporal() or dtype == nw.Array):
        values = series.to_list()
        return np.asarray(values) if dtype == nw.List else np.fromiter(values, object, len(values))
    return np.asarray(series.to_numpy())


def _to_float(value: Any, row: int, name: str) -> float:
    if isinstance(value, str | bytes):
        raise TypeError(f"{name} must hold numbers, but row {row} has the text {value!r}")
    try:
        if not isinstance(value, complex):
            return np.nan if is_missing(value) else float(value)
    except TypeError, ValueError, OverflowError:
        pass
    raise TypeError(f"{name} must hold real numbers, but row {row} has {value!r:.60}")
