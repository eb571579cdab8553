"""Finds a call's columns, by name or as they are, and notes which library they came from."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

PLAIN = (np.ndarray, list, tuple, range, float, int, np.generic)
# 256 GiB of floats. A view or a range can stand for far more than any machine holds.
MAX_VALUES = 2**35


def is_frame(value: object) -> bool:
    """Whether something that `Source.column` returned is a narwhals frame."""
    return not isinstance(value, PLAIN) and hasattr(value, "iter_columns")


def is_series(value: object) -> bool:
    return not isinstance(value, PLAIN) and hasattr(value, "null_count") and not is_frame(value)


def check_limit(shape: tuple[int, ...], name: str, limit: int = MAX_VALUES) -> None:
    # An empty axis does not excuse the others: each line of a matrix gets a result.
    if (math.prod(shape) or math.prod(filter(None, shape))) > limit:
        raise ValueError(
            f"{name} has the shape {shape}, and the limit is {limit:,} values: split the call"
        )


def column_name(value: Any) -> str | None:
    """The name by which a column was given, or that it carries."""
    name = value if isinstance(value, str) else getattr(value, "name", None)
    return name if isinstance(name, str) and name else None


def is_name(name: Any, place: int) -> bool:
    """Whether a column's name says more than its place, as those that libraries make up do not."""
    return name is not None and str(name) not in (str(place), f"column_{place}")


def column_order(
    names: Sequence[Any] | None, fitted: Sequence[Any] | None, argument: str
) -> list[int] | None:
    """Where each fitted column stands among `names`, or None if they are taken as they come."""
    if names is None or fitted is None or list(names) == list(fitted):
        return None
    places = {name: place for place, name in enumerate(names)}
    absent = [name for name in fitted if name not in places]
    if not absent and len(set(fitted)) == len(fitted):
        return [places[name] for name in fitted]
    if all(any(map(is_name, side, range(len(side)), strict=True)) for side in (names, fitted)):
        raise ValueError(
            f"{argument} lacks the fitted columns {absent[:30]}; it has {list(names)[:30]}"
        )
    return None


class Source:
    """The `data` of a call."""

    def __init__(self, data: Any) -> None:
        self.library: str | None = None
        self._data, self._names = data, None
        if data is None or isinstance(data, Mapping):
            return
        # narwhals refuses a frame with a repeated name, even if the call does not use that column.
        if _is_from(data, "pandas", "DataFrame"):
            self.library, self._names = "pandas", data.columns.tolist()
        elif _is_from(data, "pyarrow", "Table", "RecordBatch"):
            self.library, self._names = "pyarrow", data.column_names
        else:
            self._data = self._wrap(data, "data")

    @property
    def has_data(self) -> bool:
        return self._data is not None

    def names(self) -> list[Any]:
        if self._names is not None:
            return list(self._names)
        if isinstance(self._data, Mapping):
            return list(self._data)
        if is_frame(self._data):
            return list(self._data.columns)
        if isinstance(self._data, np.ndarray) and self._data.dtype.names:
            return list(self._data.dtype.names)
        raise TypeError("data must be a data frame, a dict of columns or a structured array")

    def has(self, name: str | None) -> bool:
        return self.has_data and name is not None and name in self.names()

    def rows(self) -> int:
        data = self._data
        return len(next(iter(data.values())) if isinstance(data, Mapping) else data)

    def column(self, value: Any, argument: str) -> Any:
        """The named column, or the value itself. Frames and series come wrapped by narwhals."""
        if not isinstance(value, str):
            return self._wrap(value, argument)
        if self._data is None:
            raise ValueError(f"{argument}={value!r} names a column, but no data= was given")
        return self.named(value, argument)

    def named(self, name: Any, argument: str) -> Any:
        if not (count := (names := self.names()).count(name)):
            raise ValueError(f"{argument}: data has no column {name!r}; it has {names[:30]}")
        if count > 1:
            raise ValueError(f"{argument}: data has {count} columns named {name!r}")
        return self._wrap(self._data[name], argument)

    def _wrap(self, value: Any, argument: str) -> Any:
        if isinstance(value, np.ndarray):
            if not 0 < value.size <= MAX_VALUES:
                check_limit(value.shape, argument)
            return value
        if isinstance(value, range):
            check_limit((len(value),), argument)
        if value is None or isinstance(value, PLAIN):
            return value
        import narwhals.stable.v2 as nw

        try:
            value = nw.from_native(_as_frame_or_series(value), allow_series=True, pass_through=True)
        except nw.exceptions.DuplicateError as error:
            raise ValueError(f"the columns of {argument} repeat a name. {error}") from None
        if isinstance(value, nw.LazyFrame):
            raise TypeError("a lazy frame must be collected before it is fitted")
        if isinstance(value, nw.Series | nw.DataFrame):
            self.library = self.library or value.implementation.value
            check_limit(value.shape, argument)
        return value


def library_of(value: Any) -> str | None:
    """The frame library that a column or a matrix came from."""
    source = Source(None)
    source.column(value, "X")
    return source.library


def _is_from(value: object, library: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, c) for c in classes))


def _as_frame_or_series(value: Any) -> Any:
    """narwhals knows series and frames, but not the arrays that they are made of."""
    if (pd := sys.modules.get("pandas")) is not None:
        if isinstance(value, pd.MultiIndex):
            return value.to_frame(index=False)
        if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
            return pd.Series(value)
    if (pa := sys.modules.get("pyarrow")) is not None:
        if isinstance(value, pa.Array):
            return pa.chunked_array([value])
        if isinstance(value, pa.RecordBatch):
            return pa.Table.from_batches([value])
        if isinstance(value, pa.RecordBatchReader):
            raise TypeError("a stream can be read only once: pass its read_all()")
    return value
