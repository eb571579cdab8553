"""The natural form of an exponential family: its cumulants, and moment matching."""

import numpy as np
from numpy.typing import ArrayLike

from mpdfit import _core
from mpdfit._errors import EstimateError
from mpdfit._types import Floats, Scores
from mpdfit.families.base import Family


class NaturalFamily(Family):
    """A family with the density ψ(x)·exp(-θ·s(x))/Z(θ). Each one names its statistics s and its θ.

    The last axis of `theta` and of `moments` runs over the statistics.
    """

    def log_partition(self, theta: ArrayLike) -> Scores:
        """log Z(θ)."""
        return self._cumulants(theta)[0][..., 0][()]

    def moments(self, theta: ArrayLike) -> Floats:
        """S(θ), the mean of the statistics, which is minus the gradient of log Z."""
        table, size = self._cumulants(theta)
        return table[..., 1 : 1 + size]

    def covariance(self, theta: ArrayLike) -> Floats:
        """The covariance of the statistics, which is the Hessian of log Z."""
        table, size = self._cumulants(theta)
        return table[..., 1 + size :].reshape(*table.shape[:-1], size, size)

    def solve(self, moments: ArrayLike) -> Floats:
        """The θ with these moments, by damped Newton steps.

        Raises
        ------
        EstimateError
            If no member of the family has them.

        Examples
        --------
        >>> import mpdfit as mpd
        >>> theta = mpd.Exponential().solve([4.0])
        >>> theta.round(2), mpd.Exponential().moments(theta).round(2)
        (array([0.25]), array([4.]))
        """
        points, table = _as_points(moments)
        theta = self._with_statistics(points.shape[-1]).solve(table, (0, None)).reshape(table.shape)
        if (failed := np.isnan(theta).any(axis=1)).any():
            raise EstimateError(
                f"the moments {table[failed][0]} are unreachable: no member of {self!r} has them, "
                "or none that floating point can tell from the edge of the family"
            )
        return theta.reshape(points.shape)

    def _cumulants(self, theta: ArrayLike) -> tuple[Floats, int]:
        points, table = _as_points(theta)
        size = points.shape[-1]
        core = self._with_statistics(size)
        values = core.cumulants(table, (0, None)).reshape(-1, 1 + size + size**2)
        if (outside := ~np.isfinite(values[:, 0])).any():
            raise ValueError(f"{self!r} cannot be normalised at theta = {table[outside][0]}")
        return values.reshape(*points.shape[:-1], values.shape[1]), size

    def _with_statistics(self, count: int) -> _core.Family:
        """For families whose size is not known before they see data."""
        return self._build()


def _as_points(values: ArrayLike) -> tuple[Floats, Floats]:
    points = np.array(values, dtype=np.float64, ndmin=1)
    if not points.shape[-1]:
        raise ValueError("there must be at least one statistic")
    return points, points.reshape(-1, points.shape[-1])
