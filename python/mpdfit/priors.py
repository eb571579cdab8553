"""Prior distributions. Pass one as a family's `prior`, or a dict of them by parameter name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np

from mpdfit._types import FilePath

__all__ = [
    "Beta",
    "Conjugate",
    "Default",
    "Dirichlet",
    "Gamma",
    "HalfNormal",
    "InverseGamma",
    "InverseWishart",
    "JointNormal",
    "Learned",
    "LearnedDirichlet",
    "LearnedNormalInverseWishart",
    "LogNormal",
    "Normal",
    "NormalGamma",
    "NormalInverseWishart",
    "Prior",
    "Uniform",
    "VonMises",
]


@dataclass(frozen=True)
class Prior:
    """The base of all priors."""

    _signed: ClassVar[tuple[str, ...]] = ()
    # The kinds of single parameter that it suits.
    _domains: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.name in ("parameters", "categories"):
                object.__setattr__(self, field.name, tuple(getattr(self, field.name)))
                continue
            values = np.asarray(getattr(self, field.name), dtype=float)
            lowest = -math.inf if field.name in self._signed else 0
            if not np.all((values > lowest) & (values < math.inf)):
                needs = "finite" if field.name in self._signed else "positive and finite"
                raise ValueError(
                    f"the {field.name} of {type(self).__name__} must be {needs}, not {values}"
                )
            if values.ndim and field.type is float:
                raise ValueError(f"the {field.name} of {type(self).__name__} must be one number")
            object.__setattr__(self, field.name, _frozen(values.tolist()))

    def save(self, path: FilePath) -> None:
        """Write the prior to a file that `mpdfit.load` reads."""
        from mpdfit._storage import file, values

        file.write(path, {"kind": "prior", "prior": values.encode(self)}, {})

    def _numbers(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in fields(self))

    def _for_core(self) -> tuple[str, tuple[Any, ...]]:
        return type(self).__name__, self._numbers()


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
    _domains = ("real", "angle", "positive", "unit")

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = {np.shape(self.mean), np.shape(self.sd)} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError(f"the mean and sd of {self!r} must be numbers, or lists of one length")


@dataclass(frozen=True)
class HalfNormal(Prior):
    """The size of a normal number with mean 0."""

    sd: float

    _domains = ("positive", "unit")


@dataclass(frozen=True)
class LogNormal(Prior):
    """The parameter's logarithm is Normal(mu, sigma)."""

    mu: float
    sigma: float

    _signed = ("mu",)
    _domains = ("positive", "unit")


@dataclass(frozen=True)
class Gamma(Prior):
    """A gamma distribution with the mean `shape / rate`."""

    shape: float
    rate: float

    _domains = ("positive", "unit")


@dataclass(frozen=True)
class InverseGamma(Prior):
    """The parameter's inverse is Gamma(shape, rate=scale)."""

    shape: float
    scale: float

    _domains = ("positive",)


@dataclass(frozen=True)
class Uniform(Prior):
    """A flat distribution between two ends, for the parameters of a family of your own."""

    low: float
    high: float

    _signed = ("low", "high")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low >= self.high:
            raise ValueError(f"the low of {self!r} must lie below its high")


@dataclass(frozen=True)
class VonMises(Prior):
    """A von Mises distribution, for a direction."""

    mu: float
    kappa: float

    _signed = ("mu",)
    _domains = ("angle",)


@dataclass(frozen=True)
class Beta(Prior):
    """A beta distribution with the mean `a / (a + b)`."""

    a: float
    b: float

    _domains = ("unit",)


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
        if np.shape(self.mean) != np.shape(InverseWishart(self.df, self.scale).scale)[:1]:
            raise ValueError("mean must be a vector with one entry for each row of scale")


@dataclass(frozen=True)
class InverseWishart(Prior):
    """A distribution of d-by-d covariance matrices, with the mean `scale / (df - d - 1)`."""

    df: float
    scale: Any

    _signed = ("scale",)

    def __post_init__(self) -> None:
        super().__post_init__()
        scale = np.asarray(self.scale)
        if scale.ndim != 2 or scale.shape != scale.T.shape:
            raise ValueError("scale must be a square matrix")
        if not np.allclose(scale, scale.T, rtol=1e-10, atol=0) or np.linalg.eigvalsh(scale)[0] <= 0:
            raise ValueError("scale must be symmetric and positive definite")
        if self.df <= len(scale) - 1:
            raise ValueError(f"df must exceed {len(scale) - 1}, one less than the size of scale")


@dataclass(frozen=True)
class Conjugate(Prior):
    """For an `ExponentialFamily`: as if `count` rows with these mean statistics had been seen.

    The density of θ is exp(-count·(θ·moments + log Z(θ))).
    """

    count: float
    moments: Any

    _signed = ("moments",)


@dataclass(frozen=True)
class Learned(Prior):
    """The base of the priors that `prior="learn"` gives.

    Under one of them, a key that was not in a fit gets the estimate of a group with no data.
    """


@dataclass(frozen=True, repr=False)
class JointNormal(Learned):
    """A correlated normal distribution of the parameters, on the scales that `parameters` names.

    A group whose data contradict it by six standard deviations gets it moved to its own level.
    """

    parameters: tuple[str, ...]
    mean: Any
    sd: Any
    correlation: Any

    _signed = ("mean", "correlation")

    def __post_init__(self) -> None:
        super().__post_init__()
        size, correlation = len(self.parameters), np.asarray(self.correlation)
        if (np.shape(self.mean), np.shape(self.sd), correlation.shape) != (
            (size,),
            (size,),
            (size, size),
        ):
            raise ValueError(f"mean, sd and correlation must be those of {size} parameters")
        if not np.allclose(np.diag(InverseWishart(size, correlation).scale), 1):
            raise ValueError("correlation must have ones on its diagonal")

    @property
    def cov(self) -> Any:
        """The covariance matrix."""
        return np.outer(self.sd, self.sd) * self.correlation

    def __repr__(self) -> str:
        parts = [
            f"{name} = {mean:.4g} ± {sd:.3g}"
            for name, mean, sd in zip(self.parameters, self.mean, self.sd, strict=True)
        ]
        if len(parts) == 2:
            parts.append(f"correlation {self.correlation[0][1]:.3g}")
        return f"JointNormal({', '.join(parts)})"

    def _joint(self) -> tuple[Any, Any, list[float]]:
        return self.mean, self.sd, np.ravel(self.correlation).tolist()


@dataclass(frozen=True)
class LearnedDirichlet(Dirichlet, Learned):
    """What `Categorical` learns: one `alpha` for each of `categories`."""

    categories: tuple[Any, ...]


@dataclass(frozen=True)
class LearnedNormalInverseWishart(NormalInverseWishart, Learned):
    """What `MultivariateNormal` learns."""


# What a family takes: a prior, one for each entry of a vector, or those by parameter name.
type PriorLike = (
    Prior | Sequence[Prior] | Mapping[str, Prior | Sequence[Prior] | None] | Literal["learn"] | None
)
