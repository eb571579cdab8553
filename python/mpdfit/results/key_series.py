"""A column of keys as a series of any frame library, with equal keys."""

import contextlib
import re
import zoneinfo
from decimal import Decimal
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.key_column import KeyColumn
from mpdfit._input.labels import NUMBERS, TEXT, ZONED_TIMES, typed
from mpdfit._input.source import is_series

OFFSET = re.compile(r"(?:UTC)?([+-]\d\d:(\d\d))")


def key_series(key: KeyColumn, library: str) -> Any:
    """A native series: pandas would strip a narwhals series of its dtype."""
    module = import_module(library)
    if is_series(key.values) and key.values.implementation.value == library:
        native = key.values.to_native()
        return native.reset_index(drop=True).copy() if library == "pandas" else native
    labels = key.labels()
    types = set(map(type, labels)) - {type(None)} if labels.dtype == object else set()
    # Of mixed types, the libraries would convert all to the first, and so cut a time to a date.
    is_mixed = len(types) > 1 and key.kinds not in ({TEXT}, {ZONED_TIMES})
    if (is_mixed or (types and key.kinds == {NUMBERS})) and (array := typed(labels)) is not None:
        labels = KeyColumn(array).values
    if labels.dtype.kind in "Mm":
        return _times(labels, key.zone, module)
    if labels.dtype.kind in "biuf":
        return _numbers(labels, module)
    return _objects(labels.tolist(), key, is_mixed, module)


def _numbers(labels: NDArray[Any], module: Any) -> Any:
    values, missing = np.array(labels), np.ma.getmaskarray(labels)
    match module.__name__:
        case "pandas" if missing.any():
            series = module.Series(module.array(values))  # By default, it would make floats.
            return series.mask(missing)
        case "pandas":
            return module.Series(values)
        case "polars":
            return module.Series(values).scatter(np.flatnonzero(missing), None)
    return module.chunked_array([module.array(values, mask=missing)])


def _times(labels: NDArray[Any], zone: str | None, module: Any) -> Any:
    kind, (unit, _) = labels.dtype.kind, np.datetime_data(labels.dtype)
    # Frames have dates, and times in a few units. polars has none coarser than milliseconds.
    if kind == "M" and unit in ("Y", "M", "W", "D"):
        unit = "D"
    elif unit in ("ps", "fs", "as"):
        unit = "ns"
    elif unit not in ("ms", "us", "ns"):
        unit = "ms" if module.__name__ == "polars" else "s"
    labels = labels.astype(f"{kind}8[{unit}]")
    zone = zone and _known_zone(zone, module.__name__)
    if module.__name__ == "pyarrow":
        times = module.chunked_array([module.array(labels, mask=np.isnat(labels))])
        return times.cast(module.timestamp(unit, zone)) if zone else times
    times = module.Series(labels)
    if not zone:
        return times
    if module.__name__ == "pandas":
        return times.dt.tz_localize("UTC").dt.tz_convert(zone)
    return times.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


def _known_zone(zone: str, library: str) -> str:
    """The zone as the library spells it. Where it has no such zone, UTC gives the same instants."""
    if offset := OFFSET.fullmatch(zone):
        if library != "polars":
            return offset[1]
        # In these names, the sign is the other way round.
        zone = f"Etc/GMT{-int(offset[1][:3]):+d}" if offset[2] == "00" else "UTC"
    try:
        return zoneinfo.ZoneInfo(zone).key
    except ValueError, KeyError, OSError:
        return "UTC"


def _objects(labels: list[Any], key: KeyColumn, is_mixed: bool, module: Any) -> Any:
    library = module.__name__
    if not is_mixed:
        is_text = key.kinds == {TEXT} or (not key.kinds and key.text() is not None)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            return _inferred(labels, is_text, module)
    if library == "pyarrow":
        raise TypeError(
            f"pyarrow has no type for keys such as {labels[:3]!r}: use to_frame('pandas')"
        )
    return module.Series(labels, dtype=object if library == "pandas" else module.Object)


def _inferred(labels: list[Any], is_text: bool, module: Any) -> Any:
    if module.__name__ == "pandas":
        return module.Series(labels, dtype="str" if is_text else None)
    if module.__name__ == "polars":
        return module.Series(labels, dtype=module.String if is_text else None)
    first = next((label for label in labels if label is not None), None)
    if type(first) is int:  # Beyond 64 bits.
        labels = [label if label is None else Decimal(label) for label in labels]
    elif type(first).__module__.startswith("pandas"):
        labels = import_module("pandas").Series(labels)
    return module.chunked_array([module.array(labels, module.string() if is_text else None)])
