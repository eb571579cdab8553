"""A column of keys as a series of any frame library, with equal keys."""

import contextlib
import re
import zoneinfo
from decimal import Decimal
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from mpdfit._input.key_column import KeyColumn
from mpdfit._input.labels import NUMBERS, TEXT, ZONED_TIMES, typed
from mpdfit._input.source import is_series
from mpdfit._types import Library

OFFSET = re.compile(r"(?:UTC)?([+-]\d\d:(\d\d))")


def key_series(key: KeyColumn, library: Library) -> Any:
    """A native series: pandas would strip a narwhals series of its dtype."""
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
        return _times(labels, key.zone, library)
    if labels.dtype.kind in "biuf":
        return _numbers(labels, library)
    return _objects(labels.tolist(), key, is_mixed, library)


def _numbers(labels: NDArray[Any], library: Library) -> Any:
    values, missing = np.array(labels), np.ma.getmaskarray(labels)
    series = nw.new_series("", values, backend=library)
    if not missing.any():
        return series.to_native()
    if library == "pandas":  # Without a nullable type, it would make floats.
        return series.to_native().convert_dtypes().mask(missing)
    return series.scatter(np.flatnonzero(missing).tolist(), None).to_native()


def _times(labels: NDArray[Any], zone: str | None, library: Library) -> Any:
    kind, (unit, _) = labels.dtype.kind, np.datetime_data(labels.dtype)
    # Frames have dates, and times in a few units. polars has none coarser than milliseconds.
    if kind == "M" and unit in ("Y", "M", "W", "D"):
        unit = "D"
    elif unit in ("ps", "fs", "as"):
        unit = "ns"
    elif unit not in ("ms", "us", "ns"):
        unit = "ms" if library == "polars" else "s"
    times = nw.new_series("", labels.astype(f"{kind}8[{unit}]"), backend=library)
    if zone:
        times = times.dt.replace_time_zone("UTC").dt.convert_time_zone(_known_zone(zone, library))
    return times.to_native()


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


def _objects(labels: list[Any], key: KeyColumn, is_mixed: bool, library: Library) -> Any:
    if not is_mixed:
        is_text = key.kinds == {TEXT} or (not key.kinds and key.text() is not None)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            values = _for_arrow(labels) if library == "pyarrow" else labels
            dtype = nw.String if is_text else None
            return nw.new_series("", values, dtype, backend=library).to_native()
    if library == "pyarrow":
        raise TypeError(
            f"pyarrow has no type for keys such as {labels[:3]!r}: use to_frame('pandas')"
        )
    module = import_module(library)
    return module.Series(labels, dtype=object if library == "pandas" else module.Object)


def _for_arrow(labels: list[Any]) -> Any:
    first = next((label for label in labels if label is not None), None)
    if type(first) is int:  # Beyond 64 bits.
        return [label if label is None else Decimal(label) for label in labels]
    is_pandas = type(first).__module__.startswith("pandas")
    return import_module("pandas").Series(labels) if is_pandas else labels
