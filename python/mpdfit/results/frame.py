"""A result as a frame of any library."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from mpdfit._extras import import_extra
from mpdfit._input.key_column import KeyColumn
from mpdfit.results.key_series import key_series

LIBRARIES = ("pandas", "polars", "pyarrow")


def to_frame(
    library: Any,
    keys: list[KeyColumn],
    estimates: Iterable[tuple[str, NDArray[Any]]],
    counts: dict[str, Any],
    statuses: tuple[Sequence[str], NDArray[Any]],
) -> Any:
    words, codes = statuses
    status = nw.new_series("status", words, nw.String, backend=library)[codes.astype(np.intp)]
    last: dict[str, Any] = {name: np.array(values, ndmin=1) for name, values in counts.items()}
    last["status"] = nw.maybe_reset_index(status).to_native()
    return keyed_frame(library, keys, estimates, last)


def keyed_frame(
    library: Any,
    keys: list[KeyColumn],
    estimates: Iterable[tuple[str, NDArray[Any]]],
    last: dict[str, Any],
) -> Any:
    """The columns in this order. Where names clash, the earlier one gains an underscore."""
    middle: dict[str, Any] = {}
    for name, values in estimates:
        middle[_unused(name, middle, last)] = values.copy()
    first: dict[str, Any] = {}
    for name, key in zip(key_names(keys), keys, strict=True):
        first[_unused(name, first, middle, last)] = key_series(key, library)
    return nw.from_dict(first | middle | last, backend=library).to_native()


def key_names(keys: list[KeyColumn]) -> list[str]:
    unnamed = ["key"] if len(keys) == 1 else [f"key_{place}" for place in range(len(keys))]
    return [key.name or name for key, name in zip(keys, unnamed, strict=True)]


def _unused(name: str, *taken: dict[str, Any]) -> str:
    while any(name in columns for columns in taken):
        name += "_"
    return name


def plain_frame(library: Any, names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Any:
    """A small table of text and numbers."""
    columns = {name: [row[place] for row in rows] for place, name in enumerate(names)}
    return nw.from_dict(columns, backend=library).to_native()


def library_of(asked: Any, own: str | None) -> Any:
    """The one that is asked for, or else that of the input, or else pandas."""
    if (library := asked or (own if own in LIBRARIES else "pandas")) not in LIBRARIES:
        raise ValueError(f"library must be one of {LIBRARIES}, not {library!r}")
    if library == "pandas":
        import_extra("pandas", "pandas")
    return library
