"""The questions that the estimate and the predictive both answer."""

import math
import operator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control, draw_seed
from mpdfit._input.groups import Groups
from mpdfit._input.labelled import is_data_array
from mpdfit._input.rows import ENDS, Rows, broadcast_rows, flat_rows, read_column, read_extras
from mpdfit._input.source import Source, column_name, column_order, is_frame
from mpdfit._types import Column, Data, Floats, Labels, Levels, PerGroup, Scores, Seed, Unknown
from mpdfit.results.cells import Cells
from mpdfit.results.estimates import Estimates
from mpdfit.results.frozen import read_only
from mpdfit.results.grouped import Columns
from mpdfit.results.new_keys import AS_FITTED, NewKeys
from mpdfit.results.spec import Spec


class Scorer:
    """The five methods of a distribution, for each group. One without an estimate answers NaN."""

    # As the core names it.
    _target: Any
    _fit: Estimates

    def logpdf(
        self,
        x: Column,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        censored: Column | None = None,
        event: Column | None = None,
        upper: Column | None = None,
        entry: Column | None = None,
        levels: Levels | None = None,
        covariates: Levels | None = None,
        unknown: Unknown | None = None,
    ) -> Scores:
        """The log density or log probability of `x`; for a censored row, that of its interval.

        A group without an estimate answers NaN.

        Parameters
        ----------
        x
            The values, or the name of their column in `data`.
        by
            Each row's key, so that it is scored under its own group. Named columns of keys are
            matched by name, and by default are the fit's own, if `data` has them. Without keys, `x`
            broadcasts against the groups, which are the last axis; a frame's columns meet the
            groups that they are named after. If the fit had `dim`, arrays are aligned by their
            dimensions and labels instead, and the result is a `DataArray`.
        data
            The frame or dict in which names are looked up. The arguments below that the fit took
            from named columns are by default taken from the same columns here.
        exposure
            By default 1. But if the fit had one, a column of counts that is scored with `by` or
            `data` needs one too.
        trials
            By default, what all the group's fitted rows had.
        censored, event, upper
            As in `Family.fit`.
        entry
            The distribution is that of a value which is known to exceed this, such as the life of
            a unit that has reached this age.
        levels, covariates
            As in `Family.fit`, and by default the fit's own columns. Only new keys need them. A
            level that is not given, or whose value is new, is integrated out.
        unknown
            What a key that was not fitted gets: `"prior"` for the estimate of a group with no rows,
            which is the default under a learned prior; `"raise"`, the default otherwise; or
            `"nan"`.

        Raises
        ------
        KeyError
            If a key has another type than the fitted ones, or is `unknown`.
        """
        given = {"exposure": exposure, "trials": trials, "censored": censored, "upper": upper}
        given |= {"event": event, "entry": entry}
        new = NewKeys(levels, covariates, unknown)
        return self._score("logpdf", x, by, data, new, given)

    def cdf(
        self,
        x: Column,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        entry: Column | None = None,
        levels: Levels | None = None,
        covariates: Levels | None = None,
        unknown: Unknown | None = None,
    ) -> Scores:
        """P(X ≤ x). The arguments are those of `logpdf`."""
        given = {"exposure": exposure, "trials": trials, "entry": entry}
        new = NewKeys(levels, covariates, unknown)
        return self._score("cdf", x, by, data, new, given)

    def sf(
        self,
        x: Column,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        entry: Column | None = None,
        levels: Levels | None = None,
        covariates: Levels | None = None,
        unknown: Unknown | None = None,
    ) -> Scores:
        """P(X > x), precise far into the tail. The arguments are those of `logpdf`."""
        given = {"exposure": exposure, "trials": trials, "entry": entry}
        new = NewKeys(levels, covariates, unknown)
        return self._score("sf", x, by, data, new, given)

    def ppf(
        self,
        q: Column,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        entry: Column | None = None,
        levels: Levels | None = None,
        covariates: Levels | None = None,
        unknown: Unknown | None = None,
    ) -> Scores:
        """The smallest value whose `cdf` reaches `q`. The other arguments are those of `logpdf`."""
        given = {"exposure": exposure, "trials": trials, "entry": entry}
        new = NewKeys(levels, covariates, unknown)
        return self._score("ppf", q, by, data, new, given)

    def sample(
        self,
        size: int,
        rng: Seed = None,
        *,
        exposure: Column | None = None,
        trials: Column | None = None,
        threads: int | None = None,
    ) -> Floats | Labels:
        """Independent draws, of the shape (groups, size) for a batch. Counts come as floats.

        If the fit had `dim`, they are a `DataArray` on its grid, with the dimension `draw`.

        Parameters
        ----------
        size
            The number of draws for each group.
        rng
            The seed, as `numpy.random.default_rng` takes it.
        exposure, trials
            One number, or one for each group.
        threads
            By default, as in the fit. The draws do not depend on it.
        """
        fit, family, count = self._fit, self._fit._origin.family, check_size(size)
        sizes, given = None, family._accept(exposure=exposure, trials=trials)
        for name, values in read_extras(Source(None), given).items():
            if values.shape not in ((), (len(fit._core),)):
                raise ValueError(f"{name} must be one number, or one for each group")
            sizes = np.full(len(fit._core), values, dtype=np.float64)
        with fit._origin.work("sampling", threads) as control:
            draws = fit._core.sample(self._target, count, sizes, draw_seed(rng), control)
        components = [len(family._components)] if family._vector else []
        draws = np.asarray(family._decode(draws.reshape(*fit._shape, count, *components)))
        return self._on_grid(draws, {"draw": count})  # type: ignore[no-any-return]

    @property
    def mean(self) -> PerGroup[np.float64]:
        """The mean, at an exposure of 1 or the fitted number of trials.

        If it does not exist, it is infinite, or NaN where both tails are too heavy. A vector has
        one for each component.

        Raises
        ------
        TypeError
            For angles, classes, a user's own family, and whatever is calibrated.
        """
        return self._moment(0)

    @property
    def sd(self) -> PerGroup[np.float64]:
        """The standard deviation, as `mean` describes."""
        return self._moment(1)

    def _moment(self, which: int) -> Any:
        fit, family = self._fit, self._fit._origin.family
        values = self._moments.reshape(
            len(fit), len(family._components) if family._vector else 1, 2
        )
        values = values[..., which] if family._vector else values[:, 0, which]
        return self._on_grid(values if fit._batch else values[0], {})

    @cached_property
    def _moments(self) -> Floats:
        fit = self._fit
        check_numbers(fit._origin.family, "mean or sd")
        has_trials = "trials" in fit._origin.family._extras
        if has_trials and np.isnan(fit._core.default_sizes()[fit._codes == 0]).any():
            raise ValueError("the mean and the sd need one number of trials in each group")
        with fit._origin.work("moments") as control:
            return read_only(fit._core.moments(self._target, control))

    def _on_grid(self, values: NDArray[Any], axes: dict[str, int]) -> Any:
        """Values for each group, as a `DataArray` if the fit has a grid."""
        fit, family = self._fit, self._fit._origin.family
        if fit._grid is None or not fit._batch:
            return values
        cells = Cells.of(fit._grid, family, fit)
        fill = np.nan if values.dtype.kind == "f" else None
        return cells.read(lambda _: values, fill, axes | cells.components(family._vector))

    def _score(
        self, query: str, x: Any, by: Any, data: Any, new: NewKeys, given: dict[str, Any]
    ) -> Scores:
        fit = self._fit
        is_labelled = fit._batch or any(map(is_data_array, (x, *given.values())))
        if fit._grid is None or by is not None or data is not None or not is_labelled:
            return score(fit, self._target, query, x, by, data, new, **given)
        return Cells.of(fit._grid, fit._origin.family, self).score(_itself, query, x, new, given)

    def _quantiles(self, quantiles: Column, **sizes: Any) -> Columns:
        """For a frame, a column for each level."""
        levels = np.atleast_1d(read_column(Source(None), quantiles, "quantiles"))
        if levels.ndim > 1 or len(set(levels)) < len(levels) or np.isnan(levels).any():
            raise ValueError(f"quantiles must be a list of distinct levels, not {quantiles!r}")
        if not len(levels):
            return []
        table = score(self._fit, self._target, "ppf", levels[:, None], **sizes)
        return zip((f"q{level}" for level in levels), table, strict=True)


def _itself(scorer: Scorer) -> Scorer:
    return scorer


def check_numbers(family: Spec, what: str) -> None:
    """Refuses a family whose values cannot be added up, or not by the core."""
    name, is_angle = type(family).__name__, "angle" in family._declared.values()
    if is_angle or not (family._has_tails or family._vector):
        kind = "angles" if is_angle else "classes"
        raise TypeError(f"{name} has no {what}, since its values are {kind}")
    if family._name in ("CustomFamily", "ExponentialFamily"):
        raise TypeError(f"{name} has no {what}, which only the built-in families have")


def score(
    fit: Estimates,
    target: Any,
    query: str,
    x: Any,
    by: Any = None,
    data: Any = None,
    new: NewKeys = AS_FITTED,
    **given: Any,
) -> Scores:
    """One of `Scorer`'s methods, of the target "estimate" or "predictive", or of a calibration."""
    family = fit._origin.family
    if family._vector and query != "logpdf":
        raise TypeError(f"{type(family).__name__} has no {query}, since its values are vectors")
    with fit._origin.work("scoring") as control:
        rows, groups, owners, shape = match_rows(fit, query, (x, by, data), given, new, control)
        scores = fit._core.score((target, query), rows, groups, owners, control)
    if shape is not None:
        scores = scores.reshape(len(fit), groups.rows // max(len(fit), 1)).T.reshape(shape)
    return (family._decode(scores) if query == "ppf" else scores)[()]


def match_rows(
    fit: Estimates,
    query: str,
    call: tuple[Any, Any, Any],
    given: dict[str, Any],
    new: NewKeys,
    control: Control,
) -> tuple[Rows, _core.Groups, Any, tuple[int, ...] | None]:
    """New rows in groups, the fit's group for each, and their shape if they broadcast."""
    (x, by, data), family = call, fit._origin.family
    source, new = Source(data), new.checked(fit)
    given = family._accept(**given)
    values = read_column(source, x, "q") if query == "ppf" else family._read(source, x)
    if by is None and data is not None and values.ndim - family._vector <= 1:
        by = _own_keys(fit, source)
    if family._columns and (by is not None or data is not None):
        given |= _own_columns(fit, source, given, column_name(x) if query == "logpdf" else None)
        _check_sizes(fit, given, observed=query != "ppf" and values.ndim > 0)
    extras = read_extras(source, given)
    if by is not None:
        groups = Groups._of(by, source, control)
        rows = flat_rows(_one_for_each(values, family._vector, groups._core.rows), extras)
        return rows, groups._core, new.owners(fit, groups, source, control), None
    rows, shape = broadcast_rows(values, extras, family._vector, *fit._shape)
    wide = values.ndim == 2 and not family._vector and fit._keys is not None
    named = _column_owners(fit, source.column(x, "x")) if wide else None
    return rows, _core.Groups(len(fit), math.prod(shape) // max(len(fit), 1)), named, shape


def _one_for_each(values: NDArray[Any], vector: bool, count: int) -> NDArray[Any]:
    if (axes := values.ndim - vector) > 1 or (axes == 1 and len(values) != count):
        raise ValueError(f"by has {count} rows, but the values have the shape {values.shape}")
    return values if axes else np.broadcast_to(values, (count, *values.shape))


def _own_keys(fit: Estimates, source: Source) -> list[str | None] | None:
    """The names of the fit's keys, if the data have them all."""
    names = [] if fit._keys is None else [column.name for column in fit._keys.columns]
    return names if names and all(map(source.has, names)) else None


def _column_owners(fit: Estimates, x: Any) -> tuple[NDArray[np.uint32], None] | None:
    """Of a frame with a column for each group, the group that each column is named after."""
    if not is_frame(x) or len(x.columns) != len(fit):
        return None
    keys = fit.keys.tolist()
    # The keys of a fit with `by=` need not be the names of any columns.
    if fit._origin.line is None and set(keys).isdisjoint(x.columns):
        return None
    order = column_order(x.columns, keys, "x")
    return None if order is None else (np.argsort(order).astype(np.uint32), None)


def _own_columns(
    fit: Estimates, source: Source, given: dict[str, Any], x: str | None
) -> dict[str, Any]:
    """What came with each row of the fit, and the caller has left out for the new rows."""
    columns, found = fit._origin.family._columns, {}
    if x is not None and x == columns.get("x"):
        wanted = {"entry", *(ENDS if given.keys().isdisjoint(ENDS) else ())} - given.keys()
        found = {name: columns[name] for name in wanted if source.has(columns.get(name))}
    for argument in columns.keys() & {"exposure", "trials"} - given.keys():
        if source.has(columns[argument]):
            found[argument] = columns[argument]
    return found


def _check_sizes(fit: Estimates, given: dict[str, Any], observed: bool) -> None:
    """A question may be about one unit of exposure, but counts that were seen had their own."""
    columns = fit._origin.family._columns
    for argument in columns.keys() & {"exposure", "trials"} - given.keys():
        if observed if argument == "exposure" else not _has_one_number_of_trials(fit):
            own = f"{argument}={columns[argument]!r}" if columns[argument] else argument
            hint = ", or exposure=1 for one unit" if argument == "exposure" else ""
            raise TypeError(f"the fit had {own}, so give {argument}= for the new rows too{hint}")


def _has_one_number_of_trials(fit: Estimates) -> bool:
    trials = fit._core.default_sizes()[np.atleast_1d(fit.n) > 0]
    return bool(np.all(trials == trials[:1]))


def check_size(size: int) -> int:
    if not 0 <= operator.index(size) < 2**63:
        raise ValueError(f"size must be a number of draws, not {size}")
    return operator.index(size)
