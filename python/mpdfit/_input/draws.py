"""Posterior draws from other libraries."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from mpdfit._input.keys import Keys
from mpdfit._input.labelled import Axis, Labelled, align, read_labelled
from mpdfit._input.numbers import read_numbers
from mpdfit._input.rows import MAX_RESULT
from mpdfit._input.source import Source, check_limit

# Fewer cannot tell a heavy tail.
LEAST_DRAWS = 25
BOUNDS = {"positive": (np.nextafter(0, 1), np.inf, "positive"), "unit": (0, 1, "from 0 to 1")}
# As ArviZ names them. The last two are chains and draws stacked.
DRAW_DIMENSIONS = ("chain", "draw", "sample", "__sample__")

type Along = int | tuple[int, ...] | None


def read_draws(
    draws: Any, ranks: dict[str, int], axis: Along, entries: NDArray[Any] | None = None
) -> tuple[dict[str, NDArray[Any]], Keys | None, NDArray[Any] | None]:
    """Arrays whose axes are the group, the draw and then the parameter's own; a batch's keys; and
    the labels of a vector's entries, which are put in the order of `entries` if those are known.
    """
    source = _variables(draws)
    if missing := [name for name in ranks if not source.has(name)]:
        raise ValueError(f"the draws have no {missing[0]!r}; they have {source.names()[:30]}")
    arrays = _pool({name: _draws_first(source, name, rank, axis) for name, rank in ranks.items()})
    for name, array in arrays.items():
        if len(array.axes) - ranks[name] not in (1, 2):
            raise ValueError(
                f"the draws of {name!r} have the shape {np.shape(source.column(name, name))}, "
                "but there can be one axis of groups"
            )
    batch = [name for name, array in arrays.items() if len(array.axes) - ranks[name] == 2]
    _check_one_dimension({name: arrays[name].axes[1] for name in batch})
    groups = align(arrays, [(name, 1) for name in batch], "groups")
    places = [(name, -1 - place) for name, rank in ranks.items() for place in reversed(range(rank))]
    labelled = align(arrays, places, "entries", entries)

    count = arrays[batch[0]].values.shape[1] if batch else 1
    values = {
        name: own.swapaxes(0, 1) if name in batch else np.broadcast_to(own, (count, *own.shape))
        for name, (own, _) in arrays.items()
    }
    for name, own in values.items():
        check_limit(own.shape, f"the draws of {name!r}", MAX_RESULT)
    if len(shapes := {array.shape[:2] for array in values.values()}) > 1:
        raise ValueError(f"the parameters differ in their numbers of groups and draws: {shapes}")
    keys = groups.keys(count) if batch else None
    return values, keys, None if labelled.is_numbered else labelled.labels


def pool_draws(draws: Any) -> dict[Any, Labelled]:
    """Every variable, with the draws along the first axis, and shared dimensions in one order."""
    source = _variables(draws)
    arrays = _pool({name: _draws_first(source, name, None, None) for name in source.names()})
    places: dict[Any, list[tuple[Any, int]]] = {}
    for name, array in arrays.items():
        for place, axis in enumerate(array.axes):
            if axis.name is not None:
                places.setdefault(axis.name, []).append((name, place))
    for dimension, shared in places.items():
        align(arrays, shared, f"entries along {dimension!r}")
    return arrays


def _variables(draws: Any) -> Source:
    if hasattr(draws, "to_datatree") and not hasattr(draws, "posterior"):
        draws = draws.to_datatree()
    if hasattr(getattr(draws, "posterior", None), "data_vars"):
        draws = draws.posterior
    if hasattr(draws, "data_vars"):
        return Source(dict(draws.data_vars))
    # Of one variable, `arviz.extract` gives the bare array.
    return Source({draws.name: draws} if hasattr(draws, "dims") else draws)


def _draws_first(source: Source, name: Any, rank: int | None, axis: Along) -> tuple[Labelled, int]:
    """A variable with the axes of its draws in front, and their number. Without a rank, its values
    may be of any type and shape.
    """
    column, subject = source.named(name, "draws"), f"the draws of {name!r}"
    values = np.asarray(column) if rank is None else read_numbers(column, subject)
    array = read_labelled(column, values)
    names, ndim = [axis.name for axis in array.axes], values.ndim
    if not ndim:
        raise ValueError(f"{subject} must be an array, not one value")
    along = [names.index(dimension) for dimension in DRAW_DIMENSIONS if dimension in names]
    if not along and rank is not None and ndim > 1 + rank:
        if axis is None or axis == ():
            raise ValueError(
                f"{subject} have the shape {values.shape}: give the axis= of the draws"
            )
        along = list(normalize_axis_tuple(axis, ndim))
    along = along or [0]
    check_limit(values.shape, subject, MAX_RESULT)
    order = along + [place for place in range(ndim) if place not in along]
    return Labelled(values.transpose(order), [array.axes[i] for i in order]), len(along)


def _pool(variables: dict[Any, tuple[Labelled, int]]) -> dict[Any, Labelled]:
    """Pairs the variables' draws by label, and makes one axis of them."""
    arrays = {name: array for name, (array, _) in variables.items()}
    along = {
        name: tuple(axis.name for axis in array.axes[:count])
        for name, (array, count) in variables.items()
    }
    named = {name: names for name, names in along.items() if None not in names}
    if len(set(named.values())) > 1:
        raise ValueError(f"the draws lie along different dimensions: {named}")
    for place in range(max(map(len, named.values()), default=0)):
        align(arrays, [(name, place) for name in named], "draws")
    pooled = {}
    for name, (values, axes) in arrays.items():
        count = len(along[name])
        shape = (math.prod(values.shape[:count]), *values.shape[count:])
        pooled[name] = Labelled(values.reshape(shape), [Axis(), *axes[count:]])
    return pooled


def _check_one_dimension(groups: dict[str, Axis]) -> None:
    """Axes with different names can be the same only if their labels say so."""
    named = {name: axis for name, axis in groups.items() if axis.name is not None}
    dimensions = {name: axis.name for name, axis in named.items()}
    if len(set(dimensions.values())) > 1 and any(axis.is_numbered for axis in named.values()):
        raise ValueError(f"the parameters have their groups on different dimensions: {dimensions}")


def summarize_draws(
    arrays: Mapping[str, NDArray[Any]], domains: tuple[str, ...]
) -> tuple[NDArray[np.float64], int]:
    """For each group, the number of draws and then their rows; and that number."""
    groups, count = next(iter(arrays.values())).shape[:2]
    if count < LEAST_DRAWS:
        raise ValueError(f"there are {count} draws, and there must be at least {LEAST_DRAWS}")
    for (name, values), domain in zip(arrays.items(), domains, strict=True):
        low, high, words = BOUNDS.get(domain, (-np.inf, np.inf, "finite"))
        if (bad := values[~(np.isfinite(values) & (values >= low) & (values <= high))]).size:
            raise ValueError(
                f"the draws of {name!r} hold {bad[0]}, which is no value of it: it must be {words}"
            )
    parts = [own.reshape(groups, count, math.prod(own.shape[2:])) for own in arrays.values()]
    rows = np.concatenate(parts, axis=2)
    table = np.c_[np.full(groups, float(count)), rows.reshape(groups, count * rows.shape[2])]
    return table.ravel(), count
