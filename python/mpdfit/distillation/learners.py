"""Every kind of student: how it learns from a teacher, and how it is scored on fresh draws."""

import copy
import sys
from abc import ABC, abstractmethod
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mpdfit._control import draw_seed
from mpdfit._errors import EstimateError
from mpdfit._input.matrices import read_floats
from mpdfit._input.source import Source, is_frame
from mpdfit._types import Floats
from mpdfit.distillation.teachers import FamilySimulator, Simulator
from mpdfit.families.base import Family
from mpdfit.families.categorical import Categorical
from mpdfit.families.multivariate import VectorFamily
from mpdfit.families.user import ExponentialFamily
from mpdfit.regression.base import Regression
from mpdfit.regression.estimators import (
    CountRegression,
    GammaRegression,
    LinearRegression,
    NegativeBinomialRegression,
)

# Losses whose best prediction is the mean, and estimators that have no other.
MEAN_LOSSES = {"squared_error", "friedman_mse", "poisson", "gamma"}
MEAN_LEARNERS = {
    "ElasticNet",
    "GammaRegressor",
    "KernelRidge",
    "KNeighborsRegressor",
    "Lasso",
    "LinearRegression",
    "MLPRegressor",
    "PoissonRegressor",
    "Ridge",
    "TweedieRegressor",
}
# No probability counts as less, so that one rare class cannot make a score infinite.
LEAST_PROBABILITY = 1e-12
# The same for a log density, where one pilot fit rules a draw out.
LEAST_LOG_DENSITY = -1e3
# A class with less probability is not worth a copy of its row.
NEGLIGIBLE = 1e-9
# A response with more distinct values, and with more than one in so many rows, is no class.
MOST_CLASSES = 100


class Simulation:
    """Future rows, with what the teacher says about them."""

    def __init__(self, teacher: Simulator, count: int, rng: np.random.Generator) -> None:
        self.teacher, self.count, self.rng = teacher, count, rng
        self.w = teacher._rows(count, rng)
        self.predictive = None if self.w is None else teacher._predictive(self.w)

    @cached_property
    def x(self) -> NDArray[Any]:
        return self.teacher._respond(self.w, self.count, self.rng)

    def responses(self, vectors: bool = False) -> NDArray[Any]:
        """The draws, if they are what the student takes."""
        if (self.x.ndim > 1) != vectors:
            kinds = ["single values", "vectors"]
            raise TypeError(
                f"the student takes {kinds[vectors]}, but the teacher gives {kinds[not vectors]}"
            )
        return self.x

    @property
    def is_soft(self) -> bool:
        return self.predictive is not None and self.teacher._classes is not None

    @cached_property
    def probabilities(self) -> tuple[NDArray[Any], Floats]:
        """The classes, and each row's probabilities, which for a draw are 0 and 1."""
        classes = self.teacher._classes
        if classes is None:
            classes = np.unique(self.responses())
            if len(classes) > max(MOST_CLASSES, self.count // MOST_CLASSES):
                raise TypeError(
                    "the student is a classifier, but the teacher's response is no class"
                )
        elif self.predictive is not None:
            return classes, self.predictive.mean
        return classes, np.asarray(self.x[:, None] == classes, np.float64)

    def rows(self) -> Any:
        """The predictors, in a frame if they have names, so that the student knows them too."""
        if self.w is None:
            raise TypeError("the student needs predictors, but the teacher has none")
        if (names := self.teacher._columns) and all(isinstance(name, str) for name in names):
            import narwhals.stable.v2 as nw

            columns = dict(zip(names, self.w.T, strict=True))
            for library in ("pandas", "polars", "pyarrow"):
                if find_spec(library):
                    return nw.from_dict(columns, backend=library).to_native()
        return self.w


class Learner(ABC):
    # Whether `log_scores` are of probabilities or of a density, if that is known.
    discrete: bool | None = False

    def __init__(self, student: Any) -> None:
        self.student = student

    @abstractmethod
    def learn(self, sample: Simulation) -> tuple[Any, bool]:
        """A fitted copy of the student, and whether it had soft targets."""

    @abstractmethod
    def log_scores(self, fitted: Any, sample: Simulation) -> Floats:
        """The log density of each draw."""

    def regret(self, pilots: list[Any], sample: Simulation) -> float:
        """What one of these fits loses by chance: half the variance of their log scores."""
        scores = np.array([self.log_scores(pilot, sample) for pilot in pilots])
        return float(np.maximum(scores, LEAST_LOG_DENSITY).var(axis=0, ddof=1).mean() / 2)

    def losses(self, fitted: Any, sample: Simulation) -> tuple[Floats, str]:
        """Terms whose mean is the discrepancy, and its name."""
        scores, teacher = self.log_scores(fitted, sample), sample.teacher
        # A probability and a density have no divergence.
        unlike = {self.discrete, teacher._discrete} == {True, False}
        best = None if unlike else teacher._logpdf(sample.w, sample.x)
        return (-scores, "log loss") if best is None else (best - scores, "KL divergence")

    def fresh(self, sample: Simulation) -> Any:
        """A copy in which every seed that was left open comes from the call's own."""
        student = clone(self.student)
        unset = (name for name, value in student.get_params().items() if value is None)
        open_ = [name for name in unset if name.endswith("random_state")]
        return student.set_params(**dict.fromkeys(open_, draw_seed(sample.rng) % 2**31))


class FamilyLearner(Learner):
    def __init__(self, student: Family) -> None:
        super().__init__(student)
        self.discrete = student._discrete

    def learn(self, sample: Simulation) -> tuple[Any, bool]:
        student, x = copy.copy(self.student), sample.responses(self.student._vector)
        options: dict[str, Any] = {"method": "mle"}
        if student._discrete and not isinstance(student, ExponentialFamily):
            # Half an event under the default prior keeps a value that was never drawn possible.
            student.prior, options = None, {}
        teacher = sample.teacher._fit if isinstance(sample.teacher, FamilySimulator) else None
        family, classes = teacher and teacher.family, sample.teacher._classes
        classes = family.categories if isinstance(family, Categorical) else classes
        if isinstance(student, Categorical) and student.categories is None:
            student = Categorical(classes)
        if "trials" in student._extras and student._trials is None:
            if teacher is None or "trials" not in teacher.family._extras:
                raise TypeError("a Binomial student takes its trials from a Binomial teacher")
            options["trials"] = teacher.family._trials or teacher._core.default_sizes()[0]
        data: Any = x
        if isinstance(family, VectorFamily) and isinstance(family._components[0], str):
            data = [str(name) for name in family._components]
            options["data"] = dict(zip(data, x.T, strict=True))
        try:
            return student.fit(data, **options), False
        except EstimateError as error:
            raise EstimateError(f"on the teacher's draws, the student has {error}") from None

    def log_scores(self, fitted: Any, sample: Simulation) -> Floats:
        return np.asarray(fitted.logpdf(sample.x))


class DensityLearner(Learner):
    def learn(self, sample: Simulation) -> tuple[Any, bool]:
        return self.fresh(sample).fit(sample.x.reshape(sample.count, -1)), False

    def log_scores(self, fitted: Any, sample: Simulation) -> Floats:
        return np.asarray(fitted.score_samples(sample.x.reshape(sample.count, -1)))


def _last(student: Any) -> Any:
    return _last(student[-1]) if isinstance(student, Pipeline) else student


def _prepare(student: Any, sample: Simulation) -> Any:
    """Fits all steps of a pipeline but the last, and returns the rows that reach that one.

    Those steps take no soft targets, so any that uses the response sees draws.
    """
    rows = sample.rows()
    while isinstance(student, Pipeline):
        if len(student) > 1:
            head = student[:-1]
            rows = head.fit_transform(rows, sample.responses())
            student.steps[:-1] = head.steps
        student = student[-1]
    return rows


class ClassLearner(Learner):
    def learn(self, sample: Simulation) -> tuple[Any, bool]:
        student, (classes, targets) = self.fresh(sample), sample.probabilities
        if len(classes) < 2:
            raise ValueError(f"the teacher gave one class only, {classes.tolist()[0]!r}")
        last, rows = _last(student), _prepare(student, sample)
        if isinstance(last, Regression):
            last.classes_ = classes.copy()
            last._project(rows, targets.T[int(len(classes) == 2) :])
        elif sample.is_soft and has_fit_parameter(last, "sample_weight"):
            # Each row comes once for each class, weighted by that class's probability.
            picks, places = np.nonzero(targets > NEGLIGIBLE)
            table = Source(None).column(rows, "X")
            rows = table[picks].to_native() if is_frame(table) else rows[picks]
            last.fit(rows, classes[places], sample_weight=targets[picks, places])
        else:
            last.fit(rows, sample.x)
            return student, False
        return student, sample.is_soft

    def _probabilities(self, fitted: Any, sample: Simulation) -> Floats:
        classes, rows = sample.probabilities[0], sample.rows()
        if not hasattr(fitted, "predict_proba"):
            return np.asarray(fitted.predict(rows)[:, None] == classes, np.float64)
        return np.asarray(fitted.predict_proba(rows) @ (fitted.classes_[:, None] == classes))

    def log_scores(self, fitted: Any, sample: Simulation) -> Floats:
        logs = np.log(np.maximum(self._probabilities(fitted, sample), LEAST_PROBABILITY))
        return np.asarray((sample.probabilities[1] * logs).sum(axis=1))

    def regret(self, pilots: list[Any], sample: Simulation) -> float:
        # To second order, the KL divergence is twice the squared distance between these roots.
        roots = np.sqrt([self._probabilities(pilot, sample) for pilot in pilots])
        return float(2 * roots.var(axis=0, ddof=1).sum(axis=1).mean())

    def losses(self, fitted: Any, sample: Simulation) -> tuple[Floats, str]:
        targets, soft = sample.probabilities[1], sample.is_soft
        if not hasattr(fitted, "predict_proba"):
            hits = (targets * self._probabilities(fitted, sample)).sum(axis=1)
            return targets.max(axis=1) - hits, "excess error rate" if soft else "error rate"
        entropies = special.entr(targets).sum(axis=1)
        return -self.log_scores(fitted, sample) - entropies, "KL divergence" if soft else "log loss"


class NumberLearner(Learner):
    def __init__(self, student: Any) -> None:
        super().__init__(student)
        self.discrete = isinstance(_last(student), CountRegression)

    def learn(self, sample: Simulation) -> tuple[Any, bool]:
        if sample.teacher._classes is not None:
            raise TypeError("the teacher's response is a class, but the student is no classifier")
        student = self.fresh(sample)
        last, rows = _last(student), _prepare(student, sample)
        predictive, variance = sample.predictive if _learns_means(last) else None, 0.0
        if predictive is None:
            targets = read_floats(sample.responses(), "the teacher's response")
        else:
            targets, variances = predictive._moments
            if isinstance(last, LinearRegression):
                # The spread of counts is left to their draws.
                squares = variances if len(variances) else (sample.x - targets) ** 2
                variance = float(np.mean(squares))
        if not isinstance(last, Regression):
            last.fit(rows, targets)
        elif self.discrete and min(targets.min(), sample.x.min()) < 0:
            raise ValueError("the student predicts counts, but the teacher gives negative values")
        elif last._positive and sample.x.min() <= 0:
            raise ValueError("the student predicts amounts above 0, but the teacher gives others")
        else:
            has_draws = last._dispersion == "dispersion_"
            draws = read_floats(sample.x, "the teacher's response") if has_draws else None
            last._project(rows, targets[None], variance, draws)
        return student, predictive is not None

    def log_scores(self, fitted: Any, sample: Simulation) -> Floats:
        last, x, means = _last(fitted), sample.x, fitted.predict(sample.rows())
        if isinstance(last, GammaRegression):
            return np.asarray(
                stats.gamma.logpdf(x, 1 / last.dispersion_, scale=last.dispersion_ * means)
            )
        if isinstance(last, NegativeBinomialRegression):
            # Unlike SciPy's own, this takes a teacher's fractions, as the Poisson's below does.
            shape, odds = 1 / last.dispersion_, last.dispersion_ * means
            ways = -special.betaln(shape, x + 1) - np.log(shape + x)
            return np.asarray(ways + special.xlogy(x, odds) - (shape + x) * np.log1p(odds))
        if isinstance(last, CountRegression):
            return np.asarray(special.xlogy(x, means) - means - special.gammaln(x + 1))
        z = (x - means) / last.sd_
        return np.asarray(-0.5 * z**2 - np.log(np.sqrt(2 * np.pi) * last.sd_))

    def regret(self, pilots: list[Any], sample: Simulation) -> float:
        if isinstance(_last(self.student), Regression):
            return super().regret(pilots, sample)
        # As if the student stood for a normal distribution with its own mean squared error.
        means = np.array([pilot.predict(sample.rows()) for pilot in pilots])
        error = max(np.mean((means - sample.x) ** 2), sys.float_info.min)
        return float(means.var(axis=0, ddof=1).mean() / (2 * error))

    def losses(self, fitted: Any, sample: Simulation) -> tuple[Floats, str]:
        if isinstance(_last(fitted), Regression):
            return super().losses(fitted, sample)
        if sample.predictive is None:
            return (fitted.predict(sample.rows()) - sample.x) ** 2, "squared error"
        return (fitted.predict(sample.rows()) - sample.predictive.mean) ** 2, "excess squared error"


def _learns_means(student: Any) -> bool:
    settings = student.get_params(deep=False)
    loss = settings.get("loss", settings.get("criterion"))
    named = isinstance(student, Regression) or type(student).__name__ in MEAN_LEARNERS
    return named or (isinstance(loss, str) and loss in MEAN_LOSSES)


def as_learner(student: Any) -> Learner:
    if isinstance(student, Family):
        return FamilyLearner(student)
    if hasattr(student, "get_params") and not isinstance(student, type):
        if is_classifier(student):
            return ClassLearner(student)
        if is_regressor(student):
            return NumberLearner(student)
        if hasattr(student, "score_samples"):
            return DensityLearner(student)
    raise TypeError(
        "the student must be a family such as mpd.Gamma(), or a scikit-learn classifier, "
        f"regressor or density estimator, not {student!r}"
    )
