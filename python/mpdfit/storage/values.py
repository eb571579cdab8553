"""Labels and priors as JSON. What JSON lacks is an object whose one key names the type."""

import dataclasses
import datetime as dt
import decimal
import fractions
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from mpdfit import priors
from mpdfit._extras import import_extra

# By name: the type, and the ways to JSON and back. A subclass stands before its base.
TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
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
    "tuple": (tuple, lambda items: encode(list(items)), lambda items: tuple(decode(items))),
    "frozenset": (
        frozenset,
        lambda items: encode(list(items)),
        lambda items: frozenset(decode(items)),
    ),
    "dict": (
        dict,
        lambda entries: encode(list(map(list, entries.items()))),
        lambda pairs: dict(decode(pairs)),
    ),
    "prior": (
        priors.Prior,
        lambda prior: _encode_prior(prior),
        lambda entry: _decode_prior(*entry),
    ),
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


def encode(value: Any) -> Any:
    if type(value) in PLAIN or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, list):
        return value if PLAIN.issuperset(map(type, value)) else list(map(encode, value))
    if isinstance(value, np.generic) and value.dtype.kind in "biufSU":
        return encode(value.item())
    if isinstance(value, int | str):  # A subclass, such as an enum's member, equals its value.
        return int(value) if isinstance(value, int) else str.__str__(value)
    if pandas := sys.modules.get("pandas"):
        for name, (to_fields, _) in PANDAS_TYPES.items():
            if isinstance(value, getattr(pandas, name)):
                return {name: encode(to_fields(value))}
    for name, (kind, to_json, _) in TYPES.items():
        if isinstance(value, kind):
            return {name: to_json(value)}
    raise TypeError(
        f"{value!r} cannot be stored: labels must be numbers, text, times, periods, intervals "
        "or UUIDs. Convert them before the fit, for example with .astype(str)"
    )


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return value if PLAIN.issuperset(map(type, value)) else list(map(decode, value))
    if isinstance(value, dict):
        ((name, content),) = value.items()
        if name in PANDAS_TYPES:
            return PANDAS_TYPES[name][1](import_extra("pandas", "pandas"), *decode(content))
        return TYPES[name][2](content)
    return value


def _zone(zone: dt.tzinfo | None) -> str | dt.timedelta | None:
    """Its name, or its fixed offset. A time in any other zone equals that in UTC."""
    if zone is None:
        return None
    return getattr(zone, "key", None) or zone.utcoffset(None) or dt.timedelta()


def _encode_prior(prior: priors.Prior) -> list[Any]:
    return [
        type(prior).__name__,
        {field.name: encode(getattr(prior, field.name)) for field in dataclasses.fields(prior)},
    ]


def _decode_prior(name: str, fields: dict[str, Any]) -> Any:
    classes = {own: getattr(priors, own) for own in priors.__all__}
    return classes[name](**{field: decode(value) for field, value in fields.items()})
