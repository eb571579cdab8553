"""Fits along the named dimensions of an xarray `DataArray`.

Each cell that has values becomes a group, whose key is its labels along the other dimensions.
"""

import copy
import functools
import math
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from mpdfit._control import draw_seed
from mpdfit._extras import import_extra
from mpdfit._input.labelled import conform, is_data_array
from mpdfit._input.levels import is_auto
from mpdfit.families.learning import LEARN
from mpdfit.results.cells import Box, Cells
from mpdfit.results.fit import Fit
from mpdfit.results.grid import Grid
from mpdfit.results.lazy import LazyFit

# The arguments that are lists of columns.
DESCRIBING = ("levels", "covariates")
# The others that may be sequences, and yet do not come with each row.
SEQUENCES = ("horizon", "rng")


class Plan(NamedTuple):
    """One call, as each block of cells gets it."""

    family: Any
    # The number of dimensions along which a sample lies.
    depth: int
    # The names of the arrays: the keys, the columns that describe cells, and the arguments.
    keys: list[str]
    describing: list[str]
    columns: list[str]
    options: dict[str, Any]

    def fit(self, *arrays: NDArray[Any]) -> Fit:
        """The arrays broadcast, with the axes of the cells first. Of `columns`, x is the first."""
        start = len(self.keys + self.describing)
        (x, *extras), cut = arrays[start:], len(self.keys) + self.depth
        shape, last = x.shape[:cut], x.shape[cut:]
        columns = dict(zip(self.columns[1:], extras, strict=True))
        has_values = np.ones(shape[: len(self.keys)], bool)
        if self.keys:
            is_null = import_extra("pandas", "pandas").isna
            is_missing = is_null(x)
            # A row without x may still be known to lie below `upper`.
            if "upper" in columns:
                is_missing = is_missing & is_null(columns["upper"])
            has_values = ~is_missing.all(axis=tuple(range(len(self.keys), x.ndim)))
        count = int(has_values.sum()) * math.prod(shape[len(self.keys) :])

        def rows(values: NDArray[Any], last: tuple[int, ...] = ()) -> Any:
            if values.size == 1 and not last and values.dtype.kind in "biuf":
                return np.broadcast_to(values.ravel(), count)
            return np.broadcast_to(values, shape + last)[has_values].reshape(count, *last)

        data = dict(zip(self.keys + self.describing, map(rows, arrays[:start]), strict=True))
        grouping = {"by": self.keys, "data": data} if self.keys else {}
        given = {name: rows(values) for name, values in columns.items()}
        return cast(Fit, self.family.fit(rows(x, last), **grouping, **given, **self.options))

    def boxes(self, *arrays: NDArray[Any]) -> NDArray[Any]:
        """The fit of a block, in each of its cells."""
        cells = arrays[len(self.keys + self.describing)].shape[: len(self.keys)]
        return np.broadcast_to(np.array(Box(self.fit(*arrays)), dtype=object), cells)


def fit_cube(self: Any, x: Any, dim: Any, data: Any, **arguments: Any) -> Fit:
    """`Family.fit` with `dim`. Any argument may be a `DataArray`, or the name of one."""
    for name in ("by", "axis"):
        if arguments.pop(name) is not None:
            raise TypeError(f"give dim or {name}, not both")
    if not is_data_array(x := _look_up(x, data)):
        raise TypeError(
            "dim= needs an xarray DataArray, or the name of one in data=; for a matrix, give axis="
        )
    along = list(dim) if isinstance(dim, list | tuple) else [dim]
    component = x.dims[-1] if self._vector and x.ndim else None
    _check_dimensions(x, along, component)
    grid = Grid.of_array(x, along, component)
    describing: dict[str, Any] = {}
    columns, options = {"x": x}, {}
    for name, given in arguments.items():
        if name in DESCRIBING:
            options[name] = given if is_auto(given) else _name_columns(given, x, data, describing)
        elif is_data_array(value := _look_up(given, data, x.coords)):
            columns[name] = value
        elif name not in SEQUENCES and np.ndim(value):
            if np.ndim(value) > 1 or len(along) > 1:
                raise TypeError(f"{name} must be a DataArray, so that it broadcasts by name")
            columns[name] = type(x)(np.asarray(value), dims=along)
        else:
            options[name] = value
    describing = {name: own for name, own in describing.items() if name not in grid.sizes}
    plan = Plan(copy.copy(self), len(along), [*grid.sizes], [*describing], [*columns], options)
    arrays = [
        *(grid.labels(name).variable for name in grid.sizes),
        *(_like(x, name, own, component) for name, own in describing.items()),
        x.variable,
        *(_like(x, name, own, component) for name, own in list(columns.items())[1:]),
    ]
    order = [*grid.sizes, *along]
    arrays = [own.set_dims(order + [component] * (component in own.dims)) for own in arrays]
    if any(own.chunks for own in arrays):
        return cast(Fit, _fit_lazily(plan, grid, arrays))
    fit = plan.fit(*(own.values for own in arrays))
    vars(fit)["_grid"] = grid.computed()
    return fit


def _look_up(value: Any, *sources: Any) -> Any:
    """The array that a name stands for. Anything else, such as a method's name, stays."""
    found = (own[value] for own in sources if own is not None and value in own)
    return next(found, value) if isinstance(value, str) else value


def _check_dimensions(x: Any, along: list[Any], component: str | None) -> None:
    if not all(isinstance(name, str) for name in x.dims):
        raise TypeError(f"the dimensions of x must be named by text, not {x.dims}")
    if not along or len(set(along)) < len(along) or not set(along) <= set(x.dims):
        raise ValueError(f"dim must be one or more of the dimensions {x.dims}, not {along}")
    if component in along:
        raise ValueError(f"the last dimension, {component!r}, holds the components: transpose x")


def _name_columns(asked: Any, x: Any, data: Any, found: dict[str, Any]) -> Any:
    """Levels or covariates by name, in lists as they came. Their arrays are added to `found`."""
    if isinstance(asked, list | tuple):
        return [_name_columns(item, x, data, found) for item in asked]
    if isinstance(asked, str) and asked in x.dims:
        return asked
    if not is_data_array(own := _look_up(asked, data, x.coords)):
        raise TypeError(f"levels and covariates must be DataArrays or their names, not {asked!r}")
    name = str(own.name or "column")
    while name in found and not found[name].equals(own):
        name += "_"
    found[name] = own
    return name


def _like(x: Any, name: str, array: Any, component: str | None) -> Any:
    """The variable of an array that comes with `x`, in the order of its labels."""
    if others := [own for own in array.dims if own not in x.dims or own == component]:
        raise ValueError(f"{name} has the dimensions {others}, along which x has no rows")
    return conform({"x": x, name: array})[name].variable


def _fit_lazily(plan: Plan, grid: Grid, arrays: list[Any]) -> LazyFit:
    xr, da = import_extra("xarray", "xarray"), import_extra("dask.array", "dask")
    family, options = plan.family, plan.options
    if getattr(family, "categories", ()) is None:
        raise ValueError("a lazy fit cannot look for the categories: give categories=")
    family._accept(
        **dict.fromkeys(
            set(plan.columns) & {"exposure", "trials", "censored", "event", "entry"}, True
        )
    )
    x, rank = arrays[len(plan.keys + plan.describing)], len(plan.keys)
    # What is learned from all cells needs them in one block.
    learns = family.prior == LEARN or ("time" in plan.columns and options.get("half_life") is None)
    chunks = next(own.chunks for own in (x, *arrays) if own.chunks)
    cut = [
        own if sum(own) == size and not learns else (size,)
        for own, size in zip(chunks, grid.sizes.values(), strict=False)
    ]
    blocks = []
    for own in arrays:
        each = [part if size > 1 else -1 for part, size in zip(cut, own.shape, strict=False)]
        parts = (*each, *[-1] * (own.ndim - rank))
        blocks += [own.chunk(dict(zip(own.dims, parts, strict=True))).data, tuple(range(own.ndim))]
    # Dask spreads the blocks over the cores, and each must get the same seed.
    rng = options["rng"]
    options = options | {"progress": False, "rng": None if rng is None else draw_seed(rng)}
    options["threads"] = options["threads"] or (None if learns else 1)
    boxes = da.blockwise(
        functools.partial(Plan.boxes, plan._replace(options=options)),
        tuple(range(rank)),
        *blocks,
        concatenate=True,
        meta=np.empty((0,) * rank, object),
    )
    if grid.component is not None:
        family = copy.copy(family)
        family._components = list(range(x.shape[-1]))
    cells = Cells(grid, family, xr.DataArray(boxes, dims=plan.keys))
    is_weighted = any(
        name in plan.columns or options[name] is not None for name in ("weights", "time")
    )
    return LazyFit(cells, is_weighted, options["invalid"] == "skip")
