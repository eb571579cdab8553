"""Families that users define by functions of their own."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpdfit import _core, priors
from mpdfit._types import Floats
from mpdfit.families.base import Family
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.scalar import each_entry
from mpdfit.results.fit import Fit
from mpdfit.results.spec import PLAIN, Settings, Spec

MAX_VALUES = 10**6
MAX_PARAMETERS = 20


class ExponentialFamily(NaturalFamily):
    """The maximum-entropy family ψ(x)·exp(-θ·s(x))/Z(θ), with the vector `theta`.

    Z is integrated numerically, and the posterior is sampled to within `tol`.

    Args:
        statistics: s, which maps an array of n values to an n-by-d array.
        support: A tuple `(low, high)`, whose ends may be infinite, or an array of the values.
        base_measure: ψ, which maps an array of values to as many weights. By default it is 1.
        prior: By default Jeffreys's. Or a `priors.Conjugate`, or one prior for all entries of
            θ, or a list with one for each.
    """

    _parameters = ("theta",)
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
        if self._is_interval and not (values.shape == (2,) and values[0] < values[1]):
            raise ValueError(
                f"a tuple for support must be (low, high), not {support!r}; list a set of values"
            )
        if not self._is_interval and not (
            values.ndim == 1 and 2 <= len(values) <= MAX_VALUES and np.isfinite(values).all()
        ):
            raise ValueError(f"a set for support must be 2 to {MAX_VALUES:,} finite numbers")
        self._discrete = not self._is_interval
        self._values: list[float] = np.unique(values).tolist()
        where = f"from {values[0]:g} to {values[1]:g}" if self._is_interval else "its listed values"
        self._support = f"{where}, where the statistics are finite and the base measure is positive"
        low, high = np.clip(
            self._values[:2], min(-1, self._values[1] - 1), max(1, self._values[0] + 1)
        )
        probe = np.linspace(low, high, 5)[1:-1] if self._is_interval else np.resize(self._values, 3)
        self._probe, self._size = probe, self._statistics_at(probe).shape[1]
        super().__init__(prior)
        self._build()  # Redundant statistics are refused at once.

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
        if isinstance(prior, priors.Conjugate):
            if np.size(prior.moments) != self._size:
                raise ValueError(
                    f"there are {self._size} statistics, but {prior!r} has other moments"
                )
        elif prior is not None:
            for own in each_entry(prior, self._size, "theta"):
                check_proper(own, "theta")
        return prior

    def _labels(self) -> dict[str, tuple[list[Any], ...]]:
        return {"theta": (list(range(self._size)),)}

    def _adopt(self, other: Spec) -> Self:
        family = super()._adopt(other)
        assert isinstance(other, ExponentialFamily)
        probe = np.array(self._probe)
        if self._values != other._values or not np.array_equal(
            self._tabulate(probe), other._tabulate(probe), equal_nan=True
        ):
            raise ValueError("this summary is of other statistics, or of another support")
        return family

    def _ranks(self) -> dict[str, int]:
        return {"theta": 1}

    def _bind_draws(self, values: dict[str, NDArray[Any]]) -> Self:
        if values["theta"].shape[-1] != self._size:
            raise ValueError(f"each draw of 'theta' must have {self._size} entries")
        return self

    def _build(self, settings: Settings | None = None) -> _core.Family:
        settings, prior = settings or PLAIN, self.prior
        form: tuple[list[Any], float, list[float]] = ([], 0, [])
        if isinstance(prior, priors.Conjugate):
            form = ([], prior.count, np.ravel(prior.moments).tolist())
        elif prior is not None:
            form = ([own._for_core() for own in each_entry(prior, self._size, "theta")], 0, [])
        support = (self._is_interval, self._values)
        return _core.Family.maximum_entropy(
            self._tabulate, self._size, support, form, (settings.tol, settings.seed)
        )

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        raise ValueError("SciPy has no such distribution: use the fit's own logpdf, cdf and ppf")


class CustomFamily(Family):
    """Any family of one number, given by its log density and its sampler.

    The posterior is sampled by tempered SMC, and the estimate maximises the likelihood of draws
    from the predictive, as many as `tol` needs. `cdf`, `sf` and `ppf` are those of 262,144 draws.

    Args:
        logpdf: `logpdf(x, **params)`, for arrays that broadcast against each other.
        sample: `sample(rng, **params)`, which returns one draw for each entry of the arrays.
        prior: A proper prior for each parameter, by name. It also sets the parameter's range.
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
        super().__init__(prior)

    def _check_prior(self, prior: Any) -> Any:
        for name, own in prior.items():
            check_proper(own, name)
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

    def _draw(self, params: Floats, seed: int) -> Floats:
        columns = params.reshape(-1, len(self._parameters)).T.copy()
        with np.errstate(all="ignore"):
            draws = self.sample(
                np.random.default_rng(seed), **dict(zip(self._parameters, columns, strict=True))
            )
        return _flat(draws, columns.shape[1:], "sample")

    def _build(self, settings: Settings | None = None) -> _core.Family:
        settings, each = settings or PLAIN, [own._for_core() for own in self.prior.values()]
        return _core.Family.custom(
            (self._log_densities, self._draw), each, (settings.tol, settings.seed)
        )

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        raise ValueError("SciPy has no such distribution: use the fit's own logpdf, cdf and ppf")


def check_proper(prior: Any, subject: str) -> None:
    is_scalar = isinstance(prior, priors.Uniform) or (
        isinstance(prior, priors.Prior) and prior._domains
    )
    if not is_scalar or any(map(np.ndim, prior._numbers())):
        raise TypeError(
            f"the prior of {subject} must be a distribution of one number, not {prior!r}"
        )


def _flat(result: ArrayLike, shape: tuple[int, ...], function: str) -> Floats:
    values = np.asarray(result, dtype=np.float64)
    if values.shape != shape:
        raise ValueError(
            f"{function} must return its arguments' broadcast shape {shape}, not {values.shape}"
        )
    return values.ravel()
