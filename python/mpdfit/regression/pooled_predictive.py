"""The predictive of pooled regressions."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Progress, draw_seed
from mpdfit._input.groups import Groups
from mpdfit._types import Floats, Labels
from mpdfit.regression.posterior import Predictive

if TYPE_CHECKING:
    from mpdfit._core._models import _NewRows


class PooledPredictive(Predictive):
    """Each row is under its own group's posterior. `owners` has each key's place in the pool."""

    def __init__(
        self,
        pool: _core.Pool,
        rows: tuple[Floats, Floats | None],
        groups: Groups,
        owners: NDArray[np.int64],
        classes: Labels | None,
        work: tuple[int, bool | None],
    ) -> None:
        self._pool, (self._x, self._exposure) = pool, rows
        self._groups, self._owners, self._labels, self._work = groups, owners, classes, work

    @property
    def _classes(self) -> Labels | None:
        return self._labels

    def _rows(self, y: Floats | None = None) -> _NewRows:
        y = np.zeros(len(self._x)) if y is None else y
        return (self._x, y, self._exposure), self._groups._core, self._owners

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        with Progress(*self._work, "scoring") as control:
            return self._pool.means(self._rows(), control), np.empty(0)

    def _answer(self, query: str, values: Floats) -> Floats:
        with Progress(*self._work, "scoring") as control:
            return self._pool.score(query, self._rows(values), control)

    def _draw(self, size: int, rng: np.random.Generator) -> Floats | Labels:
        with Progress(*self._work, "drawing") as control:
            values = self._pool.sample(self._rows(), size, draw_seed(rng), control)
        if self._labels is None:
            return values
        if (lacking := np.isnan(values[:, 0])).any():
            raise ValueError(f"row {lacking.argmax()} has no predictive, and NaN is no label")
        return self._labels[values.astype(np.intp)]
