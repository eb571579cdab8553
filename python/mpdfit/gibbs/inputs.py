"""Predictors, responses and weights, as the core's models take them."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import priors
from mpdfit._errors import EstimateError
from mpdfit._input.numbers import read_numbers
from mpdfit._input.source import Source, column_order, is_frame, is_series
from mpdfit._types import Floats
from mpdfit.families.categorical import Categorical

# Within these sizes, the variance of a slope and the square of a rate stay in floating point.
SMALLEST, LARGEST = 1e-50, 1e50


def check_positive(value: Any, name: str) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be a positive number, not {value!r}")


def fixed_rng(rng: Any) -> np.random.Generator:
    """Without a seed of the caller's it is fixed, so that an estimate can be repeated."""
    return np.random.default_rng(0 if rng is None else rng)


def read_floats(values: Any, name: str) -> Floats:
    """Missing values become NaN."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is a sparse matrix: convert it with .toarray()")
    if values is None or isinstance(values, str):
        raise TypeError(f"{name} must hold numbers, not {values!r}")
    return np.asarray(read_numbers(Source(None).column(values, name), name), np.float64, order="C")


def read_labels(labels: Any) -> tuple[NDArray[Any], Floats]:
    """The sorted classes, and each row's place among them, which is NaN for a missing label."""
    try:
        family, places = Categorical()._bind(Source(None), labels, {})
    except EstimateError:
        raise ValueError("there are no rows to fit: y has no labels") from None
    classes = family.categories
    assert classes is not None
    if len(set(map(type, classes))) == 1 and isinstance(classes[0], str | numbers.Number):
        classes = np.array(classes.tolist())
    return classes, places


def read_two_labels(labels: Any) -> tuple[NDArray[Any], Floats]:
    classes, places = read_labels(labels)
    if len(classes) != 2:
        raise ValueError(f"y must have two labels, but has {len(classes)}: {classes[:5].tolist()}")
    return classes, places


def read_predictors(x: Any, name: str = "X") -> tuple[Floats, list[Any] | None]:
    """The matrix, and the names of its columns if it has any. One axis is one predictor."""
    values, wrapped = read_floats(x, name), Source(None).column(x, name)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one row for each case, not the shape {values.shape}")
    names = list(wrapped.columns) if is_frame(wrapped) else None
    if is_series(wrapped) and wrapped.name and values.ndim == 1:
        names = [wrapped.name]
    return (values[:, None] if values.ndim == 1 else values), names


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
    # The first rows clear nearly every column, which saves a pass over all.
    for j in np.flatnonzero(np.abs(table[:64]).max(axis=0) < SMALLEST):
        if 0 < np.abs(table[:, j]).max() < SMALLEST:
            where = name if values.ndim == 1 else f"column {j} of {name}"
            raise ValueError(f"all of {where} lies within ±{SMALLEST:g}: change its units")


def refuse_rows(bad: NDArray[np.bool_], values: Floats, rule: str) -> None:
    if bad.any():
        place = np.unravel_index(np.argmax(bad), bad.shape)
        column = f", column {place[1]}," if len(place) > 1 else ""
        raise ValueError(f"{rule}, but row {place[0]}{column} has {values[place]:g}")


def complete_rows(
    x: Floats, y: Floats, weights: Floats | None, x_limit: float = LARGEST, y_limit: float = LARGEST
) -> tuple[tuple[Floats, Floats, Floats | None], int]:
    """The rows without a missing value, and the number of the others."""
    missing = np.zeros(len(y), bool)
    parts = ("X", x, x_limit), ("y", y, y_limit), ("weights", weights, LARGEST)
    for name, values, limit in parts:
        if values is not None and check_range(values, name, missing=True, limit=limit):
            missing |= np.isnan(values).reshape(len(y), -1).any(axis=1)
    if missing.any():
        x, y, weights = x[~missing], y[~missing], None if weights is None else weights[~missing]
    if not len(y) or (weights is not None and not weights.any()):
        raise ValueError("there are no rows to fit: none has all its values and a weight above 0")
    check_units(y, "y")
    check_units(x, "X")
    return (x, y, weights), int(missing.sum())


def read_normal_prior(prior: priors.Normal, size: int) -> tuple[list[float], list[float]]:
    for values in (prior.mean, prior.sd):
        if np.shape(values) not in ((), (size,)):
            raise ValueError(
                f"the model has {size} parameters, counting any intercept, "
                f"but the prior has the shape {np.shape(values)}"
            )
    return np.broadcast_to(prior.mean, size).tolist(), np.broadcast_to(prior.sd, size).tolist()
