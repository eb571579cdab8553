"""Posterior draws from other libraries."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.numbers import read_numbers
from mpdfit._input.source import Source

# Fewer cannot tell a heavy tail.
LEAST_DRAWS = 25
BOUNDS = {"positive": (np.nextafter(0, 1), np.inf), "unit": (0, 1)}


def read_draws(
    draws: Any, ranks: dict[str, int], axis: int | tuple[int, ...] | None
) -> tuple[dict[str, NDArray[Any]], Keys | None]:
    """Arrays whose axes are the group, the draw and then the parameter's own; a batch's keys."""
    draws = (
        draws.to_datatree()
        if hasattr(draws, "to_datatree") and not hasattr(draws, "posterior")
        else draws
    )
    draws = getattr(draws, "posterior", draws)
    source = Source(draws if not hasattr(draws, "data_vars") else dict(draws.data_vars))
    if missing := [name for name in ranks if name not in source.names()]:
        raise ValueError(f"the draws have no {missing[0]!r}; they have {source.names()[:30]}")
    arrays, keys = {}, None
    for name, rank in ranks.items():
        values, along = draws[name], axis
        if hasattr(values, "dims"):
            along = tuple(
                values.dims.index(dim) for dim in ("chain", "draw", "sample") if dim in values.dims
            )
            others = [dim for place, dim in enumerate(values.dims) if place not in along]
            if len(others) == rank + 1:
                keys = KeyColumn(np.array(values[others[0]]), str(others[0]))
            values = np.asarray(values)
        values = read_numbers(source.column(values, name), f"the draws of {name!r}")
        arrays[name] = _line_up(values, name, rank, along)
    groups = max(
        array.shape[0] if array.ndim == 2 + rank else -1
        for array, rank in zip(arrays.values(), ranks.values(), strict=True)
    )
    arrays = {
        name: array
        if array.ndim == 2 + ranks[name]
        else np.broadcast_to(array, (abs(groups), *array.shape))
        for name, array in arrays.items()
    }
    if len(shapes := {array.shape[:2] for array in arrays.values()}) > 1:
        raise ValueError(f"the parameters differ in their numbers of groups and draws: {shapes}")
    return arrays, None if groups < 0 else Keys([keys or KeyColumn(np.arange(groups))])


def _line_up(
    values: NDArray[Any], name: str, rank: int, axis: int | tuple[int, ...] | None
) -> NDArray[Any]:
    if not axis and axis != 0 and values.ndim != 1 + rank:
        raise ValueError(
            f"the draws of {name!r} have the shape {values.shape}: give the axis= of the draws"
        )
    along = np.atleast_1d(axis or 0).tolist() if values.ndim > 1 + rank else [0]
    extra = values.ndim - rank - len(along)
    if extra not in (0, 1):
        raise ValueError(
            f"the draws of {name!r} have the shape {values.shape}, "
            "but there can be one axis of groups"
        )
    values = np.moveaxis(values, along, range(extra, extra + len(along)))
    count = math.prod(values.shape[extra : extra + len(along)])
    return values.reshape(*values.shape[:extra], count, *values.shape[extra + len(along) :])


def summarize_draws(
    arrays: Mapping[str, NDArray[Any]], domains: tuple[str, ...]
) -> tuple[NDArray[np.float64], int]:
    """For each group, the number of draws and then their rows; and that number."""
    groups, count = next(iter(arrays.values())).shape[:2]
    if count < LEAST_DRAWS:
        raise ValueError(f"there are {count} draws, and there must be at least {LEAST_DRAWS}")
    for (name, values), domain in zip(
        arrays.items(), domains or ["real"] * len(arrays), strict=False
    ):
        low, high = BOUNDS.get(domain, (-np.inf, np.inf))
        if (bad := ~(np.isfinite(values) & (values >= low) & (values <= high))).any():
            raise ValueError(
                f"the draws of {name!r} hold {values[bad][0]}, which is no value of it"
            )
    rows = np.concatenate(
        [values.reshape(groups, count, math.prod(values.shape[2:])) for values in arrays.values()],
        axis=2,
    )
    return np.c_[
        np.full(groups, float(count)), rows.reshape(groups, count * rows.shape[2])
    ].ravel(), count
