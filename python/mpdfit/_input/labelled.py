"""Arrays whose axes have names and labels, as xarray's and pandas' do."""

import re
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys, group_rows
from mpdfit._input.labels import from_list
from mpdfit._input.source import is_frame

# The names that xarray and ArviZ give to dimensions that have none.
MADE_UP = re.compile(r"(.*_)?dim_\d+")


class Axis(NamedTuple):
    name: Any = None
    labels: NDArray[Any] | None = None
    # What a column of these labels is called.
    title: str | None = None

    @property
    def is_numbered(self) -> bool:
        """Whether the labels say no more than each one's place."""
        if (labels := self.labels) is None:
            return True
        return labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))

    def keys(self, count: int) -> Keys:
        column = KeyColumn(np.arange(count) if self.labels is None else self.labels, self.title)
        _, keys = group_rows([column])
        if len(keys) < len(column):
            raise ValueError(f"the labels of the groups repeat: {_show(column.labels())}")
        return keys


class Labelled(NamedTuple):
    values: NDArray[Any]
    axes: list[Axis]


def read_labelled(column: Any, values: NDArray[Any]) -> Labelled:
    """The values of a column, as `Source.column` gave it, with what it says of its axes."""
    axes = [Axis()] * values.ndim
    if hasattr(column, "dims"):
        for place, name in enumerate(column.dims):
            labels = np.asarray(column[name]) if name in getattr(column, "coords", ()) else None
            axes[place] = Axis(None if MADE_UP.fullmatch(str(name)) else name, labels, str(name))
    elif is_frame(column):
        index = column.to_native().index.to_numpy() if column.implementation.is_pandas() else None
        axes = [Axis(None, index), Axis(None, from_list(column.columns))]
    return Labelled(values, axes)


def align(
    arrays: dict[Any, Labelled], places: list[tuple[Any, int]], what: str, given: Any = None
) -> Axis:
    """Puts these axes of these arrays in one order, that of the `given` labels or else of the
    best labelled among them, and returns the axis whose order it is.
    """
    axes = [arrays[name].axes[place] for name, place in places] or [Axis()]
    first = min(axes, key=lambda axis: (axis.is_numbered, axis.labels is None))
    first = first if given is None else Axis(None, given)
    for name, place in places:
        values, own = arrays[name].values, arrays[name].axes[place]
        if own.labels is None or first.labels is None or np.array_equal(own.labels, first.labels):
            continue
        if given is not None and own.is_numbered:
            continue
        order = Keys([KeyColumn(own.labels)]).find(Keys([KeyColumn(first.labels)]), (0, None))
        if _core.UNKNOWN not in order and len(own.labels) == len(order) == len(np.unique(order)):
            arrays[name] = arrays[name]._replace(values=values.take(order, place))
        elif not own.is_numbered or own.name == first.name is not None:
            raise ValueError(
                f"the {what} of {name!r} are labelled {_show(own.labels)}, "
                f"not {_show(first.labels)}"
            )
    return first


def is_data_array(value: object) -> bool:
    # Nothing can be one unless xarray has been imported.
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def conform(given: dict[str, Any]) -> dict[str, Any]:
    """`DataArray`s or single values, each at the labels of the first that has a dimension."""
    arrays: dict[str, Any] = {}
    for name, value in given.items():
        if not is_data_array(value) and np.ndim(value):
            raise TypeError(f"{name} must be a DataArray, so that it broadcasts by name")
        own = value if is_data_array(value) else sys.modules["xarray"].DataArray(value)
        for first, other in arrays.items():
            for dim in set(own.dims) & set(other.dims):
                if dim in own.indexes and dim in other.indexes:
                    own = _at_labels(
                        own, dim, other.indexes[dim], f"{name} lacks labels of {first}"
                    )
                elif own.sizes[dim] != other.sizes[dim]:
                    raise ValueError(f"{name} and {first} differ in the length of {dim!r}")
        arrays[name] = own
    return arrays


def _at_labels(array: Any, dim: str, labels: Any, problem: str) -> Any:
    if (own := array.indexes[dim]).equals(labels):
        return array
    if not own.is_unique:
        raise ValueError(f"the labels of the dimension {dim!r} repeat")
    if (absent := (places := own.get_indexer(labels)) < 0).any():
        raise ValueError(f"{problem} along {dim!r}: {_show(np.asarray(labels[absent]))}")
    return array.isel({dim: places})


def _show(labels: NDArray[Any]) -> str:
    return np.array2string(labels, separator=", ", threshold=10)
