"""Every kind of teacher, as one source of future rows and their responses."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mpdfit import _core, gibbs
from mpdfit._control import draw_seed
from mpdfit._errors import EstimateError
from mpdfit._input.draws import pool_draws
from mpdfit._input.matrices import check_range, read_floats, read_predictors, refuse_rows
from mpdfit._input.source import Source, column_order, is_frame
from mpdfit._types import Column, Draws, Floats, Predictors
from mpdfit.gibbs.posterior import STAND_IN_DRAWS
from mpdfit.regression.base import Regression
from mpdfit.regression.groups import GroupedFit
from mpdfit.regression.posterior import Predictive
from mpdfit.results.fit import Fit

# What a tree of draws, a data set and a labelled array have.
XARRAY_MARKS = ("posterior", "dims")


class Simulator(ABC):
    """What students and decisions need of a teacher."""

    # The labels, if the response is known to be a class.
    _classes: NDArray[Any] | None = None
    # The names of the predictors.
    _columns: list[Any] | None = None
    # Whether `_logpdf` is of probabilities or of a density, if that is known.
    _discrete: bool | None = None

    def _rows(self, count: int, rng: np.random.Generator) -> Floats | None:
        """Future rows, if there are predictors."""
        return None

    @abstractmethod
    def _respond(self, w: Floats | None, count: int, rng: np.random.Generator) -> NDArray[Any]:
        """One draw of the predictive for each row."""

    def _predictive(self, w: Floats) -> Predictive | None:
        return None

    def _logpdf(self, w: Floats | None, x: NDArray[Any]) -> Floats | None:
        return None

    def _simulate(self, count: int, rng: np.random.Generator) -> tuple[Floats | None, NDArray[Any]]:
        w = self._rows(count, rng)
        return w, self._respond(w, count, rng)


class Teacher(Simulator):
    """Somebody else's posterior, as a teacher for `distill` and `decide`.

    Parameters
    ----------
    draws
        A frame, or arrays by parameter name with the draws along the first axis. Or ArviZ's
        `DataTree`, its posterior, or what `arviz.extract` makes of it. There the draws are found by
        the names of their dimensions, chains are pooled, and labels are aligned.
    simulate
        `simulate(draws, w, rng)` gets m draws by name, m rows of predictors as an array or None,
        and a NumPy generator. It returns m responses, one for each draw and row.
    predictors
        The future rows: a matrix or frame from which they are drawn, a function
        `predictors(m, rng)` that returns m of them, or None if there are no predictors.

    Raises
    ------
    ValueError
        If a parameter is labelled by the predictors' names, but in another order.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> draws = {"rate": np.linspace(2, 4, 100)}
    >>> teacher = mpd.Teacher(draws, lambda draws, w, rng: rng.poisson(draws["rate"]))
    >>> round(mpd.distill(teacher, mpd.Poisson()).student.params["rate"])
    3
    """

    def __init__(
        self,
        draws: Draws,
        simulate: Callable[[dict[str, NDArray[Any]], Predictors, np.random.Generator], ArrayLike],
        predictors: Column | Callable[[int, np.random.Generator], Column] | None = None,
    ) -> None:
        labelled = isinstance(draws, Mapping) or any(hasattr(draws, it) for it in XARRAY_MARKS)
        framed = not isinstance(draws, str) and is_frame(Source(None).column(draws, "draws"))
        pooled = pool_draws(draws) if labelled or framed else {}
        if not pooled or not callable(simulate):
            raise TypeError("draws must be a dict of arrays, and simulate a function")
        self.draws = {name: np.array(array.values) for name, array in pooled.items()}
        self._labels = [
            (name, axis.labels.tolist())
            for name, array in pooled.items()
            for axis in array.axes
            if axis.labels is not None and not axis.is_numbered
        ]
        lengths = {name: values.shape[:1] for name, values in self.draws.items()}
        if len(set(lengths.values())) != 1 or min(lengths.values()) < (1,):
            raise ValueError(f"all parameters need the same number of draws, not {lengths}")
        self.simulate, self._count = simulate, min(lengths.values())[0]
        self.predictors: Any = predictors
        if predictors is not None and not callable(predictors):
            rows, self._columns = read_predictors(predictors, "predictors")
            check_range(rows, "predictors")
            if not len(rows):
                raise ValueError("predictors has no rows")
            self.predictors = rows.copy()
            self._check_labels()

    def _check_labels(self) -> None:
        """`simulate` gets plain arrays, and so pairs coefficients with columns by their places."""
        columns = self._columns or []
        for name, labels in self._labels:
            shared = [label for label in labels if label in columns]
            shifted = shared and len(labels) == len(columns) and labels != columns
            if shifted or shared != [column for column in columns if column in shared]:
                raise ValueError(
                    f"the draws of {name!r} are labelled {labels[:30]}, but the predictors are "
                    f"{columns[:30]}: give them the same names in the same order"
                )

    def __repr__(self) -> str:
        return f"<Teacher: {self._count:,} draws of {', '.join(map(str, self.draws))}>"

    def _rows(self, count: int, rng: np.random.Generator) -> Floats | None:
        if not callable(self.predictors):
            return None if self.predictors is None else rng.choice(self.predictors, count)
        rows, names = read_predictors(self.predictors(count, rng), "predictors")
        if self._columns is None:
            self._columns = names
            self._check_labels()
        elif order := column_order(names, self._columns, "predictors"):
            rows = rows.take(order, axis=1)
        check_range(rows, "predictors")
        if len(rows) != count:
            raise ValueError(f"predictors must return {count} rows, not {len(rows)}")
        return rows

    def _respond(self, w: Floats | None, count: int, rng: np.random.Generator) -> NDArray[Any]:
        picks = rng.integers(self._count, size=count)
        draws = {name: all_[picks] for name, all_ in self.draws.items()}
        # The student learns from these rows too, whatever `simulate` does to them.
        x = np.asarray(self.simulate(draws, copy.copy(w), rng))
        if x.shape[:1] != (count,):
            raise ValueError(f"simulate must return {count} responses, not the shape {x.shape}")
        if x.dtype.kind == "f":
            refuse_rows(~np.isfinite(x), read_floats(x, "x"), "simulate must return finite values")
        return x[:, 0] if x.shape == (count, 1) else x


type AnyTeacher = Fit | Regression | gibbs.Posterior | Teacher


class FamilySimulator(Simulator):
    def __init__(self, fit: Fit) -> None:
        if fit._batch:
            raise ValueError("a teacher is one model, and this is a batch: use fit[key]")
        if not fit.ok:
            raise EstimateError(f"the teacher has no estimate: {fit.reason}.")
        self._fit, self._discrete = fit, fit.family._discrete

    def _respond(self, w: Floats | None, count: int, rng: np.random.Generator) -> NDArray[Any]:
        return self._fit.predictive.sample(count, rng)

    def _logpdf(self, w: Floats | None, x: NDArray[Any]) -> Floats:
        if x.ndim > 1 or x.dtype == object:
            return np.asarray(self._fit.predictive.logpdf(x))
        # Counts repeat, and each value may cost a sum over thousands of posterior draws.
        distinct, places = np.unique(x, return_inverse=True)
        return np.asarray(self._fit.predictive.logpdf(distinct)[places])


class RegressionSimulator(Simulator):
    """Counts are at an exposure of 1."""

    def __init__(self, model: Regression) -> None:
        check_is_fitted(model)
        if not hasattr(model, "posterior_"):
            raise TypeError("a distilled student has no posterior, so it cannot teach")
        self._model, self._discrete = model, model._counts or hasattr(model, "classes_")
        self._classes, self._columns = getattr(model, "classes_", None), model._encoded_columns

    def _rows(self, count: int, rng: np.random.Generator) -> Floats:
        model, options = self._model, self._model._options
        if not isinstance(options[3], str):
            return rng.choice(options[3], count)
        with model._work("drawing rows") as control:
            return _core.Regression.future_rows(
                model._sample.arrays,
                model._options_with(draw_seed(rng)),
                model._spread,
                count,
                control,
            )

    def _predictive(self, w: Floats) -> Predictive:
        return Predictive(self._model.posterior_, w, None)

    def _respond(self, w: Floats | None, count: int, rng: np.random.Generator) -> NDArray[Any]:
        assert w is not None
        return self._predictive(w)._independent(rng)

    def _logpdf(self, w: Floats | None, x: NDArray[Any]) -> Floats | None:
        assert w is not None
        return self._predictive(w).logpdf(x)


class GibbsSimulator(Simulator):
    """A loss of a linear predictor. Future rows are the observed ones.

    Only the logistic loss says how responses scatter. Under the others they err as a random
    fitted row did, by its residual or by being of the other class.
    """

    def __init__(self, posterior: gibbs.Posterior) -> None:
        layout = posterior._layout
        assert layout.rows is not None
        self._x, y, weights = layout.rows
        self._posterior, self._classes, self._columns = posterior, layout.classes, layout.columns
        self._shares = None if weights is None else weights / weights.sum()
        f = posterior.decision_function(self._x)
        self._errors: NDArray[Any] = y - f if self._classes is None else (y > 0) != (f > 0)

    def _rows(self, count: int, rng: np.random.Generator) -> Floats | None:
        return rng.choice(self._x, count, p=self._shares) if self._x.size else None

    def _respond(self, w: Floats | None, count: int, rng: np.random.Generator) -> NDArray[Any]:
        theta, first = self._posterior.sample(count, rng), self._posterior._layout.intercept
        f = theta[:, 0] if first else np.zeros(count)
        if w is not None:
            f = f + np.einsum("ij,ij->i", w, theta[:, -w.shape[1] :])
        errors = rng.choice(self._errors, count, p=self._shares)
        if self._classes is None:
            return np.asarray(f + errors)
        if self._posterior._layout.log_odds:
            return np.asarray(self._classes[rng.binomial(1, special.expit(f))])
        return np.asarray(self._classes[((f > 0) != errors).astype(np.intp)])


def as_simulator(teacher: Any) -> Simulator:
    if isinstance(teacher, gibbs.Posterior):
        if teacher._layout.rows is not None:
            return GibbsSimulator(teacher)
        if teacher._layout.family is None:
            raise TypeError(
                "a Loss does not say which of its data are the response, so it has no predictive: "
                'use mpd.Teacher({"theta": post.sample(4000)}, simulate, X)'
            )
        draws = teacher._by_name(teacher.sample(STAND_IN_DRAWS, 0))
        teacher = teacher._layout.family.project(draws, axis=0)
    if isinstance(teacher, Fit):
        return FamilySimulator(teacher)
    if isinstance(teacher, Regression):
        return RegressionSimulator(teacher)
    if isinstance(teacher, GroupedFit):
        raise ValueError("a teacher is one model, and this is a batch: fit one group's rows alone")
    if not isinstance(teacher, Teacher):
        raise TypeError(
            f"the teacher must be a fitted model of mpdfit or a Teacher, not {describe(teacher)}"
        )
    # It notes the names of the predictors that one call draws.
    return copy.copy(teacher)


def describe(teacher: Any) -> str:
    """Something that cannot teach, with the way out if there is one."""
    if isinstance(teacher, Pipeline) and isinstance(teacher[-1], Regression):
        return "a pipeline: give pipeline[-1], whose predictors are the transformed columns"
    return repr(teacher).splitlines()[0]
