from __future__ import annotations

import copy
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._input.rows import read_column
from mpdfit._input.source import Source, is_frame
from mpdfit.families.natural import NaturalFamily
from mpdfit.results.fit import Fit


class VectorFamily(NaturalFamily):
    """A family whose rows are vectors: the last axis of `x`, or a list of column names."""

    _vector = True
    _components: list[Any]

    def _bind(
        self, source: Source, x: Any, extras: dict[str, NDArray[Any]]
    ) -> tuple[Self, NDArray[Any]]:
        family, (names, values) = copy.copy(self), _read_components(source, x)
        if values.ndim < 2:
            raise ValueError(
                f"x needs one column for each component, but has the shape {values.shape}"
            )
        family._components = names or list(range(values.shape[-1]))
        return family, values

    def _read(self, source: Source, x: Any) -> NDArray[Any]:
        (names, values), fitted = _read_components(source, x), self._components
        if values.shape[-1:] != (len(fitted),):
            raise ValueError(
                f"the fit has {len(fitted)} components, but x has the shape {values.shape}"
            )
        if names and names != fitted and set(names) == set(fitted):
            return values[..., [names.index(name) for name in fitted]]
        return values


def _read_components(source: Source, x: Any) -> tuple[list[Any] | None, NDArray[Any]]:
    if isinstance(x, list | tuple) and x and all(isinstance(name, str) for name in x):
        return list(x), np.stack([read_column(source, name, "x") for name in x]).T
    column = source.column(x, "x")
    return (list(column.columns) if is_frame(column) else None), read_column(source, x, "x")


class MultivariateNormal(VectorFamily):
    """The multivariate normal distribution, with a vector `mean` and a matrix `cov`.

    With d components the default prior is det(cov)^(-(d + 1)/2), and the conjugate one is
    `priors.NormalInverseWishart`. The statistics are x[i]·x[j] for i ≤ j, and then x.
    With the precision matrix P, θ holds P[i, i]/2 and P[i, j] in that order, and then -P·mean.
    """

    _parameters = ("mean", "cov")
    _support = "finite numbers"
    _needs = "more than d + 2 rows for d components"
    _conjugate = priors.NormalInverseWishart

    def _labels(self) -> dict[str, tuple[list[Any], ...]]:
        return {"mean": (self._components,), "cov": (self._components, self._components)}

    def _build(self, horizon: float | None) -> _core.Family:
        numbers = self._prior_numbers()
        prior = numbers and (numbers[0], numbers[1], numbers[2], np.ravel(numbers[3]).tolist())
        return _core.Family.multivariate_normal(len(self._components), prior or None)

    def _with_statistics(self, count: int) -> _core.Family:
        return _core.Family.multivariate_normal(max((math.isqrt(9 + 8 * count) - 3) // 2, 1), None)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        if fit._batch:
            raise ValueError("SciPy has no batch of multivariate normals: use fit[key].dist")
        cov = stats.Covariance.from_cholesky(np.linalg.cholesky(fit.params["cov"]))
        return stats.multivariate_normal(fit.params["mean"], cov)
