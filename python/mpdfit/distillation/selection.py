from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from mpdfit import _core
from mpdfit._control import draw_seed
from mpdfit._extras import import_extra
from mpdfit.distillation.teachers import as_oracle
from mpdfit.gibbs.inputs import Floats
from mpdfit.regression.base import Regression

if TYPE_CHECKING:
    from mpdfit._core._models import _Estimate


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """A forward search. Entry k of each array belongs to the first k predictors of `order`.

    Attributes:
        order: The places of the columns, as they were added.
        names: Their names.
        suggested: The least size whose `score` is within one standard error of 0.
        discrepancy: The nats a row that are lost on the teacher's predictive, against the
            projection onto all columns.
        score: The cross-validated log score a row, less that with all columns.
        error: The standard error of `score`.
    """

    order: NDArray[np.intp]
    names: list[str]
    suggested: int
    discrepancy: Floats
    score: Floats
    error: Floats
    _teacher: Regression
    _students: list[_Estimate]

    def __repr__(self) -> str:
        lines = [
            f"Forward selection, suggested size {self.suggested}",
            "size  discrepancy   held-out score  added",
        ]
        for size, name in enumerate(["", *self.names]):
            numbers = (
                f"{self.discrepancy[size]:12.4f} {self.score[size]:8.3f} ± {self.error[size]:.3f}"
            )
            lines.append(f"{size:4} {numbers}  {name}".rstrip())
        return "\n".join(lines)

    def student(self, size: int | None = None) -> Any:
        """The projection onto so many predictors, by default the suggested number.

        It takes all of the teacher's columns, and has a coefficient of 0 for those left out.
        """
        size = self.suggested if size is None else operator.index(size)
        if not 0 <= size <= len(self.order):
            raise ValueError(f"size must be from 0 to {len(self.order)}, not {size}")
        student = clone(self._teacher)
        for name in {"classes_", "feature_names_in_", "n_features_in_"} & vars(
            self._teacher
        ).keys():
            setattr(student, name, getattr(self._teacher, name))
        return student._adopt(self._students[size])

    def plot(self) -> Any:
        """Plots the discrepancy and the held-out score along the path, and returns the figure."""
        pyplot, sizes = import_extra("matplotlib.pyplot", "plot"), np.arange(len(self.score))
        width = min(max(6, 0.35 * len(sizes)), 20)
        figure, (top, bottom) = pyplot.subplots(
            2, sharex=True, figsize=(width, 5.5), layout="constrained"
        )
        top.plot(sizes, self.discrepancy, marker="o", markersize=4)
        top.set_ylabel("discrepancy, nats a row")
        bottom.errorbar(sizes, self.score, self.error, marker="o", markersize=4, capsize=2)
        bottom.set(ylabel="held-out log score,\nless that of all columns", xlabel="predictor added")
        bottom.set_xticks(
            sizes,
            ["none", *self.names],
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
        return figure


def select(teacher: Any, *, max_size: int = 50, folds: int = 10, rng: Any = None) -> Selection:
    """Searches forward for the fewest predictors that keep the teacher's predictions.

    The teacher's fit and the whole search are repeated in each fold, so that the held-out scores
    do not flatter the search.

    Args:
        teacher: A fitted regression of this library.
        max_size: The most predictors to add. If none of the sizes is good enough, it is suggested.
        folds: The number of folds, from 2 to 1,000.
        rng: The seed, as `numpy.random.default_rng` takes it.
    """
    if not isinstance(teacher, Regression):
        raise TypeError(
            f"select refits its teacher, so it takes a regression of mpdfit, not {teacher!r}"
        )
    as_oracle(teacher)
    if operator.index(max_size) < 1 or not 2 <= operator.index(folds) <= 1000:
        raise ValueError("max_size must be at least 1, and folds from 2 to 1,000")
    sample, options = teacher._sample, (*teacher._options[:5], draw_seed(rng))
    with teacher._work("selecting") as control:
        order, discrepancy, scores, students = _core.Regression.select(
            sample.arrays, sample.counts, options, (max_size, folds), control
        )
    score, error = np.array(scores).T
    enough, names = score + error >= -1e-9, teacher._names()
    suggested = int(enough.argmax()) if enough.any() else len(order)
    labels = [names[j] if names else f"x{j}" for j in order]
    return Selection(
        np.array(order, np.intp),
        labels,
        suggested,
        np.array(discrepancy),
        score,
        error,
        teacher,
        students,
    )
