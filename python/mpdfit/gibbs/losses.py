"""Losses of a linear predictor f = intercept + X·coefficients."""

import math
import numbers
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._control import Control
from mpdfit._types import Floats
from mpdfit.families.base import Family
from mpdfit.gibbs.inputs import (
    LARGEST,
    check_positive,
    complete_rows,
    name_coefficients,
    read_normal_prior,
    read_predictors,
    read_two_labels,
    read_vector,
    read_weights,
)


@dataclass(frozen=True)
class Layout:
    """What the entries of θ mean, and the rows behind them."""

    names: list[str]
    n: float
    n_missing: int = 0
    # The shape of each variable of a DataTree, if θ is not just one.
    variables: dict[str, tuple[int, ...]] = field(default_factory=dict)
    family: Family | None = None
    # The rest is for linear predictors.
    intercept: bool | None = None
    columns: list[Any] | None = None
    classes: NDArray[Any] | None = None
    # x, y and the weights, from which `distill` and `decide` take future rows and their noise.
    rows: tuple[Floats, Floats, Floats | None] | None = None
    # Whether the linear predictor is the log odds of the second class.
    log_odds: bool = False


class BaseLoss(ABC):
    """What `Model` needs of a loss."""

    @abstractmethod
    def _bind(
        self, data: tuple[Any, ...], weights: Any, prior: Any, intercept: bool, control: Control
    ) -> tuple[_core.Gibbs, Layout]: ...


@dataclass(frozen=True)
class LinearLoss(BaseLoss):
    _name: ClassVar[str]
    _classifies: ClassVar[bool] = False
    # A robust loss takes any finite fill value. The core refuses one that the fit comes near.
    _y_limit: ClassVar[float] = LARGEST

    def _bind(
        self, data: tuple[Any, ...], weights: Any, prior: Any, intercept: bool, control: Control
    ) -> tuple[_core.Gibbs, Layout]:
        if len(data) not in (1, 2):
            raise TypeError(f"{self!r} is fitted to X and y, or to y alone for just an intercept")
        if prior is not None and not isinstance(prior, priors.Normal):
            raise TypeError(f"the prior of {self!r} must be None or a priors.Normal, not {prior!r}")
        classes, y = read_two_labels(data[-1]) if self._classifies else (None, data[-1])
        y = read_vector(y if classes is None else 2 * y - 1, "y", None)
        x, columns = read_predictors(data[0]) if len(data) == 2 else (np.empty((len(y), 0)), None)
        if len(x) != len(y):
            raise ValueError(f"X has {len(x)} rows, but y has {len(y)}")
        rows, missing = complete_rows(x, y, read_weights(weights, len(y)), y_limit=self._y_limit)
        names = name_coefficients(columns, x.shape[1], intercept)
        normals = None if prior is None else read_normal_prior(prior, len(names))
        core = _core.Gibbs.linear(
            (self._name, (*astuple(self), 0.0)[0]), rows, intercept, normals, control
        )
        x, y, counts = rows
        return core, Layout(
            names,
            len(y) if counts is None else float(counts.sum()),
            missing,
            intercept=intercept,
            columns=columns,
            classes=classes,
            rows=(x.copy(), y.copy(), None if counts is None else counts.copy()),
            log_odds=isinstance(self, Logistic),
        )


@dataclass(frozen=True)
class Squared(LinearLoss):
    """(y - f)², for the mean."""

    _name = "squared"


@dataclass(frozen=True)
class Pinball(LinearLoss):
    """tau·(y - f) where y lies above f and (1 - tau)·(f - y) below, for the `tau` quantile."""

    tau: float = 0.5

    _name = "pinball"
    _y_limit = math.inf

    def __post_init__(self) -> None:
        if not (isinstance(self.tau, numbers.Real) and 0 < self.tau < 1):
            raise ValueError(f"tau must be one number between 0 and 1, not {self.tau!r}")


@dataclass(frozen=True)
class Huber(LinearLoss):
    """(y - f)²/2 within `delta` of y, and linear beyond. `delta` has the units of y."""

    delta: float

    _name = "huber"
    _y_limit = math.inf

    def __post_init__(self) -> None:
        check_positive(self.delta, "delta")


@dataclass(frozen=True)
class Hinge(LinearLoss):
    """max(0, 1 - s·f), where s is 1 for the larger of the two labels and -1 for the other."""

    _name = "hinge"
    _classifies = True


@dataclass(frozen=True)
class Logistic(LinearLoss):
    """log(1 + exp(-s·f)), where s is 1 for the larger of the two labels and -1 for the other."""

    _name = "logistic"
    _classifies = True


@dataclass(frozen=True)
class ZeroOne(LinearLoss):
    """1 unless f is positive for the larger of the two labels, or negative for the other.

    Only the direction of θ is learned: its length is left to the prior.
    """

    _name = "zero_one"
    _classifies = True
