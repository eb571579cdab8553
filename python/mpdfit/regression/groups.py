"""A separate regression for each of many groups."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from mpdfit import _core
from mpdfit._control import Control, Progress, thread_count
from mpdfit._input.classes import read_two_labels
from mpdfit._input.groups import Groups
from mpdfit._input.keys import Keys
from mpdfit._input.labels import objects
from mpdfit._input.matrices import (
    LARGEST,
    SMALLEST,
    name_coefficients,
    read_new_predictors,
    read_predictors,
    read_vector,
    read_weights,
)
from mpdfit._input.source import Source, library_of
from mpdfit._storage import Arrays, Manifest
from mpdfit._storage.values import decode, encode
from mpdfit._types import Column, Floats, Labels
from mpdfit.regression.base import Regression, Sample, impossible_exposures
from mpdfit.regression.estimators import LinearRegression, LogisticRegression
from mpdfit.results.failures import warn_of_failures
from mpdfit.results.grouped import Columns, Grouped

# What the codes stand for in a pickle of version 0.2, which does not say.
OLD_WORDS = (
    "ok too_few no_spread singular separated no_convergence heavy_tail far_value outside_support"
)
OUTSIDE = (
    f"it has a value beyond ±{LARGEST:g}, a column that lies within ±{SMALLEST:g}, "
    "a negative count or an impossible exposure"
)
MAX_COEFFICIENTS = 2000
SHOWN_COEFFICIENTS = 8
MODELS = {kind.__name__: kind for kind in Regression.__subclasses__()}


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
    n
        The number of rows that were used, or their total weight.
    n_missing
        The number of rows that were skipped for a missing value.
    classes
        For a logistic model, the two labels.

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

    _batch = True

    def __setstate__(self, state: dict[str, Any]) -> None:
        words = state.get("_words") or OLD_WORDS.split()
        codes = np.array([_core.STATUSES.index(word) for word in words], np.uint8)[state["_codes"]]
        super().__setstate__(state | {"_codes": codes, "_words": _core.STATUSES})

    def __len__(self) -> int:
        return len(self.coef)

    def predict(self, X: Column, *, by: Column | Groups, exposure: Column | None = None) -> Floats:
        """Each row's mean response under its own group: for classes, the second's probability.

        Parameters
        ----------
        X
            The predictors. Named columns are matched by name.
        by
            Each row's key, several columns of keys, or a `Groups`.
        exposure
            For counts, how long or how much each row is watched. By default it is 1.
        """
        x = read_new_predictors(X, self.coef.shape[1], self._columns)
        control = (thread_count(self._estimator.threads), None)
        groups = _read_groups(by, len(x), control)
        owners = self._keys.match(groups._keys, control)
        if (unknown := np.flatnonzero(owners == _core.UNKNOWN)).size:
            raise groups._keys.not_found(unknown)
        owners = owners[groups._core.codes(control)]
        sizes = self._estimator._exposure(exposure, len(x))
        scores = np.einsum("ij,ij->i", x, self.coef[owners]) + self.intercept[owners]
        means = self._estimator._means(scores)
        return means if sizes is None else means * np.where(sizes < 0, np.nan, sizes)

    def _title(self) -> str:
        name = type(self._estimator).__name__
        return f"{name} of {len(self):,} groups, {self.ok.sum():,} with an estimate"

    def _estimates(self) -> Columns:
        yield "intercept", self.intercept
        names = name_coefficients(self._columns, self.coef.shape[1], False)
        yield from zip((f"coef[{name}]" for name in names), self.coef.T, strict=True)
        if self.sd is not None:
            yield "sd", self.sd

    def _shown(self, count: int) -> Columns:
        names = name_coefficients(self._columns, self.coef.shape[1], True)
        values = np.c_[self.intercept[:count], self.coef[:count]].T
        yield from list(zip(names, values, strict=True))[:SHOWN_COEFFICIENTS]
        if len(names) > SHOWN_COEFFICIENTS:
            yield "…", ["…"] * count
        if self.sd is not None:
            yield "sd", self.sd[:count]

    def _contents(self) -> tuple[Manifest, Arrays]:
        manifest = {
            "kind": "regressions",
            "model": next(name for name in MODELS if isinstance(self._estimator, MODELS[name])),
            "columns": encode(self._columns),
            "statuses": self._words,
            "library": self._library,
        }
        arrays: dict[str, NDArray[Any] | None] = {"coef": self.coef, "intercept": self.intercept}
        arrays |= {"sd": self.sd, "n": self.n, "missing": self.n_missing, "statuses": self._codes}
        if self.classes is not None and self.classes.dtype == object:
            manifest["classes"] = encode(self.classes.tolist())
        else:
            arrays["classes"] = self.classes
        return manifest, {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def _restore(cls, manifest: Manifest, keys: Keys, arrays: Arrays) -> Self:
        listed = "classes" in manifest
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
            MODELS[manifest["model"]](),
            manifest["library"],
            manifest["statuses"],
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
    """Fits the estimator's model to each group on its own, in parallel.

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
    x, columns = read_predictors(X)
    classes, y = read_two_labels(y) if isinstance(estimator, LogisticRegression) else (None, y)
    y, weights = read_vector(y, "y", len(x)), read_weights(sample_weight, len(x))
    sizes = estimator._exposure(exposure, len(x))
    options = estimator._read_options(x.shape[1], columns, (estimator._name, 1))
    first = int(options[1])
    if (size := first + x.shape[1]) > MAX_COEFFICIENTS:
        raise ValueError(f"the model has {size} coefficients, and the limit is {MAX_COEFFICIENTS}")
    show = estimator.progress if progress is None else progress
    with Progress(thread_count(estimator.threads), show, "fitting") as control:
        groups = _read_groups(by, len(x), control)

        def solve(weights: Floats | None, sizes: Floats | None) -> Floats:
            """For each group its coefficients, and then its sd, n and status."""
            sample, unchecked = Sample.of(x, y, weights, sizes), (*options[:4], None, options[5])
            return _core.Regression.fit_groups(*sample, groups._core, unchecked, control)

        # A linear fit takes little longer than a search for faults, and shows where there is one.
        direct = isinstance(options[3], str) and options[3] in ("auto", "observed")
        counted = weights is None or weights.min(initial=1) > 0
        quick = isinstance(estimator, LinearRegression) and counted and direct
        table = solve(weights, sizes) if quick else None
        skipped, spoiled = np.zeros(len(groups), np.int64), np.zeros(len(groups), bool)
        if table is None or not _is_ordinary(table[:, first:-2]):
            codes = groups._core.codes(control)
            missing, faulty = _faults(x, y, weights, sizes, estimator._counts, codes)
            skipped = np.bincount(codes[missing], minlength=len(groups))
            spoiled[codes[faulty]] = True
            if (unused := missing | faulty).any():
                weights = np.where(unused, 0.0, 1.0 if weights is None else weights)
                table = solve(weights, None if sizes is None else np.where(unused, 0, sizes))
        table = solve(weights, sizes) if table is None else table
    table[spoiled, :-2], table[spoiled, -1] = np.nan, _core.STATUSES.index("outside_support")
    fit = GroupedFit(
        table[:, first:-3],
        table[:, 0] * first,
        table[:, -3] if estimator._dispersion else None,
        table[:, -2],
        skipped,
        classes,
        table[:, -1].astype(np.uint8),
        groups._keys,
        columns,
        clone(estimator),
        library_of(X) or groups._library,
        _core.STATUSES,
    )
    if not fit.ok.all():
        _warn(fit)
    return fit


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


def _faults(
    x: Floats,
    y: Floats,
    weights: Floats | None,
    sizes: Floats | None,
    counts: bool,
    codes: NDArray[np.uint32],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which rows have a missing value, and which a value that leaves their group no estimate."""
    missing = np.zeros(len(y), bool)
    for values in (x, y, weights, sizes):
        if values is not None and np.isnan(values.max(initial=0)):
            missing |= np.isnan(values).reshape(len(y), -1).any(axis=1)
    counted = ~missing if weights is None else ~missing & (weights > 0)
    faulty = y < 0 if counts else np.zeros(len(y), bool)
    if sizes is not None:
        faulty |= impossible_exposures(y, sizes)
    for table in (np.abs(x), np.abs(y)[:, None]):
        if (huge := table >= LARGEST).any():
            faulty |= huge.any(axis=1)
        if (tiny := (table > 0) & (table < SMALLEST)).any():
            for j in np.flatnonzero(tiny.any(axis=0)):
                has_scale = np.bincount(codes, counted & (table[:, j] >= SMALLEST)) > 0
                faulty |= tiny[:, j] & ~has_scale[codes]
    return missing, counted & faulty


def _warn(fit: GroupedFit) -> None:
    def cause(group: int) -> str:
        if (status := _core.STATUSES[fit._codes[group]]) == "outside_support":
            return OUTSIDE
        return fit._estimator._explain(status, fit.n[group], "a column")

    warn_of_failures(fit, cause)
