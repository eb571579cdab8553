"""Every kind of student: how it learns from a teacher, and how it is scored on fresh draws."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from mpdfit._control import draw_seed
from mpdfit._errors import EstimateError
from mpdfit._input.matrices import read_floats
from mpdfit._input.source import Source, is_frame
from mpdfit._types import Floats
from mpdfit.distillation.teachers import FamilyOracle, Oracle
from mpdfit.families.base import Family
from mpdfit.families.categorical import Categorical
from mpdfit.families.multivariate import VectorFamily
from mpdfit.families.user import ExponentialFamily
from mpdfit.regression.base import Regression
from mpdfit.regression.estimators import LinearRegression, PoissonRegression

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
FLOOR = 1e-12


class Lesson:
    """Future rows, with what the teacher says about them."""

    def __init__(self, oracle: Oracle, count: int, rng: np.random.Generator) -> None:
        self.oracle, self.count, self.rng = oracle, count, rng
        self.w = oracle._rows(count, rng)
        self.predictive = None if self.w is None else oracle._predictive(self.w)

    @cached_property
    def x(self) -> NDArray[Any]:
        return self.oracle._respond(self.w, self.count, self.rng)

    def responses(self, vectors: bool = False) -> NDArray[Any]:
        """The draws, if they are what the student takes."""
        if (self.x.ndim > 1) != vectors:
            kinds = ["single values", "vectors"]
            raise TypeError(
                f"the student takes {kinds[vectors]}, but the teacher gives {kinds[not vectors]}"
            )
        return self.x

    @property
    def has_chances(self) -> bool:
        return self.predictive is not None and self.oracle._classes is not None

    @cached_property
    def chances(self) -> tuple[NDArray[Any], Floats]:
        """The classes, and each row's probabilities, which for a draw are 0 and 1."""
        classes = self.oracle._classes
        if classes is None:
            classes = np.unique(self.responses())
            if len(classes) > max(100, self.count // 100):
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
        if (names := self.oracle._columns) and all(isinstance(name, str) for name in names):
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
    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        """A fitted copy of the student, and whether it had soft targets."""

    @abstractmethod
    def log_scores(self, fitted: Any, lesson: Lesson) -> Floats:
        """The log density of each draw."""

    def regret(self, rivals: list[Any], lesson: Lesson) -> float:
        """What one of these fits loses by chance: half the variance of their log scores."""
        scores = np.array([self.log_scores(rival, lesson) for rival in rivals])
        return float(np.maximum(scores, -1e3).var(axis=0, ddof=1).mean() / 2)

    def losses(self, fitted: Any, lesson: Lesson) -> tuple[Floats, str]:
        """Terms whose mean is the discrepancy, and its name."""
        scores, teacher = self.log_scores(fitted, lesson), lesson.oracle
        # A probability and a density have no divergence.
        unlike = {self.discrete, teacher._discrete} == {True, False}
        best = None if unlike else teacher._logpdf(lesson.w, lesson.x)
        return (-scores, "log loss") if best is None else (best - scores, "KL divergence")

    def fresh(self, lesson: Lesson) -> Any:
        """A copy in which every seed that was left open comes from the call's own."""
        student = clone(self.student)
        open_ = [
            name
            for name, seed in student.get_params().items()
            if name.endswith("random_state") and seed is None
        ]
        return student.set_params(**dict.fromkeys(open_, draw_seed(lesson.rng) % 2**31))


class FamilyLearner(Learner):
    def __init__(self, student: Family) -> None:
        super().__init__(student)
        self.discrete = student._discrete

    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        student, x = copy.copy(self.student), lesson.responses(self.student._vector)
        options: dict[str, Any] = {"method": "mle"}
        if student._discrete and not isinstance(student, ExponentialFamily):
            # Half an event under the default prior keeps a value that was never drawn possible.
            student.prior, options = None, {}
        teacher = lesson.oracle._fit if isinstance(lesson.oracle, FamilyOracle) else None
        family, classes = teacher and teacher.family, lesson.oracle._classes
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

    def log_scores(self, fitted: Any, lesson: Lesson) -> Floats:
        return np.asarray(fitted.logpdf(lesson.x))


class DensityLearner(Learner):
    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        return self.fresh(lesson).fit(lesson.x.reshape(lesson.count, -1)), False

    def log_scores(self, fitted: Any, lesson: Lesson) -> Floats:
        return np.asarray(fitted.score_samples(lesson.x.reshape(lesson.count, -1)))


def _last(student: Any) -> Any:
    return _last(student[-1]) if isinstance(student, Pipeline) else student


def _prepare(student: Any, lesson: Lesson) -> Any:
    """Fits all steps of a pipeline but the last, and returns the rows that reach that one.

    Those steps take no soft targets, so any that uses the response sees draws.
    """
    rows = lesson.rows()
    while isinstance(student, Pipeline):
        if len(student) > 1:
            head = student[:-1]
            rows = head.fit_transform(rows, lesson.responses())
            student.steps[:-1] = head.steps
        student = student[-1]
    return rows


class ClassLearner(Learner):
    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        student, (classes, chances) = self.fresh(lesson), lesson.chances
        if len(classes) < 2:
            raise ValueError(f"the teacher gave one class only, {classes.tolist()[0]!r}")
        last, rows = _last(student), _prepare(student, lesson)
        if isinstance(last, Regression):
            last.classes_ = classes.copy()
            last._project(rows, chances.T[int(len(classes) == 2) :])
        elif lesson.has_chances and has_fit_parameter(last, "sample_weight"):
            # Each row comes once for each class, weighted by that class's probability.
            picks, places = np.nonzero(chances > 1e-9)
            table = Source(None).column(rows, "X")
            rows = table[picks].to_native() if is_frame(table) else rows[picks]
            last.fit(rows, classes[places], sample_weight=chances[picks, places])
        else:
            last.fit(rows, lesson.x)
            return student, False
        return student, lesson.has_chances

    def _chances(self, fitted: Any, lesson: Lesson) -> Floats:
        classes, rows = lesson.chances[0], lesson.rows()
        if not hasattr(fitted, "predict_proba"):
            return np.asarray(fitted.predict(rows)[:, None] == classes, np.float64)
        return np.asarray(fitted.predict_proba(rows) @ (fitted.classes_[:, None] == classes))

    def log_scores(self, fitted: Any, lesson: Lesson) -> Floats:
        logs = np.log(np.maximum(self._chances(fitted, lesson), FLOOR))
        return np.asarray((lesson.chances[1] * logs).sum(axis=1))

    def regret(self, rivals: list[Any], lesson: Lesson) -> float:
        roots = np.sqrt([self._chances(rival, lesson) for rival in rivals])
        return float(2 * roots.var(axis=0, ddof=1).sum(axis=1).mean())

    def losses(self, fitted: Any, lesson: Lesson) -> tuple[Floats, str]:
        chances, soft = lesson.chances[1], lesson.has_chances
        if not hasattr(fitted, "predict_proba"):
            hits = (chances * self._chances(fitted, lesson)).sum(axis=1)
            return chances.max(axis=1) - hits, "excess error rate" if soft else "error rate"
        entropies = special.entr(chances).sum(axis=1)
        return -self.log_scores(fitted, lesson) - entropies, "KL divergence" if soft else "log loss"


class NumberLearner(Learner):
    def __init__(self, student: Any) -> None:
        super().__init__(student)
        self.discrete = isinstance(_last(student), PoissonRegression)

    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        if lesson.oracle._classes is not None:
            raise TypeError("the teacher's response is a class, but the student is no classifier")
        student = self.fresh(lesson)
        last, rows = _last(student), _prepare(student, lesson)
        predictive, variance = lesson.predictive if _learns_means(last) else None, 0.0
        if predictive is None:
            targets = read_floats(lesson.responses(), "the teacher's response")
        else:
            targets, variances = predictive._moments
            if isinstance(last, LinearRegression):
                # The spread of counts is left to their draws.
                variance = float(
                    np.mean(variances if len(variances) else (lesson.x - targets) ** 2)
                )
        if not isinstance(last, Regression):
            last.fit(rows, targets)
        elif self.discrete and min(targets.min(), lesson.x.min()) < 0:
            raise ValueError("the student predicts counts, but the teacher gives negative values")
        else:
            last._project(rows, targets[None], variance)
        return student, predictive is not None

    def log_scores(self, fitted: Any, lesson: Lesson) -> Floats:
        last, x, means = _last(fitted), lesson.x, fitted.predict(lesson.rows())
        if isinstance(last, PoissonRegression):
            return np.asarray(special.xlogy(x, means) - means - special.gammaln(x + 1))
        return np.asarray(
            -0.5 * ((x - means) / last.sd_) ** 2 - np.log(np.sqrt(2 * np.pi) * last.sd_)
        )

    def regret(self, rivals: list[Any], lesson: Lesson) -> float:
        if isinstance(_last(self.student), Regression):
            return super().regret(rivals, lesson)
        # As if the student stood for a normal distribution with its own mean squared error.
        means = np.array([rival.predict(lesson.rows()) for rival in rivals])
        return float(
            means.var(axis=0, ddof=1).mean() / (2 * np.mean((means - lesson.x) ** 2) + 1e-300)
        )

    def losses(self, fitted: Any, lesson: Lesson) -> tuple[Floats, str]:
        if isinstance(_last(fitted), Regression):
            return super().losses(fitted, lesson)
        if lesson.predictive is None:
            return (fitted.predict(lesson.rows()) - lesson.x) ** 2, "squared error"
        return (fitted.predict(lesson.rows()) - lesson.predictive.mean) ** 2, "excess squared error"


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
