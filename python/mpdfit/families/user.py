"""Families that users define by functions of their own."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpdfit import _core, priors
from mpdfit._types import Floats
from mpdfit.families.base import Family
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.parameters import check_scalar_prior, entry_priors
from mpdfit.results.spec import PLAIN, Settings

MAX_VALUES = 10**6
MAX_PARAMETERS = 20


class ExponentialFamily(NaturalFamily):
    """The maximum-entropy family ψ(x)·exp(-θ·s(x))/Z(θ), with the vector `theta`.

    Z is integrated numerically, and the posterior is sampled to within `tol`.

    Parameters
    ----------
    statistics
        s, which maps an array of n values to an n-by-d array.
    support
        A tuple `(low, high)`, whose ends may be infinite, or an array of the values.
    base_measure
        ψ, which maps an array of values to as many weights. By default it is 1.
    prior
        By default Jeffreys's. Or a `priors.Conjugate`, or one prior for all entries of θ, or a list
        with one for each.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> die = mpd.ExponentialFamily(lambda x: x, support=[1, 2, 3, 4, 5, 6])
    >>> die.solve([4.5]).round(2)  # the most even die with this mean
    array([-0.37])
    >>> die.fit([6, 4, 5, 2, 6, 4], tol=0.01).params["theta"].round(1)
    array([-0.3])
    """

    _declared = {"theta": "real"}
    _ranks = {"theta": 1}
    _can_learn = False

    def __init__(
        self,
        statistics: Callable[[Floats], ArrayLike],
        support: tuple[float, float] | ArrayLike,
        base_measure: Callable[[Floats], ArrayLike] | None = None,
        prior: priors.PriorLike = None,
    ) -> None:
        self.statistics, self.support, self.base_measure = statistics, support, base_measure
        self._is_interval, values = isinstance(support, tuple), np.asarray(support, dtype=float)
        self._values: list[float] = np.unique(values).tolist()
        if self._is_interval:
            if not (values.shape == (2,) and values[0] < values[1]):
                raise ValueError(
                    f"a tuple for support must be (low, high), not {support!r}; "
                    "list a set of values"
                )
            low, high = np.clip(values, min(-1, values[1] - 1), max(1, values[0] + 1))
            where, probe = f"from {values[0]:g} to {values[1]:g}", np.linspace(low, high, 5)[1:-1]
        elif values.ndim == 1 and 2 <= len(values) <= MAX_VALUES and np.isfinite(values).all():
            where, probe = "its listed values", np.resize(self._values, 3)
        else:
            raise ValueError(f"a set for support must be 2 to {MAX_VALUES:,} finite numbers")
        self._support = f"{where}, where the statistics are finite and the base measure is positive"
        # Three values of the support tell the number of statistics, and one family from another.
        self._probe, self._size = probe, self._statistics_at(probe).shape[1]
        self._components, self._discrete = range(self._size), not self._is_interval
        super().__init__(prior)
        self._build()  # Redundant statistics and unsuitable priors are refused at once.

    def __repr__(self) -> str:
        return f"ExponentialFamily({self._size} statistics)"

    def _statistics_at(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            table = np.asarray(self.statistics(x), dtype=float)
        if table.shape[:1] != x.shape or table.ndim > 2:
            raise ValueError(
                f"statistics must map {len(x)} values to {len(x)} rows, "
                f"not to the shape {table.shape}"
            )
        return table.reshape(len(x), -1)

    def _tabulate(self, x: Floats) -> Floats:
        table = np.zeros((len(x), 1 + self._size))
        table[:, 1:] = self._statistics_at(x.copy())
        if self.base_measure is not None:
            with np.errstate(all="ignore"):
                weights = np.asarray(self.base_measure(x), dtype=float)
                if np.any(weights < 0):
                    raise ValueError(
                        "base_measure must be ψ itself, which is never negative, not its logarithm"
                    )
                table[:, 0] = np.log(weights)
        return table.ravel()

    def _check_prior(self, prior: Any) -> Any:
        prior = self._by_parameter(prior).get("theta")
        if isinstance(prior, priors.Conjugate) and np.size(prior.moments) != self._size:
            raise ValueError(f"there are {self._size} statistics, but {prior!r} has other moments")
        return prior

    def _adopt(self, other: Any) -> Self:
        family = super()._adopt(other)
        if self._values != other._values or not np.array_equal(
            self._tabulate(self._probe.copy()), other._tabulate(self._probe.copy()), equal_nan=True
        ):
            raise ValueError("this summary is of other statistics, or of another support")
        return family

    def _bind_draws(self, values: dict[str, NDArray[Any]], labels: list[Any] | None) -> None:
        if values["theta"].shape[-1] != self._size:
            raise ValueError(f"each draw of 'theta' must have {self._size} entries")

    def _build(self, settings: Settings = PLAIN) -> _core.Family:
        prior: Any = [], 0, []
        if isinstance(self.prior, priors.Conjugate):
            prior = [], self.prior.count, np.ravel(self.prior.moments).tolist()
        elif self.prior is not None:
            prior = entry_priors(self.prior, self._size, "theta"), 0, []
        support, sampling = (self._is_interval, self._values), (settings.tol, settings.seed)
        return _core.Family.maximum_entropy(self._tabulate, self._size, support, prior, sampling)


class CustomFamily(Family):
    """Any family of one number, given by its log density and its sampler.

    The posterior is sampled by tempered SMC, and the estimate maximises the likelihood of draws
    from the predictive, as many as `tol` needs. `cdf`, `sf` and `ppf` are those of 262,144 draws.

    Parameters
    ----------
    logpdf
        `logpdf(x, **params)`, for arrays that broadcast against each other.
    sample
        `sample(rng, **params)`, which returns one draw for each entry of the arrays.
    prior
        A proper prior for each parameter, by name. It also sets the parameter's range.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> rayleigh = mpd.CustomFamily(
    ...     logpdf=lambda x, scale: np.log(x / scale**2) - x**2 / (2 * scale**2),
    ...     sample=lambda rng, scale: rng.rayleigh(scale),
    ...     prior={"scale": mpd.priors.LogNormal(0, 1)},
    ... )
    >>> round(rayleigh.fit([1.1, 2.5, 3.0, 1.8], method="map").params["scale"], 1)
    1.4
    """

    _support = "finite numbers"
    _discrete = None

    def __init__(
        self,
        logpdf: Callable[..., ArrayLike],
        sample: Callable[..., ArrayLike],
        prior: Mapping[str, priors.Prior],
    ) -> None:
        if not isinstance(prior, Mapping) or not 1 <= len(prior) <= MAX_PARAMETERS:
            raise TypeError(
                f"prior must be a dict with the priors of 1 to {MAX_PARAMETERS} parameters"
            )
        if not (callable(logpdf) and callable(sample)):
            raise TypeError("logpdf and sample must be functions")
        self.logpdf, self.sample, self._parameters = logpdf, sample, tuple(prior)
        self._domains = ("real",) * len(prior)  # The priors set the ranges.
        super().__init__(prior)

    def _check_prior(self, prior: Any) -> Any:
        for name, own in prior.items():
            check_scalar_prior(own, name)
        return dict(prior)

    def _check_summaries(self, settings: Settings) -> None:
        raise TypeError(
            "CustomFamily has no sufficient statistics, so it needs the rows: fit them in one call"
        )

    def _log_densities(self, params: Floats, x: Floats) -> Floats:
        columns = params.reshape(-1, len(self._parameters)).T[:, :, None]
        with np.errstate(all="ignore"):
            logs = self.logpdf(x[None, :], **dict(zip(self._parameters, columns, strict=True)))
        return _flat(logs, (columns.shape[1], len(x)), "logpdf")

    def _draw(self, table: Floats, seed: int) -> Floats:
        columns = table.reshape(-1, len(self._parameters)).T.copy()
        with np.errstate(all="ignore"):
            params = dict(zip(self._parameters, columns, strict=True))
            draws = self.sample(np.random.default_rng(seed), **params)
        return _flat(draws, columns.shape[1:], "sample")

    def _build(self, settings: Settings = PLAIN) -> _core.Family:
        functions, sampling = (self._log_densities, self._draw), (settings.tol, settings.seed)
        each = [own._for_core() for own in self.prior.values()]
        return _core.Family.custom(functions, each, sampling)


def _flat(result: ArrayLike, shape: tuple[int, ...], function: str) -> Floats:
    values = np.asarray(result, dtype=np.float64)
    if values.shape != shape:
        raise ValueError(
            f"{function} must return its arguments' broadcast shape {shape}, not {values.shape}"
        )
    return values.ravel()
