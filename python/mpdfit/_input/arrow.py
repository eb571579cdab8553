"""Arrow has many layouts for the same values. Few of its own functions take them all."""

import sys
from importlib import import_module
from typing import Any


def as_arrow(series: Any) -> Any:
    """The chunked array that holds a narwhals series, if pyarrow's types describe it."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return native
    return native.array.__arrow_array__() if hasattr(native.dtype, "pyarrow_dtype") else None


def in_plain_layout(series: Any) -> Any:
    """The series without views or run ends. A dictionary stays if its entries are distinct text."""
    if (column := as_arrow(series)) is None:
        return series
    import narwhals.stable.v2 as nw

    pa, is_pandas = sys.modules["pyarrow"], not series.implementation.is_pyarrow()
    # pandas has no methods for Arrow's dictionaries.
    if (plain := _plain(pa, column, keep_dictionary=not is_pandas)) is column:
        return series
    if is_pandas:
        pd = sys.modules["pandas"]
        plain = pd.Series(pd.arrays.ArrowExtensionArray(plain))
    return nw.from_native(plain, series_only=True).alias(series.name)


def _plain(pa: Any, column: Any, keep_dictionary: bool = False) -> Any:
    kind = column.type
    if kind == pa.string_view():
        return column.cast(pa.large_string())
    if kind == pa.binary_view():
        return column.cast(pa.large_binary())
    if isinstance(kind, pa.FixedShapeTensorType) and len(kind.shape) == 1:
        return column.cast(kind.storage_type)
    if pa.types.is_run_end_encoded(kind):
        compute = import_module("pyarrow.compute")

        def rows(chunk: Any) -> Any:
            runs = pa.RunEndEncodedArray.from_arrays(
                chunk.run_ends, pa.arange(0, len(chunk.values))
            )
            return compute.run_end_decode(runs.slice(chunk.offset, len(chunk)))

        return _gather(pa, kind, [(chunk.values, rows(chunk)) for chunk in column.chunks])
    if not pa.types.is_dictionary(kind):
        return column
    if keep_dictionary and kind.value_type in (pa.string(), pa.large_string(), pa.string_view()):
        text = pa.large_string() if kind.value_type == pa.string_view() else kind.value_type
        if not any(chunk.dictionary.null_count for chunk in column.chunks):
            # The chunks' entries together may be more than narrow indices can count.
            index = kind.index_type if column.num_chunks == 1 else pa.int32()
            whole = column.cast(pa.dictionary(index, text, kind.ordered)).combine_chunks()
            if len(whole.dictionary.unique()) == len(whole.dictionary):
                return pa.chunked_array([whole])
    return _gather(pa, kind, [(chunk.dictionary, chunk.indices) for chunk in column.chunks])


def _gather(pa: Any, kind: Any, parts: list[tuple[Any, Any]]) -> Any:
    """An encoded column's values, from each chunk's entries and the entry of each of its rows."""
    empty = _plain(pa, pa.chunked_array([], kind.value_type))
    taken = (_plain(pa, pa.chunked_array([entries])).take(rows) for entries, rows in parts)
    return pa.chunked_array([chunk for part in taken for chunk in part.chunks], empty.type)
