"""What all regressions share: their settings, and the reading of their rows."""

import contextlib
import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from mpdfit import _core, priors
from mpdfit._control import Control, Progress, check_positive, draw_seed, fixed_rng, thread_count
from mpdfit._errors import EstimateError
from mpdfit._input.encoding import Encoding
from mpdfit._input.matrices import (
    SMALLEST,
    check_range,
    check_units,
    name_coefficients,
    read_floats,
    read_new_predictors,
    read_vector,
    read_weights,
    refuse_rows,
)
from mpdfit._input.source import Source, column_order, is_frame, is_series, library_of
from mpdfit._types import Column, Floats, Library, NativeFrame, PerGroup, Seed
from mpdfit.families.parameters import read_normal_prior
from mpdfit.gibbs.posterior import Diagnostics
from mpdfit.regression.posterior import Posterior, Predictive
from mpdfit.regression.sample import Sample, impossible_exposures
from mpdfit.results.check import Check, RegressionCheck

if TYPE_CHECKING:
    from mpdfit._core._models import _Estimate, _Options, _Response

type RegressionPrior = (
    priors.Normal | priors.JointNormal | priors.Default | Literal["flat", "learn"] | None
)

PREDICTORS = ("auto", "observed", "gaussian", "smoothed")
CAUSES = {
    "too_few": "too few data: the noise needs more than two rows beyond the coefficients that have "
    "a flat prior, and n_samples={n:g} (weights are frequencies). Use more data",
    "no_spread": "no spread: y is constant or is fitted exactly, so the noise has no scale. "
    "Use more data",
    "singular": "{column} is redundant: the columns before it and any intercept determine it. "
    "Drop it",
    "separated": "the responses are separated, so some coefficient grows without limit. "
    "Use more data",
    "heavy_tail": "the mean response has so heavy a tail on the future rows that it does not "
    'settle. Use predictors="auto" or a narrower prior',
    "far_value": "{column} has a value so far from its others that their differences are lost. "
    "Correct or drop that row",
    "no_convergence": "the search for the estimate did not converge. Use a narrower prior",
}


class Regression(BaseEstimator):  # type: ignore[misc]
    """A subclass names its response in the core, and declares what that takes."""

    _name: ClassVar[str]
    # The attribute that holds the response's dispersion, if it has one.
    _dispersion: ClassVar[str | None] = None
    # Whether the response is a count, which is not negative and may have an exposure.
    _counts: ClassVar[bool] = False
    # Whether it is an amount, which is above 0.
    _positive: ClassVar[bool] = False

    # The names of the columns, of any type. scikit-learn keeps them only if all are text.
    _columns: list[Any] | None = None
    # Whether the fit had exposures other than 1, without which counts cannot be scored.
    _exposed = False
    # How the fit's text and categorical columns became numbers, if it had any.
    _encoding: Encoding | None = None
    # The frame library of the fitted rows.
    _library: str | None = None
    # Under a log link, the row weight and the mean dispersion, if the rows have one.
    _excess: tuple[float, float] | None = None

    def __init__(
        self,
        prior: RegressionPrior = None,
        predictors: Column = "auto",
        *,
        fit_intercept: bool = True,
        tol: float = 1e-4,
        random_state: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> None:
        self.prior, self.predictors, self.fit_intercept = prior, predictors, fit_intercept
        self.tol, self.random_state = tol, random_state
        self.threads, self.progress = threads, progress

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The options of a pickle from before categorical columns lack their places.
        if len(options := state.get("_options", ())) == 6:
            state = state | {"_options": (*options, [])}
        super().__setstate__(state)

    @property
    def coef_names_(self) -> list[str]:
        """The name of each slope in `coef_`. That of a level is `"column=level"`."""
        check_is_fitted(self)
        return name_coefficients(self._encoded_columns, self.coef_.shape[-1], False)

    def encode(self, X: Column) -> NativeFrame:
        """The frame of numbers that `coef_` multiplies, with the columns `coef_names_`.

        It is of the same library as `X`. A distilled student of another library takes these rows.

        Parameters
        ----------
        X
            New rows, with the columns of the fit.
        """
        import narwhals.stable.v2 as nw

        x, library = self._new_rows(X), library_of(X)
        if library is None or not is_frame(Source(None).column(X, "X")):
            raise TypeError(
                "only a frame has columns to encode: coef_ multiplies a matrix as it is"
            )
        columns = dict(zip(self.coef_names_, x.T.copy(), strict=True))
        return nw.from_dict(columns, backend=cast(Library, library)).to_native()

    def check(
        self,
        X: Column | None = None,
        y: Column | None = None,
        sample_weight: Column | None = None,
        exposure: Column | None = None,
    ) -> Check:
        """How the model does on rows that it has not seen: its log loss, and its tails.

        Without arguments, each fitted row is scored by a fit without it. Where that many fits
        would take more than a few seconds, each leaves out several rows, and at most a tenth.

        Parameters
        ----------
        X, y
            New rows, with the columns of the fit, and their responses.
        sample_weight
            Their frequencies.
        exposure
            For counts, how long or how much each was watched. It is needed if the fit had one.

        Examples
        --------
        >>> import numpy as np
        >>> from mpdfit.regression import LinearRegression
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(300, 2))
        >>> check = LinearRegression().fit(X, X[:, 0] + rng.normal(size=300)).check()
        >>> round(check.log_loss, 1), check.n
        (1.4, 300.0)
        """
        check_is_fitted(self)
        posterior = self.posterior_._core if hasattr(self, "posterior_") else None
        if X is not None and y is not None:
            sample = self._read_new_sample(X, y, sample_weight, exposure)
        elif any(given is not None for given in (X, y, sample_weight, exposure)):
            raise TypeError("give both X and y to check new rows, or nothing for the fitted ones")
        elif posterior is None:
            raise TypeError("a distilled student has no rows of its own: use check(X, y)")
        else:
            sample = self._sample
        if self._counts:
            counts = sample.responses
            fractions = ~np.isclose(counts, counts.round(), 1e-12, 0)
            refuse_rows(fractions, counts, "only whole counts have a probability to check")
        with self._work("checking") as control:
            if X is None:
                scored = _core.Regression.left_out(*sample, self._options, control)
            else:
                table = np.column_stack([np.ravel(self.intercept_), np.atleast_2d(self.coef_)])
                first = self._options[1] if posterior else True
                estimate = table[:, int(not first) :].ravel().tolist(), self._plain_dispersion
                model = self._response(), first
                scored = _core.Regression.check(*sample, model, estimate, posterior, control)
        if not (check := RegressionCheck(scored, None, self._library)).n:
            raise EstimateError("no row can be checked: without it, the others have no estimate.")
        return check

    def predictive(self, X: Column, exposure: Column | None = None) -> Predictive:
        """The full posterior predictive at each row, which the coefficients are closest to.

        Parameters
        ----------
        X
            New rows, with the columns of the fit.
        exposure
            For counts, how long or how much each row is watched. By default it is 1.
        """
        x = self._new_rows(X)
        if not hasattr(self, "posterior_"):
            raise TypeError("a distilled student is only its coefficients: ask its teacher")
        return Predictive(self.posterior_, x.copy(), self._known_exposure(exposure, len(x)))

    @property
    def _plain_dispersion(self) -> float:
        return float(getattr(self, self._dispersion) if self._dispersion else np.nan)

    @property
    def _encoded_columns(self) -> list[Any] | None:
        return self._columns if self._encoding is None else self._encoding.names

    def _options_with(self, seed: int) -> _Options:
        return *self._options[:5], seed, self._options[6]

    def _take_columns(self, teacher: Regression) -> None:
        """Reads new rows as the teacher does."""
        self.__dict__.pop("feature_names_in_", None)
        for name in ("feature_names_in_", "n_features_in_", "_columns", "_encoding"):
            if hasattr(teacher, name):
                setattr(self, name, copy.copy(getattr(teacher, name)))

    def _find_encoding(self, X: Any) -> Encoding | None:
        """Levels need a reference unless a prior that they share tells them from the intercept."""
        return Encoding.of(X, self._pools or (isinstance(self.prior, str) and self.prior == "flat"))

    @property
    def _pools(self) -> bool:
        """Whether the prior is one that groups share."""
        learns = isinstance(self.prior, str) and self.prior == "learn"
        return learns or isinstance(self.prior, priors.JointNormal)

    def _refuse_pooling(self) -> None:
        if self._pools:
            raise ValueError(
                'prior="learn" and a JointNormal pool groups, and one regression has none. '
                "Use mpdfit.regression.fit_groups(estimator, X, y, by=keys), "
                "or prior=None, which learns the scale of one regression's slopes"
            )

    def _response(self) -> _Response:
        return self._name, 1

    def _encode(self, y: Any) -> Floats:
        """The response as numbers."""
        values = read_vector(y, "y", None)
        if self._counts:
            refuse_rows(values < 0, values, "y must hold counts, which are not negative")
        if self._positive:
            refuse_rows(values <= 0, values, "y must hold amounts above 0")
        return values

    def _encode_new(self, y: Any) -> Floats:
        return self._encode(y)

    def _require_exposure(self, exposure: Column | None) -> None:
        if self._exposed and exposure is None:
            raise TypeError("the fit had exposure, so give exposure= for the new rows too")

    def _exposure(self, exposure: Column | None, rows: int) -> Floats | None:
        if exposure is not None and not self._counts:
            raise TypeError(f"{type(self).__name__} takes no exposure")
        return None if exposure is None else read_vector(exposure, "exposure", rows)

    def _known_exposure(self, exposure: Any, rows: int) -> Floats | None:
        if (sizes := self._exposure(exposure, rows)) is None:
            return None
        refuse_rows(sizes < 0, sizes, "exposure must not be negative")
        check_range(sizes, "exposure")
        return sizes.copy()

    def _fit(self, X: Any, y: Any, sample_weight: Any, exposure: Any = None) -> Self:
        # A fit that fails must not leave the last one's coefficients with this one's rows.
        for name in ("coef_", "intercept_", "posterior_", self._dispersion or ""):
            self.__dict__.pop(name, None)
        self._refuse_pooling()
        x = self._read(X, reset=True)
        self._sample, self._library = (
            self._read_sample(x, y, sample_weight, exposure),
            library_of(X),
        )
        self._exposed = exposure is not None and bool(
            (read_vector(exposure, "exposure", len(x)) != 1).any()
        )
        columns = self._encoded_columns
        self._options = self._read_options(x.shape[1], columns, self._response(), self._encoding)
        with self._work("fitting") as control:
            core, estimate, self._excess, self._spread, report = _core.Regression.fit(
                *self._sample, self._options, control
            )
        intercept, classes = self._options[1], copy.copy(getattr(self, "classes_", None))
        names = name_coefficients(columns, x.shape[1], intercept)
        work, last = (
            (thread_count(self.threads), self.progress),
            "dispersion" if self._excess else "sd",
        )
        self.posterior_ = Posterior(
            core, intercept, names, classes, Diagnostics(**report), work, last
        )
        return self._adopt(estimate)

    def _read_new_sample(self, X: Any, y: Any, sample_weight: Any, exposure: Any) -> Sample:
        self._require_exposure(exposure)
        return self._read_sample(self._new_rows(X), y, sample_weight, exposure, is_new=True)

    def _read_sample(
        self, x: Floats, y: Any, sample_weight: Any, exposure: Any, is_new: bool = False
    ) -> Sample:
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        y = _one_column(y)
        if len(y) != len(x):
            raise ValueError(f"X has {len(x)} rows, but y has {len(y)}")
        weights = read_weights(sample_weight, len(x))
        if weights is not None and not (weights.any() and weights.min() >= 0):
            raise ValueError("sample_weight must have no missing value, and not be all zero")
        response = self._encode_new(y) if is_new else self._encode(y)
        sizes = self._known_exposure(exposure, len(x))
        check_range(response, "y")
        if not is_new:
            check_units(response, "y")
            check_units(x, "X")
        if sizes is not None:
            rule = f"exposure must be positive where there are events, at least {SMALLEST:g}"
            refuse_rows(impossible_exposures(response, sizes), sizes, rule)
        # `select` and `distill` need the rows later, whatever the caller does to its arrays.
        weights = None if weights is None else weights.copy()
        sample = Sample.of(x.copy(), response.copy(), weights, sizes)
        if not sample.n:
            raise ValueError("there are no rows to fit: none has an exposure above 0")
        return sample

    def _adopt(self, estimate: _Estimate) -> Self:
        table = estimate[0] if hasattr(self, "classes_") else estimate[0][0]
        first = table.shape[-1] - len(self._encoded_columns or range(self.n_features_in_))
        self.coef_ = table[..., first:].copy()
        self.intercept_: PerGroup[np.float64] = table[..., :first].sum(axis=-1)
        if self._dispersion:
            setattr(self, self._dispersion, estimate[1])
        return self

    def _project(
        self, X: Any, targets: Floats, variance: float = 0.0, draws: Floats | None = None
    ) -> Self:
        """Becomes the student of soft targets, which have one row for each class.

        The `variance` around them gives a linear model's sd, and `draws` any other dispersion.
        """
        self._refuse_pooling()
        x = self._read(X, reset=True)
        y = np.zeros(len(x)) if draws is None else draws
        arrays, model = (x, y, None), (self._response(), bool(self.fit_intercept))
        targets = np.ascontiguousarray(targets)
        with self._work("projecting") as control:
            return self._adopt(_core.Regression.project(arrays, targets, variance, model, control))

    @contextlib.contextmanager
    def _work(self, label: str) -> Iterator[Control]:
        try:
            with Progress(thread_count(self.threads), self.progress, label) as control:
                yield control
        except _core.Refusal as refusal:
            (status, place), names = refusal.args, self._encoded_columns
            column = 0 if place is None else place - bool(self.fit_intercept)
            n = self._sample.n if hasattr(self, "_sample") else 0
            cause = self._explain(status, n, f"column {names[column] if names else column!r}")
            raise EstimateError(f"no estimate: {cause}.") from None

    def _explain(self, status: str, n: float, column: str) -> str:
        if self._pools:
            return "the search for its posterior did not converge. Look for a far value in its rows"
        default = "" if self.prior is None else ", or use the default prior"
        return CAUSES[status].format(n=n, column=column) + default

    def _read(self, X: Any, reset: bool) -> Floats:
        # scikit-learn would drop a mask, and take dates for numbers.
        dates = isinstance(X, np.ndarray) and X.dtype.kind in "Mm"
        table: Any = None if isinstance(X, str) else Source(None).column(X, "X")
        names = list(table.columns) if is_frame(table) else None
        if reset:
            self._encoding = self._find_encoding(X)
        elif self._encoding is not None:
            self._check_order(names)
        if self._encoding is not None:
            X = self._encoding.apply(X)
        own = dates or isinstance(X, str | np.ma.MaskedArray) or is_frame(table) or is_series(table)
        x = check_array(
            read_floats(X, "X") if own else X,
            dtype="numeric",
            ensure_all_finite=False,
            estimator=self,
        )
        x = np.ascontiguousarray(x, np.float64)
        if reset:
            self._columns = names
        else:
            self._check_order(names)
        # scikit-learn knows fewer kinds of frame, and refuses names of which only some are text.
        named = names and all(type(name) is str for name in names)
        plain = x if self._encoding is None else x[:, : len(self._encoding.columns)]
        validate_data(
            self, table.to_native() if named else plain, reset=reset, skip_check_array=True
        )
        check_range(x, "X")
        return np.asarray(x)

    def _check_order(self, names: list[Any] | None) -> None:
        """As in scikit-learn, named columns must stand as they did in the fit."""
        for place, found in enumerate(column_order(names, self._columns, "X") or []):
            if names and found != place:
                raise ValueError(
                    f"column {place} of X is {names[place]!r}, but was {names[found]!r}. "
                    "Feature names must be in the same order as they were in fit."
                )

    def _new_rows(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._read(X, reset=False)

    def _scores(self, X: Column) -> Floats:
        """The linear predictors. NumPy's BLAS is quicker at this product than the core."""
        return np.asarray(self._new_rows(X) @ self.coef_.T + self.intercept_)

    def _means(self, scores: Floats) -> Floats:
        """Replaces one score for each row by its mean."""
        _core.Regression.invert_link((self._name, 1), scores[None])
        return scores

    def _read_options(
        self, columns: int, names: list[Any] | None, kind: _Response, encoding: Encoding | None
    ) -> _Options:
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise TypeError(f"fit_intercept must be True or False, not {self.fit_intercept!r}")
        intercept, predictors = bool(self.fit_intercept), self.predictors
        prior: Any = self.prior
        if isinstance(prior, priors.Normal):
            prior = read_normal_prior(prior, columns + intercept)
        elif prior is None or isinstance(prior, priors.Default) or self._pools:
            # A shared prior goes to the core apart from these options.
            prior = "default"
        elif not (isinstance(prior, str) and prior == "flat"):
            raise ValueError(
                'prior must be None, "flat" or a priors.Normal, '
                f'or in fit_groups "learn" or a priors.JointNormal, not {prior!r}'
            )
        if not isinstance(predictors, str):
            rows = predictors if encoding is None else encoding.apply(predictors, "predictors")
            predictors = read_new_predictors(rows, columns, names, "predictors").copy()
            check_range(predictors, "predictors")
            if not len(predictors):
                raise ValueError("predictors has no rows")
        elif predictors not in PREDICTORS:
            raise ValueError(f"predictors must be rows or one of {PREDICTORS}, not {predictors!r}")
        check_positive(self.tol, "tol")
        state = self.random_state
        seed = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else state
        factors = [] if encoding is None else encoding.factors
        return kind, intercept, prior, predictors, self.tol, draw_seed(fixed_rng(seed)), factors


def _one_column(y: Any) -> Any:
    """scikit-learn takes a matrix of one column, with a warning."""
    array = np.asarray(y)
    if array.ndim == 1 and hasattr(y, "__len__") and array.dtype.kind != "c":
        return y
    column = column_or_1d(y, warn=True)
    return y.ravel() if isinstance(y, np.ma.MaskedArray) else column
