"""Fits for Dask frames that outgrow one machine."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mpdfit._types import Seed

try:
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import Delayed, delayed
except ImportError as error:
    raise ImportError('mpdfit.dask needs Dask: pip install "mpdfit[dask]"') from error

from mpdfit import _core, priors
from mpdfit._input.groups import Groups, read_key_columns
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.source import Source
from mpdfit.families.base import Family
from mpdfit.families.categorical import Categorical
from mpdfit.families.learning import LEARN, choose_teachers, fit_summary, learn_prior, with_prior
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Settings
from mpdfit.results.summary import Summary, merge

__all__ = ["fit", "learn"]

# So many partitions' candidates for teaching the prior are put together in one task.
FAN_IN = 8

type Option = str | float | tuple[float | None, float | None] | Seed


def fit(
    family: Family,
    frame: dd.DataFrame,
    x: str | Sequence[str],
    *,
    by: str | Sequence[str],
    npartitions: int | None = None,
    **options: Option,
) -> dd.DataFrame:
    """A lazy Dask frame with one row for each group, and the columns of `Fit.to_frame`.

    Groups may span partitions. Where the family has summaries, only those are shuffled, and
    otherwise the rows. A group without an estimate shows in `status`; there is no warning.

    Args:
        family: Any built-in family. With `prior="learn"`, one prior is learned from all groups.
            A `Categorical` without `categories` reads its column once, at once, to find them.
        frame: A Dask frame.
        x: The name of the column of observations, or for vectors a list of names.
        by: The name of the column of keys, or a list of names.
        npartitions: Of the result; by default as many as `frame` has.
        **options: `weights`, `censored`, `upper`, `exposure` and `trials` as names or single
            numbers, and `horizon`, `method`, `tol` and `rng`, as `Family.fit` takes them.
    """
    plan = _Plan(family, frame, x, by, **options)
    shares = plan.shares(frame, npartitions)
    own = plan.origin.family.prior
    meta = plan.fit(plan.summarize(frame._meta), None if own == LEARN else own)
    prior = plan.learned(shares) if own == LEARN else delayed(own, traverse=False)
    tables = [delayed(plan.fit)(share, prior) for share in shares]
    return cast(dd.DataFrame, dd.from_delayed(tables, meta=meta, verify_meta=False))


def learn(
    family: Family,
    frame: dd.DataFrame,
    x: str | Sequence[str],
    *,
    by: str | Sequence[str],
    **options: Option,
) -> Delayed:
    """The prior that `fit` learns, as a Dask delayed value. The arguments are the same."""
    plan = _Plan(family, frame, x, by, **options)
    return cast(Delayed, plan.learned(plan.shares(frame, None)))


def _names(columns: Any, argument: str) -> list[str]:
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be the name of a column, or a list of names")
    return names


def _key_type(column: Any) -> Any:
    unknown = isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.known
    return "category" if unknown else column.dtype


class _Plan:
    """One call's arguments, which every task gets."""

    def __init__(
        self,
        family: Family,
        frame: Any,
        x: Any,
        by: Any,
        *,
        horizon: Any = None,
        method: Any = "mpd",
        tol: Any = 1e-4,
        rng: Any = None,
        **extras: Any,
    ) -> None:
        if not isinstance(family, Family):
            raise TypeError(f"family must be one such as mpd.Normal(), not {family!r}")
        if not isinstance(frame, dd.DataFrame):
            raise TypeError(f"frame must be a Dask frame, not a {type(frame).__name__}")
        self.x, self.by, self.given = x, _names(by, "by"), family._accept(**extras)
        for name, value in self.given.items():
            if not np.isscalar(value):
                raise TypeError(f"{name} must be the name of a column, or one number")
        names = [
            *_names(x, "x"),
            *self.by,
            *(value for value in self.given.values() if isinstance(value, str)),
        ]
        self.columns = list(dict.fromkeys(names))
        for name in self.columns:
            Source(frame._meta).column(name, "frame")
        # The keys of one share do not tell their type: they may be none, or all missing.
        self.types = [_key_type(frame[name]) for name in self.by]
        if isinstance(family, Categorical) and family.categories is None:
            found = (
                Categorical()
                .summarize(frame[x].drop_duplicates(split_out=1).compute())
                .family.categories
            )
            family = copy.copy(family)._with_categories(found)
        settings = Settings.of("censored" in self.given, "upper" in self.given, horizon, tol, rng)
        # Each task has one thread, since Dask spreads the tasks.
        self.origin = Origin(family, settings, batch=True, threads=1, progress=False, method=method)
        self.origin = self.summarize(frame._meta)._origin
        self.length = with_prior(self.origin, None).build().summary_length()

    def summarize(self, rows: Any, groups: Groups | None = None) -> Summary:
        by = self.by if groups is None else groups
        return cast(Family, self.origin.family)._summarize(
            self.origin, self.x, by, rows, None, self.given
        )

    def shares(self, frame: Any, npartitions: int | None) -> list[Any]:
        """Delayed summaries, no two of which have a key in common."""
        table = frame[self.columns]
        finish: Callable[[Any], Summary] = self.summarize
        if self.length is not None:
            table, finish = (
                table.map_partitions(self.tabulate, meta=self.tabulate(table._meta)),
                self.merge,
            )
        shuffled = table.shuffle(on=self.by, npartitions=npartitions, ignore_index=True)
        return [delayed(finish)(share) for share in shuffled.to_delayed()]

    def tabulate(self, rows: Any, partition_info: dict[str, Any] | None = None) -> Any:
        """A partition's summary as a frame: the keys, and then columns that are only numbered."""
        groups = Groups(self.by, data=rows, threads=1)
        summary = self.summarize(rows, groups)
        core, faults = summary._core, np.zeros((len(summary), 3))
        for group, *fault in core.faults():
            faults[group] = fault
        partition = np.full(len(summary), (partition_info or {}).get("number", 0))
        numbers = np.column_stack(
            [
                partition,
                core.missing(),
                faults,
                _fractions(core),
                core.values().reshape(len(summary), self.length or 0),
            ]
        )
        keys = rows[self.by].iloc[groups._core.first_rows()].reset_index(drop=True)
        return pd.concat(
            [keys, pd.DataFrame(numbers, columns=self._numbered(numbers.shape[1]))], axis=1
        )

    def merge(self, table: Any) -> Summary:
        # In the partitions' order, the rounding does not depend on who arrived first.
        names = self._numbered(6 + (self.length or 0))
        table = table.sort_values(names[0], kind="stable")
        numbers = table[names].to_numpy(np.float64)
        faults = [
            (group, int(numbers[group, 2]), int(numbers[group, 3]), numbers[group, 4])
            for group in np.flatnonzero(numbers[:, 3]).tolist()
        ]
        core = _core.Summaries.from_parts(
            with_prior(self.origin, None).build(),
            numbers[:, 6:].ravel(),
            numbers[:, 1].astype(np.int64),
            faults,
            numbers[:, 5].copy(),
        )
        return merge([Summary(core, self.origin, Keys(read_key_columns(self.by, Source(table))))])

    def learned(self, shares: list[Any]) -> Any:
        if self.origin.method == "mle":
            return delayed(None)
        teachers = [delayed(_teachers)([share]) for share in shares]
        while len(teachers) > 1:
            teachers = [
                delayed(_teachers)(teachers[start : start + FAN_IN])
                for start in range(0, len(teachers), FAN_IN)
            ]
        return delayed(learn_prior)(teachers[0])

    def fit(self, share: Summary, prior: priors.Prior | None) -> Any:
        fit = fit_summary(Summary(share._core, with_prior(share._origin, prior), share._keys))
        table = fit.to_frame("pandas")
        return table.astype(dict(zip(table.columns, self.types, strict=False)))

    def _numbered(self, count: int) -> list[str]:
        prefix = "_" * (1 + max(map(len, self.by)))  # Longer than any key's name.
        return [f"{prefix}{place}" for place in range(count)]


def _fractions(core: _core.Summaries) -> NDArray[np.float64]:
    """The core leaves them out if all are 1."""
    return fractions if len(fractions := core.fractions()) else np.ones(len(core))


def _teachers(shares: list[Summary]) -> Summary:
    """Of summaries with no key in common, the groups that a prior would be learned from."""
    whole = shares[0]
    if len(shares) > 1:
        values, missing = (
            np.concatenate([share._core.values() for share in shares]),
            np.zeros(0, np.int64),
        )
        fractions = np.concatenate([_fractions(share._core) for share in shares])
        core = _core.Summaries.from_parts(
            with_prior(whole._origin, None).build(), values, missing, [], fractions
        )
        # Not `Keys.join`, since a column of mixed keys may give each share another kind.
        columns = zip(*(share._index.columns for share in shares), strict=True)
        whole = Summary(core, whole._origin, Keys([KeyColumn.join([*parts]) for parts in columns]))
    return whole._take(choose_teachers(whole))
