"""Gibbs posteriors and regression. All arrays are C-contiguous."""

from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control

type _Array = NDArray[np.float64]
# x, y and the weights.
type _Data = tuple[_Array, _Array, _Array | None]
# The name and the numbers of a prior.
type _Prior = tuple[str, tuple[Any, ...]]
# The means and sds of independent normal priors.
type _Normals = tuple[Sequence[float], Sequence[float]]

@final
class Belief:
    def __new__(cls, values: _Array, mean: Sequence[float] | None) -> Belief: ...
    def mean(self) -> _Array: ...
    def sds(self) -> _Array: ...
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

# The name of a response, and the number of its scores: one, or one for each class.
type _Response = tuple[str, int]
# The response, whether there is an intercept, the prior, the future rows, tol, the seed, and where
# the levels of each categorical column start and end.
type _Options = tuple[
    _Response, bool, str | _Normals, str | _Array, float | None, int, list[tuple[int, int]]
]
# One row of coefficients for each class, and the dispersion.
type _Estimate = tuple[_Array, float]

# Its arguments are a status word, and the place of any coefficient at fault.
class Refusal(ValueError): ...

@final
class Regression:
    @staticmethod
    def fit(
        arrays: _Data, counts: _Array | None, options: _Options, control: Control
    ) -> tuple[Regression, _Estimate, tuple[float, float] | None, float, dict[str, Any]]: ...
    @staticmethod
    def fit_groups(
        arrays: _Data,
        counts: _Array | None,
        groups: _core.Groups,
        options: _Options,
        control: Control,
    ) -> _Array: ...
    @staticmethod
    def project(
        arrays: _Data,
        targets: _Array,
        variance: float,
        model: tuple[_Response, bool],
        control: Control,
    ) -> _Estimate: ...
    @staticmethod
    def select(
        arrays: _Data,
        counts: _Array | None,
        options: _Options,
        sizes: tuple[int, int],
        control: Control,
    ) -> tuple[list[int], list[float], list[tuple[float, float]], int, list[_Estimate]]: ...
    @staticmethod
    def left_out(
        arrays: _Data, counts: _Array | None, options: _Options, control: Control
    ) -> _core.Scored: ...
    @staticmethod
    def check(
        arrays: _Data,
        counts: _Array | None,
        model: tuple[_Response, bool],
        estimate: tuple[list[float], float],
        posterior: Regression | None,
        control: Control,
    ) -> _core.Scored: ...
    @staticmethod
    def future_rows(
        arrays: _Data, options: _Options, spread: float, count: int, control: Control
    ) -> _Array: ...
    @staticmethod
    def invert_link(response: _Response, scores: _Array) -> None: ...
    @staticmethod
    def log_softmax(scores: _Array) -> None: ...
    def simulate(
        self,
        scores: _Array,
        dispersions: _Array,
        exposures: _Array | None,
        seed: int,
        control: Control,
    ) -> _Array: ...
    def means(self, arrays: _Data, control: Control) -> tuple[_Array, _Array]: ...
    def score(self, query: str, arrays: _Data, control: Control) -> _Array: ...
    def sample(self, count: int, seed: int) -> _Array: ...
    def intervals(self, level: float) -> _Array: ...

# The mean and sd of the log dispersion that groups share, and their row weight.
type _Variation = tuple[float, float, float] | None
# The means, sds and flat correlations, where the intercept is taken, and any variation.
type _SharedPrior = tuple[tuple[Any, Any, list[float]], list[float], _Variation]
# New rows, their groups, and each group's place in the pool, or -1.
type _NewRows = tuple[_Data, _core.Groups, NDArray[np.int64]]

@final
class Pool:
    def __new__(
        cls, model: tuple[_Response, bool], state: tuple[_Array, ...], variation: _Variation = None
    ) -> Pool: ...
    def variation(self) -> _Variation: ...
    def __len__(self) -> int: ...
    def state(self) -> tuple[_Array, _Array, _Array]: ...
    @staticmethod
    def fit(
        arrays: _Data,
        counts: _Array | None,
        groups: _core.Groups,
        model: tuple[_Response, bool],
        prior: _SharedPrior | None,
        control: Control,
    ) -> tuple[Pool, _Array]: ...
    def prior(self) -> tuple[list[float], list[float], _Array, list[float]]: ...
    def means(self, rows: _NewRows, control: Control) -> _Array: ...
    def score(self, query: str, rows: _NewRows, control: Control) -> _Array: ...
    def sample(self, rows: _NewRows, count: int, seed: int, control: Control) -> _Array: ...
