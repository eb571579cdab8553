"""The families with a `loc` and a `scale`. Their default prior is 1/scale."""

import numbers
from typing import Any

from mpdfit.families.scalar import CENSORING, ScalarFamily
from mpdfit.results.fit import Fit

MAX_DF = 1e6


class LocatedFamily(ScalarFamily):
    _parameters = ("loc", "scale")
    _domains = ("real", "positive")
    _support = "finite numbers"
    _needs = "at least 3 uncensored values"
    _extras = CENSORING


class Gumbel(LocatedFamily):
    """The distribution of a maximum, with `loc` and `scale`. The default prior is 1/scale.

    Unless the scale is known, the posterior is trimmed to its 99% region before it is projected,
    since no estimate exists otherwise.
    """

    _trimmed_for = "scale"

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.gumbel_r(**fit.params)


class Logistic(LocatedFamily):
    """The logistic distribution, with `loc` and `scale`. The default prior is 1/scale."""

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.logistic(**fit.params)


class Laplace(LocatedFamily):
    """The double exponential distribution, with `loc` and `scale`. The default prior is 1/scale."""

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.laplace(**fit.params)


class StudentT(LocatedFamily):
    """Student's t with a fixed `df`, and `loc` and `scale`. The default prior is 1/scale."""

    def __init__(self, df: float = 4, prior: Any = None, **known: float) -> None:
        if not (isinstance(df, numbers.Real) and 0.5 <= df <= MAX_DF):
            raise ValueError(
                f"df must be from 0.5 to {MAX_DF:g}, not {df!r}; beyond that, use Normal"
            )
        self.df: float = float(df)
        super().__init__(prior, **known)

    def _constants(self) -> dict[str, Any]:
        return {"df": self.df} | super()._constants()

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"df": self.df}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.df = float(state["df"])

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.t(self.df, **fit.params)
