"""Labels and priors as JSON. What JSON lacks is an object whose one key names the type."""

import datetime as dt
import decimal
import fractions
import math
import sys
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mpdfit._extras import import_extra
from mpdfit._later import Later

# By name: the type, and the ways to a simpler value and back. A subclass stands before its base.
TYPES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (dt.datetime, lambda value: value.isoformat(), dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "timedelta": (
        dt.timedelta,
        lambda d: [d.days, d.seconds, d.microseconds],
        lambda d: dt.timedelta(*d),
    ),
    "datetime64": (np.datetime64, str, np.datetime64),
    "timedelta64": (
        np.timedelta64,
        lambda d: [int(d.view("i8")), np.datetime_data(d)[0]],
        lambda d: np.timedelta64(*d),
    ),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "fraction": (fractions.Fraction, str, fractions.Fraction),
    "complex": (complex, complex.__repr__, complex),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "tuple": ((tuple, Later), list, tuple),
    "frozenset": (frozenset, list, frozenset),
    "dict": (dict, lambda entries: list(map(list, entries.items())), dict),
}
# pandas' own types, by name: the ways to a list of fields, and back with pandas at hand.
PANDAS_TYPES: dict[str, tuple[Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "Period": (
        lambda period: [period.ordinal, period.freqstr],
        lambda pd, ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "Interval": (
        lambda interval: [interval.left, interval.right, interval.closed],
        lambda pd, *fields: pd.Interval(*fields),
    ),
    "Timestamp": (
        lambda time: [time.to_numpy(), _zone(time.tzinfo)],
        lambda pd, utc, zone: (
            pd.Timestamp(utc)
            if zone is None
            else pd.Timestamp(utc, tz="UTC").tz_convert(
                zone if isinstance(zone, str) else dt.timezone(zone)
            )
        ),
    ),
    "Timedelta": (lambda span: [span.to_numpy()], lambda pd, span: pd.Timedelta(span)),
}
PLAIN = {str, int, bool, type(None)}


def encode(value: Any, priors: Mapping[str, type] = {}) -> Any:
    """`priors` has the dataclasses that may be stored by their fields, by name."""
    if type(value) in PLAIN or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, list):
        is_plain = PLAIN.issuperset(map(type, value))
        return value if is_plain else [encode(item, priors) for item in value]
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        return encode(value.item())
    if isinstance(value, int | str):  # A subclass, such as an enum's member, equals its value.
        return int(value) if isinstance(value, int) else str.__str__(value)
    if pandas := sys.modules.get("pandas"):
        for name, (to_fields, _) in PANDAS_TYPES.items():
            if isinstance(value, getattr(pandas, name)):
                return {name: encode(to_fields(value))}
    for name, (kind, simplify, _) in TYPES.items():
        if isinstance(value, kind):
            return {name: encode(simplify(value), priors)}
    if priors.get(name := type(value).__name__) is type(value):
        return {"prior": [name, {field: encode(own) for field, own in vars(value).items()}]}
    raise TypeError(
        f"{value!r} cannot be stored: labels must be numbers, text, times, periods, intervals "
        "or UUIDs. Convert them before the fit, for example with .astype(str)"
    )


def decode(value: Any, priors: Mapping[str, type] = {}) -> Any:
    """The inverse of `encode`."""
    if isinstance(value, list):
        is_plain = PLAIN.issuperset(map(type, value))
        return value if is_plain else [decode(item, priors) for item in value]
    if not isinstance(value, dict):
        return value
    ((name, content),) = value.items()
    if name == "prior":
        kind, fields = content
        return priors[kind](**{field: decode(own, priors) for field, own in fields.items()})
    if name in PANDAS_TYPES:
        return PANDAS_TYPES[name][1](import_extra("pandas", "pandas"), *decode(content))
    return TYPES[name][2](decode(content, priors))


def _zone(zone: dt.tzinfo | None) -> str | dt.timedelta | None:
    """Its name, or its fixed offset. A time in any other zone equals that in UTC."""
    if zone is None:
        return None
    return getattr(zone, "key", None) or zone.utcoffset(None) or dt.timedelta()
