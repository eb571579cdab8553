from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from mpdfit._control import Control
from mpdfit._core._models import *  # noqa: F403

_Floats: TypeAlias = NDArray[np.float64]
# Aligned and native, with one or two axes: float64, float32, a signed integer or uint8.
_Numbers: TypeAlias = NDArray[Any]
# x, weights, sizes, censored, upper.
_Rows: TypeAlias = Sequence[_Numbers | None]
# Text, or words with optional tags, where the tag 1 marks a missing key.
_Key: TypeAlias = Text | tuple[_Numbers, _Numbers | None]
# A name and its numbers.
_Prior: TypeAlias = tuple[str, Sequence[float]]
# The tolerance and the seed.
_Sampling: TypeAlias = tuple[float, int]

__version__: str
NOTES: list[str]
STATUSES: list[str]
UNKNOWN: int

@final
class Text:
    @staticmethod
    def from_arrow(column: object) -> Text: ...
    @staticmethod
    def from_objects(objects: Iterable[object]) -> Text | None: ...
    @staticmethod
    def from_code_points(points: NDArray[np.uint32]) -> Text | None: ...
    def to_list(self) -> list[str | None]: ...

@final
class Groups:
    def __new__(cls, groups: int, size: int) -> Groups: ...
    @staticmethod
    def by_keys(
        columns: Sequence[_Key], control: Control
    ) -> tuple[Groups, NDArray[np.int64] | None]: ...
    @property
    def rows(self) -> int: ...
    def first_rows(self) -> NDArray[np.int64]: ...
    def codes(self, control: Control) -> NDArray[np.uint32]: ...

@final
class Lookup:
    def __new__(cls, known: Sequence[_Key], control: Control) -> Lookup: ...
    def find(self, new: Sequence[_Key], control: Control) -> NDArray[np.uint32]: ...

@final
class Family:
    @staticmethod
    def scalar(
        name: str,
        df: float,
        prior: _Prior | list[_Prior | None],
        keeps_rows: bool,
        horizons: Sequence[float | None],
    ) -> Family: ...
    @staticmethod
    def categorical(prior: Sequence[float]) -> Family: ...
    @staticmethod
    def multivariate_normal(
        size: int, prior: tuple[Sequence[float], float, float, Sequence[float]] | None
    ) -> Family: ...
    @staticmethod
    def free_mean(
        means: Sequence[float],
        sds: Sequence[float],
        df: float,
        scale: Sequence[float],
        sampling: _Sampling,
    ) -> Family: ...
    @staticmethod
    def dirichlet(size: int, priors: Sequence[_Prior], sampling: _Sampling) -> Family: ...
    @staticmethod
    def maximum_entropy(
        describe: Callable[[_Floats], _Floats],
        size: int,
        support: tuple[bool, Sequence[float]],
        prior: tuple[Sequence[_Prior], float, Sequence[float]],
        sampling: _Sampling,
    ) -> Family: ...
    @staticmethod
    def custom(
        functions: tuple[Callable[[_Floats, _Floats], _Floats], Callable[[_Floats, int], _Floats]],
        priors: Sequence[_Prior],
        sampling: _Sampling,
    ) -> Family: ...
    def with_draws(self, count: int) -> Family: ...
    def cumulants(self, thetas: _Floats, control: Control) -> _Floats: ...
    def solve(self, moments: _Floats, control: Control) -> _Floats: ...

@final
class Fit:
    def __new__(
        cls, family: Family, arrays: _Rows, groups: Groups, method: str, control: Control
    ) -> Fit: ...
    @staticmethod
    def from_summaries(
        family: Family, summaries: _Floats, method: str, control: Control
    ) -> Fit: ...
    def __len__(self) -> int: ...
    def take(self, group: int) -> Fit: ...
    def estimates(self) -> _Floats: ...
    def all_ok(self) -> bool: ...
    def statuses(self) -> NDArray[np.uint8]: ...
    def counts(self) -> _Floats: ...
    def default_sizes(self) -> _Floats: ...
    def missing(self) -> NDArray[np.int64]: ...
    def fault(self, group: int) -> tuple[int, float] | None: ...
    def score(
        self,
        question: tuple[str, str],
        arrays: _Rows,
        groups: Groups,
        owners: NDArray[np.uint32] | None,
        control: Control,
    ) -> _Floats: ...
    def sample(
        self, target: str, count: int, sizes: _Floats | None, seed: int, control: Control
    ) -> _Floats: ...
    def sample_posterior(self, count: int, seed: int, control: Control) -> _Floats: ...
    def intervals(self, level: float, control: Control) -> _Floats: ...
    def discrepancies(self, control: Control) -> _Floats: ...
