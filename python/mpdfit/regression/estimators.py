"""The regressions, each a small class that names its response in the core."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets

from mpdfit import _core
from mpdfit._input.classes import read_labels
from mpdfit._input.matrices import check_range, read_vector, refuse_rows
from mpdfit._input.source import Source
from mpdfit._types import Column, Floats, Labels, Seed
from mpdfit.families.categorical import Categorical
from mpdfit.regression.base import Regression, RegressionPrior

if TYPE_CHECKING:
    from mpdfit._core._models import _Response


class LinearRegression(RegressorMixin, Regression):  # type: ignore[misc]
    """The normal linear model that is closest to the Bayesian predictive.

    Parameters
    ----------
    prior
        None learns one scale for the standardised slopes, and one for the levels of each text or
        categorical column. `"flat"` gives least squares. A
        `priors.Normal` applies to the raw coefficients, of which the intercept is the first.
        `"learn"`, or the `prior` that it gave, pools the groups of `fit_groups`.
    predictors
        Where future rows come from: `"auto"`, `"observed"`, `"gaussian"`, `"smoothed"`, or an array
        of unlabelled rows.
    fit_intercept
        Whether the model has an intercept.
    tol
        The nats of expected log density that an estimate found by sampling may lose.
    random_state
        The seed. By default it is fixed, so that a fit can be repeated.
    threads
        By default, one for each core. The result does not depend on it.
    progress
        Whether to show a bar. By default, slow calls do in a terminal or notebook.

    Attributes
    ----------
    coef_
        The slopes, which `coef_names_` names.
    intercept_
        The intercept, or 0.
    sd_
        The sd of a new response around its prediction, which includes the fit's uncertainty.
    posterior_
        Intervals and draws of the coefficients, and what was run to get them.

    Examples
    --------
    >>> from mpdfit.regression import LinearRegression
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [2, 2, 5, 7, 8, 12]
    >>> model = LinearRegression(prior="flat").fit(X, y)
    >>> model.coef_.round(2), round(model.sd_, 2)
    (array([2.]), 1.71)
    """

    _name, _dispersion = "normal", "sd_"
    sd_: float

    def fit(self, X: Column, y: Column, sample_weight: Column | None = None) -> Self:
        """Finds the posterior, and the coefficients that predict most like it.

        Parameters
        ----------
        X
            The predictors: a matrix or frame, with one row for each case.
        y
            The responses.
        sample_weight
            Frequencies: a weight of 3 equals three copies of the row.
        """
        return self._fit(X, y, sample_weight)

    def predict(self, X: Column) -> Floats:
        """The mean response."""
        return self._scores(X)


class CountRegression(RegressorMixin, Regression):  # type: ignore[misc]
    """A log-linear model of counts, which may have exposures."""

    _counts = True

    def fit(
        self,
        X: Column,
        y: Column,
        sample_weight: Column | None = None,
        exposure: Column | None = None,
    ) -> Self:
        """Finds the posterior, and the coefficients that predict most like it.

        Parameters
        ----------
        X
            The predictors: a matrix or frame, with one row for each case.
        y
            The counts.
        sample_weight
            Frequencies: a weight of 3 equals three copies of the row.
        exposure
            How long or how much each row was watched.
        """
        return self._fit(X, y, sample_weight, exposure)

    def predict(self, X: Column, exposure: Column | None = None) -> Floats:
        """The mean count, by default at an exposure of 1."""
        rates = self._means(self._scores(X))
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
        self._require_exposure(exposure)
        return float(r2_score(y, self.predict(X, exposure), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class PoissonRegression(CountRegression):
    """The log-linear model of counts that is closest to the Bayesian predictive.

    The other arguments and attributes are those of `LinearRegression`, but for `sd_`.

    Parameters
    ----------
    overdispersion
        Whether to allow for counts that clearly vary more than a Poisson's. Each row then counts
        for less, and `predictive` is negative binomial around the Poisson model's means.

    Attributes
    ----------
    row_weight_
        What one row is worth: the power of the likelihood. It is 1 where the Poisson holds.
    dispersion_
        The `d` in a new count's variance mean + d·mean². It is 0 where the Poisson holds.

    Examples
    --------
    >>> from mpdfit.regression import PoissonRegression
    >>> X, y = [[0], [0], [1], [1]], [210, 190, 395, 405]
    >>> model = PoissonRegression(tol=0.01).fit(X, y, exposure=100)
    >>> model.predict([[0], [1]]).round(1), model.row_weight_
    (array([2., 4.]), 1.0)
    """

    _name = "poisson"
    # That of a pickle from before the argument.
    overdispersion = False

    def __init__(
        self,
        prior: RegressionPrior = None,
        predictors: Column = "auto",
        *,
        fit_intercept: bool = True,
        overdispersion: bool = True,
        tol: float = 1e-4,
        random_state: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        super().__init__(
            prior,
            predictors,
            fit_intercept=fit_intercept,
            tol=tol,
            random_state=random_state,
            threads=threads,
            progress=progress,
        )
        self.overdispersion = overdispersion

    def _fit(self, X: Any, y: Any, sample_weight: Any, exposure: Any = None) -> Self:
        for name in ("row_weight_", "dispersion_"):
            self.__dict__.pop(name, None)
        super()._fit(X, y, sample_weight, exposure)
        self.row_weight_, self.dispersion_ = self._excess or (1.0, 0.0)
        return self

    def _response(self) -> _Response:
        if not isinstance(self.overdispersion, bool | np.bool_):
            raise TypeError(f"overdispersion must be True or False, not {self.overdispersion!r}")
        return "quasi_poisson" if self.overdispersion else self._name, 1


class NegativeBinomialRegression(CountRegression):
    """The negative binomial model of counts that is closest to the Bayesian predictive.

    The log of the mean is linear. The arguments and attributes are those of `LinearRegression`,
    with `dispersion_` in place of `sd_`.

    Attributes
    ----------
    dispersion_
        The `d` in a new count's variance mean + d·mean², which includes the fit's uncertainty.

    Examples
    --------
    >>> import numpy as np
    >>> from mpdfit.regression import NegativeBinomialRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 1))
    >>> y = rng.poisson(np.exp(2 + X[:, 0]) * rng.gamma(2, 1 / 2, 5000))
    >>> model = NegativeBinomialRegression().fit(X, y)
    >>> model.coef_.round(1), round(model.dispersion_, 1)
    (array([1.]), 0.5)
    """

    _name, _dispersion = "negative_binomial", "dispersion_"
    dispersion_: float


class GammaRegression(RegressorMixin, Regression):  # type: ignore[misc]
    """The gamma model of positive amounts that is closest to the Bayesian predictive.

    The log of the mean is linear. The arguments and attributes are those of `LinearRegression`,
    with `dispersion_` in place of `sd_`.

    Attributes
    ----------
    dispersion_
        The `d` in a new amount's variance d·mean², which includes the fit's uncertainty. It is the
        inverse of the shape.

    Examples
    --------
    >>> import numpy as np
    >>> from mpdfit.regression import GammaRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(5000, 1))
    >>> model = GammaRegression().fit(X, np.exp(2 + X[:, 0]) * rng.gamma(5, 1 / 5, 5000))
    >>> model.coef_.round(1), round(model.dispersion_, 1)
    (array([1.]), 0.2)
    """

    _name, _dispersion, _positive = "gamma", "dispersion_", True
    dispersion_: float

    def fit(self, X: Column, y: Column, sample_weight: Column | None = None) -> Self:
        """Finds the posterior, and the coefficients that predict most like it.

        Parameters
        ----------
        X
            The predictors: a matrix or frame, with one row for each case.
        y
            The amounts, which are above 0.
        sample_weight
            Frequencies: a weight of 3 equals three copies of the row.
        """
        return self._fit(X, y, sample_weight)

    def predict(self, X: Column) -> Floats:
        """The mean amount."""
        return self._means(self._scores(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class LogisticRegression(ClassifierMixin, Regression):  # type: ignore[misc]
    """The logistic model of two or more classes that is closest to the Bayesian predictive.

    The arguments and attributes are those of `LinearRegression`, with `classes_` in place of
    `sd_`. As in scikit-learn, `coef_` has one row for two classes, and otherwise one for each
    class; those rows sum to 0.

    Examples
    --------
    >>> from mpdfit.regression import LogisticRegression
    >>> X, y = [[0], [0], [1], [1]], ["no", "yes", "no", "yes"]
    >>> model = LogisticRegression().fit(X, y, sample_weight=[80, 20, 30, 70])
    >>> model.predict_proba([[0], [1]]).round(1)
    array([[0.8, 0.2],
           [0.3, 0.7]])
    """

    _name = "binary"
    classes_: Labels

    def fit(self, X: Column, y: Column, sample_weight: Column | None = None) -> Self:
        """Finds the posterior, and the coefficients that predict most like it.

        Parameters
        ----------
        X
            The predictors: a matrix or frame, with one row for each case.
        y
            The labels, of any type that can be sorted.
        sample_weight
            Frequencies: a weight of 3 equals three copies of the row.
        """
        return self._fit(X, y, sample_weight)

    def decision_function(self, X: Column) -> Floats:
        """The log odds of the second class, or with more classes one score for each."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Column) -> Labels:
        """The most probable class."""
        scores = self.decision_function(X)
        best = scores.argmax(axis=1) if scores.ndim > 1 else (scores > 0).astype(np.intp)
        return np.asarray(self.classes_[best])

    def predict_log_proba(self, X: Column) -> Floats:
        """The log probabilities, in the order of `classes_`."""
        _core.Regression.log_softmax(scores := self._by_class(X))
        return scores.T

    def predict_proba(self, X: Column) -> Floats:
        """The probabilities, in the order of `classes_`."""
        scores = self._by_class(X)
        _core.Regression.invert_link(("multinomial", len(scores)), scores)
        return scores.T

    def _by_class(self, X: Column) -> Floats:
        """A row of scores for each class. Of two, the first has 0."""
        scores = self._scores(X).T
        if len(scores) == 1:
            return np.array([np.zeros_like(scores[0]), scores[0]])
        return np.ascontiguousarray(scores)

    def _response(self) -> _Response:
        return ("multinomial", len(self.classes_)) if len(self.classes_) > 2 else (self._name, 1)

    def _encode_new(self, y: Any) -> Floats:
        places = read_vector(Categorical(self.classes_)._read(Source(None), y), "y", None)
        refuse_rows(np.isnan(places), places, "y must have no missing label or NaN")
        return places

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
