"""From summaries to a fit, with the prior learned on the way if the family asks for that."""

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._errors import EstimateError
from mpdfit._input.levels import Describer, KeyedTable, is_auto
from mpdfit._input.source import Source
from mpdfit._later import Later
from mpdfit.families.call import Call
from mpdfit.families.sweeps import (
    Design,
    Sweep,
    advance,
    find_sites,
    first_sweep,
    is_done,
    structured_prior,
)
from mpdfit.results.clock import Clock
from mpdfit.results.fit import Fit
from mpdfit.results.hurdle_prior import HurdlePrior, structure_of
from mpdfit.results.left_out import LeftOut, check_sample, sample_rows
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Spec
from mpdfit.results.summary import Summary

LEARN = "learn"
# Under a structure, the prior with one centre is only a start and a yardstick. So many groups of
# several rows then do for it.
PILOT_GROUPS = 1000


class Described(NamedTuple):
    """The arguments of a call that describe its groups."""

    levels: Any = None
    covariates: Any = None
    data: Any = None

    @property
    def is_plain(self) -> bool:
        is_empty = isinstance(self.levels, list | tuple) and not self.levels
        return self.covariates is None and (is_auto(self.levels) or is_empty)

    def check(self, family: Spec) -> None:
        if self.is_plain:
            return
        if not has_structure(family):
            raise TypeError(f"{type(family).__name__} takes no levels or covariates")
        if not (family.prior == LEARN or structure_of(family.prior)):
            raise ValueError('levels and covariates belong to a learned prior: give prior="learn"')

    def groups(self, summary: Summary, rows: _core.Groups | None) -> Describer:
        keys, source, control = summary._index, Source(self.data), (summary._origin.threads, None)
        if summary._keys is None or summary._origin.line is not None:
            return Describer(keys, None, source, control, has_keys=summary._keys is not None)
        return Describer(keys, rows or KeyedTable.find(keys, source, control), source, control)


NOTHING = Described()


def has_structure(family: Spec) -> bool:
    """Whether its prior can have levels and covariates."""
    return family._has_tails and family._can_learn


def learning_sample(summary: Summary) -> NDArray[np.int64]:
    """The groups that a prior is learned from.

    A hash of the keys picks them. So the sample of a whole batch is the sample of its parts'
    samples, however it was divided.
    """
    if not (origin := summary._origin).batch:
        raise EstimateError(
            'prior="learn" needs several groups: give by= or axis=, or a proper prior'
        )
    with origin.work("learning") as control:
        hashes = summary._index.hashes(control)
    return summary._core.learning_sample(origin.with_prior(None).build(), hashes)


def learn_centre(summary: Summary, is_pilot: bool = False) -> Any:
    """The prior with one centre."""
    if parts := summary._parts():
        return HurdlePrior(*(learn_centre(part, is_pilot) for part in parts))
    origin, sample = summary._origin, summary._core.take(learning_sample(summary))
    if is_pilot:
        sample = sample.take(np.flatnonzero(np.cumsum(sample.counts() > 1) <= PILOT_GROUPS))
    with origin.work("learning") as control:
        return origin.family._learned(
            sample.learn(origin.with_prior(None).build(), is_pilot, control)
        )


def finish(
    summary: Summary, sweep: Sweep | None, design: Design, centre: priors.JointNormal
) -> priors.Prior:
    return learn_centre(summary) if sweep is None else structured_prior(sweep, design, centre)


def learn_prior(
    summary: Summary, described: Described = NOTHING, rows: _core.Groups | None = None
) -> Any:
    if parts := summary._parts():
        return HurdlePrior(*(learn_prior(part, described, rows) for part in parts))
    design = None
    if summary._batch and len(summary) and has_structure(summary._origin.family):
        design = Design.read(described.groups(summary, rows), summary._keys, *described[:2])
    if design is None or (sweep := first_sweep(design, summary)) is None:
        return learn_centre(summary)
    centre = learn_centre(summary, is_pilot=True)
    while True:
        sites = find_sites(summary, centre, sweep.cavities)
        following = advance(sweep, sites, design, centre, summary._origin)
        if following is None or is_done(sweep := following):
            return finish(summary, following, design, centre)


def under_prior(summary: Summary, described: Described, rows: _core.Groups | None) -> Origin:
    """The summary's origin, with the prior learned if it is to be, and with each group's own."""
    origin = summary._origin
    if is_learned := origin.family.prior == LEARN:
        prior = None if origin.method == "mle" else learn_prior(summary, described, rows)
        origin = origin.with_prior(prior)
    if not (origin.batch and (structure := structure_of(origin.family.prior))):
        return origin
    groups = described.groups(summary, rows)
    table = structure.cavities if is_learned else structure.priors(groups, *described[:2])
    return origin._replace(priors=table)


def _weighed(origin: Origin, rows: LeftOut) -> Any:
    if isinstance(prior := origin.family.prior, HurdlePrior):
        return dataclasses.replace(prior, positive=_weighed(origin.part(1), rows.above_zero()))
    shift, weight = rows.weigh(origin)
    mean = np.add(prior.mean, shift[: len(prior.parameters)])
    return dataclasses.replace(prior, mean=mean, row_weight=weight)


def tune_prior(origin: Origin, rows: LeftOut) -> Origin:
    """With the prior's row weight, and with its calibration, which is found on first use."""
    prior = _weighed(origin, rows)
    calibration = Later(functools.partial(rows.calibrate, origin.with_prior(prior)))
    return origin.with_prior(dataclasses.replace(prior, calibration=calibration))


def learn_clock(call: Call, half_life: Any) -> Clock | None:
    """The call's clock with this half-life, or else with the one that its rows ask for."""
    (summary, rows, groups), origin = call, call.summary._origin
    if (clock := origin.clock) is None or half_life is not None:
        return clock and clock.with_half_life(half_life)
    if origin.family._vector or not origin.family._can_learn:
        raise TypeError(
            f"{type(origin.family).__name__} cannot learn its half-life: give half_life="
        )
    chosen = check_sample(summary) if origin.batch else None
    if origin.family.prior == LEARN:
        sample = summary if chosen is None else summary._take(chosen)
        origin = origin.with_prior(learn_centre(sample, is_pilot=True))
    kept = _core.RowSample(origin.build(), rows._replace(rate=1.0), groups, chosen)
    with origin.work("timing") as control:
        return clock._replace(half_life=kept.half_life(origin.build(), control))


def ready(call: Call, clock: Clock | None) -> tuple[Summary, LeftOut | None]:
    """The summary as it is fitted, and the rows that are kept for its check."""
    summary, rows, groups = call if clock is None else call.faded(clock)
    kept = None if summary._origin.family._vector else sample_rows(call.summary, rows, groups)
    return summary._settled(), kept


def fit_rows(call: Call, described: Described, half_life: Any) -> Fit:
    """Learns the prior from the summary, and what it can from the rows that were summarised."""
    summary, kept = ready(call, learn_clock(call, half_life))
    asked, origin = summary._origin, under_prior(summary, described, call.groups)
    is_tunable = isinstance(origin.family.prior, priors.JointNormal | HurdlePrior)
    if kept and asked.family.prior == LEARN and is_tunable:
        origin = tune_prior(origin, kept)
    fit = _fit(summary, origin)
    vars(fit)["_kept"] = kept
    return fit


def fit_summary(summary: Summary, described: Described = NOTHING) -> Fit:
    return _fit(summary := summary._settled(), under_prior(summary, described, None))


def _fit(summary: Summary, origin: Origin) -> Fit:
    settings = origin.settings
    if isinstance(origin.family.prior, priors.Learned) and settings.any_censoring:
        horizons = summary._core.horizons(origin.build())
        longest = float(own.max()) if len(own := horizons[np.isfinite(horizons)]) else None
        origin = origin._replace(settings=settings._replace(longest=longest))
    return Fit(origin.fit(summary._core), origin, summary._keys)
