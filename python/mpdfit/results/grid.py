"""The named dimensions on which a fit's groups lie."""

from typing import Any, NamedTuple

import numpy as np

from mpdfit._extras import import_extra
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.source import check_limit
from mpdfit._storage import Arrays, Manifest

# Sparse keys may span far more cells than there are groups. So many floats take 2 GiB.
MOST_CELLS = 2**28


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    # An array of NumPy's, or until the fit is computed perhaps of Dask's.
    values: Any
    attrs: dict[str, Any]


class Grid(NamedTuple):
    """Each group's key is a label along each dimension. A cell without values has no group."""

    sizes: dict[str, int]
    coords: dict[str, Coordinate]
    # The length of each cell's sample.
    length: int = 0
    # The dimension of a vector's components.
    component: str | None = None

    @classmethod
    def of_array(cls, x: Any, along: list[str], component: str | None) -> Grid:
        sizes = {name: size for name, size in x.sizes.items() if name not in (*along, component)}
        for name in sizes.keys() & x.indexes.keys():
            if x.indexes[name].nlevels > 1:
                raise ValueError(f"the dimension {name!r} is stacked: unstack it")
            if not x.indexes[name].is_unique:
                raise ValueError(f"the labels of the dimension {name!r} repeat")
        coords = {
            name: Coordinate(own.dims, own.data if own.chunks else np.array(own), dict(own.attrs))
            for name, own in x.coords.items()
            if set(own.dims).isdisjoint(along)
        }
        return cls(sizes, coords, int(np.prod([x.sizes[name] for name in along])), component)

    @classmethod
    def of_keys(cls, columns: list[KeyColumn]) -> Grid:
        """A dimension for each column, with its distinct labels, sorted if they can be."""
        from mpdfit.results.frame import key_names
        from mpdfit.results.key_series import key_series

        coords = {}
        for name, column in zip(key_names(columns), columns, strict=True):
            series = key_series(column, "pandas")
            labels = series.factorize(sort=True, use_na_sentinel=False)[1]
            coords[name] = Coordinate((name,), np.asarray(labels), {})
        sizes = {name: len(own.values) for name, own in coords.items()}
        check_limit(tuple(sizes.values()), "the grid of all keys", MOST_CELLS)
        return cls(sizes, coords)

    def computed(self) -> Grid:
        coords = {
            name: own._replace(values=np.asarray(own.values)) for name, own in self.coords.items()
        }
        return self._replace(coords=coords)

    def labels(self, name: str) -> Any:
        """Those of one dimension, as a `DataArray`. Without a coordinate, they are its places."""
        xr = import_extra("xarray", "xarray")
        if name not in self.coords:
            return xr.DataArray(np.arange(self.sizes[name]), dims=name)
        return xr.DataArray(self.coords[name].values, {name: tuple(self.coords[name])}, name)

    def with_coords(self, result: Any) -> Any:
        """A `DataArray` or a `Dataset` on the whole grid, with all its coordinates."""
        return result.assign_coords(
            {
                name: (own.dims, own.values.copy(), own.attrs)
                for name, own in self.coords.items()
                if set(own.dims) <= set(result.dims)
            }
        )

    def stored(self, arrays: Arrays) -> Manifest:
        """The manifest's entry. What fits an array is added to `arrays`."""
        from mpdfit.results.key_files import store_keys

        coords = {}
        for place, (name, (dims, values, attrs)) in enumerate(self.coords.items()):
            if is_plain := values.dtype.kind in "biufMm":
                arrays[f"coordinate{place}"] = values.ravel()
            labels = None if is_plain else Keys([KeyColumn(values.ravel())])
            coords[name] = {
                "place": place,
                "dims": dims,
                "shape": values.shape,
                "labels": store_keys(labels, arrays, f"coordinate{place}-"),
                "attrs": {key: own for key, own in attrs.items() if isinstance(own, str)},
            }
        return self._asdict() | {"sizes": list(self.sizes.items()), "coords": coords}

    @classmethod
    def restore(cls, entry: Manifest, arrays: Arrays) -> Grid:
        from mpdfit.results.key_files import load_keys

        coords = {}
        for name, own in entry["coords"].items():
            array, labels = f"coordinate{own['place']}", own["labels"]
            values = load_keys(labels, arrays, f"{array}-").values if labels else arrays[array]
            coords[name] = Coordinate(
                tuple(own["dims"]), values.reshape(own["shape"]), own["attrs"]
            )
        return cls(dict(entry["sizes"]), coords, entry["length"], entry["component"])
