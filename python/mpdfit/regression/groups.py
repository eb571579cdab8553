"""A regression for each of many groups, on its own or pooled with the others."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from mpdfit import _core, priors
from mpdfit._control import Control, Progress, thread_count
from mpdfit._input.classes import read_two_labels
from mpdfit._input.encoding import MAX_COEFFICIENTS, Encoding
from mpdfit._input.groups import Groups
from mpdfit._input.keys import Keys
from mpdfit._input.labels import objects
from mpdfit._input.matrices import (
    LARGEST,
    SMALLEST,
    check_range,
    name_coefficients,
    read_new_predictors,
    read_predictors,
    read_vector,
    read_weights,
)
from mpdfit._input.source import Source, library_of
from mpdfit._storage import Arrays, Manifest
from mpdfit._storage.values import decode, encode
from mpdfit._types import Column, Floats, Labels, Unknown
from mpdfit.regression.base import Regression
from mpdfit.regression.estimators import (
    GammaRegression,
    LinearRegression,
    LogisticRegression,
    NegativeBinomialRegression,
    PoissonRegression,
)
from mpdfit.regression.grouped_rows import Rows
from mpdfit.regression.pooled_predictive import PooledPredictive
from mpdfit.regression.posterior import Predictive
from mpdfit.regression.shared_prior import (
    learned_prior,
    name_parameters,
    read_prior,
    read_variation,
)
from mpdfit.results.failures import warn_of_failures
from mpdfit.results.grouped import Columns, Grouped
from mpdfit.results.new_keys import check_unknown

if TYPE_CHECKING:
    from mpdfit._core._models import _Options, _Response

# What the codes stand for in a pickle of version 0.2, which does not say.
OLD_WORDS = (
    "ok too_few no_spread singular separated no_convergence heavy_tail far_value outside_support"
)
OUTSIDE = (
    f"it has a value beyond ±{LARGEST:g}, a column that lies within ±{SMALLEST:g}, "
    "a negative count, an amount that is not above 0, or an impossible exposure"
)
SHOWN_COEFFICIENTS = 8
MODELS = {
    kind.__name__: kind
    for kind in (
        LinearRegression,
        LogisticRegression,
        PoissonRegression,
        NegativeBinomialRegression,
        GammaRegression,
    )
}
# The names in a file of a pool's state.
POOL_ARRAYS = ("pool_scaling", "pool_prior", "pool_groups")


@dataclass(frozen=True, repr=False, eq=False)
class GroupedFit(Grouped):
    """One regression for each group, in order of first appearance. NaN marks those without one.

    Attributes
    ----------
    coef
        The slopes, of the shape (groups, columns).
    intercept
        The intercepts.
    sd
        For a linear model, the sd of a new response.
    dispersion
        For a negative binomial or gamma model, that of a new response.
    n
        The number of rows that were used, or their total weight.
    n_missing
        The number of rows that were skipped for a missing value.
    classes
        For a logistic model, the two labels.
    prior
        If the groups were pooled, the joint distribution of their raw coefficients and of any
        log sd or log dispersion. It can be saved, and be an estimator's `prior` for new data.

    Examples
    --------
    >>> from mpdfit.regression import LinearRegression, fit_groups
    >>> x, y = [0, 1, 2, 3, 4, 5] * 2, [2, 2, 5, 7, 8, 12, 6, 3, 3, 2, 0, 1]
    >>> fit = fit_groups(LinearRegression(prior="flat"), x, y, by=["a"] * 6 + ["b"] * 6)
    >>> fit.predict([6, 6], by=["a", "b"]).round(1)
    array([13., -1.])
    """

    coef: Floats
    intercept: Floats
    sd: Floats | None
    n: Floats
    n_missing: NDArray[np.int64]
    classes: Labels | None
    _codes: NDArray[np.uint8]
    _keys: Keys
    _columns: list[Any] | None
    _estimator: Regression
    _library: str | None
    # What the codes stood for where they were made.
    _words: list[str]
    prior: priors.JointNormal | None = None
    _pool: _core.Pool | None = None
    # The intercept and slopes of a new key.
    _unseen: Floats | None = None
    dispersion: Floats | None = None
    _encoding: Encoding | None = None

    _batch = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        words = state.get("_words") or OLD_WORDS.split()
        codes = np.array([_core.STATUSES.index(word) for word in words], np.uint8)[state["_codes"]]
        super().__setstate__(state | {"_codes": codes, "_words": _core.STATUSES})

    def __len__(self) -> int:
        return len(self.coef)

    def predict(
        self,
        X: Column,
        *,
        by: Column | Groups,
        exposure: Column | None = None,
        unknown: Unknown | None = None,
    ) -> Floats:
        """Each row's mean response under its own group: for classes, the second's probability.

        Parameters
        ----------
        X
            The predictors. Named columns are matched by name.
        by
            Each row's key, several columns of keys, or a `Groups`.
        exposure
            For counts, how long or how much each row is watched. By default it is 1.
        unknown
            What a key that was not in the fit gets: `"prior"`, the estimate of a group with no
            rows, or `"raise"` or `"nan"`. The default is `"prior"` if the groups were pooled, and
            otherwise `"raise"`.
        """
        x = self._new_rows(X)
        control = (thread_count(self._estimator.threads), None)
        groups = _read_groups(by, len(x), control)
        owners = self._owners(groups, unknown, control)
        coef, intercept = np.full((len(owners), x.shape[1]), np.nan), np.full(len(owners), np.nan)
        known = (owners >= 0) & (owners < len(self))
        coef[known], intercept[known] = self.coef[owners[known]], self.intercept[owners[known]]
        if self._unseen is not None:
            new = owners == len(self)
            coef[new], intercept[new] = self._unseen[1:], self._unseen[0]
        codes, sizes = groups._core.codes(control), self._estimator._exposure(exposure, len(x))
        means = self._estimator._means(np.einsum("ij,ij->i", x, coef[codes]) + intercept[codes])
        return means if sizes is None else means * np.where(sizes < 0, np.nan, sizes)

    def predictive(
        self,
        X: Column,
        *,
        by: Column | Groups,
        exposure: Column | None = None,
        unknown: Unknown | None = None,
    ) -> Predictive:
        """The full predictive at each row, if the groups were pooled. It takes what `predict` does.

        A row with a missing predictor gets NaN. In `sample`, the rows of one key share each draw
        of its coefficients.

        Examples
        --------
        >>> import numpy as np
        >>> from mpdfit.regression import LinearRegression, fit_groups
        >>> rng = np.random.default_rng(0)
        >>> x, school = rng.normal(size=4000), np.arange(4000) % 400
        >>> y = rng.normal(size=400)[school] + 2 * x + rng.normal(size=4000)
        >>> fit = fit_groups(LinearRegression(prior="learn"), x, y, by=school)
        >>> ends = fit.predictive([0, 0], by=[7, 400]).interval(0.68)
        >>> np.diff(ends).round().ravel()  # a new school is less certain
        array([2., 3.])
        """
        if self._pool is None:
            raise TypeError(
                'only pooled groups keep their posteriors: give the estimator prior="learn"'
            )
        x = self._new_rows(X).copy()
        check_range(x, "X", missing=True)
        work = thread_count(self._estimator.threads), self._estimator.progress
        groups = _read_groups(by, len(x), (work[0], None))
        owners = self._owners(groups, unknown, (work[0], None))
        rows = x, self._estimator._known_exposure(exposure, len(x))
        return PooledPredictive(self._pool, rows, groups, owners, self.classes, work)

    def _new_rows(self, X: Column) -> Floats:
        if self._encoding is not None:
            return self._encoding.apply(X)
        return read_new_predictors(X, self.coef.shape[1], self._columns)

    def _spreads(self) -> dict[str, Floats]:
        spreads = {"sd": self.sd, "dispersion": self.dispersion}
        return {name: values for name, values in spreads.items() if values is not None}

    def _owners(
        self, groups: Groups, unknown: Unknown | None, control: Control
    ) -> NDArray[np.int64]:
        """Each key's group. That of a new key follows the last, and -1 stands for no estimate."""
        check_unknown(unknown)
        if unknown == "prior" and self._pool is None:
            raise ValueError('unknown="prior" needs pooling: give the estimator prior="learn"')
        found = self._keys.match(groups._keys, control)
        new = found == _core.UNKNOWN
        if new.any() and (unknown == "raise" or (unknown is None and self._pool is None)):
            raise groups._keys.not_found(np.flatnonzero(new))
        owners = np.where(new, -1 if unknown == "nan" else len(self), found.astype(np.int64))
        owners[np.flatnonzero(~new)[~self.ok[found[~new]]]] = -1
        return owners

    def _title(self) -> str:
        name = type(self._estimator).__name__
        return f"{name} of {len(self):,} groups, {self.ok.sum():,} with an estimate"

    def _estimates(self) -> Columns:
        yield "intercept", self.intercept
        names = name_coefficients(self._columns, self.coef.shape[1], False)
        yield from zip((f"coef[{name}]" for name in names), self.coef.T, strict=True)
        yield from self._spreads().items()

    def _shown(self, count: int) -> Columns:
        names = name_coefficients(self._columns, self.coef.shape[1], True)
        values = np.c_[self.intercept[:count], self.coef[:count]].T
        yield from list(zip(names, values, strict=True))[:SHOWN_COEFFICIENTS]
        if len(names) > SHOWN_COEFFICIENTS:
            yield "…", ["…"] * count
        yield from ((name, values[:count]) for name, values in self._spreads().items())

    def _contents(self) -> tuple[Manifest, Arrays]:
        manifest = {
            "kind": "regressions",
            "model": next(name for name in MODELS if isinstance(self._estimator, MODELS[name])),
            "columns": encode(self._columns),
            "statuses": self._words,
            "library": self._library,
        }
        arrays: dict[str, NDArray[Any] | None] = {"coef": self.coef, "intercept": self.intercept}
        arrays |= {
            **self._spreads(),
            "n": self.n,
            "missing": self.n_missing,
            "statuses": self._codes,
        }
        if self._encoding is not None:
            manifest["encoding"] = encode(vars(self._encoding))
        if self._pool is not None:
            manifest["prior"] = encode(self.prior, priors.BY_NAME)
            manifest["intercept"] = bool(self._estimator.fit_intercept)
            arrays |= dict(zip(POOL_ARRAYS, self._pool.state(), strict=True), unseen=self._unseen)
        if self.classes is not None and self.classes.dtype == object:
            manifest["classes"] = encode(self.classes.tolist())
        else:
            arrays["classes"] = self.classes
        return manifest, {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def _restore(cls, manifest: Manifest, keys: Keys, arrays: Arrays) -> Self:
        listed, estimator, pool = "classes" in manifest, MODELS[manifest["model"]](), None
        prior = decode(manifest.get("prior"), priors.BY_NAME)
        if prior is not None:
            estimator.set_params(prior=prior, fit_intercept=manifest["intercept"])
            model, state = _model(estimator), tuple(arrays[name] for name in POOL_ARRAYS)
            pool = _core.Pool((model, estimator.fit_intercept), state, read_variation(prior))
            if len(pool) != len(keys) + 1 or len(arrays["unseen"]) != arrays["coef"].shape[1] + 1:
                raise ValueError("the pool must be that of these estimates")
        fit = cls(
            arrays["coef"],
            arrays["intercept"],
            arrays.get("sd"),
            arrays["n"],
            arrays["missing"],
            objects(decode(manifest["classes"])) if listed else arrays.get("classes"),
            arrays["statuses"],
            keys,
            decode(manifest["columns"]),
            estimator,
            manifest["library"],
            manifest["statuses"],
            prior,
            pool,
            arrays.get("unseen"),
            arrays.get("dispersion"),
            Encoding(**decode(manifest["encoding"])) if "encoding" in manifest else None,
        )
        if any(len(own) != len(keys) for own in (fit._codes, *dict(fit._estimates()).values())):
            raise ValueError("there must be one estimate for each key")
        return fit


def fit_groups(
    estimator: Regression,
    X: Column,
    y: Column,
    *,
    by: Column | Groups,
    sample_weight: Column | None = None,
    exposure: Column | None = None,
    progress: bool | None = None,
) -> GroupedFit:
    """Fits the estimator's model to each group, in parallel.

    With `prior="learn"` the groups are pooled: they share one normal prior on their coefficients
    and any log sd, and one dispersion, which are learned from them all. Then every group has an
    estimate however few its rows, and so does a new key. The `prior` of such a fit pools new data
    in the same way. Under any other prior, each group is fitted on its own.

    A row with a missing value is skipped and counted. A group without an estimate gets NaN and its
    status, and one `FitWarning` counts them. A logistic model takes two classes.

    Parameters
    ----------
    estimator
        A regression of this module, whose settings are used. It is left as it is.
    X
        The predictors.
    y
        The responses.
    by
        Each row's key, several columns of keys, or a `Groups`.
    sample_weight
        Frequencies.
    exposure
        For counts, how long or how much each row was watched.
    progress
        Whether to show a bar. By default, as the estimator does.

    Examples
    --------
    >>> from mpdfit.regression import LinearRegression, fit_groups
    >>> x, y = [0, 1, 2, 3, 4, 5] * 2, [2, 2, 5, 7, 8, 12, 6, 3, 3, 2, 0, 1]
    >>> fit_groups(LinearRegression(prior="flat"), x, y, by=["a"] * 6 + ["b"] * 6).coef.round(1)
    array([[ 2.],
           [-1.]])
    """
    if not isinstance(estimator, Regression):
        raise TypeError(f"estimator must be one such as LinearRegression(), not {estimator!r}")
    encoding = estimator._find_encoding(X)
    x, columns = read_predictors(X) if encoding is None else (encoding.apply(X), encoding.names)
    classes, y = read_two_labels(y) if isinstance(estimator, LogisticRegression) else (None, y)
    y, weights = read_vector(y, "y", len(x)), read_weights(sample_weight, len(x))
    sizes = estimator._exposure(exposure, len(x))
    options = estimator._read_options(x.shape[1], columns, _model(estimator), encoding)
    first = int(options[1])
    if (size := first + x.shape[1]) > MAX_COEFFICIENTS:
        raise ValueError(f"the model has {size} coefficients, and the limit is {MAX_COEFFICIENTS}")
    show = estimator.progress if progress is None else progress
    with Progress(thread_count(estimator.threads), show, "fitting") as control:
        groups = _read_groups(by, len(x), control)
        rows = Rows(x, y, weights, sizes, groups)
        if estimator._pools:
            rows = rows.screened(estimator, control)
            prior, pool, table = _fit_pooled(estimator, rows, columns, options, control)
            table, unseen = table[:-1], np.r_[table[-1, 0] * first, table[-1, first:-3]]
        else:
            prior, pool, unseen = None, None, None
            rows, table = _fit_apart(estimator, rows, options, control)
    if rows.spoiled is not None:
        table[rows.spoiled, :-2] = np.nan
        table[rows.spoiled, -1] = _core.STATUSES.index("outside_support")
    fit = GroupedFit(
        table[:, first:-3],
        table[:, 0] * first,
        table[:, -3] if estimator._dispersion == "sd_" else None,
        table[:, -2],
        np.zeros(len(groups), np.int64) if rows.skipped is None else rows.skipped,
        classes,
        table[:, -1].astype(np.uint8),
        groups._keys,
        columns,
        clone(estimator),
        library_of(X) or groups._library,
        _core.STATUSES,
        prior,
        pool,
        unseen,
        table[:, -3] if estimator._dispersion == "dispersion_" else None,
        encoding,
    )
    if not fit.ok.all():
        _warn(fit)
    return fit


def _model(estimator: Regression) -> _Response:
    """Groups take two classes only, whatever the estimator was last fitted to."""
    return (
        (estimator._name, 1) if isinstance(estimator, LogisticRegression) else estimator._response()
    )


def _fit_apart(
    estimator: Regression, rows: Rows, options: _Options, control: Control
) -> tuple[Rows, Floats]:
    """The rows as they were used, and for each group its coefficients, sd, n and status."""

    def solve(rows: Rows) -> Floats:
        unchecked = (*options[:4], None, *options[5:])
        return _core.Regression.fit_groups(*rows.sample, rows.groups._core, unchecked, control)

    # A linear fit takes little longer than a search for faults, and shows where there is one.
    direct = isinstance(options[3], str) and options[3] in ("auto", "observed")
    counted = rows.weights is None or rows.weights.min(initial=1) > 0
    quick = isinstance(estimator, LinearRegression) and counted and direct
    table = solve(rows) if quick else None
    if table is not None and _is_ordinary(table[:, int(options[1]) : -2]):
        return rows, table
    used = rows.screened(estimator, control)
    return used, table if table is not None and used.weights is rows.weights else solve(used)


def _fit_pooled(
    estimator: Regression, rows: Rows, names: list[Any] | None, options: _Options, control: Control
) -> tuple[priors.JointNormal, _core.Pool, Floats]:
    """The table is that of `_fit_apart`, with one more row for a new key."""
    if not (isinstance(options[3], str) and options[3] == "auto"):
        raise ValueError('pooled groups take their future rows from all: use predictors="auto"')
    parameters = name_parameters(names, rows.x.shape[1], options[1], estimator._dispersion == "sd_")
    given = estimator.prior if isinstance(estimator.prior, priors.JointNormal) else None
    numbers = read_prior(given, parameters) if given else None
    pool, table = _core.Pool.fit(*rows.sample, rows.groups._core, options[:2], numbers, control)
    return given or learned_prior(pool, parameters), pool, table


def _read_groups(by: Column | Groups, rows: int, control: Control) -> Groups:
    if by is None or isinstance(by, str):
        raise TypeError(f"by must hold each row's key, such as frame['name'], not {by!r}")
    groups = Groups._of(by, Source(None), control)
    if groups._core.rows != rows:
        raise ValueError(f"X has {rows} rows, but by has {groups._core.rows}")
    return groups


def _is_ordinary(values: Floats) -> bool:
    """Whether none is NaN, huge, tiny or 0."""
    sizes = np.abs(values)
    return bool(sizes.min(initial=1) > SMALLEST and sizes.max(initial=1) < LARGEST)


def _warn(fit: GroupedFit) -> None:
    def cause(group: int) -> str:
        if (status := _core.STATUSES[fit._codes[group]]) == "outside_support":
            return OUTSIDE
        return fit._estimator._explain(status, fit.n[group], "a column")

    warn_of_failures(fit, cause)
