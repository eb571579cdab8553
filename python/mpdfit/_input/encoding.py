"""The text and categorical columns of a frame, as one column of numbers for each level."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.categorical import is_categorical
from mpdfit._input.classes import find_labels
from mpdfit._input.labels import missing_among
from mpdfit._input.numbers import is_missing, read_numbers
from mpdfit._input.source import Source, check_limit, column_order, is_frame
from mpdfit._types import Floats

# The most coefficients of a model, as in the core.
MAX_COEFFICIENTS = 2000


@dataclass(frozen=True)
class Encoding:
    """Where the levels are shrunk, each has a column, and one more stands for any new level. No
    fitted row has that one, so its coefficient keeps the prior that the levels share. Otherwise the
    first level is the reference, and has none.
    """

    # Those of the frame.
    columns: list[Any]
    # For each of them its levels, among which None is a missing value, unless it holds numbers.
    levels: list[list[Any] | None]
    has_reference: bool

    @classmethod
    def of(cls, x: Any, has_reference: bool) -> Self | None:
        """None unless `x` is a frame with a text or categorical column."""
        if (frame := _as_frame(x, "X")) is None or not len(frame):
            return None
        levels = [_levels(own) if _has_levels(own) else None for own in frame.iter_columns()]
        if all(own is None for own in levels):
            return None
        encoding = cls(list(frame.columns), levels, has_reference)
        for name, own in zip(encoding.columns, levels, strict=True):
            if own is not None and has_reference and len(own) < 2:
                raise ValueError(
                    f"column {name!r} has one level only, so it tells nothing: drop it"
                )
        if (size := len(encoding.names)) >= MAX_COEFFICIENTS:
            counts = [len(own or ()) for own in levels]
            raise ValueError(
                f"X needs {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}: column "
                f"{encoding.columns[np.argmax(counts)]!r} has {max(counts):,} levels. Drop it, "
                "merge its rare levels, or make it the by= of fit_groups"
            )
        if len(set(encoding.names)) < size:
            twice = Counter(encoding.names).most_common(1)[0][0]
            raise ValueError(f"two columns of the encoded X would be named {twice!r}: rename one")
        return encoding

    def _marks(self, levels: list[Any]) -> list[str]:
        marks = ["<missing>" if level is None else str(level) for level in levels]
        return marks[1:] if self.has_reference else [*marks, "<new>"]

    @property
    def names(self) -> list[Any]:
        """Those of the encoded columns."""
        names = []
        for name, levels in zip(self.columns, self.levels, strict=True):
            names += [name] if levels is None else [f"{name}={own}" for own in self._marks(levels)]
        return names

    @property
    def factors(self) -> list[tuple[int, int]]:
        """For each column with levels, where its encoded columns start and end."""
        spans = zip(self._spans(), self.levels, strict=True)
        return [span for span, levels in spans if levels is not None]

    def _spans(self) -> list[tuple[int, int]]:
        widths = [1 if levels is None else len(self._marks(levels)) for levels in self.levels]
        ends = np.cumsum(widths).tolist()
        return list(zip([0, *ends], ends, strict=False))

    def apply(self, x: Any, name: str = "X") -> Floats:
        """The encoded matrix. Named columns are put in the order of the fit."""
        if (frame := _as_frame(x, name)) is None:
            raise TypeError(
                f"the fit had text or categorical columns, so {name} must be a frame with its "
                f"columns {self.columns[:30]}"
            )
        given, spans = list(frame.iter_columns()), self._spans()
        order = column_order(frame.columns, self.columns, name)
        if len(given) != len(spans):
            raise ValueError(f"the fit has {len(spans)} predictors, but {name} has {len(given)}")
        check_limit(shape := (len(frame), spans[-1][1]), f"the encoded {name}")
        matrix = np.zeros(shape)
        for j, (levels, (start, end)) in enumerate(zip(self.levels, spans, strict=True)):
            column = given[order[j] if order else j]
            if levels is not None:
                self._mark(matrix[:, start:end], _places(column, levels))
            elif (values := read_numbers(column, f"column {column.name!r}")).ndim == 1:
                matrix[:, start] = values
            else:
                raise TypeError(f"column {column.name!r} of {name} holds vectors")
        return matrix

    def _mark(self, block: Floats, places: NDArray[np.intp]) -> None:
        """A new level, whose place is -1, is the average of the known ones."""
        first = int(self.has_reference)
        marked = np.flatnonzero(places >= first)
        block[marked, places[marked] - first] = 1
        if self.has_reference:
            block[places < 0] = 1 / (block.shape[1] + 1)
        else:
            block[places < 0] = np.r_[np.full(count := block.shape[1] - 1, 1 / count), 1]


def _as_frame(x: Any, name: str) -> Any:
    frame = None if isinstance(x, str) else Source(None).column(x, name)
    return frame if is_frame(frame) else None


def _has_levels(column: Any) -> bool:
    kind = type(column.dtype).__name__
    if kind in ("Object", "Unknown"):
        return all(isinstance(value, str) or is_missing(value) for value in column.to_list())
    return kind == "String" or is_categorical(column)


def _distinct(column: Any) -> tuple[list[Any], NDArray[np.uint32]]:
    """The labels, with None for a missing one, and which of them each row has."""
    found, codes = find_labels(Source(None), column)
    labels = zip(found.values.tolist(), missing_among(found.values), strict=True)
    return [None if missing else label for label, missing in labels], codes


def _levels(column: Any) -> list[Any]:
    """Sorted, so that neither the order of the rows nor the library of the frame matters."""
    labels = set(_distinct(column)[0])
    try:
        known = sorted(labels - {None})
    except TypeError:
        known = sorted(labels - {None}, key=repr)
    return known + [None] * (None in labels)


def _places(column: Any, levels: list[Any]) -> NDArray[np.intp]:
    (labels, codes), places = _distinct(column), {level: k for k, level in enumerate(levels)}
    given, fitted = (
        {isinstance(own, str) for own in it if own is not None} for it in (labels, levels)
    )
    # Or every row would pass for one of a new level.
    if given and fitted and not given & fitted:
        raise TypeError(
            f"column {column.name!r} had levels such as {levels[0]!r} in the fit, but has "
            f"{labels[0]!r}: give it the same type"
        )
    return np.array([places.get(label, -1) for label in labels], np.intp)[codes]
