"""Losses of a linear predictor f = intercept + X·coefficients."""

import copy
import numbers
from abc import ABC, abstractmethod
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

import numpy as np

from mpdfit import _core, priors
from mpdfit._control import Control, check_positive
from mpdfit._input.classes import read_two_labels
from mpdfit._input.matrices import complete_rows, name_coefficients, read_predictors, read_vector
from mpdfit._types import Floats, Labels
from mpdfit.families.base import Family
from mpdfit.families.parameters import read_normal_prior


@dataclass(frozen=True)
class Layout:
    """What the entries of θ mean, and the rows behind them."""

    names: list[str]
    n: float
    n_missing: int = 0
    # The family whose parameters they are, if any.
    family: Family | None = None
    # The rest is for linear predictors.
    intercept: bool | None = None
    columns: list[Any] | None = None
    classes: Labels | None = None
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
    # A robust loss takes any finite fill value in y. The core refuses one that the fit comes near.
    _robust: ClassVar[bool] = False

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
        rows, missing = complete_rows(x, y, weights, any_y=self._robust)
        names = name_coefficients(columns, x.shape[1], intercept)
        normals = None if prior is None else read_normal_prior(prior, len(names))
        # The core takes a loss as its name and its one setting, if it has any.
        loss = self._name, (*astuple(self), 0.0)[0]
        core = _core.Gibbs.linear(loss, rows, intercept, normals, control)
        n = len(rows[1]) if rows[2] is None else float(rows[2].sum())
        kept, log_odds = copy.deepcopy(rows), isinstance(self, Logistic)
        return core, Layout(names, n, missing, None, intercept, columns, classes, kept, log_odds)


@dataclass(frozen=True)
class Squared(LinearLoss):
    """(y - f)², for the mean of y. Here and in the other losses, f is the linear predictor.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> gibbs.Model(gibbs.Squared()).fit([1, 2, 3, 4, 40], rate=1).mean.round(1)
    array([10.])
    """

    _name = "squared"


@dataclass(frozen=True)
class Pinball(LinearLoss):
    """tau·(y - f) where y lies above f and (1 - tau)·(f - y) below, for the `tau` quantile.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> gibbs.Model(gibbs.Pinball(0.9)).fit(range(101), rate=1).mean.round()
    array([90.])
    """

    tau: float = 0.5

    _name = "pinball"
    _robust = True

    def __post_init__(self) -> None:
        if not (isinstance(self.tau, numbers.Real) and 0 < self.tau < 1):
            raise ValueError(f"tau must be one number between 0 and 1, not {self.tau!r}")


@dataclass(frozen=True)
class Huber(LinearLoss):
    """(y - f)²/2 within `delta` of y, and linear beyond. `delta` has the units of y.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> gibbs.Model(gibbs.Huber(1)).fit([1, 2, 3, 4, 40], rate=10).mean.round()
    array([3.])
    """

    delta: float

    _name = "huber"
    _robust = True

    def __post_init__(self) -> None:
        check_positive(self.delta, "delta")


@dataclass(frozen=True)
class Hinge(LinearLoss):
    """max(0, 1 - s·f), where s is 1 for the larger of the two labels and -1 for the other.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> model = gibbs.Model(gibbs.Hinge())
    >>> model.fit(range(6), list("aababb"), rate=1, method="rounds").predict([0, 5]).tolist()
    ['a', 'b']
    """

    _name = "hinge"
    _classifies = True


@dataclass(frozen=True)
class Logistic(LinearLoss):
    """log(1 + exp(-s·f)), where s is 1 for the larger of the two labels and -1 for the other.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> model = gibbs.Model(gibbs.Logistic())
    >>> model.fit(range(6), list("aababb"), rate=1, method="rounds").predict([0, 5]).tolist()
    ['a', 'b']
    """

    _name = "logistic"
    _classifies = True


@dataclass(frozen=True)
class ZeroOne(LinearLoss):
    """1 unless f is positive for the larger of the two labels, or negative for the other.

    Only the direction of θ is learned: its length is left to the prior.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> model = gibbs.Model(gibbs.ZeroOne())
    >>> model.fit(range(6), list("aababb"), rate=3).predict([0, 5]).tolist()
    ['a', 'b']
    """

    _name = "zero_one"
    _classifies = True
