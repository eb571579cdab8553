"""The distinct keys of a batch, and where other keys stand among them."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.labels import TIMES, ZONED_TIMES, as_list, normalize
from mpdfit._input.matching import check_kinds, check_rounding, in_order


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
            labels = [np.fromiter(zip(*map(as_list, labels), strict=True), object, len(self))]
        labels[0].flags.writeable = False
        return labels[0].view()

    def __reduce__(self) -> tuple[Any, ...]:
        return Keys, (self.columns,)

    def take(self, groups: NDArray[np.int64]) -> Keys:
        return Keys([column.take(groups) for column in self.columns])

    @classmethod
    def join(cls, parts: list[Keys]) -> Keys:
        """The parts' keys, one part after another, so that a key may stand more than once."""
        first = next((part for part in parts if len(part)), parts[0])
        columns = zip(*(first.aligned(part).columns for part in parts), strict=True)
        return cls([KeyColumn.join(list(column)) for column in columns])

    def aligned(self, other: Keys) -> Keys:
        """Another part's keys with their columns in this order, unless they cannot be equal."""
        columns = in_order(self.columns, other.columns)
        for own, theirs in zip(self.columns, columns, strict=True):
            if own.kinds.isdisjoint(theirs.kinds):
                check_kinds(own, theirs)
        return Keys(columns)

    def hashes(self, control: Control) -> NDArray[np.uint64]:
        """A hash of each key's value that is the same in every process."""
        forms = self._by_value or [KeyColumn([repr(row) for row in self._rows()]).identity()]
        return _core.stable_hashes(forms, control)

    def describe(self, group: int) -> str:
        key = self.take(np.array([group])).values[0]
        return str(key) if isinstance(key, np.generic) else repr(key)

    def not_found(self, unknown: NDArray[np.intp]) -> KeyError:
        """The error for these new keys, which a fit lacks."""
        others = f", nor were {unknown.size - 1:,} others" if unknown.size > 1 else ""
        return KeyError(f"the key {self.describe(unknown[0])} was not in the fit{others}")

    def match(self, new: Keys, control: Control) -> NDArray[np.uint32]:
        """`find` for a user's keys, where one that is not found must really be a new one."""
        if (columns := in_order(self.columns, new.columns)) is not new.columns:
            new = Keys(columns)
        groups = self.find(new, control)
        if self._has_times or _core.UNKNOWN in groups:
            self._check(new)
        return groups

    def find(self, new: Keys, control: Control) -> NDArray[np.uint32]:
        """The group of each new key, or `_core.UNKNOWN`."""
        if self._by_value is None or new._by_value is None:
            found = (self._dictionary.get(row, _core.UNKNOWN) for row in new._rows())
            return np.fromiter(found, np.uint32, len(new))
        if self._lookup is None:
            self._lookup = _core.Lookup(self._by_value, control)
        return self._lookup.find(new._by_value, control)

    def one(self, key: Any) -> Keys:
        """One key, in as many columns as these have."""
        parts = key if len(self.columns) > 1 and isinstance(key, tuple) else (key,)
        if len(parts) != len(self.columns):
            raise KeyError(
                f"the key {key!r} was not in the fit, whose keys have {len(self.columns)} parts"
            )
        return Keys([KeyColumn([part]) for part in parts])

    def find_one(self, key: Any) -> int | None:
        """The group of one key. If it cannot even be a key here, this raises `KeyError`."""
        new = self.one(key)
        group = int(self.find(new, (1, None))[0])
        # A word such as "new" asks for a new key, since it cannot be a number or a time in text.
        is_word = isinstance(key, str) and key.isalpha() and key.lower() not in ("true", "false")
        if (self._has_times or group == _core.UNKNOWN) and not is_word:
            self._check(new)
        return None if group == _core.UNKNOWN else group

    def _check(self, new: Keys) -> None:
        for own, theirs in zip(self.columns, new.columns, strict=True):
            check_kinds(own, theirs)
            check_rounding(own, theirs)

    @cached_property
    def _has_times(self) -> bool:
        """Only these can be found by mistake, as a time with a zone among those without."""
        return any(column.kinds & {TIMES, ZONED_TIMES} for column in self.columns)

    @cached_property
    def _by_value(self) -> list[_core._Key] | None:
        forms = [form for column in self.columns if (form := column.by_value()) is not None]
        return forms if len(forms) == len(self.columns) else None

    @cached_property
    def _dictionary(self) -> dict[tuple[Any, ...], int]:
        """For keys that only Python can compare."""
        return {row: group for group, row in enumerate(self._rows())}

    def _rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(map(normalize, column.labels()) for column in self.columns), strict=True))


def group_rows(columns: list[KeyColumn], control: Control = (0, None)) -> tuple[_core.Groups, Keys]:
    """The rows that share a key, and those keys in order of first appearance."""
    groups, words = _core.Groups.by_keys([column.identity() for column in columns], control)
    first = columns[0].values
    if words is not None and isinstance(first, np.ndarray) and first.dtype.kind in "iu":
        return groups, Keys([KeyColumn(words.astype(first.dtype, copy=False), columns[0].name)])
    return groups, Keys(columns).take(groups.first_rows())
