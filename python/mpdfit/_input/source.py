"""Finds a call's columns, by name or as they are, and notes which library they came from."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

PLAIN = (np.ndarray, list, tuple, range, float, int, np.generic)


def is_frame(value: object) -> bool:
    """Whether something that `Source.column` returned is a narwhals frame."""
    return not isinstance(value, PLAIN) and hasattr(value, "iter_columns")


def is_series(value: object) -> bool:
    return not isinstance(value, PLAIN) and hasattr(value, "null_count") and not is_frame(value)


class Source:
    """The `data` of a call."""

    def __init__(self, data: Any) -> None:
        self.library: str | None = None
        self._data: Any = data if data is None or isinstance(data, Mapping) else self._wrap(data)

    @property
    def has_data(self) -> bool:
        return self._data is not None

    def names(self) -> list[Any]:
        if isinstance(self._data, Mapping):
            return list(self._data)
        if is_frame(self._data):
            return list(self._data.columns)
        if isinstance(self._data, np.ndarray) and self._data.dtype.names:
            return list(self._data.dtype.names)
        raise TypeError("data must be a data frame, a dict of columns or a structured array")

    def rows(self) -> int:
        return len(self._data[self.names()[0]])

    def column(self, value: Any, argument: str) -> Any:
        """The named column, or the value itself. Frames and series come wrapped by narwhals."""
        if not isinstance(value, str):
            return self._wrap(value)
        if self._data is None:
            raise ValueError(f"{argument}={value!r} names a column, but no data= was given")
        if value not in (names := self.names()):
            raise ValueError(f"{argument}: data has no column {value!r}; it has {names[:30]}")
        return self._wrap(self._data[value])

    def _wrap(self, value: Any) -> Any:
        if value is None or isinstance(value, PLAIN):
            return value
        import narwhals.stable.v2 as nw

        # narwhals knows series and frames, but not the arrays that they are made of.
        if (pd := sys.modules.get("pandas")) is not None:
            if isinstance(value, pd.MultiIndex):
                value = value.to_frame(index=False)
            elif isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
                value = pd.Series(value)
        if (pa := sys.modules.get("pyarrow")) is not None:
            if isinstance(value, pa.Array):
                value = pa.chunked_array([value])
            elif isinstance(value, pa.RecordBatch):
                value = pa.Table.from_batches([value])
            if isinstance(value, pa.ChunkedArray) and value.type == pa.string_view():
                value = value.cast(pa.large_string())  # pyarrow cannot take rows of views.
        value = nw.from_native(value, allow_series=True, pass_through=True)
        if isinstance(value, nw.LazyFrame):
            raise TypeError("a lazy frame must be collected before it is fitted")
        if isinstance(value, nw.Series | nw.DataFrame):
            self.library = self.library or value.implementation.value
        return value
