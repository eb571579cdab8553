"""Labels as the numbers of their classes."""

import contextlib
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys, group_rows
from mpdfit._input.labels import missing_among
from mpdfit._input.source import Source, is_frame, is_series
from mpdfit._types import Floats, Labels


def find_labels(source: Source, x: Any) -> tuple[Keys, NDArray[np.uint32]]:
    """The distinct labels of `x`, and in the shape of `x`, which of them stands where."""
    labels: Any = x if isinstance(x, str) and not source.has_data else source.column(x, "x")
    if not (is_series(labels) or isinstance(labels, np.ndarray)):
        labels = np.array(labels.rows() if is_frame(labels) else labels, dtype=object)
    groups, found = group_rows([KeyColumn(labels if is_series(labels) else labels.ravel())])
    return found, groups.codes((0, None)).reshape(labels.shape)


def sort_classes(labels: Labels) -> Keys:
    """The labels that are not missing, sorted. Those of mixed types keep their order."""
    labels = labels[~missing_among(labels)]
    with contextlib.suppress(TypeError):
        labels = np.sort(labels)
    return Keys([KeyColumn(labels.tolist() if labels.dtype == object else labels)])


def class_numbers(classes: Keys, found: Keys) -> Floats:
    """Each label's place among the classes: NaN if it is missing, -1 - i for the i-th unknown."""
    places = classes.find(found, (0, None)).astype(np.float64)
    places[missing_among(found.values)] = np.nan
    unknown = places == _core.UNKNOWN
    places[unknown] = -1 - np.arange(unknown.sum())
    return places


def read_labels(labels: Any) -> tuple[Labels, Floats]:
    """The sorted classes, and each row's place among them, which is NaN for a missing label."""
    found, codes = find_labels(Source(None), labels)
    if not (known := sort_classes(found.values)):
        raise ValueError("there are no rows to fit: y has no labels")
    classes = known.values
    if len(set(map(type, classes))) == 1 and isinstance(classes[0], str | numbers.Number):
        classes = np.array(classes.tolist())
    return classes, class_numbers(known, found)[codes]


def read_two_labels(labels: Any) -> tuple[Labels, Floats]:
    classes, places = read_labels(labels)
    if len(classes) != 2:
        raise ValueError(f"y must have two labels, but has {len(classes)}: {classes[:5].tolist()}")
    return classes, places
