"""The distinct keys of a batch, and where other keys stand among them."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.numbers import is_missing

if TYPE_CHECKING:
    from mpdfit._core import _Key


class Keys:
    """One row for each group. The columns are copies that the caller cannot change."""

    def __init__(self, columns: list[KeyColumn]) -> None:
        self.columns = columns
        self._lookup: _core.Lookup | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    @cached_property
    def values(self) -> NDArray[Any]:
        """The labels, which are tuples if there are several columns."""
        labels = [column.labels() for column in self.columns]
        if len(labels) > 1:
            rows = zip(
                *(part if part.dtype.kind in "Mm" else part.tolist() for part in labels),
                strict=True,
            )
            labels = [np.fromiter(rows, object, len(self))]
        values = labels[0].view()
        values.flags.writeable = False
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, (self.columns,)

    def take(self, groups: NDArray[np.int64]) -> Keys:
        return Keys([column.take(groups) for column in self.columns])

    @classmethod
    def join(cls, parts: list[Keys]) -> Keys:
        """The parts' keys, one part after another, so that a key may stand more than once."""
        if len(counts := {len(part.columns) for part in parts}) > 1:
            raise ValueError(f"the keys differ in their number of columns: {counts}")
        return cls(
            [
                KeyColumn.join(list(columns))
                for columns in zip(*(part.columns for part in parts), strict=True)
            ]
        )

    def hashes(self, control: Control) -> NDArray[np.uint64]:
        """A hash of each key's value that is the same in every process."""
        forms = self._by_value or [KeyColumn([repr(row) for row in self._rows()]).identity()]
        return _core.stable_hashes(forms, control)

    def describe(self, group: int) -> str:
        key = self.take(np.array([group])).values[0]
        return str(key) if isinstance(key, np.generic) else repr(key)

    def find(self, new: Keys, control: Control) -> NDArray[np.uint32]:
        """The group of each new key, or `_core.UNKNOWN`."""
        if len(new.columns) != len(self.columns):
            raise ValueError(f"the keys have {len(self.columns)} columns, not {len(new.columns)}")
        if self._by_value is None or new._by_value is None:
            found = (self._dictionary.get(row, _core.UNKNOWN) for row in new._rows())
            return np.fromiter(found, np.uint32, len(new))
        if self._lookup is None:
            self._lookup = _core.Lookup(self._by_value, control)
        return self._lookup.find(new._by_value, control)

    def find_one(self, key: Any) -> int | None:
        parts = key if len(self.columns) > 1 and isinstance(key, tuple) else (key,)
        if len(parts) != len(self.columns):
            return None
        group = int(self.find(Keys([KeyColumn([part]) for part in parts]), (1, None))[0])
        return None if group == _core.UNKNOWN else group

    @cached_property
    def _by_value(self) -> list[_Key] | None:
        forms = [form for column in self.columns if (form := column.by_value()) is not None]
        return forms if len(forms) == len(self.columns) else None

    @cached_property
    def _dictionary(self) -> dict[tuple[Any, ...], int]:
        """For keys that only Python can compare."""
        return {row: group for group, row in enumerate(self._rows())}

    def _rows(self) -> list[tuple[Any, ...]]:
        columns = (
            [None if is_missing(key) else key for key in column.labels()] for column in self.columns
        )
        return list(zip(*columns, strict=True))
