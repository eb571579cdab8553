"""The rows of a regression, as the core takes them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.matrices import LARGEST, SMALLEST
from mpdfit._types import Floats


class Sample(NamedTuple):
    """The rows of a fit. A count is held as its rate, with its exposure in the weight."""

    arrays: tuple[Floats, Floats, Floats | None]
    # The frequencies, where the weights also hold exposures.
    counts: Floats | None

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats | None, exposure: Floats | None) -> Sample:
        if exposure is None:
            return cls((x, y, weights), None)
        counts = np.where(exposure > 0, 1.0 if weights is None else weights, 0.0)
        return cls((x, y / np.where(exposure > 0, exposure, 1), counts * exposure), counts)

    @property
    def responses(self) -> Floats:
        """As they were given, but for rounding. That of a row without weight may be 0."""
        _, y, weights = self.arrays
        if self.counts is None or weights is None:
            return y
        return np.asarray(y * weights / np.where(self.counts > 0, self.counts, 1))

    @property
    def n(self) -> float:
        weights = self.arrays[2] if self.counts is None else self.counts
        return len(self.arrays[1]) if weights is None else float(weights.sum())


def impossible_exposures(y: Floats, exposure: Floats) -> NDArray[np.bool_]:
    return np.asarray((exposure < 0) | (exposure >= LARGEST) | ((exposure < SMALLEST) & (y > 0)))
