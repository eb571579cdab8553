"""Matrices with named columns, and the responses and weights that come with their rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.rows import read_column
from mpdfit._input.source import Source, column_order, is_frame, is_series
from mpdfit._types import Floats

# Within these sizes, the variance of a slope and the square of a rate stay in floating point.
SMALLEST, LARGEST = 1e-50, 1e50
# These show of nearly every column that it is not tiny, which saves a pass over all rows.
FIRST_ROWS = 64


def read_floats(values: Any, name: str) -> Floats:
    """Numbers of any shape, as a contiguous array. Missing values become NaN."""
    if values is None or isinstance(values, str):
        raise TypeError(f"{name} must hold numbers, not {values!r}")
    return np.asarray(read_column(Source(None), values, name), np.float64, order="C")


def read_components(source: Source, x: Any) -> tuple[NDArray[Any], list[Any] | None]:
    """Vectors along the last axis, and the names of their components if they have any."""
    if isinstance(x, list | tuple) and x and all(isinstance(name, str) for name in x):
        return np.stack([read_column(source, name, "x") for name in x]).T, list(x)
    column, values = source.column(x, "x"), read_column(source, x, "x")
    if is_frame(column):
        return values, list(column.columns)
    # One row of a pandas frame is a series with the names as its index.
    index = getattr(x, "index", None) if is_series(column) and values.ndim == 1 else None
    if hasattr(column, "dims") and values.ndim and column.dims[-1] in getattr(column, "coords", ()):
        index = column[column.dims[-1]].values
    return values, None if index is None else index.tolist()


def read_predictors(x: Any, name: str = "X") -> tuple[Floats, list[Any] | None]:
    """The matrix, and the names of its columns if it has any. One axis is one predictor."""
    values, column = read_floats(x, name), Source(None).column(x, name)
    if values.ndim == 1:
        return values[:, None], [column.name] if is_series(column) and column.name else None
    if values.ndim != 2:
        raise ValueError(f"{name} must have one row for each case, not the shape {values.shape}")
    return values, list(column.columns) if is_frame(column) else None


def read_new_predictors(x: Any, columns: int, fitted: list[Any] | None, name: str = "X") -> Floats:
    """Named columns are put in the order of the fit."""
    values, names = read_predictors(x, name)
    order = column_order(names, fitted, name)
    if values.shape[1] != columns:
        raise ValueError(f"the fit has {columns} predictors, but {name} has {values.shape[1]}")
    return values if order is None else np.ascontiguousarray(values[:, order])


def name_coefficients(columns: list[Any] | None, count: int, intercept: bool) -> list[str]:
    names = [f"x{j}" for j in range(count)] if columns is None else list(map(str, columns))
    return ["intercept", *names] if intercept else names


def read_vector(values: Any, name: str, rows: int | None) -> Floats:
    """One value for each row. Where the rows are known, one number stands for all."""
    vector = read_floats(values, name)
    if vector.ndim == 0 and rows is not None:
        return np.full(rows, vector)
    if vector.ndim == 2 and vector.shape[1] == 1:
        vector = vector[:, 0]
    if vector.ndim != 1 or rows not in (None, len(vector)):
        expected = "one value for each row" if rows is None else f"{rows} values, one for each row"
        raise ValueError(f"{name} must have {expected}, but has the shape {vector.shape}")
    return vector


def read_weights(weights: Any, rows: int) -> Floats | None:
    if weights is None:
        return None
    values = read_vector(weights, "weights", rows)
    refuse_rows(values < 0, values, "weights must be finite and not negative")
    check_range(values, "weights", missing=True)
    return values


def check_range(values: Floats, name: str, missing: bool = False, limit: float = LARGEST) -> bool:
    """Refuses huge values, and NaN unless values may be `missing`. Returns whether any is NaN."""
    if not values.size or -limit < values.min() <= values.max() < limit:
        return False
    within = f", within ±{limit:g}" if limit < math.inf else ""
    refuse_rows(np.abs(values) >= limit, values, f"{name} must be finite{within}")
    if not missing:
        refuse_rows(np.isnan(values), values, f"{name} must have no missing value or NaN")
    return True


def check_units(values: Floats, name: str) -> None:
    """Refuses a column of tiny values, whose squares would pass for zeros."""
    table = values[:, None] if values.ndim == 1 else values
    for j in np.flatnonzero(np.abs(table[:FIRST_ROWS]).max(axis=0) < SMALLEST):
        if 0 < np.abs(table[:, j]).max() < SMALLEST:
            where = name if values.ndim == 1 else f"column {j} of {name}"
            raise ValueError(f"all of {where} lies within ±{SMALLEST:g}: change its units")


def refuse_rows(bad: NDArray[np.bool_], values: Floats, rule: str) -> None:
    if bad.any():
        place = np.unravel_index(np.argmax(bad), bad.shape)
        column = f", column {place[1]}," if len(place) > 1 else ""
        raise ValueError(f"{rule}, but row {place[0]}{column} has {values[place]:g}")


def complete_rows(
    x: Floats, y: Floats, weights: Any, *, any_x: bool = False, any_y: bool = False
) -> tuple[tuple[Floats, Floats, Floats | None], int]:
    """The rows without a missing value, and the number of the others.

    With `any_x` or `any_y`, those may hold any finite value.
    """
    weights, missing = read_weights(weights, len(y)), np.zeros(len(y), bool)
    for name, values, takes_any in ("X", x, any_x), ("y", y, any_y), ("weights", weights, False):
        limit = math.inf if takes_any else LARGEST
        if values is not None and check_range(values, name, missing=True, limit=limit):
            missing |= np.isnan(values).reshape(len(y), -1).any(axis=1)
    if missing.any():
        x, y, weights = x[~missing], y[~missing], None if weights is None else weights[~missing]
    if not len(y) or (weights is not None and not weights.any()):
        raise ValueError("there are no rows to fit: none has all its values and a weight above 0")
    check_units(y, "y")
    check_units(x, "X")
    return (x, y, weights), int(missing.sum())
