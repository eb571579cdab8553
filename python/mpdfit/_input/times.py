"""Times and durations: both numbers, or dates and spans of time, which are counted in seconds."""

import datetime as dt
import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.numbers import is_missing, read_numbers
from mpdfit._input.source import is_series

type Duration = float | dt.timedelta | np.timedelta64

SECOND = np.timedelta64(1, "s")


def read_times(column: Any, name: str) -> NDArray[Any]:
    """Numbers with NaN for missing values, or else spans of time since 1970 with NaT."""
    values = np.asarray(_in_utc(column).to_numpy() if is_series(column) else column)
    first = next((own for own in values.flat if not is_missing(own)), None) if values.size else None
    if values.dtype == object and _is_time(first):
        times = [
            np.timedelta64("NaT", "us") if is_missing(own) else _span(own) for own in values.flat
        ]
        return np.array(times, "m8[us]").reshape(values.shape)
    if values.dtype.kind == "M":
        return values.astype("M8[us]").view("m8[us]")
    if values.dtype.kind == "m":
        return values.astype("m8[us]")
    if isinstance(first, str):
        raise TypeError(f"{name} holds text such as {first!r:.40}: convert it to dates or numbers")
    if np.isinf(values := read_numbers(column, name)).any():
        raise ValueError(f"{name} holds an infinite time")
    return values


def read_duration(value: Any, is_dated: bool, name: str) -> float:
    """In the units of the times."""
    if is_span := isinstance(value, dt.timedelta | np.timedelta64):
        length = float(np.timedelta64(value).astype("m8[us]") / SECOND)
    elif isinstance(value, numbers.Real):
        length = float(value)
    else:
        raise TypeError(f"{name} must be a number or a duration, not {value!r}")
    if is_span and not is_dated:
        raise TypeError(f"the times are numbers, so {name} must be a number in their unit")
    if is_dated and not is_span and length != math.inf:
        raise TypeError(f"the times are dates, so {name} must be a duration such as a timedelta")
    return length


def _in_utc(series: Any) -> Any:
    if getattr(series.dtype, "time_zone", None) is None:
        return series
    return series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)


def _is_time(value: Any) -> bool:
    kinds = dt.date | dt.timedelta | np.datetime64 | np.timedelta64
    return isinstance(value, kinds) or hasattr(value, "to_timestamp")


def _span(value: Any) -> np.timedelta64:
    """Since 1970. One of pandas' periods stands for its start."""
    if not _is_time(value):
        raise TypeError(f"the times are dates, but one is {value!r:.60}")
    if isinstance(value, dt.timedelta | np.timedelta64):
        return np.timedelta64(value, "us")
    value = value.to_timestamp() if hasattr(value, "to_timestamp") else value
    if getattr(value, "tzinfo", None) is not None:
        value = value.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(value, "us") - np.datetime64(0, "us")
