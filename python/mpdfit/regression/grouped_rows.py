"""The rows of many groups' regressions, and those of them that cannot be used."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mpdfit._control import Control
from mpdfit._input.groups import Groups
from mpdfit._input.matrices import LARGEST, SMALLEST
from mpdfit._types import Floats
from mpdfit.regression.base import Regression
from mpdfit.regression.sample import Sample, impossible_exposures


@dataclass(frozen=True, eq=False)
class Rows:
    x: Floats
    y: Floats
    weights: Floats | None
    sizes: Floats | None
    groups: Groups
    # Once screened, for each group: how many rows have a missing value, and whether any is faulty.
    skipped: NDArray[np.int64] | None = None
    spoiled: NDArray[np.bool_] | None = None

    @property
    def sample(self) -> Sample:
        return Sample.of(self.x, self.y, self.weights, self.sizes)

    def screened(self, estimator: Regression, control: Control) -> Self:
        """With no weight on the rows that have a missing or a faulty value."""
        weights, sizes, codes = self.weights, self.sizes, self.groups._core.codes(control)
        missing, faulty = _faults(self.x, self.y, weights, sizes, estimator, codes)
        skipped, lost = (
            np.bincount(codes[own], minlength=len(self.groups)) for own in (missing, faulty)
        )
        if (unused := missing | faulty).any():
            weights = np.where(unused, 0.0, 1.0 if weights is None else weights)
            sizes = None if sizes is None else np.where(unused, 0, sizes)
        return replace(self, weights=weights, sizes=sizes, skipped=skipped, spoiled=lost > 0)


def _faults(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    sizes: Floats | None,
    estimator: Regression,
    codes: NDArray[np.uint32],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows have a missing value, and which a value that leaves their group no estimate."""
    missing = np.zeros(len(y), bool)
    for values in (x, y, weights, sizes):
        if values is not None and np.isnan(values.max(initial=0)):
            missing |= np.isnan(values).reshape(len(y), -1).any(axis=1)
    counted = ~missing if weights is None else ~missing & (weights > 0)
    faulty = y <= 0 if estimator._positive else (y < 0) & estimator._counts
    if sizes is not None:
        faulty |= impossible_exposures(y, sizes)
    for table in (np.abs(x), np.abs(y)[:, None]):
        if (huge := table >= LARGEST).any():
            faulty |= huge.any(axis=1)
        if (tiny := (table > 0) & (table < SMALLEST)).any():
            for j in np.flatnonzero(tiny.any(axis=0)):
                has_scale = np.bincount(codes, counted & (table[:, j] >= SMALLEST)) > 0
                faulty |= tiny[:, j] & ~has_scale[codes]
    return missing, counted & faulty
