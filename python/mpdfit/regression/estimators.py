from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.multiclass import check_classification_targets

from mpdfit._input.classes import read_labels
from mpdfit._input.matrices import check_range, read_vector, refuse_rows
from mpdfit._types import Column, Floats, Labels
from mpdfit.regression.base import Regression


class LinearRegression(RegressorMixin, Regression):  # type: ignore[misc]
    """The normal linear model that is closest to the Bayesian predictive.

    Args:
        prior: None learns one scale for the standardised slopes. `"flat"` gives least squares. A
            `priors.Normal` applies to the raw coefficients, of which the intercept is the first.
        predictors: Where future rows come from: `"auto"`, `"observed"`, `"gaussian"`,
            `"smoothed"`, or an array of unlabelled rows.
        fit_intercept: Whether the model has an intercept.
        tol: The nats of expected log density that an estimate found by sampling may lose.
        random_state: The seed. By default it is fixed, so that a fit can be repeated.
        threads: By default, one for each core. The result does not depend on it.
        progress: Whether to show a bar. By default, slow calls do in a terminal or notebook.

    Attributes:
        coef_: The slopes.
        intercept_: The intercept, or 0.
        sd_: The sd of a new response around its prediction, which includes the fit's uncertainty.
        posterior_: Intervals and draws of the coefficients, and what was run to get them.
    """

    def fit(self, X: Column, y: Column, sample_weight: Column | None = None) -> Self:
        """Weights are frequencies: a weight of 3 equals three copies of the row."""
        return self._fit(X, y, sample_weight)

    def predict(self, X: Column) -> Floats:
        """The mean response."""
        return self._predictor(X)

    def _link(self) -> int:
        return 0


class PoissonRegression(RegressorMixin, Regression):  # type: ignore[misc]
    """The log-linear model of counts that is closest to the Bayesian predictive.

    The arguments and attributes are those of `LinearRegression`, but for `sd_`.
    """

    def fit(
        self,
        X: Column,
        y: Column,
        sample_weight: Column | None = None,
        exposure: Column | None = None,
    ) -> Self:
        """`exposure` is how long or how much each row was watched. Weights are frequencies."""
        return self._fit(X, y, sample_weight, exposure)

    def predict(self, X: Column, exposure: Column | None = None) -> Floats:
        """The mean count, by default at an exposure of 1."""
        rates = np.exp(self._predictor(X))
        sizes = self._known_exposure(exposure, len(rates))
        return rates if sizes is None else rates * sizes

    def score(
        self,
        X: Column,
        y: Column,
        sample_weight: Column | None = None,
        exposure: Column | None = None,
    ) -> float:
        """The R² of the mean counts. If the fit had an exposure, so must these rows."""
        if self._exposed and exposure is None:
            raise TypeError("the fit had exposure, so give exposure= for the new rows too")
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

    def _link(self) -> int:
        return 1

    def _encode(self, y: Any) -> Floats:
        counts = read_vector(y, "y", None)
        refuse_rows(counts < 0, counts, "y must hold counts, which are not negative")
        return counts

    def _exposure(self, exposure: Any, rows: int) -> Floats | None:
        return None if exposure is None else read_vector(exposure, "exposure", rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class LogisticRegression(ClassifierMixin, Regression):  # type: ignore[misc]
    """The logistic model of two or more classes that is closest to the Bayesian predictive.

    The arguments and attributes are those of `LinearRegression`, with `classes_` in place of
    `sd_`. As in scikit-learn, `coef_` has one row for two classes, and otherwise one for each
    class; those rows sum to 0.
    """

    classes_: Labels

    def fit(self, X: Column, y: Column, sample_weight: Column | None = None) -> Self:
        """Weights are frequencies: a weight of 3 equals three copies of the row."""
        return self._fit(X, y, sample_weight)

    def decision_function(self, X: Column) -> Floats:
        """The log odds of the second class, or with more classes one score for each."""
        scores = self._predictor(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Column) -> Labels:
        """The most probable class."""
        best = self._scores(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_log_proba(self, X: Column) -> Floats:
        """The log probabilities, in the order of `classes_`."""
        return np.asarray(special.log_softmax(self._scores(X), axis=1))

    def predict_proba(self, X: Column) -> Floats:
        """The probabilities, in the order of `classes_`."""
        return np.asarray(special.softmax(self._scores(X), axis=1))

    def _scores(self, X: Any) -> Floats:
        scores = self._predictor(X)
        return np.c_[np.zeros(len(scores)), scores] if len(self.classes_) == 2 else scores

    def _link(self) -> int:
        return len(self.classes_)

    def _encode(self, y: Any) -> Floats:
        classes, codes = read_labels(y)
        refuse_rows(np.isnan(codes), codes, "y must have no missing label or NaN")
        if classes.dtype.kind == "f":
            check_range(classes[codes.astype(np.intp)], "y")
            # Repeats keep scikit-learn from warning that most rows have a class of their own.
            check_classification_targets(classes.repeat(3))
        if len(classes) < 2:
            raise ValueError(f"y has one class only, {classes.tolist()[0]!r}: it needs two or more")
        self.classes_ = classes
        return codes
