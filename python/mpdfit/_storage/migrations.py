"""From each earlier format to the next."""

from collections.abc import Callable

import numpy as np

from mpdfit._storage import Arrays, Manifest

VERSION = 2
# As format 2 has them.
MOST_DENSE_CLASSES = 16
METHODS = ("mpd", "mle", "map")


def migrate(manifest: Manifest, arrays: Arrays) -> None:
    """Brings both to today's format, in place."""
    for version in range(manifest["version"], VERSION):
        MIGRATIONS[version](manifest, arrays)


def _from_one(manifest: Manifest, arrays: Arrays) -> None:
    if manifest["kind"] != "prior":
        arrays.setdefault("fractions", np.empty(0))
        classes = len(manifest["family"]["state"].get("categories", ()))
        if classes > MOST_DENSE_CLASSES and manifest["draws"] is None:
            _list_classes(manifest, arrays, classes)
    manifest["arrays"] = list(arrays)


def _list_classes(manifest: Manifest, arrays: Arrays, classes: int) -> None:
    """A Categorical's count for every class becomes a list of the classes that were seen."""
    table = arrays["summaries"].reshape(-1, 2 if manifest["bare"] else 1 + classes)
    counts, method = table[:, 1:], manifest["method"]
    if manifest["bare"]:
        # The counts are gone, but any probabilities are the MLE of themselves.
        counts, method = np.nan_to_num(arrays["estimates"]).reshape(-1, classes), "mle"
    groups, seen = np.nonzero(counts)
    lengths = np.bincount(groups, minlength=len(table))
    arrays["summaries"] = np.insert(
        np.c_[seen, counts[groups, seen]],
        np.cumsum(lengths) - lengths,
        np.c_[table[:, 0], lengths],
        axis=0,
    ).ravel()
    if "estimates" in arrays:
        arrays["estimates"] = np.where(arrays["statuses"] == 0, METHODS.index(method), np.nan)


# By the version that they start from.
MIGRATIONS: dict[int, Callable[[Manifest, Arrays], None]] = {1: _from_one}
