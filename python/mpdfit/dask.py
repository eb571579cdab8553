"""Fits for Dask frames that outgrow one machine."""

import copy
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from mpdfit._types import Seed

try:
    import dask.dataframe as dd
    import pandas as pd
    from dask.delayed import Delayed, delayed
    from dask.highlevelgraph import HighLevelGraph
    from dask.task_spec import List, Task, TaskRef
except ImportError as error:
    raise ImportError('mpdfit.dask needs Dask: pip install "mpdfit[dask]"') from error

from mpdfit import _core, priors
from mpdfit._input.groups import Groups, read_key_columns
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.levels import AUTO, Describer, is_auto
from mpdfit._input.source import Source
from mpdfit._input.times import Duration
from mpdfit.families.base import Family
from mpdfit.families.call import Call, summarize_rows
from mpdfit.families.categorical import Categorical
from mpdfit.families.learning import (
    LEARN,
    NOTHING,
    Described,
    finish,
    fit_summary,
    has_structure,
    learn_centre,
    learn_clock,
    learning_sample,
    ready,
    tune_prior,
    under_prior,
)
from mpdfit.families.sweeps import Design, Sweep, advance, find_sites, first_sweep, is_done
from mpdfit.results.clock import Clock
from mpdfit.results.hurdle_prior import HurdlePrior, structure_of, structured_parts
from mpdfit.results.left_out import LeftOut, check_sample
from mpdfit.results.origin import Origin
from mpdfit.results.spec import PLAIN, Settings
from mpdfit.results.structured_prior import StructuredPrior
from mpdfit.results.summary import Summary, merge

__all__ = ["fit", "learn"]

# So many partitions' samples for learning the prior are put together in one task.
FAN_IN = 8
# So many rows of a group are shipped at most for the calibration, which thins them further.
MOST_SHIPPED = 1 << 17
# The numbers that are shuffled for each group: where it came from, its counts, its fault's row,
# status and value, and from `VALUES` on its summary.
PARTITION, MISSING, INVALID, FRACTION, ROW, STATUS, FAULT, VALUES = range(8)
# The options that are about the whole call, with the defaults of `Family.fit`.
DEFAULTS: dict[str, Any] = {"invalid": "fail", "horizon": None, "tol": PLAIN.tol, "rng": None}

type Option = (
    str
    | float
    | Sequence[str | Sequence[str]]
    | tuple[float | None, float | None]
    | Duration
    | Seed
)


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
    otherwise, or with `time`, the rows. A group without an estimate shows in `status`; there is no
    warning.

    Parameters
    ----------
    family
        Any built-in family. With `prior="learn"`, one prior is learned from all groups. A
        `Categorical` without `categories` reads its column once, at once, to find them.
    frame
        A Dask frame.
    x
        The name of the column of observations, or for vectors a list of names.
    by
        The name of the column of keys, or a list of names.
    npartitions
        Of the result; by default as many as `frame` has.
    **options
        `weights`, `censored`, `event`, `upper`, `entry`, `exposure` and `trials` as names or single
        numbers; `time`, `levels` and `covariates` as names; and `half_life`, `invalid`, `horizon`,
        `method`, `tol` and `rng`, as `Family.fit` takes them.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import mpdfit as mpd
    >>> frame = dd.from_dict({"shop": [1, 2, 1, 2], "sold": [3, 1, 0, 4]}, npartitions=2)
    >>> table = mpd.dask.fit(mpd.Poisson(), frame, "sold", by="shop")
    >>> table.compute().sort_values("shop")["rate"].tolist()
    [1.75, 2.75]
    """
    plan = _Plan(family, frame, x, by, **options)
    timed = plan.timed(frame)
    shares = plan.shares(frame, npartitions, timed[1])
    own = plan.origin.family.prior
    is_learned = own == LEARN or structure_of(own) is not None
    meta = plan.fit(plan.summarize(frame._meta), None if is_learned else own)
    prior = plan.learned(frame, shares, timed) if own == LEARN else plan.given_prior(frame)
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
    """The prior that `fit` learns, as a Dask delayed value. The arguments are the same.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import mpdfit as mpd
    >>> frame = dd.from_dict({"shop": [1, 2, 3] * 2, "sold": [0, 5, 9, 2, 3, 7]}, npartitions=2)
    >>> mpd.dask.learn(mpd.Poisson(), frame, "sold", by="shop").compute().parameters
    ('log rate',)
    """
    plan = _Plan(family, frame, x, by, **options)
    shares = plan.shares(frame, None, (timed := plan.timed(frame))[1])
    return cast(Delayed, plan.learned(frame, shares, timed, calibrates=True))


def _names(columns: Any, argument: str) -> list[str]:
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be the name of a column, or a list of names")
    return names


def _describing(described: Described, family: Family, frame: Any) -> list[str]:
    """The columns of levels and covariates: those that are named, and those of a given prior."""
    names = []
    for argument, asked in zip(("levels", "covariates"), described, strict=False):
        if not is_auto(asked):
            items = asked if isinstance(asked, list | tuple) else [asked]
            names += [name for item in items for name in _names(item, argument)]
    for prior in structured_parts(family.prior):
        known = [name for effects in prior._structure.effects for name in effects.level.names]
        names += [name for name in known + list(prior.slopes) if name in frame.columns]
    return names


def _key_type(column: Any) -> Any:
    unknown = isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.known
    return "category" if unknown else column.dtype


class _Plan:
    """One call's arguments, which every task gets."""

    def __init__(self, family: Family, frame: Any, x: Any, by: Any, **options: Any) -> None:
        if not isinstance(family, Family):
            raise TypeError(f"family must be one such as mpd.Normal(), not {family!r}")
        if not isinstance(frame, dd.DataFrame):
            raise TypeError(f"frame must be a Dask frame, not a {type(frame).__name__}")
        asked = {name: options.pop(name, own) for name, own in DEFAULTS.items()}
        method, self.half_life = options.pop("method", "mpd"), options.pop("half_life", None)
        if self.half_life is not None and options.get("time") is None:
            raise TypeError("half_life= needs the rows' time=")
        self.described = Described(options.pop("levels", AUTO), options.pop("covariates", None))
        self.described.check(family)
        self.x, self.by, self.given = x, _names(by, "by"), family._accept(**options)
        for name, value in self.given.items():
            if not np.isscalar(value):
                raise TypeError(f"{name} must be the name of a column, or one number")
        named = [value for value in self.given.values() if isinstance(value, str)]
        self.columns = list(dict.fromkeys(_names(x, "x") + self.by + named))
        self.describing = list(dict.fromkeys(self.by + _describing(self.described, family, frame)))
        for name in self.columns + self.describing:
            Source(frame._meta).column(name, "frame")
        # The keys of one share do not tell their type: they may be none, or all missing.
        self.types = [_key_type(frame[name]) for name in self.by]
        if isinstance(family, Categorical) and family.categories is None:
            labels = frame[x].drop_duplicates(split_out=1).compute()
            family = copy.copy(family)
            family._set_categories(Categorical().summarize(labels).family.categories)
        settings = Settings.of(self.given, **asked)
        # Each task has one thread, since Dask spreads the tasks.
        self.origin = Origin(family, settings, threads=1, progress=False, method=method)
        self.origin = self.summarize(frame._meta)._origin
        length = self.origin.with_prior(None).build().summary_length()
        self.length = None if self.origin.clock else length
        # Longer than any key's name.
        self.prefix = "_" * (1 + max(map(len, self.by)))

    def call(self, rows: Any, groups: Groups | None = None) -> Call:
        by = self.by if groups is None else groups
        return summarize_rows(self.origin, self.x, by, rows, None, self.given)

    def summarize(self, rows: Any, groups: Groups | None = None) -> Summary:
        return self.call(rows, groups).summary

    def timed(self, frame: Any) -> tuple[Any, Any]:
        """The delayed rows that a check would leave out, and the half-life."""
        parts = enumerate(frame[self.columns].to_delayed())
        rows = _reduce(self.gather, [delayed(self.rank)(part, number) for number, part in parts])
        is_learned = self.origin.clock and self.half_life is None
        return rows, delayed(self.learn_half_life)(rows) if is_learned else self.half_life

    def learn_half_life(self, rows: Any) -> Duration:
        return cast(Clock, learn_clock(self.call(rows), None)).shown_half_life()

    def fade(self, rows: Any, half_life: Duration | None) -> Summary:
        clock = learn_clock(call := self.call(rows), half_life)
        return (call if clock is None else call.faded(clock)).summary._settled()

    def shares(self, frame: Any, npartitions: int | None, half_life: Any) -> list[Any]:
        """Delayed summaries, no two of which have a key in common."""
        table = frame[self.columns]
        if self.length is not None:
            table = table.map_partitions(self.tabulate, meta=self.tabulate(table._meta))
        parts = table.shuffle(on=self.by, npartitions=npartitions, ignore_index=True).to_delayed()
        if self.length is None:
            return [delayed(self.fade)(share, half_life) for share in parts]
        return [delayed(self.merge)(share) for share in parts]

    def tabulate(self, rows: Any, partition_info: dict[str, Any] | None = None) -> Any:
        """A partition's summary as a frame: the keys, and then columns that are only numbered."""
        groups = Groups(self.by, data=rows, threads=1)
        core, length = self.summarize(rows, groups)._core, self.length or 0
        numbers = np.zeros((len(core), VALUES + length))
        numbers[:, PARTITION] = (partition_info or {}).get("number", 0)
        numbers[:, MISSING], numbers[:, VALUES:] = core.missing(), core.values().reshape(-1, length)
        numbers[:, INVALID] = core.invalid()
        # The core leaves the fractions out if all are 1.
        numbers[:, FRACTION] = fractions if len(fractions := core.fractions()) else 1
        for group, *fault in core.faults():
            numbers[group, ROW:VALUES] = fault
        keys = rows[self.by].iloc[groups._core.first_rows()].reset_index(drop=True)
        return pd.concat([keys, pd.DataFrame(numbers).add_prefix(self.prefix)], axis=1)

    def merge(self, table: Any) -> Summary:
        # In the partitions' order, the rounding does not depend on who arrived first.
        table = table.sort_values(f"{self.prefix}{PARTITION}", kind="stable")
        numbers = table.drop(columns=self.by).to_numpy(np.float64)
        faults = [
            (group, int(numbers[group, ROW]), int(numbers[group, STATUS]), numbers[group, FAULT])
            for group in np.flatnonzero(numbers[:, STATUS]).tolist()
        ]
        family, values = self.origin.with_prior(None).build(), numbers[:, VALUES:].ravel()
        skipped = [numbers[:, own].astype(np.int64) for own in (MISSING, INVALID)]
        shares = numbers[:, FRACTION], np.zeros(0)
        core = _core.Summaries.from_parts(family, values, skipped, faults, shares)
        return merge([Summary(core, self.origin, Keys(read_key_columns(self.by, Source(table))))])

    def learned(
        self, frame: Any, shares: list[Any], timed: tuple[Any, Any], calibrates: bool = False
    ) -> Any:
        if self.origin.method == "mle":
            return delayed(None)
        if not has_structure(self.origin.family):
            return delayed(learn_centre)(_reduce(_sample, shares))
        places = range(len(self.origin.family._parts()))
        parts = [
            self.prior(frame, [delayed(Summary._part)(share, at) for share in shares])
            for at in places
        ]
        prior = delayed(HurdlePrior)(*parts) if parts else self.prior(frame, shares)
        return delayed(self.tune)(prior, *timed, calibrates)

    def prior(self, frame: Any, shares: list[Any]) -> Any:
        """With any structure. The graph has the most sweeps, and spare ones idle."""
        sample = _reduce(_sample, shares)
        if self.described.is_plain and (len(self.by) == 1 or not is_auto(self.described.levels)):
            return delayed(learn_centre)(sample)
        design = delayed(self.design)(self.descriptions(frame))
        centre = delayed(learn_centre)(sample, is_pilot=True)
        places = [delayed(_places)(design, share) for share in shares]
        first = delayed(first_sweep)(design, sample)
        # One layer for all sweeps, since each call of `delayed` goes through the graph so far.
        name, last = f"sweeps-{first.key}", TaskRef(first.key)
        refs = [[TaskRef(own.key) for own in pair] for pair in zip(shares, places, strict=True)]
        fixed = (
            List(*(own for _, own in refs)),
            *(TaskRef(own.key) for own in (design, centre, sample)),
        )
        tasks: list[Task] = []
        for number in range(_core.MOST_SWEEPS):
            sites = [
                Task((name, number, at), _sites, *pair, fixed[2], last)
                for at, pair in enumerate(refs)
            ]
            found = List(*(TaskRef(task.key) for task in sites))
            tasks += *sites, Task(f"{name}-{number}", _advance, last, found, *fixed)
            last = TaskRef(tasks[-1].key)
        layer, before = {task.key: task for task in tasks}, [first, centre, *places]
        graph = HighLevelGraph.from_collections(name, layer, dependencies=before)
        sweep = Delayed(last.key, graph, layer=name)  # type: ignore[no-untyped-call]
        return delayed(finish)(sample, sweep, design, centre)

    def descriptions(self, frame: Any) -> Any:
        """The distinct rows of the keys, the levels and the covariates."""
        return _reduce(_distinct, list(frame[self.describing].to_delayed()))

    def describe(self, table: Any) -> Describer:
        groups = Groups(self.by, data=table, threads=1)
        return Describer(groups._keys, groups._core, Source(table), (1, None))

    def design(self, table: Any) -> Design | None:
        groups = self.describe(table)
        return Design.read(groups, groups.keys, *self.described[:2])

    def given_prior(self, frame: Any) -> Any:
        prior = delayed(own := self.origin.family.prior, traverse=False)
        return delayed(self.extend)(prior, self.descriptions(frame)) if structure_of(own) else prior

    def extend(self, prior: Any, table: Any) -> Any:
        """The prior for these groups, whose shares hold only their keys."""
        if isinstance(prior, HurdlePrior):
            return HurdlePrior(*(self.extend(own, table) for own in prior._parts))
        if not isinstance(prior, StructuredPrior):
            return prior
        groups, own = self.describe(table), prior._structure
        cavities = own.priors(groups, *self.described[:2])
        own = dataclasses.replace(own, keys=groups.keys, cavities=cavities, slopes=None)
        return dataclasses.replace(prior, _structure=own)

    def rank(self, rows: Any, partition: int) -> Any:
        """The rows with a random number each, by which a huge group is thinned."""
        return rows.assign(**{self.prefix: np.random.default_rng(partition).random(len(rows))})

    def gather(self, parts: Sequence[Any]) -> Any:
        """Of some partitions' rows, those that a check would leave out, in their order."""
        rows = pd.concat(parts, ignore_index=True)
        groups = Groups(self.by, data=rows, threads=1)
        codes = groups._core.codes((1, None))
        chosen = np.isin(codes, check_sample(self.summarize(rows, groups)))
        rows = rows[chosen]
        return rows[rows[self.prefix].groupby(codes[chosen]).rank() <= MOST_SHIPPED]

    def tune(self, prior: priors.JointNormal, rows: Any, half_life: Any, calibrates: bool) -> Any:
        call = summarize_rows(
            self.origin.with_prior(prior), self.x, self.by, rows, None, self.given
        )
        summary, kept = ready(call, learn_clock(call, half_life))
        prior = tune_prior(under_prior(summary, NOTHING, None), cast(LeftOut, kept)).family.prior
        # The prior is to hold no rows, so its calibration is found now or never.
        numbers = np.ravel(prior.calibration) if calibrates else ()
        return dataclasses.replace(prior, calibration=numbers)

    def fit(self, share: Summary, prior: priors.Prior | None) -> Any:
        fit = fit_summary(Summary(share._core, share._origin.with_prior(prior), share._keys))
        table = fit.to_frame("pandas")
        return table.astype(dict(zip(table.columns, self.types, strict=False)))


def _reduce(combine: Any, parts: list[Any]) -> Any:
    """Applies `combine` to each part alone, and then to several results at a time."""
    results = [delayed(combine)([part]) for part in parts]
    while len(results) > 1:
        results = list(map(delayed(combine), itertools.batched(results, FAN_IN, strict=False)))
    return results[0]


def _distinct(parts: Sequence[Any]) -> Any:
    return pd.concat(parts, ignore_index=True).drop_duplicates()


def _places(design: Design, share: Summary) -> Any:
    """Where a share's groups stand among all."""
    return cast(Keys, design.keys).find(share._index, (1, None))


def _sites(share: Summary, places: Any, centre: priors.JointNormal, sweep: Sweep) -> Any:
    if is_done(sweep):
        return None
    size = len(centre.parameters)
    table = sweep.cavities.reshape(-1, size + size * size)
    return find_sites(share, centre, table[places] if len(table) else table)


def _advance(
    sweep: Sweep, sites: list[Any], places: list[Any], design: Design, centre: Any, sample: Summary
) -> Any:
    if is_done(sweep):
        return sweep
    order = np.argsort(np.concatenate(places))
    table = np.concatenate(sites).reshape(len(order), -1)[order]
    return advance(sweep, table.ravel(), design, centre, sample._origin)


def _sample(shares: Sequence[Summary]) -> Summary:
    """Of summaries with no key in common, the groups that a prior would be learned from."""
    whole = shares[0]
    if len(shares) > 1:
        family, cores = whole._origin.with_prior(None).build(), [share._core for share in shares]
        each_alone = _core.Groups(sum(map(len, cores)), 1)
        core = _core.Summaries.merge(family, cores, each_alone, (1, None))
        # Not `Keys.join`, since a column of mixed keys may give each share another kind.
        columns = zip(*(share._index.columns for share in shares), strict=True)
        whole = Summary(core, whole._origin, Keys([KeyColumn.join([*parts]) for parts in columns]))
    return whole._take(learning_sample(whole))
