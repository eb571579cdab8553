"""From what `by=` takes to groups of rows."""

from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._control import Control, thread_count
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys, group_rows
from mpdfit._input.source import Source, is_frame, is_series
from mpdfit._types import Column, Data, Labels


class Groups:
    """Which rows share a key. Build it once and pass it as `by` to many calls.

    Groups stand in order of first appearance.

    Parameters
    ----------
    keys
        Whatever `by` takes: one column, a list or frame of columns, a list of tuples, or names of
        columns in `data`.
    data
        The frame or dict in which names are looked up.
    threads
        By default, one for each core.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> groups = mpd.Groups(["b", "a", "b"])
    >>> groups.keys.tolist()
    ['b', 'a']
    >>> mpd.Poisson().fit([1, 0, 4], by=groups).params["rate"]
    array([2.75, 0.5 ])
    """

    def __init__(
        self, keys: Column, *, data: Data | None = None, threads: int | None = None
    ) -> None:
        self._read(keys, Source(data), (thread_count(threads), None))

    @classmethod
    def _of(cls, by: Any, source: Source, control: Control) -> Groups:
        if not isinstance(by, Groups):
            return cls.__new__(cls)._read(by, source, control)
        source.library = source.library or by._library
        return by

    def _read(self, by: Any, source: Source, control: Control) -> Groups:
        self._core, self._keys = group_rows(read_key_columns(by, source), control)
        self._library = source.library
        return self

    @property
    def keys(self) -> Labels:
        """Each group's key."""
        return self._keys.values

    def __len__(self) -> int:
        return len(self._keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._core.codes((0, None)), self._keys, self._library)

    def __repr__(self) -> str:
        return f"<Groups: {self._core.rows:,} rows in {len(self):,} groups>"


def _unpickle(codes: NDArray[np.uint32], keys: Keys, library: str | None) -> Groups:
    groups = Groups(codes.view(np.int32))
    groups._keys, groups._library = keys, library
    return groups


def read_key_columns(by: Any, source: Source, argument: str = "by") -> list[KeyColumn]:
    if isinstance(by, list | tuple) and by and lists_columns(by, source):
        return [column for part in by for column in read_key_columns(part, source, argument)]
    column = source.column(by, argument)
    if is_frame(column):
        return [KeyColumn(series) for series in column.iter_columns()]
    if isinstance(column, np.ndarray) and column.ndim == 2:
        return [KeyColumn(part) for part in column.T]
    if isinstance(column, list | np.ndarray) and _holds_rows(column):
        return [KeyColumn(part) for part in zip(*column, strict=True)]
    return [KeyColumn(column, by if isinstance(by, str) else None)]


def lists_columns(by: list[Any] | tuple[Any, ...], source: Source) -> bool:
    """Whether a list holds columns or their names, rather than each row's key."""
    first = by[0]
    if isinstance(first, str):
        # With data, a short list of text is names, even misspelt ones.
        if not source.has_data or len(by) > len(source.names()):
            return False
        return len(by) != source.rows() or any(isinstance(it, str) and source.has(it) for it in by)
    if isinstance(first, tuple):
        return False
    return isinstance(first, list | range | np.ndarray) or is_series(source.column(first, "by"))


def _holds_rows(keys: Any) -> bool:
    if not length_hint(keys) or not isinstance(keys[0], tuple):
        return False
    return all(isinstance(key, tuple) and len(key) == len(keys[0]) > 1 for key in keys)
