"""Every kind of student: how it learns from a teacher, and how it is scored on fresh draws."""

from __future__ import annotations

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
from mpdfit.distillation.teachers import Oracle
from mpdfit.families.base import Family
from mpdfit.gibbs.inputs import Floats, read_floats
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

    @cached_property
    def chances(self) -> tuple[NDArray[Any], Floats]:
        """The classes, and each row's probabilities, which for a draw are 0 and 1."""
        if self.predictive is not None and self.oracle._classes is not None:
            return self.oracle._classes, self.predictive.mean
        classes, places = np.unique(self.x, return_inverse=True)
        if len(classes) > max(100, self.count // 100):
            raise TypeError("the student is a classifier, but the teacher's response is no class")
        return classes, np.eye(len(classes))[places]

    def rows(self, picks: Any = slice(None)) -> Any:
        """The predictors, in a frame if they have names, so that the student knows them too."""
        if self.w is None:
            raise TypeError("the student needs predictors, but the teacher has none")
        if self.oracle._columns is not None:
            import narwhals as nw

            columns = dict(zip(map(str, self.oracle._columns), self.w[picks].T, strict=True))
            for library in ("pandas", "polars", "pyarrow"):
                if find_spec(library):
                    return nw.from_dict(columns, backend=library).to_native()
        return self.w[picks]


class Learner(ABC):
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
        scores, best = self.log_scores(fitted, lesson), lesson.oracle._logpdf(lesson.w, lesson.x)
        return (-scores, "log loss") if best is None else (best - scores, "KL divergence")

    def fresh(self, lesson: Lesson) -> Any:
        """A copy in which every seed that was left open comes from the call's own."""
        copy = clone(self.student)
        open_ = [
            name
            for name, seed in copy.get_params().items()
            if name.endswith("random_state") and seed is None
        ]
        return copy.set_params(**dict.fromkeys(open_, draw_seed(lesson.rng) % 2**31))


class FamilyLearner(Learner):
    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        trials = getattr(getattr(lesson.oracle, "_fit", None), "family", self.student)._trials
        return self.student.fit(
            lesson.x, method="mle", trials=trials if "trials" in self.student._extras else None
        ), False

    def log_scores(self, fitted: Any, lesson: Lesson) -> Floats:
        return np.asarray(fitted.logpdf(lesson.x))


class DensityLearner(Learner):
    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        return self.fresh(lesson).fit(lesson.x.reshape(lesson.count, -1)), False

    def log_scores(self, fitted: Any, lesson: Lesson) -> Floats:
        return np.asarray(fitted.score_samples(lesson.x.reshape(lesson.count, -1)))


def _last(student: Any) -> Any:
    return _last(student[-1]) if isinstance(student, Pipeline) else student


def _project(student: Any, rows: Any, targets: Floats, variance: float = 0.0) -> Any:
    """Projects onto a regression of this library, behind any steps of a pipeline."""
    if not isinstance(student, Pipeline):
        return student._project(rows, targets, variance)
    _project(
        student[-1],
        student[:-1].fit_transform(rows) if len(student) > 1 else rows,
        targets,
        variance,
    )
    return student


class ClassLearner(Learner):
    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        student, (classes, chances) = self.fresh(lesson), lesson.chances
        last, soft = _last(student), lesson.oracle._classes is not None
        if isinstance(last, Regression):
            last.classes_ = classes
            return _project(student, lesson.rows(), chances.T[int(len(classes) == 2) :]), soft
        if not (soft and has_fit_parameter(last, "sample_weight")):
            return student.fit(lesson.rows(), lesson.x), False
        # Each row comes once for each class, weighted by that class's probability.
        picks, places = np.nonzero(chances > 1e-9)
        argument, step = "sample_weight", student
        while isinstance(step, Pipeline):
            argument = argument.replace("sample_weight", f"{step.steps[-1][0]}__sample_weight")
            step = step[-1]
        return student.fit(
            lesson.rows(picks), classes[places], **{argument: chances[picks, places]}
        ), True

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
        chances, soft = lesson.chances[1], lesson.oracle._classes is not None
        if not hasattr(fitted, "predict_proba"):
            hits = (chances * self._chances(fitted, lesson)).sum(axis=1)
            return chances.max(axis=1) - hits, "excess error rate" if soft else "error rate"
        entropies = special.entr(chances).sum(axis=1)
        return -self.log_scores(fitted, lesson) - entropies, "KL divergence" if soft else "log loss"


class NumberLearner(Learner):
    def learn(self, lesson: Lesson) -> tuple[Any, bool]:
        if lesson.oracle._classes is not None:
            raise TypeError("the teacher's response is a class, but the student is no classifier")
        student, predictive = self.fresh(lesson), lesson.predictive
        last = _last(student)
        if isinstance(last, LinearRegression) and predictive is not None:
            if len(variances := predictive._moments[1]):
                return _project(
                    student, lesson.rows(), predictive.mean[None], variances.mean()
                ), True
            # The spread of counts is left to their draws.
            variance = np.mean((lesson.x - predictive.mean) ** 2)
            return _project(student, lesson.rows(), predictive.mean[None], float(variance)), True
        soft = predictive is not None and _learns_means(last)
        targets = predictive.mean if soft and predictive else read_floats(lesson.x, "the response")
        if not isinstance(last, Regression):
            return student.fit(lesson.rows(), targets), soft
        return _project(student, lesson.rows(), last._encode(targets, None)[None]), soft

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
