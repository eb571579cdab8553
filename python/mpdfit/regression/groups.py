"""A separate regression for each of many groups."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from mpdfit import _core
from mpdfit._control import Progress, thread_count
from mpdfit._errors import FitWarning
from mpdfit._input.groups import Groups
from mpdfit._input.keys import Keys
from mpdfit._input.source import Source
from mpdfit.gibbs.inputs import (
    LARGEST,
    Floats,
    read_new_predictors,
    read_predictors,
    read_vector,
    read_weights,
)
from mpdfit.gibbs.losses import read_signs
from mpdfit.regression.base import Regression, Sample, impossible_exposures
from mpdfit.regression.estimators import LogisticRegression

OUTSIDE = "a row has an infinite value, a negative count or an impossible exposure"


@dataclass(frozen=True, repr=False, eq=False)
class GroupedFit:
    """One regression for each group, in order of first appearance. NaN marks those without one.

    Attributes:
        coef: The slopes, of the shape (groups, columns).
        intercept: The intercepts.
        sd: For a linear model, the sd of a new response.
        n: The number of rows that were used, or their total weight.
        n_missing: The number of rows that were skipped for a missing value.
        classes: For a logistic model, the two labels.
    """

    coef: Floats
    intercept: Floats
    sd: Floats | None
    n: Floats
    n_missing: NDArray[np.int64]
    classes: NDArray[Any] | None
    _codes: NDArray[np.intp]
    _keys: Keys
    _columns: list[Any] | None
    _estimator: Regression = field(kw_only=True)

    def __len__(self) -> int:
        return len(self.coef)

    def __repr__(self) -> str:
        name = type(self._estimator).__name__
        return f"<{name} of {len(self):,} groups, {self.ok.sum():,} with an estimate>"

    @property
    def keys(self) -> NDArray[Any]:
        """Each group's key."""
        return self._keys.values

    @property
    def ok(self) -> NDArray[np.bool_]:
        """Whether there is an estimate."""
        return np.asarray(self._codes == 0)

    @property
    def status(self) -> NDArray[Any]:
        """`"ok"`, or in a word why there is no estimate."""
        return np.array([*_core.REGRESSION_STATUSES, "outside_support"], object)[self._codes]

    def predict(self, X: Any, *, by: Any, exposure: Any = None) -> Floats:
        """Each row's mean response under its own group: for classes, the second's probability."""
        x = read_new_predictors(X, self.coef.shape[1], self._columns)
        control = (thread_count(self._estimator.threads), None)
        groups = _read_groups(by, len(x), control)
        owners = self._keys.find(groups._keys, control)
        if (unknown := np.flatnonzero(owners == _core.UNKNOWN)).size:
            raise KeyError(f"the key {groups._keys.describe(unknown[0])} was not in the fit")
        owners, sizes = (
            owners[groups._core.codes(control)],
            self._estimator._exposure(exposure, len(x)),
        )
        f = np.einsum("ij,ij->i", x, self.coef[owners]) + self.intercept[owners]
        if self.sd is not None:
            return np.asarray(f)
        return np.asarray(
            special.expit(f)
            if self.classes is not None
            else np.exp(f) * (1 if sizes is None else sizes)
        )


def fit_groups(
    estimator: Regression,
    X: Any,
    y: Any,
    *,
    by: Any,
    sample_weight: Any = None,
    exposure: Any = None,
    progress: bool | None = None,
) -> GroupedFit:
    """Fits the estimator's model to each group on its own, in parallel and without MCMC.

    A row with a missing value is skipped and counted. A group without an estimate gets NaN and its
    status, and one `FitWarning` counts them. A logistic model takes two classes.

    Args:
        estimator: A regression of this module, whose settings are used. It is left as it is.
        X: The predictors.
        y: The responses.
        by: Each row's key, several columns of keys, or a `Groups`.
        sample_weight: Frequencies.
        exposure: For counts, how long or how much each row was watched.
        progress: Whether to show a bar. By default, slow calls do in a terminal or notebook.
    """
    if not isinstance(estimator, Regression):
        raise TypeError(f"estimator must be one such as LinearRegression(), not {estimator!r}")
    x, columns = read_predictors(X)
    classes, link = None, 2 if isinstance(estimator, LogisticRegression) else estimator._link()
    if link == 2:
        classes, signs = read_signs(y)
        y = (signs + 1) / 2
    y, weights = read_vector(y, "y", len(x)), read_weights(sample_weight, len(x))
    sizes = None if exposure is None else read_vector(exposure, "exposure", len(x))
    estimator._exposure(None if sizes is None else 1, 0)
    options = estimator._read_options(x.shape[1], columns, link)
    with Progress(thread_count(estimator.threads), progress, "fitting") as control:
        groups = _read_groups(by, len(x), control)
        direct = isinstance(options[3], str) and options[3] in ("auto", "observed")

        def solve(weights: Floats | None, sizes: Floats | None) -> Floats:
            sample, unchecked = Sample.of(x, y, weights, sizes), (*options[:4], None, options[5])
            return _core.Regression.fit_groups(
                sample.arrays, sample.counts, groups._core, unchecked, control
            )

        # A linear fit takes little longer than a search for faults, and fails where there is one.
        table = solve(weights, sizes) if link == 0 and weights is None and direct else None
        clean = table is not None and not table[:, -1].any()
        missing, bad = (None, None) if clean else _faults(x, y, weights, sizes, link)
        skipped, spoiled = np.zeros((2, len(groups)), np.int64)
        if missing is not None:
            codes = groups._core.codes(control)
            skipped, spoiled = (
                np.bincount(codes[rows], minlength=len(groups)) for rows in (missing, bad)
            )
            weights = np.where(missing | bad, 0.0, 1.0 if weights is None else weights)
            sizes = None if sizes is None else np.where(missing | bad, 0, sizes)
        if table is None or missing is not None:
            table = solve(weights, sizes)
    table[spoiled > 0, :-2], table[spoiled > 0, -1] = np.nan, -1
    first = int(options[1])
    fit = GroupedFit(
        table[:, first:-3],
        table[:, 0] * first,
        table[:, -3] if link == 0 else None,
        table[:, -2],
        skipped,
        classes,
        table[:, -1].astype(np.intp),
        groups._keys,
        columns,
        _estimator=estimator,
    )
    if not fit.ok.all():
        _warn(fit)
    return fit


def _read_groups(by: Any, rows: int, control: Any) -> Groups:
    groups = Groups._of(by, Source(None), control)
    if groups._core.rows != rows:
        raise ValueError(f"X has {rows} rows, but by has {groups._core.rows}")
    return groups


def _faults(
    x: Floats, y: Floats, weights: Floats | None, sizes: Floats | None, link: int
) -> tuple[Any, Any]:
    """Which rows have a missing value and which an impossible one, or None if none has either."""
    given = [values for values in (x, y, weights, sizes) if values is not None]
    bad = y < 0 if link == 1 else np.False_
    bad = bad if sizes is None else bad | impossible_exposures(y, sizes)
    with np.errstate(all="ignore"):
        if not bad.any() and all(
            abs(np.einsum("i->", values.ravel())) < LARGEST for values in given
        ):
            return None, None
    table = np.column_stack(given)
    missing = np.isnan(table).any(axis=1)
    counted = ~missing if weights is None else ~missing & (weights > 0)
    return missing, counted & (bad | (np.abs(table) >= LARGEST).any(axis=1))


def _warn(fit: GroupedFit) -> None:
    words, counts = np.unique(fit.status[~fit.ok].astype(str), return_counts=True)
    first = int(np.argmin(fit.ok))
    status = fit.status[first]
    cause = (
        OUTSIDE
        if status == "outside_support"
        else fit._estimator._explain(status, fit.n[first], "of X")
    )
    causes = ", ".join(f"{count:,} {word}" for word, count in zip(words, counts, strict=True))
    message = (
        f"{counts.sum():,} of {len(fit):,} groups have no estimate ({causes}); see `status`. "
        f"The first is {fit._keys.describe(first)}: {cause.replace('column of X', 'a column')}."
    )
    warnings.warn(message, FitWarning, stacklevel=3)
