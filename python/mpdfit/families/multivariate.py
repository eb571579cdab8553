import copy
import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._input.rows import read_column
from mpdfit._input.source import Source, column_order, is_frame, is_series
from mpdfit.families.learning import LEARN
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.scalar import check_scalar_prior, each_entry
from mpdfit.results.fit import Fit
from mpdfit.results.spec import PLAIN, Settings, Spec


class VectorFamily(NaturalFamily):
    """A family whose rows are vectors: the last axis of `x`, or a list of column names."""

    _vector = True
    _components: list[Any]
    # As in the core, which would say so only after each component had been named.
    _most_components: ClassVar[int]

    def _bind(
        self, source: Source, x: Any, extras: dict[str, NDArray[Any]]
    ) -> tuple[Self, NDArray[Any]]:
        family, (names, values) = copy.copy(self), _read_components(source, x)
        if values.ndim < 2:
            raise ValueError(
                f"x needs one column for each component, but has the shape {values.shape}"
            )
        family._components = names or self._numbered(values.shape[-1])
        return family, values

    def _numbered(self, count: int) -> list[Any]:
        if count > self._most_components:
            raise ValueError(
                f"a vector must have 1 to {self._most_components} components, not {count}"
            )
        return list(range(count))

    def _name_entries(self, labels: list[Any]) -> None:
        self._components = labels

    def _bind_draws(self, values: dict[str, NDArray[Any]]) -> Self:
        family, sizes = (
            copy.copy(self),
            {size for array in values.values() for size in array.shape[2:]},
        )
        if len(sizes) > 1:
            raise ValueError(f"the draws differ in their number of components: {sizes}")
        family._components = self._numbered(sizes.pop())
        return family

    def _state(self) -> dict[str, Any]:
        return {"components": self._components}

    def _restore(self, state: dict[str, Any]) -> None:
        self._components = list(state["components"])

    def _joined(self, other: Spec) -> Self:
        family = self._adopt(other)
        if family._components != self._components:
            raise ValueError(
                f"the summaries have the components {self._components} and {family._components}"
            )
        return family

    def _read(self, source: Source, x: Any) -> NDArray[Any]:
        (names, values), fitted = _read_components(source, x), self._components
        order = column_order(names, fitted, "x")
        if values.shape[-1:] != (len(fitted),):
            raise ValueError(
                f"the fit has {len(fitted)} components, but x has the shape {values.shape}"
            )
        return values if order is None else values[..., order]


def _read_components(source: Source, x: Any) -> tuple[list[Any] | None, NDArray[Any]]:
    if isinstance(x, list | tuple) and x and all(isinstance(name, str) for name in x):
        return list(x), np.stack([read_column(source, name, "x") for name in x]).T
    column, values = source.column(x, "x"), read_column(source, x, "x")
    if is_frame(column):
        return list(column.columns), values
    # One row of a pandas frame is a series with the names as its index.
    index = getattr(x, "index", None) if is_series(column) and values.ndim == 1 else None
    if hasattr(column, "dims") and values.ndim and column.dims[-1] in getattr(column, "coords", ()):
        index = column[column.dims[-1]].values
    return (None if index is None else index.tolist()), values


class MultivariateNormal(VectorFamily):
    """The multivariate normal distribution, with a vector `mean` and a matrix `cov`.

    With d components the default prior is det(cov)^(-(d + 1)/2), and the conjugate one is
    `priors.NormalInverseWishart`. By parameter, `mean` takes a `priors.Normal`, which needs
    sampling, and `cov` a `priors.InverseWishart`.

    The statistics are x[i]·x[j] for i ≤ j, and then x.
    With the precision matrix P, θ holds P[i, i]/2 and P[i, j] in that order, and then -P·mean.
    """

    _parameters = ("mean", "cov")
    _support = "finite numbers"
    _needs = "more than d + 2 rows for d components"
    _most_components = 2000

    def _labels(self) -> dict[str, tuple[list[Any], ...]]:
        return {"mean": (self._components,), "cov": (self._components, self._components)}

    def _ranks(self) -> dict[str, int]:
        return {"mean": 1, "cov": 2}

    def _learned(self, numbers: list[list[float]]) -> priors.Prior:
        mean, (count, df), scale = numbers
        return priors.LearnedNormalInverseWishart(
            mean, count, df, np.reshape(scale, (len(mean), -1))
        )

    def _check_prior(self, prior: Any) -> Any:
        if isinstance(prior, priors.NormalInverseWishart):
            return prior
        each = self._by_parameter(prior)
        for name, kind in ("mean", priors.Normal), ("cov", priors.InverseWishart):
            if name in each and not isinstance(each[name], kind):
                raise TypeError(
                    f"the prior of {name} must be a priors.{kind.__name__}, not {each[name]!r}"
                )
        return each or None

    def _build(self, settings: Settings | None = None) -> _core.Family:
        size, prior, settings = len(self._components), self.prior, settings or PLAIN
        if not isinstance(prior, dict):
            is_given = isinstance(prior, priors.Prior)
            numbers = (
                (prior.mean, prior.count, prior.df, np.ravel(prior.scale).tolist())
                if is_given
                else None
            )
            return _core.Family.multivariate_normal(size, numbers)
        # A flat mean takes one degree of freedom from the covariance.
        cov = prior.get("cov")
        df, scale = (cov.df - 1, np.ravel(cov.scale).tolist()) if cov else (-1, [0.0] * size**2)
        if "mean" not in prior:
            return _core.Family.multivariate_normal(size, ([0.0] * size, 0, df, scale))
        means, sds = zip(
            *(own._numbers() for own in each_entry(prior["mean"], size, "mean")), strict=True
        )
        return _core.Family.free_mean(means, sds, df, scale, (settings.tol, settings.seed))

    def _with_statistics(self, count: int) -> _core.Family:
        return _core.Family.multivariate_normal(max((math.isqrt(9 + 8 * count) - 3) // 2, 1), None)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        _refuse_batch(fit)
        cov = stats.Covariance.from_cholesky(np.linalg.cholesky(fit.params["cov"]))
        return stats.multivariate_normal(fit.params["mean"], cov)


class Dirichlet(VectorFamily):
    """Shares that sum to 1, with the vector of shapes `alpha`.

    The default prior is flat in the logarithms. Otherwise give one prior for all shapes, or a list
    with one for each. The posterior is sampled, to within `tol`.
    The statistics are log x, θ is -alpha, and ψ is 1/Πx.
    """

    _parameters = ("alpha",)
    _support = "shares above 0 that sum to 1"
    _needs = "at least 3 rows"
    _most_components = 500

    def _labels(self) -> dict[str, tuple[list[Any], ...]]:
        return {"alpha": (self._components,)}

    def _ranks(self) -> dict[str, int]:
        return {"alpha": 1}

    def _free_names(self) -> tuple[str, ...]:
        return tuple(f"log alpha[{name}]" for name in self._components)

    def _bind_draws(self, values: dict[str, NDArray[Any]]) -> Self:
        if np.any(values["alpha"] <= 0):
            raise ValueError("the draws of 'alpha' must be positive")
        return super()._bind_draws(values)

    def _check_prior(self, prior: Any) -> Any:
        return self._by_parameter(prior).get("alpha")

    def _build(self, settings: Settings | None = None) -> _core.Family:
        size, settings = len(self._components), settings or PLAIN
        joint = self.prior._joint() if isinstance(self.prior, priors.JointNormal) else None
        each = [] if joint or self.prior in (None, LEARN) else each_entry(self.prior, size, "alpha")
        for prior in each:
            check_scalar_prior(prior, "positive", "alpha")
        return _core.Family.dirichlet(
            size, [prior._for_core() for prior in each], joint, (settings.tol, settings.seed)
        )

    def _with_statistics(self, count: int) -> _core.Family:
        return _core.Family.dirichlet(count, [], None, (PLAIN.tol, PLAIN.seed))

    def _describe(self, value: float) -> str:
        return f"{super()._describe(value)} as a share or their sum"

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        _refuse_batch(fit)
        return stats.dirichlet(fit.params["alpha"])


def _refuse_batch(fit: Fit) -> None:
    if fit._batch:
        raise ValueError(f"SciPy has no batch of {type(fit.family).__name__}: use fit[key].dist")
