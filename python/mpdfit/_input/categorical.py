"""Categorical narwhals series, for which each library has its own methods."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.source import is_series

# So many unused categories cost little, and with them the keys keep the type that they came in.
SPARE_CATEGORIES = 1000


def is_categorical(values: Any) -> bool:
    return is_series(values) and type(values.dtype).__name__ in ("Categorical", "Enum")


def category_codes(series: Any) -> NDArray[Any]:
    native = series.to_native()
    if series.implementation.is_pandas():
        return np.asarray(native.cat.codes)
    if series.implementation.is_polars():
        return np.asarray(native.to_physical().cast(int).fill_null(-1))
    return np.asarray(native.combine_chunks().indices.cast("int64").fill_null(-1))


def decode_text(series: Any) -> Any:
    """A categorical column as plain text, if its library can do that at once."""
    native = series.to_native()
    if series.implementation.is_polars():
        return native.cast(str)
    return native.cast(native.type.value_type) if series.implementation.is_pyarrow() else None


def without_unused(series: Any) -> Any:
    """The series, with categories in proportion to its rows."""
    import narwhals.stable.v2 as nw

    native, most = series.to_native(), len(series) + SPARE_CATEGORIES
    if series.implementation.is_pandas():
        if len(native.cat.categories) > most:
            native = native.cat.remove_unused_categories()
    elif series.implementation.is_pyarrow():
        if any(len(chunk.dictionary) > most for chunk in native.chunks):
            native = decode_text(series).dictionary_encode()
    elif series.dtype == nw.Enum and len(native.dtype.categories) > most:
        used = native.drop_nulls().unique().sort().cast(str)
        native = native.cast(str).cast(type(native.dtype)(used))
    return nw.from_native(native, series_only=True).alias(series.name)
