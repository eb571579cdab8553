"""Learns a prior with levels and covariates, in sweeps over the groups' summaries.

Each step is a function of plain values, so that Dask can run the same ones over partitions.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._errors import EstimateError
from mpdfit._input.keys import Keys
from mpdfit._input.levels import Covariates, Describer, Level, is_auto, number_values
from mpdfit._types import Floats
from mpdfit.results.origin import Origin
from mpdfit.results.structure import Effects, Slopes, Structure
from mpdfit.results.structured_prior import StructuredPrior
from mpdfit.results.summary import Summary

# Single rows cannot tell their noise from their groups' own effects, and sweeps take the word of
# the few other groups for it. With fewer than so many, and than this share, one centre is the
# safer.
LEAST_SEVERAL = 20, 0.05


class Design(NamedTuple):
    """What describes the groups."""

    keys: Keys | None
    levels: list[Level]
    codes: list[NDArray[np.uint32]]
    covariates: Covariates
    # Whether nothing was asked for, so that one centre will do too.
    is_optional: bool

    @classmethod
    def read(
        cls, groups: Describer, keys: Keys | None, levels: Any, covariates: Any
    ) -> Design | None:
        found, numbers = groups.levels(levels), groups.covariates(covariates)
        if not (found or numbers.names):
            return None
        is_optional = is_auto(levels) and not numbers.names
        return cls(keys, found, number_values(found, groups.control), numbers, is_optional)


class Sweep(NamedTuple):
    """As the core has it."""

    number: int
    levels: list[int]
    covariances: list[float]
    means: Floats
    cavities: Floats
    change: float = 0.0
    damping: float = 1.0
    result: Any = None


def first_sweep(design: Design, summary: Summary) -> Sweep | None:
    several = np.count_nonzero(summary._core.counts() > 1)
    is_unsure = several < min(LEAST_SEVERAL[0], LEAST_SEVERAL[1] * len(summary))
    if design.is_optional and is_unsure and len(summary._origin.family._parameters) > 1:
        return None
    return Sweep(0, list(range(len(design.levels))), [], np.empty(0), np.empty(0))


def is_done(sweep: Sweep | None) -> bool:
    """There is no sweep once nothing is left of the structure."""
    return sweep is None or sweep.result is not None


def find_sites(summary: Summary, centre: priors.JointNormal, cavities: Floats) -> Floats:
    with summary._origin.work("learning") as control:
        family = summary._origin.with_prior(None).build()
        return summary._core.sites(family, centre._with_table(cavities), control)


def advance(
    sweep: Sweep, sites: Floats, design: Design, centre: priors.JointNormal, origin: Origin
) -> Sweep | None:
    values, sign = design.covariates.values, origin.with_prior(None).build().log_mean_sign()
    parameters = len(centre.parameters), sign and sign * np.ravel(centre.sd)[0]
    arrays = len(values), design.codes, values.ravel()
    try:
        with origin.work("learning") as control:
            fields = _core.sweep(parameters, arrays, sites, sweep[:-1], control)
    except EstimateError:
        if design.is_optional:
            return None
        raise
    return None if fields is None else Sweep(*fields)


def structured_prior(sweep: Sweep, design: Design, centre: priors.JointNormal) -> StructuredPrior:
    (intercept, chains, slopes), size = sweep.result, len(centre.parameters)
    *covariances, own = np.reshape(sweep.covariances, (-1, size, size))

    def effects(place: int, parents: NDArray[np.uint32], table: Floats, root: Floats) -> Effects:
        # The codes number the values in order of first appearance.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(design.codes[place]), prepend=-1))
        values = Keys(design.levels[place].columns).take(firsts)
        level = design.levels[place]._replace(columns=values.columns)
        covariance = covariances[sweep.levels.index(place)]
        return Effects(level, values, covariance, table.reshape(len(values), -1), parents, root)

    structure = Structure(
        np.array(intercept),
        own,
        [[effects(*level) for level in chain] for chain in chains],
        slopes and _slopes(design.covariates, size, *map(np.array, slopes)),
        design.keys,
        sweep.cavities.reshape(-1, size + size * size),
    )
    return StructuredPrior(*centre._numbers(), _structure=structure)


def _slopes(covariates: Covariates, size: int, *numbers: Floats) -> Slopes:
    (scales, means, covariance), (names, values) = numbers, covariates
    means, covariance = means.reshape(-1, size), covariance.reshape(len(names), size, -1, size)
    slopes = Slopes(names, scales, means, covariance, np.empty(0), values)
    parts = slopes.standardize(values) @ means
    return slopes._replace(spread=parts.T @ parts / len(parts))
