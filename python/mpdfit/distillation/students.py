"""`distill`: a cheap student of an elaborate teacher."""

import copy
import math
import operator
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from mpdfit._control import Progress, check_positive, fixed_rng
from mpdfit._errors import EstimateError
from mpdfit._types import Seed
from mpdfit.distillation.learners import Simulation, as_learner
from mpdfit.distillation.teachers import AnyTeacher, as_simulator
from mpdfit.families.base import Family
from mpdfit.regression.base import Regression
from mpdfit.results.fit import Fit
from mpdfit.results.table import Table, Tabular

# Pilot fits measure what chance costs the student. Fresh rows then score the final fit.
PILOTS, PILOT_ROWS, TEST_ROWS = 4, 2000, 20_000
MAX_ROWS = 10**7
# In the worst case the regret is chi-squared with one degree of freedom, and this its 95% point.
MARGIN = 3.84


@dataclass(frozen=True, repr=False)
class Distillation(Tabular):
    """A student that was fitted to its teacher's predictive.

    Attributes
    ----------
    student
        The fitted copy of the student.
    discrepancy
        How far it falls short of the teacher, on fresh draws.
    error
        The standard error of `discrepancy`.
    metric
        What `discrepancy` is: the KL divergence in nats where both have densities, or both
        probabilities. Without the teacher's, it is the log loss; without the student's, an error
        rate or a square.
    rows
        The number of simulated rows that it learned from.
    regret
        The nats that so few rows are expected to cost, if that falls as 1/rows.
    capped
        Whether `tol` asked for more than `max_rows`.
    soft
        Whether it learned predictive means or probabilities, rather than draws.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> result = mpd.distill(mpd.Poisson().fit([3, 0, 1, 4]), mpd.Geometric(), tol=0.01)
    >>> result.metric, round(result.discrepancy, 1), result.capped
    ('KL divergence', 0.1, False)
    """

    student: Fit | BaseEstimator
    discrepancy: float
    error: float
    metric: str
    rows: int
    regret: float
    capped: bool
    soft: bool

    def _table(self) -> Table:
        heads = [self.metric, "error", "rows", "capped", "targets"]
        targets = "soft" if self.soft else "draws"
        row = [self.discrepancy, f"{self.error:.2g}", f"{self.rows:,}", self.capped, targets]
        return Table(f"Distilled {self.student!r}", heads, [row])


def distill(
    teacher: AnyTeacher,
    student: Family | BaseEstimator,
    *,
    tol: float = 1e-3,
    max_rows: int = 200_000,
    rng: Seed = None,
    progress: bool | None = None,
) -> Distillation:
    """Fits a cheap student to the joint predictive of the teacher's predictors and response.

    Parameters
    ----------
    teacher
        A fitted family or regression, a Gibbs posterior, or a `Teacher`.
    student
        A family, a regression of this library, or a scikit-learn classifier, regressor, density
        estimator or pipeline. It is left as it is. A prior of its own plays no part, but one
        that pools groups is refused.
    tol
        The nats that the student may lose by learning from finitely many rows. Four small trial
        fits tell how many that takes.
    max_rows
        The cap on the number of rows, at most 10,000,000.
    rng
        The seed, as `numpy.random.default_rng` takes it. By default it is fixed.
    progress
        Whether to show a bar. By default, slow calls do in a terminal or notebook.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> teacher = mpd.Normal().fit([9.1, 10.4, 9.8, 11.2, 10.0, 9.5])
    >>> student = mpd.distill(teacher, mpd.Normal(), tol=0.01).student
    >>> round(student.params["mean"])
    10
    """
    check_positive(tol, "tol")
    if not 100 <= operator.index(max_rows) <= MAX_ROWS:
        raise ValueError(f"max_rows must be from 100 to {MAX_ROWS:,}, not {max_rows}")
    simulator, learner, rng = as_simulator(teacher), as_learner(student), fixed_rng(rng)
    size, pilots = min(PILOT_ROWS, max_rows), []
    with Progress(0, progress, "distilling") as (_, report):
        report = report or (lambda _: None)
        for done in range(1, PILOTS + 1):
            pilots.append(learner.learn(Simulation(simulator, size, rng))[0])
            report(done * size / (PILOTS * size + max_rows))
        cost = size * learner.regret(pilots, Simulation(simulator, 2 * PILOT_ROWS, rng))
        needed = MARGIN * cost / tol if math.isfinite(cost) else math.inf
        rows = math.ceil(min(max(needed, PILOTS * size), max_rows))
        report(PILOTS * size / (PILOTS * size + rows))
        fitted, soft = learner.learn(Simulation(simulator, rows, rng))
        report(0.95)
        losses, metric = learner.losses(fitted, Simulation(simulator, TEST_ROWS, rng))
    if not np.isfinite(losses).all():
        raise EstimateError("no estimate: the student rules out values that the teacher predicts.")
    if isinstance(fitted, Regression):
        # Names that are not text did not reach it with the rows.
        fitted._columns = copy.copy(simulator._columns)
        if isinstance(teacher, Regression):
            fitted._take_columns(teacher)
    error = float(losses.std() / math.sqrt(len(losses)))
    return Distillation(
        fitted, float(losses.mean()), error, metric, rows, cost / rows, needed > max_rows, soft
    )
