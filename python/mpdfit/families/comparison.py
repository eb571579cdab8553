"""Ranks families by how well they predict left-out rows."""

import copy
import math
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from mpdfit import _core
from mpdfit._errors import EstimateError, FitWarning
from mpdfit._input.groups import Groups
from mpdfit._input.times import Duration
from mpdfit._types import Column, Data, Levels, Library, NativeFrame
from mpdfit.families.base import Family
from mpdfit.families.call import read_call, summarize_rows
from mpdfit.families.learning import LEARN
from mpdfit.results.check import Check
from mpdfit.results.failures import report_failures
from mpdfit.results.fit import Fit
from mpdfit.results.frozen import Frozen
from mpdfit.results.left_out import left_out, sample_rows
from mpdfit.results.table import Table, Tabular

# A family with more parameters must be better by so many standard errors.
CLEARLY = 2
# The share whose tails a ranking shows.
SHOWN = 0.01

# A rate of fading that keeps the rows in order, and their weights as they are.
NO_FADING = 1e-200


class Entry(NamedTuple):
    family: str
    log_loss: float = math.nan
    difference: float = math.nan
    error: float = math.nan
    lower: float = math.nan
    upper: float = math.nan
    cause: str = ""


class Ranking(Tabular, Frozen):
    """Families in the order of their left-out log loss. `mpdfit.compare` returns it.

    Attributes
    ----------
    best
        The winner's fit. Of the families within two standard errors of the least loss, that is the
        one with the fewest parameters.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> x = np.random.default_rng(0).exponential(size=(200, 5))
    >>> ranking = mpd.compare([mpd.Normal(), mpd.Exponential()], x, axis=1)
    >>> ranking.to_frame()["family"].tolist()
    ['Exponential()', 'Normal()']
    """

    def __init__(self, best: Fit[Family], entries: list[Entry]) -> None:
        self.best: Fit[Family] = best
        self._entries = entries

    def to_frame(self, library: Library | None = None) -> NativeFrame:
        """One row for each `family`, the best first.

        `log_loss` is the estimate's, `difference` is that less the best's on the same rows, and
        `error` is its standard error. `lower` and `upper` are the shares of the rows in the
        estimate's two 1% tails. A family that cannot hold the data has the `cause` instead.

        Parameters
        ----------
        library
            By default that of the data, or else pandas.
        """
        from mpdfit.results.frame import library_of, plain_frame

        return plain_frame(library_of(library, self.best._library), Entry._fields, self._entries)

    def _table(self) -> Table:
        title = f"Left-out log loss of {len(self._entries)} families"
        return Table(title, Entry._fields, self._entries, len(self._entries))


def compare(
    families: Sequence[Family],
    x: Column,
    *,
    by: Column | Groups | None = None,
    data: Data | None = None,
    axis: int | None = None,
    weights: Column | None = None,
    censored: Column | None = None,
    event: Column | None = None,
    upper: Column | None = None,
    entry: Column | None = None,
    horizon: float | tuple[float | None, float | None] | None = None,
    exposure: Column | None = None,
    trials: Column | None = None,
    time: Column | None = None,
    half_life: Duration | None = None,
    levels: Levels = "auto",
    covariates: Levels | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Ranking:
    """Fit several families, and rank them by the log loss of rows that are left out in turn.

    In a batch, a family without a prior learns one. All densities are of `x` itself, so a
    `LogNormal` competes with a `Normal` on equal terms. The arguments after `families` are those of
    `Family.fit`.

    Raises
    ------
    ValueError
        If some families have densities and others probabilities, which cannot be compared.
    EstimateError
        If no family can hold the data.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> x = np.random.default_rng(0).lognormal(size=(200, 5))
    >>> ranking = mpd.compare([mpd.Normal(), mpd.LogNormal(), mpd.Gamma()], x, axis=1)
    >>> type(ranking.best.family).__name__
    'LogNormal'
    """
    _check_kinds(families)
    extras = {"weights": weights, "censored": censored, "upper": upper}
    extras |= {"exposure": exposure, "trials": trials, "event": event, "entry": entry, "time": time}
    options: dict[str, Any] = {"horizon": horizon, "threads": threads, "progress": progress}
    options |= {"levels": levels, "covariates": covariates, "half_life": half_life}
    scored, failed = [], []
    for family in families:
        try:
            given = family._accept(**extras)
        except TypeError as error:
            failed.append(Entry(repr(family), cause=str(error)))
            continue
        try:
            scored.append((repr(family), *_score(family, (x, by, data, axis, given), options)))
        except EstimateError as error:
            failed.append(Entry(repr(family), cause=str(error)))
    if not scored:
        causes = "".join(f"\n{entry.family}: {entry.cause}" for entry in failed)
        raise EstimateError(f"no family can hold the data:{causes}")
    # Where some rows have no score, only differences on the same rows are fair.
    fullest = max((rows for *_, rows in scored), key=lambda rows: rows.loss(None)[2])
    scored.sort(key=lambda own: own[2].loss(fullest)[0])
    level = [own for own in scored if (gap := own[2].loss(scored[0][2]))[0] <= CLEARLY * gap[1]]
    winner = min(level or scored[:1], key=lambda own: len(own[1].family._parameters))
    scored.sort(key=lambda own: own is not winner)
    if not winner[1]._core.all_ok():
        report_failures(winner[1])
    return Ranking(winner[1], [_entry(name, rows, winner[2]) for name, _, rows in scored] + failed)


def _check_kinds(families: Any) -> None:
    is_list = isinstance(families, Sequence) and len(families) > 0
    if not (is_list and all(isinstance(family, Family) for family in families)):
        raise TypeError(f"families must be a list such as [mpd.Normal()], not {families!r}")
    kinds = {family._kind: family._name for family in families}
    if len(kinds) > 1:
        raise ValueError(
            ", and ".join(f"{name} has {kind}" for kind, name in kinds.items())
            + ": their log losses cannot be compared, so compare each kind on its own"
        )


def _score(
    family: Family, call: tuple[Any, Any, Any, Any, dict[str, Any]], options: dict[str, Any]
) -> tuple[Fit[Family], _core.Scored]:
    """The family's fit, and the scores of the same rows as any other family's."""
    x, by, data, axis, given = call
    family = copy.copy(family)
    if family.prior is None and family._can_learn and (by is not None or axis is not None):
        family.prior = LEARN

    def fit_by(method: Any) -> Fit[Family]:
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            fit = family.fit(x, by=by, data=data, axis=axis, method=method, **given, **options)
        for group, *_ in fit._summaries.faults()[:1]:
            raise EstimateError(fit._take(group).reason)
        return fit

    try:
        fit = fit_by("mpd")
    except EstimateError:
        # Learning may have failed for rows outside the support, which a plain fit names.
        fit_by("mle")
        raise
    if fit.half_life == math.inf:
        # Another family's rows may fade, so these must be forecasts too.
        summary, rows, groups = summarize_rows(fit._origin, *call)
        return fit, left_out(fit, sample_rows(summary, rows._replace(rate=NO_FADING), groups))
    if family.prior == LEARN or "time" in given:
        return fit, left_out(fit, fit._kept)
    with fit._origin.work("checking") as control:
        _, _, rows, groups, _ = read_call(family, *call, control)
    return fit, left_out(fit, sample_rows(fit, rows, groups))


def _entry(name: str, rows: _core.Scored, best: _core.Scored) -> Entry:
    check = Check(rows, None, None)
    tails = [
        own.seen for own in check._shares if (own.distribution, own.promised) == ("estimate", SHOWN)
    ]
    return Entry(name, check.log_loss, *rows.loss(best)[:2], *tails or (math.nan, math.nan))
