"""A result's numbers as plain arrays, and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.keys import Keys
from mpdfit.results.fit import Fit
from mpdfit.results.grouped import Grouped
from mpdfit.results.origin import Origin
from mpdfit.results.summary import Summary
from mpdfit.storage.archive import Arrays
from mpdfit.storage.migrations import VERSION, migrate


def take_apart(result: Grouped, posterior: bool = True) -> dict[str, NDArray[Any]]:
    summaries = result._summaries
    arrays: dict[str, NDArray[Any]] = {
        "missing": summaries.missing(),
        "faults": np.array(summaries.faults(), np.float64).reshape(-1, 4),
        "fractions": summaries.fractions(),
    }
    if isinstance(result, Fit):
        arrays |= {"estimates": result._core.rows(), "statuses": result._core.statuses()}
        if not posterior:
            return arrays | {"summaries": result._core.bare_summaries()}
    return arrays | {"summaries": summaries.values()}


def reduce(result: Grouped) -> tuple[Any, ...]:
    """A pickle holds the arrays of a file, and so goes through the same migrations."""
    return restore, (result._origin, result._keys, take_apart(result), VERSION)


def restore(origin: Origin, keys: Keys | None, arrays: Arrays, version: int = 1) -> Fit | Summary:
    if version < VERSION:
        described = {"kind": "fit", "version": version, "family": {"state": origin.family._state()}}
        migrate(origin._asdict() | described, arrays)
    family = origin.build()
    faults = [
        (int(group), int(row), int(status), value)
        for group, row, status, value in arrays["faults"].tolist()
    ]
    summaries = _core.Summaries.from_parts(
        family, arrays["summaries"], arrays["missing"], faults, arrays["fractions"]
    )
    if len(summaries) != (
        len(keys) if keys is not None else len(arrays["missing"]) if origin.batch else 1
    ):
        raise ValueError("there must be one summary for each key")
    if "estimates" not in arrays:
        return Summary(summaries, origin, keys)
    return Fit(
        _core.Fit.from_parts(family, summaries, arrays["estimates"], arrays["statuses"]),
        origin,
        keys,
    )
