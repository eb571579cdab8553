"""Gibbs posteriors and regression. All arrays are C-contiguous."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control

_Array: TypeAlias = NDArray[np.float64]
# x, y and the weights.
_Data: TypeAlias = tuple[_Array, _Array, _Array | None]
# The name and the numbers of a prior.
_Prior: TypeAlias = tuple[str, tuple[Any, ...]]
# The means and sds of independent normal priors.
_Normals: TypeAlias = tuple[Sequence[float], Sequence[float]]

@final
class Belief:
    def __new__(cls, values: _Array, mean: Sequence[float] | None) -> Belief: ...
    def mean(self) -> _Array: ...
    def covariance(self) -> _Array: ...
    def draws(self) -> _Array | None: ...
    def sample(self, count: int, seed: int) -> _Array: ...
    def intervals(self, level: float) -> _Array: ...

def likely_values(priors: Sequence[_Prior]) -> list[float]: ...

@final
class Warm: ...

@final
class Gibbs:
    @staticmethod
    def linear(
        loss: tuple[str, float],
        arrays: _Data,
        intercept: bool,
        prior: _Normals | None,
        control: Control,
    ) -> Gibbs: ...
    @staticmethod
    def user(
        value: Callable[[_Array], _Array],
        gradient: Callable[[_Array], _Array] | None,
        convex: bool,
        weights: Sequence[float],
        priors: Sequence[_Prior],
    ) -> Gibbs: ...
    @staticmethod
    def log_loss(
        family: _core.Family,
        parts: Sequence[tuple[str, int]],
        arrays: _Data,
        draws: _Array,
        priors: Sequence[_Prior | None],
    ) -> Gibbs: ...
    def choose(self, rule: str, seed: int, control: Control) -> tuple[float, Warm]: ...
    def fit(
        self, rate: float, method: str, warm: Warm | None, seed: int, control: Control
    ) -> tuple[Belief, float, dict[str, Any], Warm]: ...
