"""A result's numbers as plain arrays, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.keys import Keys
from mpdfit.results.fit import Fit
from mpdfit.results.grouped import Grouped
from mpdfit.results.origin import Origin
from mpdfit.results.summary import Summary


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


def restore(origin: Origin, keys: Keys | None, arrays: Mapping[str, NDArray[Any]]) -> Fit | Summary:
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
