"""One column of keys, in the two forms that the core takes."""

from functools import cached_property
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.arrow import as_arrow, in_plain_layout
from mpdfit._input.categorical import category_codes, decode_text, is_categorical, without_unused
from mpdfit._input.labels import ZONED_TIMES, from_list, kind_of, number_objects, objects, typed
from mpdfit._input.numbers import CORE_TYPES, is_missing
from mpdfit._input.source import Source, is_series

# What a 64-bit word stands for when keys are compared by value. A time's tag also holds its
# nanoseconds, and its word the seconds.
INTEGER, MISSING, LARGE_INTEGER, FLOAT, TIME = range(5)
# The core numbers rows in 32 bits.
MAX_ROWS = 2**31 - 1


class KeyColumn:
    """Holds a NumPy array, which may be masked, a narwhals series, or text from a file."""

    def __init__(self, values: Any, name: str | None = None, zone: str | None = None) -> None:
        if length_hint(values) > MAX_ROWS:
            raise ValueError(f"there are {len(values):,} keys, and the limit is {MAX_ROWS:,}")
        if is_series(values):
            name = name or (str(values.name) if values.name not in (None, "") else None)
            values = in_plain_layout(values)
            zone = getattr(values.dtype, "time_zone", None)
            values = _simplify_series(values)
        elif isinstance(values, list | tuple):
            values = from_list(values)
        if not (is_series(values) or _is_text(values)):
            values = _simplify_array(np.asanyarray(values))
        # As NumPy holds them, times with a zone are in UTC.
        self.values, self.name, self.zone = values, name, zone

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[np.int64]) -> KeyColumn:
        """A copy of these rows, which holds nothing of the others."""
        values = _take_series(self.values, rows) if is_series(self.values) else self.values[rows]
        return KeyColumn(values, self.name, self.zone)

    @classmethod
    def join(cls, columns: list[KeyColumn]) -> KeyColumn:
        """The columns' keys, one column after another."""
        filled = [column for column in columns if len(column)]
        if len(filled) <= 1:
            return (filled or columns)[0]
        name = next((column.name for column in columns if column.name), None)
        zone = next((column.zone for column in filled if column.zone), None)
        parts = [column._portable() for column in filled]
        if set(map(type, parts)) == {np.ndarray} and len({part.dtype.kind for part in parts}) == 1:
            return cls(np.concatenate(parts), name, zone)
        are_series = all(is_series(part) and not is_categorical(part) for part in parts)
        if are_series and len({(part.implementation, part.dtype) for part in parts}) == 1:
            import narwhals.stable.v2 as nw

            return cls(nw.concat([part.alias("key").to_frame() for part in parts])["key"], name)
        labels = objects([key for column in columns for key in column.labels()])
        if (array := typed(labels)) is None:
            return cls(labels, name)
        zoned = any(ZONED_TIMES in column.kinds for column in filled)
        return cls(array, name, zone or ("UTC" if zoned else None))

    def __reduce__(self) -> tuple[Any, ...]:
        values = self.values.to_native() if is_series(self.values) else self._portable()
        return _unpickle, (values, self.name, self.zone)

    def identity(self) -> _core._Key:
        """The cheapest form in which two rows of this column are equal if their keys are."""
        if is_categorical(self.values):
            return _words(category_codes(self.values))
        if _is_pandas_only(self.values):
            return _words(self.values.to_native().factorize()[0])
        array = None if _is_text(self.values) else self._array()
        if array is not None and array.dtype.kind in "biufMm":
            return _words(array)
        text = self.text()
        return (number_objects(self._array()), None) if text is None else text

    def by_value(self) -> _core._Key | None:
        """A form that does not depend on the container or the dtype, unless keys are mixed."""
        if (text := self.text()) is not None:
            return text
        return _tagged(self._typed())

    @cached_property
    def kinds(self) -> frozenset[str]:
        """What sorts of keys there are, besides missing ones."""
        if (text := self.text()) is not None:
            # The first key nearly always tells.
            first = text[np.arange(min(len(text), 1))].to_list()
            keys = first if first != [None] else text.to_list()
        elif (array := self._array()).dtype == object:
            keys = array.tolist()
        else:
            known = np.ma.compressed(array)
            keys = list(known[known == known][:1])
        kinds = frozenset(kind_of(key) for key in keys if not is_missing(key))
        return frozenset([ZONED_TIMES]) if kinds and self.zone else kinds

    def labels(self) -> NDArray[Any]:
        """The keys as users see them. A missing one is None, NaN or NaT."""
        if (text := self.text()) is not None:
            return objects(text.to_list())
        array = self._array()
        if array.dtype == object or np.ma.is_masked(array):
            return objects([None if is_missing(key) else key for key in array.tolist()])
        return np.asarray(array)

    def numbers(self) -> NDArray[Any]:
        """Keys that are numbers, without the masked ones, and in a NumPy type if one holds them."""
        return np.ma.compressed(self._typed())

    def text(self) -> _core.Text | None:
        """The keys as text, if all are text or missing."""
        if isinstance(self.values, _core.Text):
            return self.values
        if _is_text(self.values):
            return _core.Text.from_arrow(self.values)
        if is_categorical(self.values) and (text := decode_text(self.values)) is not None:
            return _core.Text.from_arrow(text)
        array = self._array()
        if array.dtype.kind == "U" and array.itemsize:
            points = np.ascontiguousarray(array).view(np.uint32)
            return _core.Text.from_code_points(points.reshape(len(array), array.itemsize // 4))
        return _core.Text.from_objects(array) if array.dtype.kind in "OU" else None

    def _portable(self) -> Any:
        """The values as an array or a series, which can be joined and pickled."""
        return self.labels() if isinstance(self.values, _core.Text) else self.values

    def _typed(self) -> NDArray[Any]:
        array = self._array()
        plain = typed(array) if array.dtype == object else None
        return array if plain is None else plain

    def _array(self) -> NDArray[Any]:
        if not is_series(self.values):
            return self.values  # type: ignore[no-any-return]
        import narwhals.stable.v2 as nw

        series, dtype = self.values, self.values.dtype
        if dtype.is_integer() or dtype == nw.Boolean:
            filled = series.fill_null(False if dtype == nw.Boolean else 0)
            return np.ma.array(filled.to_numpy(), mask=series.is_null().to_numpy())
        if dtype.is_float() or dtype in (nw.Date, nw.Datetime, nw.Duration):
            return np.asarray(series.to_numpy())
        return objects(series.to_list())


def _unpickle(values: Any, name: str | None, zone: str | None) -> KeyColumn:
    return KeyColumn(Source(None).column(values, "by"), name, zone)


def _is_text(values: Any) -> bool:
    return isinstance(values, _core.Text) or (is_series(values) and str(values.dtype) == "String")


def _is_pandas_only(values: Any) -> bool:
    """Periods and intervals, which pandas tells apart without making an object of each."""
    is_pandas = is_series(values) and values.implementation.is_pandas()
    return is_pandas and values.to_native().dtype.name.startswith(("period", "interval"))


def _take_series(series: Any, rows: NDArray[np.int64]) -> Any:
    import narwhals.stable.v2 as nw

    if series.implementation.is_pandas():
        # The series' own `take` would keep its index, and give a view of all rows in order.
        native = series.to_native()
        taken = type(native)(native.array.take(rows), dtype=native.dtype, copy=False)
        series = nw.from_native(taken, series_only=True)
    else:
        series = series[rows]
    return without_unused(series) if is_categorical(series) else series


def _simplify_series(series: Any) -> Any:
    """Unwraps what is really a NumPy array."""
    import narwhals.stable.v2 as nw

    native, dtype = series.to_native(), series.dtype
    if (arrow := as_arrow(series)) is not None and str(arrow.type).startswith("extension<pandas."):
        return nw.from_native(arrow.to_pandas(), series_only=True)  # Periods and intervals.
    if series.implementation.is_pandas() and (
        native.dtype == object or getattr(native.dtype, "storage", None) == "python"
    ):
        return native.to_numpy(dtype=object, na_value=None)
    if not dtype.is_integer():
        return objects(series.to_list()) if dtype == nw.Object else series
    if dtype in (nw.Int128, nw.UInt128):
        narrow = native.cast(int, strict=False)
        if narrow.null_count() > native.null_count():
            return objects(series.to_list())
        series = nw.from_native(narrow, series_only=True)
    return series if series.null_count() else series.to_numpy()


def _simplify_array(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim != 1:
        raise ValueError(f"a column of keys must have one axis, not the shape {array.shape}")
    kind = array.dtype.kind
    if kind not in "biufMmUO":
        array, kind = array.astype(object), "O"
    if not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="))
    if not np.ma.is_masked(array):
        return np.asarray(array)
    if kind in "fMm":
        missing = np.array("nan" if kind == "f" else "NaT").astype(array.dtype)
        return np.where(np.ma.getmaskarray(array), missing, np.asarray(array))
    return array if kind in "biu" else objects(array.tolist())


def _words(array: NDArray[Any]) -> _core._Key:
    mask = np.ma.getmaskarray(array).view(np.uint8) if np.ma.is_masked(array) else None
    array = np.asarray(array)
    if array.dtype.kind == "f":
        # All NaNs are one key, and so are both zeros.
        array = np.where(np.isnan(array), np.nan, array.astype(np.float64) + 0.0)
    if array.itemsize == 8:
        return array.view(np.int64), mask
    return (array if array.dtype in CORE_TYPES else array.astype(np.int64)), mask


def _tagged(array: NDArray[Any]) -> _core._Key | None:
    missing, array, kind = np.ma.getmaskarray(array), np.asarray(array), array.dtype.kind
    tags: Any
    if kind in "Mm":
        seconds = array.astype(f"{kind}8[s]")
        nanoseconds = (array - seconds).astype("m8[ns]").view(np.int64)
        words, tags = seconds.view(np.int64), TIME + 2 * nanoseconds + (kind == "m")
        missing = missing | np.isnat(array)
    elif kind == "f":
        array = array.astype(np.float64)
        whole = (array == np.floor(array)) & (np.abs(array) < 2.0**63)
        words = np.where(whole, np.where(whole, array, 0).astype(np.int64), array.view(np.int64))
        tags, missing = np.where(whole, INTEGER, FLOAT), missing | np.isnan(array)
    elif kind == "i" and not missing.any():
        return array, None
    elif kind in "biu":
        words = array.astype(np.int64)
        tags = np.where((kind == "u") & (words < 0), LARGE_INTEGER, INTEGER)
    else:
        return None
    return words, np.where(missing, MISSING, tags)
