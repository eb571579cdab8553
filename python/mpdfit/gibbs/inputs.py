"""Predictors, responses and weights, as the core's models take them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mpdfit import priors
from mpdfit._input.numbers import read_numbers
from mpdfit._input.source import Source, is_frame, is_series

Floats: TypeAlias = NDArray[np.float64]

# Beyond this, a sum of squares would overflow.
LARGEST = 1e150


def read_floats(values: Any, name: str) -> Floats:
    """Missing values become NaN."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is a sparse matrix: convert it with .toarray()")
    return np.asarray(read_numbers(Source(None).column(values, name), name), np.float64, order="C")


def read_predictors(x: Any) -> tuple[Floats, list[Any] | None]:
    """The matrix, and the names of its columns if it has any. One axis is one predictor."""
    wrapped, values = Source(None).column(x, "X"), read_floats(x, "X")
    if values.ndim not in (1, 2):
        raise ValueError(f"X must have one row for each case, but has the shape {values.shape}")
    names = list(wrapped.columns) if is_frame(wrapped) else None
    if is_series(wrapped) and wrapped.name and values.ndim == 1:
        names = [wrapped.name]
    return (values[:, None] if values.ndim == 1 else values), names


def read_new_predictors(x: Any, columns: int, fitted: list[Any] | None) -> Floats:
    """Named columns are put in the order of the fit."""
    values, names = read_predictors(x)
    if values.shape[1] != columns:
        raise ValueError(f"the fit has {columns} predictors, but X has {values.shape[1]}")
    if names is None or fitted is None or names == fitted:
        return values
    if absent := [name for name in fitted if name not in names]:
        raise ValueError(f"X lacks the fitted columns {absent}")
    return np.ascontiguousarray(values[:, [names.index(name) for name in fitted]])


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
    refuse_rows(
        (values < 0) | (values > LARGEST), values, "weights must be finite and not negative"
    )
    return values


def refuse_rows(bad: NDArray[np.bool_], values: Floats, rule: str) -> None:
    if bad.any():
        place = np.unravel_index(np.argmax(bad), bad.shape)
        column = f", column {place[1]}," if len(place) > 1 else ""
        raise ValueError(f"{rule}, but row {place[0]}{column} has {values[place]:g}")


def complete_rows(
    x: Floats, y: Floats, weights: Floats | None
) -> tuple[tuple[Floats, Floats, Floats | None], int]:
    """The rows without a missing value, and the number of the others."""
    missing = np.zeros(len(y), bool)
    for name, values in (("X", x), ("y", y), ("weights", weights)):
        if (
            values is not None
            and values.size
            and not -LARGEST < values.min() <= values.max() < LARGEST
        ):
            refuse_rows(np.abs(values) >= LARGEST, values, f"{name} must lie within ±{LARGEST:g}")
            missing |= np.isnan(values).reshape(len(y), -1).any(axis=1)
    if missing.any():
        x, y, weights = x[~missing], y[~missing], None if weights is None else weights[~missing]
    if not len(y) or (weights is not None and not weights.any()):
        raise ValueError("there are no rows to fit: none has all its values and a weight above 0")
    return (x, y, weights), int(missing.sum())


def read_normal_prior(prior: priors.Normal, size: int) -> tuple[list[float], list[float]]:
    for values in (prior.mean, prior.sd):
        if np.shape(values) not in ((), (size,)):
            raise ValueError(
                f"the model has {size} parameters, counting any intercept, "
                f"but the prior has the shape {np.shape(values)}"
            )
    return np.broadcast_to(prior.mean, size).tolist(), np.broadcast_to(prior.sd, size).tolist()
