"""Losses of a linear predictor f = intercept + X·coefficients."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._control import Control
from mpdfit._input.source import Source
from mpdfit.families.base import Family
from mpdfit.families.categorical import Categorical
from mpdfit.gibbs.inputs import (
    Floats,
    complete_rows,
    read_normal_prior,
    read_predictors,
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

    def _bind(
        self, data: tuple[Any, ...], weights: Any, prior: Any, intercept: bool, control: Control
    ) -> tuple[_core.Gibbs, Layout]:
        if len(data) not in (1, 2):
            raise TypeError(f"{self!r} is fitted to X and y, or to y alone for just an intercept")
        if prior is not None and not isinstance(prior, priors.Normal):
            raise TypeError(f"the prior of {self!r} must be None or a priors.Normal, not {prior!r}")
        classes, y = read_signs(data[-1]) if self._classifies else (None, data[-1])
        y = read_vector(y, "y", None)
        x, columns = read_predictors(data[0]) if len(data) == 2 else (np.empty((len(y), 0)), None)
        if len(x) != len(y):
            raise ValueError(f"X has {len(x)} rows, but y has {len(y)}")
        rows, missing = complete_rows(x, y, read_weights(weights, len(y)))
        names = ["intercept"] * intercept + list(
            map(str, columns or (f"x{j}" for j in range(x.shape[1])))
        )
        normals = None if prior is None else read_normal_prior(prior, len(names))
        core = _core.Gibbs.linear(
            (self._name, (*astuple(self), 0.0)[0]), rows, intercept, normals, control
        )
        n = len(rows[1]) if rows[2] is None else float(rows[2].sum())
        return core, Layout(
            names, n, missing, intercept=intercept, columns=columns, classes=classes
        )


def read_signs(labels: Any) -> tuple[NDArray[Any], Floats]:
    family, codes = Categorical()._bind(Source(None), labels, {})
    classes = family.categories
    assert classes is not None
    if len(classes) != 2:
        raise ValueError(f"y must have two labels, but has {len(classes)}: {classes[:5].tolist()}")
    return classes, 2.0 * codes - 1.0


@dataclass(frozen=True)
class Squared(LinearLoss):
    """(y - f)², for the mean."""

    _name = "squared"


@dataclass(frozen=True)
class Pinball(LinearLoss):
    """tau·(y - f) where y lies above f and (1 - tau)·(f - y) below, for the `tau` quantile."""

    tau: float = 0.5

    _name = "pinball"

    def __post_init__(self) -> None:
        if not 0 < self.tau < 1:
            raise ValueError(f"tau must lie between 0 and 1, not {self.tau}")


@dataclass(frozen=True)
class Huber(LinearLoss):
    """(y - f)²/2 within `delta` of y, and linear beyond. `delta` has the units of y."""

    delta: float

    _name = "huber"

    def __post_init__(self) -> None:
        if not 0 < self.delta < math.inf:
            raise ValueError(f"delta must be positive and finite, not {self.delta}")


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
