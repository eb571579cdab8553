"""Prior distributions. Pass one as a family's `prior`, or a dict of them by parameter name."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import Field, dataclass, fields
from typing import Any, Literal, get_origin

import numpy as np
from numpy.typing import ArrayLike

from mpdfit._later import Later
from mpdfit._types import FilePath, Floats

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

# Fields of these types must lie above zero.
type Positive = float
type Positives = ArrayLike


@dataclass(frozen=True)
class Prior:
    """The base of all priors, which are immutable values that compare equal by their fields.

    Examples
    --------
    >>> from mpdfit import priors
    >>> prior = priors.Gamma(2, 1)
    >>> isinstance(prior, priors.Prior), prior == priors.Gamma(shape=2.0, rate=1.0)
    (True, True)
    """

    def __post_init__(self) -> None:
        """Checks each field against its annotation, and stores it as floats or tuples."""
        for field in self._public_fields():
            value, subject = getattr(self, field.name), f"the {field.name} of {type(self).__name__}"
            if isinstance(value, Later):
                continue
            if get_origin(field.type) is tuple:
                object.__setattr__(self, field.name, tuple(value))
                continue
            values, is_positive = np.asarray(value, float), field.type in (Positive, Positives)
            if not ((values > (0 if is_positive else -math.inf)) & (values < math.inf)).all():
                needs = "positive and finite" if is_positive else "finite"
                raise ValueError(f"{subject} must be {needs}, not {values}")
            if values.ndim and field.type in (float, Positive):
                raise ValueError(f"{subject} must be one number")
            object.__setattr__(self, field.name, _frozen(values.tolist()))

    def save(self, path: FilePath) -> None:
        """Write the prior to a file that `mpdfit.load` reads."""
        from mpdfit._storage.file import write

        arrays: dict[str, Any] = {}
        write(path, {"kind": "prior"} | self._stored(arrays), arrays)

    def _stored(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """The manifest's entries. What fits an array is added to `arrays`."""
        from mpdfit._storage.values import encode

        return {"prior": encode(self, BY_NAME)}

    def _public_fields(self) -> list[Field[Any]]:
        return [field for field in fields(self) if not field.name.startswith("_")]

    def _numbers(self) -> tuple[Any, ...]:
        return tuple(getattr(self, field.name) for field in self._public_fields())

    def _for_core(self) -> tuple[str, tuple[Any, ...]]:
        return type(self).__name__, self._numbers()


def _frozen(values: Any) -> Any:
    return tuple(map(_frozen, values)) if isinstance(values, list) else values


@dataclass(frozen=True)
class Default(Prior):
    """The family's own default, the same as `prior=None`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> mpd.Normal().fit([9.1, 10.4, 9.8, 11.2]).prior
    Default()
    """


@dataclass(frozen=True)
class Normal(Prior):
    """A normal distribution. On a vector, `mean` and `sd` are one number or one for each entry.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> fit = mpd.Normal(priors.Normal(0, 1), sd=1).fit([3.0])
    >>> round(fit.params["mean"], 2)
    1.5
    """

    mean: ArrayLike
    sd: Positives

    def __post_init__(self) -> None:
        super().__post_init__()
        shapes = {np.shape(self.mean), np.shape(self.sd)} - {()}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise ValueError(f"the mean and sd of {self!r} must be numbers, or lists of one length")


@dataclass(frozen=True)
class HalfNormal(Prior):
    """The size of a normal number with mean 0.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> fit = mpd.Normal({"sd": priors.HalfNormal(1)}).fit([9.1, 10.4])
    >>> round(fit.params["sd"], 1)
    1.4
    """

    sd: Positive


@dataclass(frozen=True)
class LogNormal(Prior):
    """The parameter's logarithm is Normal(mu, sigma).

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> fit = mpd.Gamma({"shape": priors.LogNormal(1, 0.5)}).fit([0.8, 1.9, 2.4, 3.1])
    >>> round(fit.params["shape"], 1)
    2.6
    """

    mu: float
    sigma: Positive


@dataclass(frozen=True)
class Gamma(Prior):
    """A gamma distribution with the mean `shape / rate`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> mpd.Poisson(priors.Gamma(2, 1)).fit([0, 3, 1]).params
    {'rate': 1.5}
    """

    shape: Positive
    rate: Positive


@dataclass(frozen=True)
class InverseGamma(Prior):
    """The parameter's inverse is Gamma(shape, rate=scale).

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> fit = mpd.Laplace({"scale": priors.InverseGamma(5, 4)}).fit([9.1, 10.4])
    >>> round(fit.params["scale"], 1)
    1.2
    """

    shape: Positive
    scale: Positive


@dataclass(frozen=True)
class Uniform(Prior):
    """A flat distribution between two ends, for the parameters of a family of your own.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> normal = mpd.CustomFamily(
    ...     logpdf=lambda x, mean: -((x - mean) ** 2) / 2,
    ...     sample=lambda rng, mean: rng.normal(mean),
    ...     prior={"mean": priors.Uniform(0, 10)},
    ... )
    >>> round(normal.fit([3.0, 5.0], method="map").params["mean"], 1)
    4.0
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low >= self.high:
            raise ValueError(f"the low of {self!r} must lie below its high")


@dataclass(frozen=True)
class VonMises(Prior):
    """A von Mises distribution, for a direction.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> fit = mpd.VonMises(priors.VonMises(0, 2), kappa=2).fit([1.0])
    >>> round(fit.params["mu"], 2)
    0.5
    """

    mu: float
    kappa: Positive


@dataclass(frozen=True)
class Beta(Prior):
    """A beta distribution with the mean `a / (a + b)`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> mpd.Bernoulli(priors.Beta(2, 5)).fit([1, 0, 0]).params
    {'p': 0.3}
    """

    a: Positive
    b: Positive


@dataclass(frozen=True)
class Dirichlet(Prior):
    """A Dirichlet distribution: one `alpha` for all categories, or one for each in their order.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> mpd.Categorical(["a", "b"], priors.Dirichlet([1, 3])).fit(["a"]).params
    {'p': array([0.4, 0.6])}
    """

    alpha: Positives


@dataclass(frozen=True)
class NormalGamma(Prior):
    """The precision 1/sd² is Gamma(shape, rate), and the mean is Normal(mean, sd²/count).

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> fit = mpd.Normal(priors.NormalGamma(mean=0, count=1, shape=2, rate=2)).fit([3.0])
    >>> round(fit.params["mean"], 2)
    1.5
    """

    mean: float
    count: Positive
    shape: Positive
    rate: Positive


@dataclass(frozen=True)
class NormalInverseWishart(Prior):
    """The covariance is InverseWishart(df, scale), and the mean is Normal(mean, cov/count).

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> prior = priors.NormalInverseWishart(mean=[0, 0], count=1, df=4, scale=np.eye(2))
    >>> mpd.MultivariateNormal(prior).fit([[1, 3]]).params["mean"].round(2)
    array([0.5, 1.5])
    """

    mean: ArrayLike
    count: Positive
    df: Positive
    scale: ArrayLike

    def __post_init__(self) -> None:
        super().__post_init__()
        if np.shape(self.mean) != np.shape(InverseWishart(self.df, self.scale).scale)[:1]:
            raise ValueError("mean must be a vector with one entry for each row of scale")


@dataclass(frozen=True)
class InverseWishart(Prior):
    """A distribution of d-by-d covariance matrices, with the mean `scale / (df - d - 1)`.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> family = mpd.MultivariateNormal({"cov": priors.InverseWishart(5, np.eye(2))})
    >>> family.fit([[1, 3], [3, 5]]).params["cov"].round(2).tolist()
    [[1.5, 1.0], [1.0, 1.5]]
    """

    df: Positive
    scale: ArrayLike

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

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> prior = priors.Conjugate(count=2, moments=[3.5])  # as if two throws had been average
    >>> die = mpd.ExponentialFamily(lambda x: x, support=[1, 2, 3, 4, 5, 6], prior=prior)
    >>> theta = die.fit([6, 6, 5], method="map").params["theta"]
    >>> die.moments(theta).round(1)
    array([4.8])
    """

    count: Positive
    moments: ArrayLike


@dataclass(frozen=True)
class Learned(Prior):
    """The base of the priors that `prior="learn"` gives.

    Under one of them, a key that was not in a fit gets the estimate of a group with no data.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> fit = mpd.Poisson("learn").fit([0, 2, 5, 3, 9, 7], by=list("aabbcc"))
    >>> isinstance(fit.prior, priors.Learned), fit["new"].ok
    (True, True)
    """


@dataclass(frozen=True, repr=False)
class JointNormal(Learned):
    """A correlated normal distribution of the parameters, on the scales that `parameters` names.

    It is what the families of one number and `Dirichlet` learn. For the former it has a heavy tail,
    so that a group which lies more than about four standard deviations out is left to its own rows.

    Parameters
    ----------
    parameters
        Their names, with `"log "` before a positive one and `"logit "` before a probability.
    mean, sd
        One for each parameter.
    correlation
        The matrix of their correlations.
    row_weight
        What one row is worth: the power of the likelihood in the posterior.
    calibration
        The numbers of the curves behind `Fit.calibrated`, if it was learned from rows.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> from mpdfit import priors
    >>> prior = priors.JointNormal(("log shape", "log scale"), [1, 4], [0.3, 1], np.eye(2))
    >>> round(mpd.Weibull(prior).fit([35.0]).params["shape"], 1)
    1.6
    """

    parameters: tuple[str, ...]
    mean: ArrayLike
    sd: Positives
    correlation: ArrayLike
    row_weight: Positive = 1.0
    calibration: ArrayLike = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        size, correlation = len(self.parameters), np.asarray(self.correlation)
        vectors_fit = np.shape(self.mean) == np.shape(self.sd) == (size,)
        if not vectors_fit or correlation.shape != (size, size):
            raise ValueError(f"mean, sd and correlation must be those of {size} parameters")
        if not np.allclose(np.diag(InverseWishart(size, correlation).scale), 1):
            raise ValueError("correlation must have ones on its diagonal")

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels that the groups share. Only a `StructuredPrior` has any."""
        return ()

    @property
    def cov(self) -> Floats:
        """The covariance matrix."""
        sd = np.asarray(self.sd)
        return np.asarray(np.outer(sd, sd) * np.asarray(self.correlation), np.float64)

    def __repr__(self) -> str:
        rows = zip(self.parameters, np.ravel(self.mean), np.ravel(self.sd), strict=True)
        parts = [f"{name} = {mean:.4g} ± {sd:.3g}" for name, mean, sd in rows]
        if len(parts) == 2:
            parts.append(f"correlation {np.asarray(self.correlation)[0, 1]:.3g}")
        if self.row_weight != 1:
            parts.append(f"row weight {self.row_weight:.3g}")
        return f"JointNormal({', '.join(parts)})"

    def _joint(self) -> tuple[Any, Any, list[float]]:
        return self.mean, self.sd, np.ravel(self.correlation).tolist()

    def _with_table(self, table: Floats) -> Any:
        """For the core, with each group's own prior or none."""
        return self._joint(), table.ravel(), None


@dataclass(frozen=True)
class LearnedDirichlet(Dirichlet, Learned):
    """What `Categorical` learns: one `alpha` for each of `categories`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Categorical(prior="learn").fit(list("xxxyxyyyx"), by=list("aaabbbccc"))
    >>> type(fit.prior).__name__, fit.prior.categories
    ('LearnedDirichlet', ('x', 'y'))
    """

    categories: tuple[Hashable, ...]


@dataclass(frozen=True)
class LearnedNormalInverseWishart(NormalInverseWishart, Learned):
    """What `MultivariateNormal` learns.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> x = np.random.default_rng(0).normal(size=(5, 8, 2))
    >>> prior = mpd.MultivariateNormal("learn").fit(x, axis=1).prior
    >>> type(prior).__name__, len(prior.mean)
    ('LearnedNormalInverseWishart', 2)
    """


# As files name them.
BY_NAME: dict[str, type[Prior]] = {name: globals()[name] for name in __all__}

# What a family takes: a prior, one for each entry of a vector, or those by parameter name.
type PriorLike = (
    Prior | Sequence[Prior] | Mapping[str, Prior | Sequence[Prior] | None] | Literal["learn"] | None
)
