"""What all results with groups have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._storage import Arrays, Manifest
from mpdfit._types import FilePath, Library, NativeFrame, PerGroup
from mpdfit.results.frozen import Frozen
from mpdfit.results.grid import Grid
from mpdfit.results.table import Table, Tabular

SHOWN_GROUPS = 10

# Each with its heading.
type Columns = Iterable[tuple[str, Any]]


class KeyArray(np.ndarray):
    """An array that can also be called, since `dict(fit)` takes `fit.keys` for a method."""

    def __call__(self, *_: object) -> NDArray[Any]:
        # pandas and xarray call whatever they can, and pass their own table.
        return np.asarray(self)

    def __array_wrap__(self, array: Any, _: Any = None, as_scalar: bool = False, /) -> Any:
        return array[()] if as_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class Grouped(Frozen, Tabular):
    """Members have one entry for each group of a batch, and are single values for one sample."""

    n: PerGroup[Any]
    n_missing: PerGroup[Any]
    _keys: Keys | None
    _batch: bool
    # Only a result that was fitted with `dim` has one.
    _grid: Grid | None = None
    # The frame library that the input came from.
    _library: str | None
    # Each group's place in `_statuses`, where 0 stands for ok.
    _codes: NDArray[Any]
    _statuses: ClassVar[Sequence[str]] = _core.STATUSES

    @property
    def keys(self) -> PerGroup[np.generic]:
        """Each group's key, in order of first appearance. A matrix has line numbers.

        A frame that was fitted with `axis=0` has its columns' names.
        """
        return self._index.values.view(KeyArray) if self._batch else None

    @cached_property
    def ok(self) -> PerGroup[np.bool]:
        """Whether there is an estimate; in a summary, whether all rows were valid."""
        return self._shaped(self._codes == 0)

    @cached_property
    def status(self) -> PerGroup[np.object_]:
        """`"ok"`, or in a word what is wrong. In a `Fit`, `fit[key].reason` says it in full."""
        return self._shaped(np.array(self._statuses, dtype=object)[self._codes])

    def to_frame(self, library: Library | None = None) -> NativeFrame:
        """One row for each group: its keys, any estimates, `n`, `n_missing` and `status`.

        Parameters
        ----------
        library
            `"pandas"`, `"polars"` or `"pyarrow"`. By default it is the one that the input came
            from, and pandas for NumPy arrays and lists.
        """
        return self._frame(library, self._estimates())

    def _frame(self, library: Library | None, columns: Columns) -> NativeFrame:
        from mpdfit.results.frame import library_of, to_frame

        return to_frame(
            library_of(library, self._library),
            self._index.columns if self._batch else [],
            columns,
            self._counts(),
            (self._statuses, self._codes),
        )

    def save(self, path: FilePath) -> None:
        """Write the result to a file that `mpdfit.load` reads."""
        self._write(path, *self._contents())

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _contents(self) -> tuple[Manifest, Arrays]:
        """What a file holds besides the keys."""

    def _counts(self) -> dict[str, Any]:
        return {"n": self.n, "n_missing": self.n_missing}

    def _estimates(self) -> Columns:
        """For a frame, columns with one number for each group. A summary has none."""
        return ()

    def _shown(self, count: int) -> Columns:
        """For a table, the estimates of the first groups."""
        return ()

    def _table(self) -> Table:
        count = min(len(self), SHOWN_GROUPS)
        keys = self._index.take(np.arange(count)).values if self._batch else [""]
        heads, cells = zip(
            ("", list(map(str, keys))),
            *self._shown(count),
            ("n", [f"{n:.10g}" for n in np.atleast_1d(self.n)[:count]]),
            ("status", [self._statuses[code] for code in self._codes[:count]]),
            strict=True,
        )
        return Table(self._title(), heads, zip(*cells, strict=True), len(self), SHOWN_GROUPS)

    def _write(self, path: FilePath, manifest: Manifest, arrays: Arrays) -> None:
        from mpdfit._storage.file import write
        from mpdfit.results.key_files import store_keys

        if self._grid is not None:
            manifest = manifest | {"grid": self._grid.stored(arrays)}
        write(path, manifest | {"keys": store_keys(self._keys, arrays)}, arrays)

    @cached_property
    def _index(self) -> Keys:
        if not self._batch:
            raise ValueError("this is the result for one sample, which has no keys")
        return Keys([KeyColumn(np.arange(len(self)))]) if self._keys is None else self._keys

    def _shaped(self, per_group: NDArray[Any]) -> PerGroup[Any]:
        per_group.flags.writeable = False
        return per_group if self._batch else per_group.tolist()[0]
