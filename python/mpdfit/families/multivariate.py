"""The families of vectors."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._input.matrices import read_components
from mpdfit._input.source import Source, column_order
from mpdfit.families.learning import LEARN
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.parameters import entry_priors
from mpdfit.results.fit import Fit
from mpdfit.results.spec import PLAIN, Settings, Spec


class VectorFamily(NaturalFamily):
    """A family whose rows are vectors: the last axis of `x`, or a list of column names."""

    _vector = True
    # As in the core, which would say so only after each component had been named.
    _most_components: ClassVar[int]

    def _bind(self, source: Source, x: Any, extras: dict[str, NDArray[Any]]) -> NDArray[Any]:
        values, names = read_components(source, x)
        if len(shape := values.shape) < 2:
            raise ValueError(f"x needs one column for each component, but has the shape {shape}")
        self._components = names or self._numbered(shape[-1])
        return values

    def _bind_draws(self, values: dict[str, NDArray[Any]], labels: list[Any] | None) -> None:
        if len(sizes := {size for array in values.values() for size in array.shape[2:]}) > 1:
            raise ValueError(f"the draws differ in their number of components: {sizes}")
        self._components = labels or self._numbered(sizes.pop())

    def _numbered(self, count: int) -> list[Any]:
        if count > (most := self._most_components):
            raise ValueError(f"a vector must have 1 to {most} components, not {count}")
        return list(range(count))

    def _state(self) -> dict[str, Any]:
        return {"components": self._components}

    def _restore(self, state: dict[str, Any]) -> None:
        self._components = list(state["components"])

    def _joined(self, other: Spec) -> Self:
        family = self._adopt(other)
        if (own := self._components) != (theirs := other._components):
            raise ValueError(f"the summaries have the components {own} and {theirs}")
        return family

    def _read(self, source: Source, x: Any) -> NDArray[Any]:
        values, names = read_components(source, x)
        order, count = column_order(names, self._components, "x"), len(self._components)
        if values.shape[-1:] != (count,):
            raise ValueError(f"the fit has {count} components, but x has the shape {values.shape}")
        return values if order is None else values[..., order]

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        if fit._batch:
            raise ValueError(f"SciPy has no batch of {type(self).__name__}: use fit[key].dist")
        return self._twin(stats, **fit.params)


class MultivariateNormal(VectorFamily):
    """The multivariate normal distribution, with a vector `mean` and a matrix `cov`.

    With d components the default prior is det(cov)^(-(d + 1)/2), and the conjugate one is
    `priors.NormalInverseWishart`. By parameter, `mean` takes a `priors.Normal`, which needs
    sampling, and `cov` a `priors.InverseWishart`.

    The statistics are x[i]·x[j] for i ≤ j, and then x.
    With the precision matrix P, θ holds P[i, i]/2 and P[i, j] in that order, and then -P·mean.

    `x` has one column for each component, or is a list of the names of columns in `data`.

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.MultivariateNormal().fit([[1, 2], [2, 1], [3, 5], [4, 3], [5, 6], [3, 1]])
    >>> fit.params["cov"].round(2).tolist()
    [[5.83, 5.83], [5.83, 12.83]]
    """

    _declared = {"mean": "real", "cov": "covariance"}
    _ranks = {"mean": 1, "cov": 2}
    _support = "finite numbers"
    _needs = "more than d + 2 rows for d components"
    _most_components = 2000

    def _learned(self, numbers: list[list[float]]) -> priors.Prior:
        mean, (count, df), flat = numbers
        scale = np.reshape(flat, (len(mean), -1))
        return priors.LearnedNormalInverseWishart(mean, count, df, scale)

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

    def _build(self, settings: Settings = PLAIN) -> _core.Family:
        size, prior = len(self._components), self.prior
        if prior is None or prior == LEARN:
            return _core.Family.multivariate_normal(size, None)
        if not isinstance(prior, dict):
            numbers = prior.mean, prior.count, prior.df, np.ravel(prior.scale).tolist()
            return _core.Family.multivariate_normal(size, numbers)
        # A flat mean takes one degree of freedom from the covariance.
        cov = prior.get("cov")
        df, scale = (cov.df - 1, np.ravel(cov.scale).tolist()) if cov else (-1, [0.0] * size**2)
        if "mean" not in prior:
            return _core.Family.multivariate_normal(size, ([0.0] * size, 0, df, scale))
        means, sds = np.transpose([own for _, own in entry_priors(prior["mean"], size, "mean")])
        return _core.Family.free_mean(means, sds, df, scale, (settings.tol, settings.seed))

    def _with_statistics(self, count: int) -> _core.Family:
        # d components have d·(d + 3)/2 statistics.
        return _core.Family.multivariate_normal(max((math.isqrt(9 + 8 * count) - 3) // 2, 1), None)

    def _twin(self, stats: Any, mean: Any, cov: Any) -> Any:
        factored = stats.Covariance.from_cholesky(np.linalg.cholesky(cov))
        return stats.multivariate_normal(mean, factored)


class Dirichlet(VectorFamily):
    """Shares that sum to 1, with the vector of shapes `alpha`.

    The default prior is flat in the logarithms. Otherwise give one prior for all shapes, or a list
    with one for each. The posterior is sampled, to within `tol`.
    The statistics are log x, θ is -alpha, and ψ is 1/Πx.

    `x` has one column for each share, or is a list of the names of columns in `data`.

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> shares = [[0.2, 0.3, 0.5], [0.1, 0.5, 0.4], [0.4, 0.2, 0.4], [0.1, 0.2, 0.7]]
    >>> alpha = mpd.Dirichlet().fit(shares, tol=0.01).params["alpha"]
    >>> (alpha / alpha.sum()).round(1)
    array([0.2, 0.3, 0.5])
    """

    _declared = {"alpha": "positive"}
    _ranks = {"alpha": 1}
    _support = "shares above 0 that sum to 1"
    _needs = "at least 3 rows"
    _most_components = 500

    def _check_prior(self, prior: Any) -> Any:
        return self._by_parameter(prior).get("alpha")

    def _build(self, settings: Settings = PLAIN) -> _core.Family:
        size, prior = len(self._components), self.prior
        if isinstance(prior, priors.JointNormal) and prior.row_weight != 1:
            raise ValueError("only the families of one number take a row weight")
        joint = prior._joint() if isinstance(prior, priors.JointNormal) else None
        by_entry = not joint and prior not in (None, LEARN)
        each = entry_priors(prior, size, "alpha", "positive") if by_entry else []
        return _core.Family.dirichlet(size, each, joint, (settings.tol, settings.seed))

    def _with_statistics(self, count: int) -> _core.Family:
        return _core.Family.dirichlet(count, [], None, (PLAIN.tol, PLAIN.seed))

    def _describe(self, value: float) -> str:
        return f"{super()._describe(value)} as a share or their sum"

    def _twin(self, stats: Any, alpha: Any) -> Any:
        return stats.dirichlet(alpha)
