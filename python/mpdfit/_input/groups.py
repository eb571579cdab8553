from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control, thread_count
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.source import Source, is_frame, is_series
from mpdfit._types import Column, Data, Labels


class Groups:
    """Which rows share a key. Build it once and pass it as `by` to many calls.

    `keys` is whatever `by` takes: one column, a list or frame of columns, a list of tuples, or
    names of columns in `data`. Groups stand in order of first appearance.
    """

    def __init__(
        self, keys: Column, *, data: Data | None = None, threads: int | None = None
    ) -> None:
        source = Source(data)
        columns = read_key_columns(keys, source)
        self._index(columns, source.library, (thread_count(threads), None))

    @classmethod
    def _of(cls, by: Any, source: Source, control: Control) -> Groups:
        if isinstance(by, Groups):
            source.library = source.library or by._library
            return by
        columns = read_key_columns(by, source)
        return cls._of_columns(columns, source.library, control)

    @classmethod
    def _of_columns(cls, columns: list[KeyColumn], library: str | None, control: Control) -> Groups:
        groups = cls.__new__(cls)
        groups._index(columns, library, control)
        return groups

    def _index(self, columns: list[KeyColumn], library: str | None, control: Control) -> None:
        self._library = library
        self._core, words = _core.Groups.by_keys([column.identity() for column in columns], control)
        first = columns[0].values
        if words is not None and isinstance(first, np.ndarray) and first.dtype.kind in "iu":
            self._keys = Keys([KeyColumn(words.astype(first.dtype, copy=False), columns[0].name)])
        else:
            self._keys = Keys(columns).take(self._core.first_rows())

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
    groups = Groups._of_columns([KeyColumn(codes.view(np.int32))], library, (0, None))
    groups._keys = keys
    return groups


def read_key_columns(by: Any, source: Source) -> list[KeyColumn]:
    if isinstance(by, KeyColumn):
        return [by]
    if isinstance(by, list | tuple) and by and _lists_columns(by, source):
        return [column for part in by for column in read_key_columns(part, source)]
    column = source.column(by, "by")
    if is_frame(column):
        return [KeyColumn(series) for series in column.iter_columns()]
    if isinstance(column, np.ndarray) and column.ndim == 2:
        return [KeyColumn(part) for part in column.T]
    if isinstance(column, list | np.ndarray) and _holds_rows(column):
        return [KeyColumn(part) for part in zip(*column, strict=True)]
    return [KeyColumn(column, by if isinstance(by, str) else None)]


def _lists_columns(by: list[Any] | tuple[Any, ...], source: Source) -> bool:
    """Whether a list holds columns or their names, rather than each row's key."""
    first = by[0]
    if isinstance(first, str):
        # With data, a short list of text is names, even misspelt ones.
        return (
            source.has_data
            and len(by) <= len(source.names())
            and (
                len(by) != source.rows()
                or any(isinstance(name, str) and source.has(name) for name in by)
            )
        )
    if isinstance(first, tuple):
        return False
    return isinstance(first, list | range | np.ndarray) or is_series(source.column(first, "by"))


def _holds_rows(keys: Any) -> bool:
    if not length_hint(keys) or not isinstance(keys[0], tuple):
        return False
    return all(isinstance(key, tuple) and len(key) == len(keys[0]) > 1 for key in keys)
