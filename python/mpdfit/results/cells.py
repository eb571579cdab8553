"""A fit's answers in each cell of a grid, as xarray objects that are lazy if an input is."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._extras import import_extra
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.labelled import conform, is_data_array
from mpdfit.results.grid import Grid
from mpdfit.results.new_keys import NewKeys, check_unknown
from mpdfit.results.spec import Spec

# Takes a fit, or one of its distributions, to something of it.
type Reader = Callable[[Any], Any]


class Box:
    """Holds a fit in an array, where NumPy would take the fit itself for a sequence."""

    def __init__(self, content: Any) -> None:
        self.content = content


class Cells(NamedTuple):
    grid: Grid
    family: Spec
    # A `DataArray` with each cell's `Box`, or with one for all.
    boxes: Any

    @classmethod
    def of(cls, grid: Grid, family: Spec, content: Any) -> Cells:
        xr = import_extra("xarray", "xarray")
        return cls(grid, family, xr.DataArray(np.array(Box(content), dtype=object)))

    def read(self, reader: Reader, fill: Any = np.nan, axes: dict[str, int] | None = None) -> Any:
        """What has an entry for each group, with these further axes. Empty cells get `fill`."""
        xr, axes = import_extra("xarray", "xarray"), axes or {}
        dtype = np.dtype(type(fill) if isinstance(fill, int | float) else object)
        found = xr.apply_ufunc(
            functools.partial(_read, reader, np.full(tuple(axes.values()), fill, dtype)),
            *map(self.grid.labels, self.grid.sizes),
            self.boxes,
            output_core_dims=[list(axes)],
            dask="parallelized",
            output_dtypes=[dtype],
            dask_gufunc_kwargs={"output_sizes": axes},
        )
        return self.grid.with_coords(found.drop_attrs(deep=False))

    def components(self, rank: int) -> dict[str, int]:
        """The axes of something that has so many of them along the components."""
        name = self.grid.component or "component"
        return dict.fromkeys([name, f"{name}_2"][:rank], len(self.family._components))

    def to_dataset(self, is_weighted: bool, skips_invalid: bool) -> Any:
        xr, family = import_extra("xarray", "xarray"), self.family
        variables = {}
        for name in family._declared:
            axes = self.components(family._ranks.get(name, 0))
            own = self.read(lambda fit, name=name: fit.params[name], axes=axes)  # type: ignore[misc]
            first = next(iter(axes), None)
            labels = own[first].values if first in own.coords else list(family._components)
            variables[name] = own.assign_coords(
                {axis: labels for axis in axes if axis not in own.coords}
            )
        counts = {
            "n": self.read(lambda fit: fit.n, 0.0 if is_weighted else 0),
            "n_missing": self.read(lambda fit: fit.n_missing, self.grid.length),
            "status": self.read(lambda fit: fit.status, "too_few"),
        }
        if skips_invalid:
            counts["n_invalid"] = self.read(lambda fit: fit.n_invalid, 0)
        # As in a frame, a parameter gives way where names clash.
        taken = counts.keys() | self.grid.sizes.keys() | self.grid.coords.keys()
        named = {name + "_" * (name in taken): own for name, own in variables.items()}
        return xr.Dataset(named | counts)

    def score(self, view: Reader, query: str, x: Any, new: NewKeys, given: dict[str, Any]) -> Any:
        """One of the methods of the distribution that `view` finds, with arguments by name."""
        xr, grid = import_extra("xarray", "xarray"), self.grid
        check_unknown(new.unknown)
        if new.levels is not None or new.covariates is not None:
            raise TypeError("levels and covariates describe new keys, so give by= too")
        given = {name: value for name, value in given.items() if value is not None}
        arrays = conform({"x": self._values(x, query)} | given)
        labels = [self._labels(name, arrays, new.unknown) for name in grid.sizes]
        inner = [grid.component] if grid.component else []
        is_label = query == "ppf" and not self.family._has_tails
        dtype = np.dtype(object if is_label else float)
        call = _Call(view, query, list(grid.sizes), list(given), new.unknown or "nan", dtype)
        found = xr.apply_ufunc(
            functools.partial(_score, call, len(inner)),
            # The grid's dimensions go first, so that the rows of a cell lie together.
            *(own.reset_coords(drop=True) for own in labels),
            self._boxes_at(labels),
            *arrays.values(),
            input_core_dims=[[]] * (len(labels) + 1) + [inner] + [[]] * len(given),
            dask="parallelized",
            output_dtypes=[dtype],
            keep_attrs="override",
        )
        found = found.rename(query).drop_attrs(deep=False)
        named = {name for own in arrays.values() for name in (*own.dims, *own.coords)}
        if named.isdisjoint(grid.sizes):
            found = grid.with_coords(found)
        return found.transpose(*(name for name in arrays["x"].dims if name not in inner), ...)

    def _values(self, x: Any, query: str) -> Any:
        """A list becomes a dimension of its own, and components get their fitted order."""
        xr, component = import_extra("xarray", "xarray"), self.grid.component
        if component is None:
            name = "quantile" if query == "ppf" else "value"
            is_list = not is_data_array(x) and np.ndim(x) == 1
            return xr.DataArray(np.asarray(x), {name: np.asarray(x)}) if is_list else x
        if query != "logpdf":
            raise TypeError(f"{type(self.family).__name__} has no {query}: its values are vectors")
        if not is_data_array(x) or component not in x.dims:
            raise ValueError(f"x must be a DataArray with the dimension {component!r}")
        if component in self.grid.coords:
            x = conform({"the fit": self.grid.labels(component), "x": x})["x"]
        return x.chunk({component: -1}) if x.chunks else x

    def _labels(self, name: str, arrays: dict[str, Any], unknown: str | None) -> Any:
        """Each value's label along one of the grid's dimensions."""
        own = self.grid.labels(name)
        holder = next((array for array in arrays.values() if name in array.coords), None)
        if holder is None or (name not in self.grid.coords and name in holder.dims):
            sizes = {array.sizes[name] for array in arrays.values() if name in array.dims}
            if wrong := sizes - {own.size}:
                raise ValueError(f"{name!r} has {wrong.pop()} entries, and the fit has {own.size}")
            return own
        labels = holder[name].compute()
        off = labels.values.ravel()[self._places(name, labels).values.ravel() < 0]
        if off.size and (unknown is None or self.boxes.ndim):
            hint = "select the fitted labels, or give unknown= to a fit that is not lazy"
            raise KeyError(f"the label {off[0]} of {name!r} was not in the fit: {hint}")
        return labels

    def _places(self, name: str, labels: Any) -> Any:
        """Where these labels stand along a dimension, or -1."""
        places = self.grid.labels(name).get_index(name).get_indexer(labels.values.ravel())
        return type(labels)(places.reshape(labels.shape), dims=labels.dims)

    def _boxes_at(self, labels: list[Any]) -> Any:
        if not self.boxes.ndim:
            return self.boxes
        boxes = self.boxes.drop_vars(list(self.boxes.coords))
        places = map(self._places, self.grid.sizes, labels, strict=True)
        return boxes.isel(
            {
                name: own
                for name, own in zip(self.grid.sizes, places, strict=True)
                if own.dims != (name,) or not np.array_equal(own, np.arange(boxes.sizes[name]))
            }
        )


def for_each_group(values: Any, keys: Keys, argument: str) -> NDArray[Any]:
    """The entries of a `DataArray` at these keys, whose columns are named after dimensions."""
    at = {column.name: column.labels() for column in keys.columns if column.name in values.dims}
    if others := [name for name in values.dims if name not in at]:
        raise ValueError(f"{argument} has the dimensions {others}, which the fit's groups lack")
    own = values.sel({name: type(values)(labels, dims="group") for name, labels in at.items()})
    return np.asarray(own)


def _parts(boxes: Any, shape: tuple[int, ...]) -> Iterator[tuple[Any, Any]]:
    """Each distinct fit in a block, with its places among the flattened entries."""
    boxes = np.asarray(boxes)
    distinct = set(boxes.flat)
    for box in distinct:
        is_all = len(distinct) == 1
        yield box.content, slice(None) if is_all else np.broadcast_to(boxes == box, shape).ravel()


def _read(reader: Reader, fill: NDArray[Any], *arrays: Any) -> NDArray[Any]:
    *labels, boxes = arrays
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    found = np.full((math.prod(shape), *fill.shape), fill, fill.dtype)
    for content, own in _parts(boxes, shape):
        values = np.asarray(reader(content))
        if not labels:
            found[:] = values
            continue
        keys = Keys([KeyColumn(np.broadcast_to(one, shape).ravel()[own]) for one in labels])
        groups = content._fit._index.find(keys, (1, None))
        is_fitted = groups != _core.UNKNOWN
        found[np.arange(len(found))[own][is_fitted]] = values[groups[is_fitted]]
    return found.reshape(shape + fill.shape)


class _Call(NamedTuple):
    view: Reader
    query: str
    # The names of the arrays that come before the boxes, and of those after the values.
    keys: list[str]
    extras: list[str]
    unknown: str
    dtype: np.dtype[Any]


def _score(call: _Call, inner: int, *arrays: Any) -> NDArray[Any]:
    labels, (boxes, x, *extras) = arrays[: len(call.keys)], arrays[len(call.keys) :]
    cut = np.ndim(x) - inner
    shape = np.broadcast_shapes(np.shape(x)[:cut], *map(np.shape, (*labels, boxes, *extras)))
    found = np.full(math.prod(shape), np.nan, call.dtype)

    def rows(values: Any, own: Any, last: tuple[int, ...] = ()) -> Any:
        return np.broadcast_to(values, shape + last).reshape(len(found), *last)[own]

    for content, own in _parts(boxes, shape):
        given = {name: rows(one, own) for name, one in zip(call.extras, extras, strict=True)}
        if labels:
            keys = {name: rows(one, own) for name, one in zip(call.keys, labels, strict=True)}
            given |= {"by": call.keys, "data": keys, "unknown": call.unknown}
        if len(content._fit):
            method = getattr(call.view(content), call.query)
            found[own] = method(rows(x, own, np.shape(x)[cut:]), **given)
    return found.reshape(shape)
