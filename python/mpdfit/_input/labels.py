"""Keys that are Python objects: which of them are equal, and which NumPy type holds them."""

import datetime as dt
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.numbers import is_missing

# Keys of different kinds are never equal.
TEXT, NUMBERS, DURATIONS = "text", "numbers", "durations"
TIMES, ZONED_TIMES = "times without a zone", "times with a zone"


def objects(values: Any) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def as_list(keys: NDArray[Any]) -> list[Any]:
    """Times stay NumPy's, since `tolist` makes integers of those with nanoseconds."""
    return list(keys) if keys.dtype.kind in "Mm" else list(keys.tolist())


def missing_among(keys: NDArray[Any]) -> NDArray[np.bool]:
    return np.fromiter(map(is_missing, keys), bool, len(keys))


def from_list(keys: list[Any] | tuple[Any, ...]) -> NDArray[Any]:
    """NumPy's own guess would make text of [1, "a"], and round [2**60 + 1, 0.5]."""
    plain = int | float | np.number | np.bool | np.datetime64
    if keys and isinstance(keys[0], plain) and len(set(map(type, keys))) == 1:
        array = np.array(keys)
        if (array.dtype.kind == "f") == isinstance(keys[0], float | np.floating):
            return array
        if min(keys) >= 0:  # Integers on both sides of 2**63.
            return np.array(keys, np.uint64)
    return objects(keys)


def typed(keys: NDArray[Any]) -> NDArray[Any] | None:
    """The keys as a masked array of one NumPy type, if one holds them all exactly."""
    missing = missing_among(keys)
    known = from_list([normalize(key) for key in keys[~missing]])
    if known.dtype == object:
        return None
    array = np.ma.array(np.zeros(len(keys), known.dtype), mask=missing)
    array[~missing] = known
    return array


def number_objects(keys: NDArray[Any]) -> NDArray[np.int64]:
    """One number for each key, the same for equal ones."""
    seen: dict[object, int] = {}
    try:
        codes = np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.int64, len(keys))
    except TypeError as error:
        raise TypeError(f"keys must be hashable: {error}") from None
    equal: dict[object, int] = {}
    merged = (equal.setdefault(normalize(key), len(equal)) for key in seen)
    return np.fromiter(merged, np.int64, len(seen))[codes]


def normalize(key: Any) -> Any:
    """One spelling for equal keys: None for every null, and NumPy's types for times."""
    if type(key) in (str, int, bytes):
        return key
    if isinstance(key, tuple):
        return tuple(map(normalize, key))
    if is_missing(key):
        return None
    if isinstance(key, np.generic) and key.dtype.kind in "biuf":
        return key.item()
    if isinstance(key, dt.date | dt.timedelta) and hasattr(key, "to_numpy"):
        return key.to_numpy()  # pandas keeps nanoseconds.
    if isinstance(key, dt.datetime) and key.tzinfo is not None:
        key = key.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(key, dt.date):
        return np.datetime64(key)
    return np.timedelta64(key) if isinstance(key, dt.timedelta) else key


def kind_of(key: Any) -> str:
    if isinstance(key, str):
        return TEXT
    if isinstance(key, dt.timedelta | np.timedelta64):
        return DURATIONS
    if isinstance(key, numbers.Number | np.bool):
        return NUMBERS
    if isinstance(key, dt.date | np.datetime64):
        return TIMES if getattr(key, "tzinfo", None) is None else ZONED_TIMES
    if isinstance(key, tuple):
        return "tuples"
    if isinstance(key, bytes):
        return "bytes"
    # pandas' periods of different lengths, and intervals closed on different sides, never match.
    detail = getattr(key, "freqstr", None) or getattr(key, "closed", None)
    return f"{type(key).__name__}{f'[{detail}]' if isinstance(detail, str) else ''} objects"
