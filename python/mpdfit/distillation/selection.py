"""`select`: the fewest predictors that keep a teacher's predictions."""

import copy
import operator
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from mpdfit import _core
from mpdfit._control import draw_seed, fixed_rng
from mpdfit._errors import EstimateError
from mpdfit._extras import import_extra
from mpdfit._input.matrices import name_coefficients
from mpdfit._types import Figure, Floats, Seed
from mpdfit.distillation.teachers import as_simulator, describe
from mpdfit.regression.base import Regression
from mpdfit.results.frozen import Frozen
from mpdfit.results.plots import shorten
from mpdfit.results.table import Table, Tabular


@dataclass(frozen=True, repr=False, eq=False)
class Selection[R: Regression](Frozen, Tabular):
    """A forward search. Entry k of each array belongs to the first k predictors of `order`.

    Attributes
    ----------
    order
        The places of the columns, as they were added. A categorical one brings all its levels.
    suggested
        The least size whose `score` is within one standard error of 0, and that no larger size
        beats by two.
    discrepancy
        The nats a row that are lost on the teacher's predictive, against the projection onto all
        columns.
    score
        The cross-validated log score a row, less that with all columns. Of n rows, none gains more
        than ln n, so that one wild prediction from all columns does not excuse every size.
    error
        The standard error of `score`.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(40, 3))
    >>> teacher = mpd.regression.LinearRegression().fit(X, 2 * X[:, 1] + rng.normal(size=40))
    >>> path = mpd.select(teacher)
    >>> path.student(size=1).coef_.round()
    array([0., 2., 0.])
    """

    order: NDArray[np.intp]
    _names: tuple[str, ...]
    suggested: int
    discrepancy: Floats
    score: Floats
    error: Floats
    # What all students share, which is all but their coefficients.
    _blank: R
    _students: list[tuple[Floats, float]]

    @property
    def names(self) -> list[str]:
        """The names of the columns, as they were added."""
        return list(self._names)

    def _table(self) -> Table:
        steps = zip(["", *self.names], self.discrepancy, self.score, self.error, strict=True)
        rows = (
            [name, size, *(f"{number:z.4f}" for number in numbers)]
            for size, (name, *numbers) in enumerate(steps)
        )
        title = f"Forward selection, suggested size {self.suggested}"
        heads = ["added", "size", "discrepancy", "held-out score", "error"]
        return Table(title, heads, rows, len(self.score), limit=max(20, self.suggested + 5))

    def student(self, size: int | None = None) -> R:
        """The projection onto so many predictors, by default the suggested number.

        It takes all of the teacher's columns, and has a coefficient of 0 for those left out.
        """
        size = self.suggested if size is None else operator.index(size)
        if not 0 <= size <= len(self.order):
            raise ValueError(f"size must be from 0 to {len(self.order)}, not {size}")
        return copy.deepcopy(self._blank)._adopt(self._students[size])

    def plot(self) -> Figure:
        """Plots the discrepancy and the held-out score along the path, and returns the figure."""
        pyplot, sizes = import_extra("matplotlib.pyplot", "plot"), np.arange(len(self.score))
        width = min(max(6, 0.35 * len(sizes)), 20)
        figure, (top, bottom) = pyplot.subplots(
            2, sharex=True, figsize=(width, 5.5), layout="constrained"
        )
        top.plot(sizes, self.discrepancy, marker="o", markersize=4)
        top.set_ylabel("discrepancy,\nnats a row")
        bottom.errorbar(sizes, self.score, self.error, marker="o", markersize=4, capsize=2)
        bottom.set(ylabel="held-out log score,\nagainst all columns", xlabel="predictor added")
        bottom.set_xticks(
            sizes,
            ["none", *map(shorten, self.names)],
            rotation=45,
            ha="right",
            rotation_mode="anchor",
            parse_math=False,
            usetex=False,
        )
        for panel in (top, bottom):
            panel.axhline(0, color="0.6", linewidth=0.8)
            panel.axvline(self.suggested, color="C1", linestyle="--", label="suggested")
        top.legend(frameon=False)
        return cast(Figure, figure)


def select[R: Regression](
    teacher: R, *, max_size: int = 50, folds: int = 10, rng: Seed = None
) -> Selection[R]:
    """Searches forward for the fewest predictors that keep the teacher's predictions.

    The teacher's fit and the whole search are repeated in each fold, so that the held-out scores
    do not flatter the search.

    Parameters
    ----------
    teacher
        A fitted regression of this library.
    max_size
        The most predictors to add. If none of the sizes is good enough, it is suggested.
    folds
        The number of folds, from 2 to 1,000.
    rng
        The seed, as `numpy.random.default_rng` takes it. By default it is fixed.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(40, 3))
    >>> teacher = mpd.regression.LinearRegression().fit(X, 2 * X[:, 1] + rng.normal(size=40))
    >>> mpd.select(teacher).names[0]
    'x1'
    """
    if not isinstance(teacher, Regression):
        raise TypeError(
            "select refits its teacher, so it takes a regression of mpdfit, "
            f"not {describe(teacher)}"
        )
    as_simulator(teacher)
    if operator.index(max_size) < 1 or not 2 <= operator.index(folds) <= 1000:
        raise ValueError("max_size must be at least 1, and folds from 2 to 1,000")
    sample, options = teacher._sample, teacher._options_with(draw_seed(fixed_rng(rng)))
    try:
        with teacher._work("selecting") as control:
            order, discrepancy, scores, suggested, students = _core.Regression.select(
                sample.arrays, sample.counts, options, (max_size, folds), control
            )
    except EstimateError as error:
        raise EstimateError(f"with a fold of its rows held out, the teacher has {error}") from None
    score, errors = np.array(scores).T
    names = name_coefficients(teacher._columns, teacher.n_features_in_, False)
    blank = clone(teacher)
    blank._take_columns(teacher)
    for name in ("classes_", "_exposed"):
        if hasattr(teacher, name):
            setattr(blank, name, copy.copy(getattr(teacher, name)))
    return Selection(
        np.array(order, np.intp),
        tuple(names[j] for j in order),
        suggested,
        np.array(discrepancy),
        score,
        errors,
        blank,
        students,
    )
