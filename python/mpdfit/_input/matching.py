"""Refuses keys that could never match. Under a learned prior, they would pass for new ones."""

import numpy as np

from mpdfit._input.key_column import KeyColumn
from mpdfit._input.labels import NUMBERS, TIMES, ZONED_TIMES
from mpdfit._input.source import is_name


class KeyTypeError(KeyError, TypeError):
    """A key that is not in a fit because it has another type."""

    def __str__(self) -> str:
        return str(self.args[0])  # A KeyError would put it in quotes.


def in_order(own: list[KeyColumn], new: list[KeyColumn]) -> list[KeyColumn]:
    """The new columns in the order of the known ones: by name, and without names as they come."""
    if len(new) != len(own):
        raise ValueError(f"the keys have {len(own)} columns, not {len(new)}")
    known, given = ([column.name for column in side] for side in (own, new))
    if known == given or not any(given):
        return new
    if None not in known and len(set(known)) == len(known) and set(known) == set(given):
        return [new[given.index(name)] for name in known]
    pairs = list(enumerate(zip(known, given, strict=True)))
    changed = sum(old != name and is_name(old, j) and is_name(name, j) for j, (old, name) in pairs)
    moved = any(name and name != old and name in known for _, (old, name) in pairs)
    # One column may have another name, if it is the only one that it can stand for.
    if moved or changed > 1:
        raise ValueError(
            f"the keys have the columns {known}, not {given}: give the new ones the same names"
        )
    return new


def check_kinds(own: KeyColumn, new: KeyColumn) -> None:
    strange = new.kinds - own.kinds
    # NumPy's times have no zone, and `keys` gives times that have one as those, in UTC.
    are_numpy_times = isinstance(new.values, np.ndarray) and new.values.dtype.kind == "M"
    if ZONED_TIMES in own.kinds and are_numpy_times:
        strange -= {TIMES}
    if strange and own.kinds:
        raise KeyTypeError(
            f"{_subject(own)} are {' and '.join(sorted(own.kinds))}, so "
            f"{' and '.join(sorted(strange))} cannot match them: convert the new keys"
        )


def check_rounding(own: KeyColumn, new: KeyColumn) -> None:
    """Refuses a key that is a known one but for the digits that a float has lost."""
    if own.kinds != {NUMBERS} or new.kinds != {NUMBERS}:
        return
    known, given = own.numbers(), new.numbers()
    floats = [side.dtype for side in (known, given) if side.dtype.kind == "f"]
    if not floats or known.dtype == given.dtype or object in (known.dtype, given.dtype):
        return
    narrow = min(floats, key=lambda dtype: dtype.itemsize)
    with np.errstate(over="ignore"):
        close = given[np.isin(given.astype(narrow), known.astype(narrow))]
    # Python, unlike NumPy, compares integers with floats exactly.
    for key in set(close.tolist()) - set(known.tolist()):
        raise KeyTypeError(
            f"{_subject(own)} are {known.dtype}, and the {given.dtype} key {key} differs from one "
            "of them only by rounding: give both the same type"
        )


def _subject(column: KeyColumn) -> str:
    return "the known keys" if column.name is None else f"the known keys in {column.name!r}"
