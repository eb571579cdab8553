"""Lines up `x` with the other values that come with each row."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

from mpdfit._input.numbers import read_numbers
from mpdfit._input.source import Source, check_limit
from mpdfit._input.times import read_times

# Of one result, as in the core.
MAX_RESULT = 2**31
# The ways to say where a row that is not exact ends.
ENDS = ("censored", "event", "upper")


class Rows(NamedTuple):
    """The arrays of a call, in the order in which the core takes them."""

    x: NDArray[Any]
    weights: NDArray[Any] | None = None
    sizes: NDArray[Any] | None = None
    censored: NDArray[Any] | None = None
    upper: NDArray[Any] | None = None
    entries: NDArray[Any] | None = None
    # Until a `Clock` is started, the times themselves.
    ages: NDArray[Any] | None = None
    # The half-lives in one unit of age.
    rate: float = 0.0
    skips_invalid: bool = False


def read_column(source: Source, value: Any, argument: str) -> NDArray[Any]:
    name = f"column {value!r}" if isinstance(value, str) else argument
    return (read_times if argument == "time" else read_numbers)(
        source.column(value, argument), name
    )


def read_extras(source: Source, given: dict[str, Any]) -> dict[str, NDArray[Any]]:
    if len(ends := [name for name in ENDS if name in given]) > 1:
        raise ValueError(f"give {ends[0]} or {ends[1]}, not both")
    return {name: read_column(source, value, name) for name, value in given.items()}


def _rows(x: NDArray[Any], extras: dict[str, NDArray[Any]]) -> Rows:
    get = extras.get
    censored = 1.0 - extras["event"] if "event" in extras else get("censored")
    sizes = get("exposure", get("trials"))
    return Rows(x, get("weights"), sizes, censored, get("upper"), get("entry"), get("time"))


def flat_rows(x: NDArray[Any], extras: dict[str, NDArray[Any]]) -> Rows:
    """Rows along the first axis of `x`. A single number stands for all rows."""
    if not extras:
        return Rows(x)
    for name, values in extras.items():
        if values.ndim and values.shape != x.shape[:1]:
            raise ValueError(f"x has {len(x)} rows, but {name} has the shape {values.shape}")
    return _rows(x, {name: np.broadcast_to(values, len(x)) for name, values in extras.items()})


def matrix_rows(
    x: NDArray[Any], extras: dict[str, NDArray[Any]], axis: int
) -> tuple[Rows, int, int]:
    """One group for each line of `x` along `axis`, with the number of groups and their size."""
    axis, shape = normalize_axis_index(axis, x.ndim), x.shape[:2]
    if axis > 1:
        raise ValueError("the last axis of x holds the components, so axis must be 0 or 1")
    lined_up = {}
    for name, values in extras.items():
        table = np.expand_dims(values, 1 - axis) if values.shape == (shape[axis],) else values
        fits = all(n in (1, m) for n, m in zip(table.shape, shape, strict=False))
        if table.ndim not in (0, 2) or not fits:
            raise ValueError(f"x has the shape {x.shape}, but {name} has the shape {values.shape}")
        lined_up[name] = np.broadcast_to(table, shape).swapaxes(axis, 1)
    return _rows(_two_axes(x.swapaxes(axis, 1)), lined_up), shape[1 - axis], shape[axis]


def broadcast_rows(
    x: NDArray[Any], extras: dict[str, NDArray[Any]], vector: bool, groups: int | None = None
) -> tuple[Rows, tuple[int, ...]]:
    """Broadcasts against the groups, which are the last axis of the returned shape.

    In the returned rows they are the first axis.
    """
    components = x.shape[-1:] if vector else ()
    shapes = {"x": x.shape[: x.ndim - vector], **{name: own.shape for name, own in extras.items()}}
    try:
        shape = np.broadcast_shapes(*shapes.values(), () if groups is None else (groups,))
    except ValueError:
        hint = "by= scores each row under its own"
        against = "each other" if groups is None else f"the {groups} groups; {hint}"
        raise ValueError(f"the shapes {shapes} do not broadcast against {against}") from None
    check_limit(shape, "the result", MAX_RESULT)
    count = 1 if groups is None else groups
    lines = (math.prod(shape) // max(count, 1), count)

    def by_group(values: NDArray[Any], last: tuple[int, ...] = ()) -> NDArray[Any]:
        return _two_axes(np.broadcast_to(values, shape + last).reshape(lines + last).swapaxes(0, 1))

    lined_up = {name: by_group(values) for name, values in extras.items()}
    return _rows(by_group(x, components), lined_up), shape


def _two_axes(x: NDArray[Any]) -> NDArray[Any]:
    return x if x.ndim == 2 else x.reshape(x.shape[0] * x.shape[1], x.shape[2])
