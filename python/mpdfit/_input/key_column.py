"""One column of keys, in the two forms that the core takes."""

import datetime as dt
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.numbers import CORE_TYPES, is_missing
from mpdfit._input.source import Source, is_series

if TYPE_CHECKING:
    from mpdfit._core import _Key

# What a 64-bit word stands for when keys are compared by value. A time's tag also holds its
# nanoseconds, and its word the seconds.
INTEGER, MISSING, LARGE_INTEGER, FLOAT, TIME = range(5)


class KeyColumn:
    """Holds a NumPy array, which may be masked, a narwhals series, or text from a file."""

    def __init__(self, values: Any, name: str | None = None, zone: str | None = None) -> None:
        if is_series(values):
            zone = getattr(values.dtype, "time_zone", None)
            name = name or (str(values.name) if values.name not in (None, "") else None)
            values = _simplify_series(values)
        elif isinstance(values, list | tuple):
            values = _from_list(values)
        if not (is_series(values) or _is_text(values)):
            values = _simplify_array(np.asanyarray(values))
        # As NumPy holds them, times with a zone are in UTC.
        self.values, self.name, self.zone = values, name, zone

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: NDArray[np.int64]) -> KeyColumn:
        return KeyColumn(self.values[rows], self.name, self.zone)

    @classmethod
    def join(cls, columns: list[KeyColumn]) -> KeyColumn:
        """The columns' keys, one column after another."""
        first, filled = columns[0], [column for column in columns if len(column)]
        if len(filled) <= 1:
            return filled[0] if filled else first
        parts = [column._portable() for column in filled]
        if all(
            type(part) is np.ndarray and part.dtype.kind == parts[0].dtype.kind for part in parts
        ):
            return cls(np.concatenate(parts), first.name, first.zone)
        if (
            all(is_series(part) and not _is_categorical(part) for part in parts)
            and len({(part.implementation, part.dtype) for part in parts}) == 1
        ):
            import narwhals.stable.v2 as nw

            return cls(
                nw.concat([part.alias("key").to_frame() for part in parts])["key"], first.name
            )
        labels = _objects([key for column in columns for key in column.labels()])
        typed = _from_objects(labels)
        return cls(
            labels if typed is None else typed,
            first.name,
            first.zone if typed is not None else None,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (
            self.values.to_native() if is_series(self.values) else self._portable(),
            self.name,
            self.zone,
        )

    def identity(self) -> _Key:
        """The cheapest form in which two rows of this column are equal if their keys are."""
        if _is_categorical(self.values):
            return _words(_category_codes(self.values))
        array = None if _is_text(self.values) else self._array()
        if array is not None and array.dtype.kind in "biufMm":
            return _words(array)
        text = self.text()
        return (_number_objects(self._array()), None) if text is None else text

    def by_value(self) -> _Key | None:
        """A form that does not depend on the container or the dtype, unless keys are mixed."""
        if (text := self.text()) is not None:
            return text
        array = self._array()
        typed = _from_objects(array) if array.dtype == object else array
        return None if typed is None else _tagged(typed)

    def labels(self) -> NDArray[Any]:
        """The keys as users see them. A missing one is None, NaN or NaT."""
        if (text := self.text()) is not None:
            return _objects(text.to_list())
        array = self._array()
        if array.dtype == object or np.ma.is_masked(array):
            return _objects([None if is_missing(key) else key for key in array.tolist()])
        return np.asarray(array)

    def text(self) -> _core.Text | None:
        """The keys as text, if all are text or missing."""
        if isinstance(self.values, _core.Text):
            return self.values
        if _is_text(self.values):
            return _core.Text.from_arrow(self.values)
        if _is_categorical(self.values) and (text := _decode_text(self.values)) is not None:
            return _core.Text.from_arrow(text)
        array = self._array()
        if array.dtype.kind == "U" and array.itemsize:
            points = np.ascontiguousarray(array).view(np.uint32)
            return _core.Text.from_code_points(points.reshape(len(array), array.itemsize // 4))
        return _core.Text.from_objects(array) if array.dtype.kind in "OU" else None

    def _portable(self) -> Any:
        """The values as an array or a series, which can be joined and pickled."""
        return self.labels() if isinstance(self.values, _core.Text) else self.values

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
        return _objects(series.to_list())


def _unpickle(values: Any, name: str | None, zone: str | None) -> KeyColumn:
    return KeyColumn(Source(None).column(values, "by"), name, zone)


def _objects(values: Any) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _is_text(values: Any) -> bool:
    return isinstance(values, _core.Text) or (is_series(values) and str(values.dtype) == "String")


def _is_categorical(values: Any) -> bool:
    return is_series(values) and type(values.dtype).__name__ in ("Categorical", "Enum")


def _simplify_series(series: Any) -> Any:
    """Unwraps what is really a NumPy array."""
    native = series.to_native()
    if series.implementation.is_pandas():
        if native.dtype == object or getattr(native.dtype, "storage", None) == "python":
            return native.to_numpy(dtype=object, na_value=None)
        if _is_categorical(series) and not hasattr(native, "cat"):
            return _objects(series.to_list())
    if series.dtype.is_integer() and not series.null_count():
        return series.to_numpy()
    return series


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
    return array if kind in "biu" else _objects(array.tolist())


def _from_list(keys: list[Any] | tuple[Any, ...]) -> NDArray[Any]:
    """NumPy's own guess would make text of [1, "a"], and round [2**60 + 1, 0.5]."""
    plain = int | float | np.number | np.bool | np.datetime64
    if keys and isinstance(keys[0], plain) and len(set(map(type, keys))) == 1:
        array = np.array(keys)
        if (array.dtype.kind == "f") == isinstance(keys[0], float | np.floating):
            return array
    return _objects(keys)


def _decode_text(series: Any) -> Any:
    """A categorical column as plain text, if it is text and its library can do that at once."""
    native = series.to_native()
    if series.implementation.is_polars():
        return native.cast(str)
    if series.implementation.is_pyarrow() and "string" in str(native.type.value_type):
        return native.cast(native.type.value_type)
    return None


def _category_codes(series: Any) -> NDArray[Any]:
    native = series.to_native()
    if series.implementation.is_pandas():
        return np.asarray(native.cat.codes)
    if series.implementation.is_polars():
        return np.asarray(native.to_physical().cast(int).fill_null(-1))
    indices = native.unify_dictionaries().combine_chunks().indices
    return np.asarray(indices.cast("int64").fill_null(-1))


def _words(array: NDArray[Any]) -> _Key:
    mask = np.ma.getmaskarray(array).view(np.uint8) if np.ma.is_masked(array) else None
    array = np.asarray(array)
    if array.dtype.kind == "f":
        # All NaNs are one key, and so are both zeros.
        array = np.where(np.isnan(array), np.nan, array.astype(np.float64) + 0.0)
    if array.itemsize == 8:
        return array.view(np.int64), mask
    return (array if array.dtype in CORE_TYPES else array.astype(np.int64)), mask


def _number_objects(keys: NDArray[Any]) -> NDArray[np.int64]:
    seen: dict[object, int] = {}
    try:
        codes = np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.int64, len(keys))
    except TypeError as error:
        raise TypeError(f"keys must be hashable: {error}") from None
    return np.where(np.fromiter(map(is_missing, seen), bool, len(seen))[codes], -1, codes)


def _from_objects(keys: NDArray[Any]) -> NDArray[Any] | None:
    """The keys as a masked array of one NumPy type, if one holds them all exactly."""
    missing = np.fromiter(map(is_missing, keys), bool, len(keys))
    known = _from_list([_normalize(key) for key in keys[~missing]])
    if known.dtype == object:
        return None
    typed = np.ma.array(np.zeros(len(keys), known.dtype), mask=missing)
    typed[~missing] = known
    return typed


def _normalize(key: Any) -> Any:
    if isinstance(key, np.generic) and key.dtype.kind in "biuf":
        return key.item()
    if isinstance(key, dt.date | dt.timedelta) and hasattr(key, "to_numpy"):
        return key.to_numpy()  # pandas keeps nanoseconds.
    if isinstance(key, dt.datetime) and key.tzinfo is not None:
        key = key.astimezone(dt.UTC).replace(tzinfo=None)
    if isinstance(key, dt.date):
        return np.datetime64(key)
    return np.timedelta64(key) if isinstance(key, dt.timedelta) else key


def _tagged(array: NDArray[Any]) -> _Key | None:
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
