"""The fit of an array that Dask holds, which is computed block by block when it is needed."""

import functools
import operator
from typing import Any, cast

import numpy as np

from mpdfit import _core
from mpdfit._input.keys import Keys
from mpdfit._input.labelled import is_data_array
from mpdfit._types import Column, DataArray, Dataset, FilePath
from mpdfit.results.cells import Cells, Reader
from mpdfit.results.fit import Fit
from mpdfit.results.new_keys import NewKeys
from mpdfit.results.posterior import check_summable


class LazyDistribution:
    """The estimate, the predictive or a total in each cell of a `LazyFit`.

    The methods are those of a fit, without `by` and `data`. They return lazy `DataArray`s.

    Examples
    --------
    >>> import xarray as xr
    >>> import mpdfit as mpd
    >>> sold = xr.DataArray([[3, 0, 1], [4, 9, 6]], dims=["shop", "week"]).chunk(shop=1)
    >>> mpd.Poisson().fit(sold, dim="week").predictive.sum(4).ppf(0.9).values
    array([11., 36.])
    """

    def __init__(self, cells: Cells, steps: tuple[Reader, ...] = ()) -> None:
        self._cells, self._steps = cells, steps

    def __repr__(self) -> str:
        family, sizes = type(self._cells.family).__name__, self._cells.grid.sizes
        return f"<{type(self).__name__} of {family} on the grid {sizes}>"

    def logpdf(self, x: Column, **extras: Column) -> DataArray:
        """The log density or log probability of `x`."""
        return self._score("logpdf", x, extras)

    def cdf(self, x: Column, **extras: Column) -> DataArray:
        """P(X ≤ x)."""
        return self._score("cdf", x, extras)

    def sf(self, x: Column, **extras: Column) -> DataArray:
        """P(X > x)."""
        return self._score("sf", x, extras)

    def ppf(self, q: Column, **extras: Column) -> DataArray:
        """The smallest value whose `cdf` reaches `q`."""
        return self._score("ppf", q, extras)

    @property
    def mean(self) -> DataArray:
        """The mean."""
        return self._moment("mean")

    @property
    def sd(self) -> DataArray:
        """The standard deviation."""
        return self._moment("sd")

    def sum(self, k: Column) -> LazyDistribution:
        """Of `predictive` or `calibrated`, the total of `k` future values."""
        if len(self._steps) != 1:
            raise TypeError("only predictive and calibrated have a sum")
        check_summable(self._cells.family)
        if not (is_data_array(k) or np.isscalar(k)):
            raise TypeError("k must be one number or a DataArray")
        return self._then(operator.methodcaller("sum", k))

    def _then(self, step: Reader) -> LazyDistribution:
        return LazyDistribution(self._cells, (*self._steps, step))

    def _score(self, query: str, x: Any, extras: dict[str, Any]) -> DataArray:
        new = NewKeys(unknown=extras.pop("unknown", None))
        self._cells.family._accept(**extras)
        view = functools.partial(_follow, self._steps)
        return cast(DataArray, self._cells.score(view, query, x, new, extras))

    def _moment(self, name: str) -> DataArray:
        reader = functools.partial(_follow, (*self._steps, operator.attrgetter(name)))
        axes = self._cells.components(self._cells.family._vector)
        return cast(DataArray, self._cells.read(reader, axes=axes).rename(name))


def _follow(steps: tuple[Reader, ...], fit: Fit) -> Any:
    return functools.reduce(lambda own, step: step(own), steps, fit)


class LazyFit(LazyDistribution):
    """What `Family.fit` returns for a `DataArray` that Dask holds. Nothing has been computed.

    `compute` gives the `Fit`, with all its other members.

    Examples
    --------
    >>> import xarray as xr
    >>> import mpdfit as mpd
    >>> sold = xr.DataArray([[3, 0, 1], [4, 9, 6]], dims=["shop", "week"]).chunk(shop=1)
    >>> mpd.Poisson().fit(sold, dim="week").to_xarray()["rate"].values
    array([1.5, 6.5])
    """

    def __init__(self, cells: Cells, is_weighted: bool, skips_invalid: bool) -> None:
        super().__init__(cells)
        self._counts = is_weighted, skips_invalid

    @property
    def predictive(self) -> LazyDistribution:
        """The full posterior predictive."""
        return self._then(operator.attrgetter("predictive"))

    @property
    def calibrated(self) -> LazyDistribution:
        """The predictive, corrected by what all cells' rows show."""
        return self._then(operator.attrgetter("calibrated"))

    def to_xarray(self) -> Dataset:
        """The lazy `Dataset` of the estimates, `n`, `n_missing` and `status`."""
        return self._cells.to_dataset(*self._counts)  # type: ignore[no-any-return]

    def compute(self) -> Fit:
        """Fit all blocks, and join them."""
        boxes = self._cells.boxes.values
        fit = _join([box.content for box in dict.fromkeys(boxes.flat)])
        vars(fit)["_grid"] = self._cells.grid.computed()
        return fit

    def save(self, path: FilePath, posterior: bool = True) -> None:
        """Compute the fit, and write it as `Fit.save` does."""
        self.compute().save(path, posterior)


def _join(blocks: list[Fit]) -> Fit:
    """Fits under one prior, no two of which have a key in common."""
    fits = [fit for fit in blocks if len(fit)] or blocks[:1]
    if len(fits) == 1:
        return fits[0]
    origins = [fit._origin for fit in fits]
    tables = [own.priors for own in origins if own.priors is not None]
    origin = max(origins, key=lambda own: own.settings.longest or -np.inf)
    origin = origin._replace(priors=np.concatenate(tables) if tables else None)
    family, each_alone = origin.build(), _core.Groups(sum(map(len, fits)), 1)
    parts = [fit._summaries for fit in fits]
    summaries = _core.Summaries.merge(family, parts, each_alone, (1, None))
    rows = np.concatenate([fit._core.rows() for fit in fits])
    statuses = np.concatenate([fit._codes for fit in fits])
    core = _core.Fit.from_parts(family, summaries, origin.own_priors(), rows, statuses)
    return Fit(core, origin, Keys.join([fit._index for fit in fits]))
