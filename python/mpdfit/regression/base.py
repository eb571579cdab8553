from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mpdfit import _core, priors
from mpdfit._control import Progress, draw_seed, thread_count
from mpdfit._errors import EstimateError
from mpdfit._input.source import Source, is_frame
from mpdfit.gibbs.inputs import (
    LARGEST,
    Floats,
    read_floats,
    read_new_predictors,
    read_normal_prior,
    read_vector,
    read_weights,
    refuse_rows,
)
from mpdfit.gibbs.posterior import Diagnostics
from mpdfit.regression.posterior import Posterior, Predictive

if TYPE_CHECKING:
    from mpdfit._core._models import _Estimate, _Options

PREDICTORS = ("auto", "observed", "gaussian", "smoothed")
CAUSES = {
    "too_few": "too few data: the noise needs more than two rows beyond the coefficients that have "
    "a flat prior, and n_samples={n:g} (weights are frequencies). Use more data{default}",
    "no_spread": "no spread: y is constant or is fitted exactly, so the noise has no scale. "
    "Use more data{default}",
    "singular": "column {column} is redundant: the columns before it and any intercept determine "
    "it. Drop it{default}",
    "separated": "the responses are separated, so some coefficient grows without limit. "
    "Use more data{default}",
    "heavy_tail": "the mean count has so heavy a tail on the future rows that it does not settle. "
    'Use predictors="auto", or a narrower prior',
    "no_convergence": "the search for the estimate did not converge. Use a narrower prior{default}",
}


class Sample(NamedTuple):
    """The rows of a fit. A count is held as its rate, with its exposure in the weight."""

    arrays: tuple[Floats, Floats, Floats | None]
    # The frequencies, where the weights also hold exposures.
    counts: Floats | None

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats | None, exposure: Floats | None) -> Sample:
        if exposure is None:
            return cls((x, y, weights), None)
        counts = np.where(exposure > 0, 1.0 if weights is None else weights, 0.0)
        return cls((x, y / np.where(exposure > 0, exposure, 1), counts * exposure), counts)

    @property
    def n(self) -> float:
        weights = self.arrays[2] if self.counts is None else self.counts
        return len(self.arrays[1]) if weights is None else float(weights.sum())


def impossible_exposures(y: Floats, exposure: Floats) -> NDArray[np.bool_]:
    return np.asarray((exposure < 0) | (exposure > LARGEST) | ((exposure == 0) & (y > 0)))


class Regression(BaseEstimator):  # type: ignore[misc]
    """What the three regressions share."""

    def __init__(
        self,
        prior: Any = None,
        predictors: Any = "auto",
        *,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        random_state: Any = None,
        threads: int | None = None,
    ) -> None:
        self.prior, self.predictors, self.fit_intercept = prior, predictors, fit_intercept
        self.tol, self.random_state, self.threads = tol, random_state, threads

    def predictive(self, X: Any, exposure: Any = None) -> Predictive:
        """The full posterior predictive at each row, which the coefficients are closest to."""
        x = self._new_rows(X)
        if not hasattr(self, "posterior_"):
            raise TypeError("a distilled student is only its coefficients: ask its teacher")
        return Predictive(self.posterior_, x, self._exposure(exposure, len(x)))

    def _link(self) -> int:
        raise NotImplementedError

    def _encode(self, y: Any, weights: Floats | None) -> Floats:
        """The response as numbers."""
        return read_vector(y, "y", None)

    def _exposure(self, exposure: Any, rows: int) -> Floats | None:
        if exposure is not None:
            raise TypeError(f"{type(self).__name__} takes no exposure")
        return None

    def _fit(self, X: Any, y: Any, sample_weight: Any, exposure: Any = None) -> Self:
        x = self._read(X, reset=True)
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        y = _one_column(y)
        if len(y) != len(x):
            raise ValueError(f"X has {len(x)} rows, but y has {len(y)}")
        weights, exposure = read_weights(sample_weight, len(x)), self._exposure(exposure, len(x))
        if weights is not None and not (weights.any() and weights.min() >= 0):
            raise ValueError("sample_weight must have no missing value, and not be all zero")
        response = self._encode(y, weights).copy()
        refuse_rows(~(np.abs(response) < LARGEST), response, "y must be finite, and not NaN")
        if exposure is not None:
            rule = "exposure must be finite, and positive where there are events"
            refuse_rows(
                impossible_exposures(response, exposure) | np.isnan(exposure), exposure, rule
            )
        # `select` and `distill` need the rows later, whatever the caller does to its arrays.
        self._sample = Sample.of(
            x.copy(), response, None if weights is None else weights.copy(), exposure
        )
        self._options = self._read_options(x.shape[1], self._names(), self._link())
        with self._work("fitting") as control:
            core, estimate, self._spread, report = _core.Regression.fit(
                self._sample.arrays, self._sample.n, self._options, control
            )
        names = ["intercept"] * self._options[1] + (
            self._names() or [f"x{j}" for j in range(x.shape[1])]
        )
        self.posterior_ = Posterior(
            core, self._link(), self._options[1], names, Diagnostics(**report), self.threads
        )
        return self._adopt(estimate)

    def _adopt(self, estimate: _Estimate) -> Self:
        table = estimate[0] if self._link() > 1 else estimate[0][0]
        self.coef_ = table[..., int(self.fit_intercept) :].copy()
        self.intercept_: Any = (table[..., 0] * self.fit_intercept)[()]
        if self._link() == 0:
            self.sd_ = estimate[1]
        return self

    def _project(self, X: Any, targets: Floats, variance: float) -> Self:
        """Becomes the student of soft targets, which have one row for each class."""
        x = self._read(X, reset=True)
        arrays, model = (x, np.zeros(len(x)), None), (self._link(), bool(self.fit_intercept))
        with self._work("projecting") as control:
            return self._adopt(
                _core.Regression.project(
                    arrays, np.ascontiguousarray(targets), variance, model, control
                )
            )

    @contextlib.contextmanager
    def _work(self, label: str) -> Iterator[Any]:
        try:
            with Progress(thread_count(self.threads), None, label) as control:
                yield control
        except _core.Refusal as refusal:
            status, column = refusal.args[0], refusal.args[1] - self.fit_intercept
            n = self._sample.n if hasattr(self, "_sample") else 0
            names = self._names()
            cause = self._explain(status, n, repr(names[column] if names else column))
            raise EstimateError(f"no estimate: {cause}.") from None

    def _explain(self, status: str, n: float, column: str) -> str:
        default = "" if self.prior is None else ", or the default prior"
        return CAUSES[status].format(n=n, column=column, default=default)

    def _names(self) -> list[str] | None:
        return list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _read(self, X: Any, reset: bool) -> Floats:
        own = isinstance(X, np.ma.MaskedArray) or is_frame(Source(None).column(X, "X"))
        x = check_array(
            read_floats(X, "X") if own else X,
            dtype="numeric",
            ensure_all_finite=False,
            estimator=self,
        )
        x = np.ascontiguousarray(x, np.float64)
        validate_data(self, X if hasattr(X, "shape") else x, reset=reset, skip_check_array=True)
        if not -LARGEST < x.min() <= x.max() < LARGEST:
            refuse_rows(~(np.abs(x) < LARGEST), x, "X must be finite, with no NaN or inf")
        return np.asarray(x)

    def _new_rows(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._read(X, reset=False)

    def _predictor(self, X: Any) -> Floats:
        return np.asarray(self._new_rows(X) @ self.coef_.T + self.intercept_)

    def _read_options(self, columns: int, names: list[Any] | None, link: int) -> _Options:
        intercept, prior, predictors = bool(self.fit_intercept), self.prior, self.predictors
        if isinstance(prior, priors.Normal):
            prior = read_normal_prior(prior, columns + intercept)
        elif prior is None or isinstance(prior, priors.Default):
            prior = "learn"
        elif not (isinstance(prior, str) and prior in ("flat", "learn")):
            raise ValueError(f'prior must be None, "flat" or a priors.Normal, not {prior!r}')
        if not isinstance(predictors, str):
            predictors = read_new_predictors(predictors, columns, names).copy()
            refuse_rows(~(np.abs(predictors) < LARGEST), predictors, "predictors must be finite")
        elif predictors not in PREDICTORS:
            raise ValueError(f"predictors must be rows or one of {PREDICTORS}, not {predictors!r}")
        if not 0 < self.tol < math.inf:
            raise ValueError(f"tol must be positive, not {self.tol}")
        state = self.random_state
        seed = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else state
        return link, intercept, prior, predictors, self.tol, draw_seed(0 if seed is None else seed)


def _one_column(y: Any) -> Any:
    """scikit-learn takes a matrix of one column, with a warning."""
    plain = np.asarray(y).ndim == 1 and hasattr(y, "__len__") and np.asarray(y).dtype.kind != "c"
    return y if plain else column_or_1d(y, warn=True)
