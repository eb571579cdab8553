"""Prior distributions. Pass one as a family's `prior`, or a dict of them by parameter name."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np

__all__ = [
    "Beta",
    "Default",
    "Dirichlet",
    "Gamma",
    "Normal",
    "NormalGamma",
    "NormalInverseWishart",
    "Prior",
]


@dataclass(frozen=True)
class Prior:
    """The base of all priors."""

    _signed: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            values = np.asarray(getattr(self, field.name), dtype=float)
            lowest = -math.inf if field.name in self._signed else 0
            if not np.all((values > lowest) & (values < math.inf)):
                needs = "finite" if field.name in self._signed else "positive and finite"
                raise ValueError(f"the {field.name} of {self!r} must be {needs}")
            if values.ndim and field.type == "float":
                raise ValueError(f"the {field.name} of {self!r} must be one number")
            object.__setattr__(self, field.name, _frozen(values.tolist()))

    def _numbers(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))


def _frozen(values: Any) -> Any:
    return tuple(map(_frozen, values)) if isinstance(values, list) else values


@dataclass(frozen=True)
class Default(Prior):
    """The family's own default, the same as `prior=None`."""


@dataclass(frozen=True)
class Normal(Prior):
    """A normal distribution. On a vector, `mean` and `sd` are one number or one for each entry."""

    mean: Any
    sd: Any

    _signed = ("mean",)


@dataclass(frozen=True)
class Gamma(Prior):
    """A gamma distribution with the mean `shape / rate`."""

    shape: float
    rate: float


@dataclass(frozen=True)
class Beta(Prior):
    """A beta distribution with the mean `a / (a + b)`."""

    a: float
    b: float


@dataclass(frozen=True)
class Dirichlet(Prior):
    """A Dirichlet distribution: one `alpha` for all categories, or one for each in their order."""

    alpha: Any


@dataclass(frozen=True)
class NormalGamma(Prior):
    """The precision 1/sd² is Gamma(shape, rate), and the mean is Normal(mean, sd²/count)."""

    mean: float
    count: float
    shape: float
    rate: float

    _signed = ("mean",)


@dataclass(frozen=True)
class NormalInverseWishart(Prior):
    """The covariance is InverseWishart(df, scale), and the mean is Normal(mean, cov/count)."""

    mean: Any
    count: float
    df: float
    scale: Any

    _signed = ("mean", "scale")

    def __post_init__(self) -> None:
        super().__post_init__()
        scale, size = np.asarray(self.scale), np.size(self.mean)
        if np.ndim(self.mean) != 1 or scale.shape != (size, size):
            raise ValueError("mean must be a vector, and scale a square matrix of its size")
        if not np.allclose(scale, scale.T, rtol=1e-10, atol=0) or np.linalg.eigvalsh(scale)[0] <= 0:
            raise ValueError("scale must be symmetric and positive definite")
        if self.df <= size - 1:
            raise ValueError(f"df must exceed {size - 1}, one less than the number of components")
