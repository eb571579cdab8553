"""The effects of levels and covariates, and the priors that they give to groups.

All numbers are measured from the mean of the prior that holds them, in its sds. A table of priors
has a row for each group, with its mean and then its covariance.
"""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.keys import Keys
from mpdfit._input.levels import Describer, Level, is_auto
from mpdfit._types import Floats

# As a value of a level: one that the fit has not seen, and one that was not given.
NEW, UNSAID = -1, -2


class Effects(NamedTuple):
    """What was learned of one level, whose columns hold each of its values once."""

    level: Level
    values: Keys
    covariance: Floats
    # For each value: the mean and the covariance of its effect, and the covariance of its sum with
    # the effects above it in its chain.
    table: Floats
    # Each value's own value of the level above.
    parents: NDArray[np.uint32]
    # The covariance that lies above the first level of a chain.
    root: Floats


class Slopes(NamedTuple):
    names: list[str | None]
    # Each covariate's mean and sd. The slopes are those of standardised covariates.
    scales: Floats
    means: Floats
    covariance: Floats
    # What the covariates add to the covariance of the groups.
    spread: Floats
    # The covariates of the fitted groups.
    fitted: Floats

    def standardize(self, values: Floats) -> Floats:
        return np.asarray((values - self.scales[:, 0]) / self.scales[:, 1])


@dataclass(frozen=True, eq=False)
class Structure:
    intercept: Floats
    # The covariance of the groups' own effects.
    own: Floats
    # In a chain, each level lies within the one before.
    chains: list[list[Effects]]
    slopes: Slopes | None
    # The fitted groups, unless they were the lines of a matrix, and what the others say of each.
    keys: Keys | None
    cavities: Floats

    @property
    def effects(self) -> list[Effects]:
        return sorted(itertools.chain(*self.chains), key=lambda own: own.level.place)

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, Structure) and _equal(self, other))

    def __hash__(self) -> int:
        return hash(self.own.tobytes())

    def priors(self, groups: Describer, levels: Any, covariates: Any) -> Floats:
        """For groups that are fitted again, and for new ones."""
        is_same = groups.keys is self.keys
        if not (self.keys and groups.has_keys and (is_same or _are_alike(self.keys, groups.keys))):
            return self.new_priors(groups, levels, covariates, has_same_keys=False)
        owners = np.arange(len(groups)) if is_same else self.keys.match(groups.keys, groups.control)
        is_new = owners == _core.UNKNOWN
        table = self.cavities[np.where(is_new, 0, owners)]
        if is_new.any():
            table[is_new] = self.new_priors(groups.only(np.flatnonzero(is_new)), levels, covariates)
        known = groups.only(np.flatnonzero(~is_new))
        if self.slopes and (values := self._covariates(known, covariates)) is not None:
            change = (values - self.slopes.fitted[owners[~is_new]]) / self.slopes.scales[:, 1]
            table[~is_new, : len(self.own)] += change @ self.slopes.means
        return table

    def new_priors(
        self,
        groups: Describer,
        levels: Any,
        covariates: Any,
        has_same_keys: bool = True,
        needs_covariates: bool = True,
    ) -> Floats:
        """For groups that were not fitted. What is not known of them is integrated out."""
        size, given = len(self.own), [] if is_auto(levels) else groups.levels(levels)
        table = np.tile(np.r_[self.intercept, self.own.ravel()], (len(groups), 1))
        for chain in self.chains:
            codes = [_find_values(own, groups, given, has_same_keys) for own in chain]
            table += _chain_moments(chain, codes, size)
        if (slopes := self.slopes) is None:
            if covariates is not None:
                raise ValueError("this prior was learned without covariates")
        elif (values := self._covariates(groups, covariates)) is not None:
            z = slopes.standardize(values)
            table[:, :size] += z @ slopes.means
            doubt = np.einsum("gi,iajb,gj->gab", z, slopes.covariance, z, optimize=True)
            table[:, size:] += doubt.reshape(len(z), -1)
        elif needs_covariates:
            raise ValueError(
                f"the prior has the covariates {slopes.names}, which a new key needs: "
                "give covariates=, or data= with those columns"
            )
        else:
            table[:, size:] += slopes.spread.ravel()
        return table

    def _covariates(self, groups: Describer, asked: Any) -> Floats | None:
        names = self.slopes.names if self.slopes else []
        if asked is None and not all(map(groups.has, names)):
            return None
        found = groups.covariates(names if asked is None else asked)
        if len(found.names) != len(names):
            raise ValueError(f"the prior has {len(names)} covariates, not {len(found.names)}")
        by_name = None not in names and sorted(map(str, found.names)) == sorted(map(str, names))
        if by_name and found.names != names:
            return found.values[:, [found.names.index(name) for name in names]]
        return found.values


def _are_alike(own: Keys, other: Keys) -> bool:
    """Whether two sets of keys say the same kind of thing. A prior also serves other groupings."""
    known, given = ({column.name for column in keys.columns} for keys in (own, other))
    return len(own.columns) == len(other.columns) and (known == given or None in known | given)


def _find_values(
    effects: Effects, groups: Describer, given: list[Level], has_same_keys: bool
) -> NDArray[np.int64]:
    """Each group's value of a level: from what was given, or else from the fit's own columns."""
    own, names = effects.level, [column.name for column in effects.level.columns]
    by_name = [level for level in given if sorted(level.names) == sorted(own.names)]
    unnamed = (level for level in given if None in names or level.columns[0].name is None)
    if found := by_name or [level for level in unnamed if level.place == own.place]:
        columns = found[0].columns
    elif all(map(groups.has, names)):
        columns = groups.level(own.place, names).columns
    elif has_same_keys and None not in own.key_places:
        columns = [groups.key(place or 0) for place in own.key_places]
    else:
        return np.full(len(groups), UNSAID)
    codes = effects.values.match(Keys(columns), groups.control)
    return np.where(codes == _core.UNKNOWN, NEW, codes.astype(np.int64))


def _chain_moments(chain: list[Effects], codes: list[NDArray[np.int64]], size: int) -> Floats:
    """The mean and the covariance of the sum of a chain's effects."""
    for at in reversed(range(1, len(chain))):
        implied = (codes[at - 1] == UNSAID) & (codes[at] >= 0)
        codes[at - 1][implied] = chain[at].parents[codes[at][implied]]
    mean, covariance = np.zeros((len(codes[0]), size)), chain[0].root.ravel()
    # The value above, for as long as each has been where the fit saw it.
    above = np.zeros(len(codes[0]), np.int64)
    for effects, own in zip(chain, codes, strict=True):
        is_known, rows = own >= 0, np.maximum(own, 0)
        effect, alone, total = np.split(effects.table[rows], [size, size + size * size], axis=1)
        is_in_place = is_known & (effects.parents[rows] == above)
        mean += effect * is_known[:, None]
        added = covariance + np.where(is_known[:, None], alone, effects.covariance.ravel())
        covariance = np.where(is_in_place[:, None], total, added)
        above = np.where(is_in_place, own, NEW)
    return np.hstack([mean, covariance])


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, Structure):
        return _equal(list(vars(a).values()), list(vars(b).values()))
    if isinstance(a, Level):
        return (a.place, a.names) == (b.place, b.names)
    if isinstance(a, Keys):
        return isinstance(b, Keys) and str(a.values.tolist()) == str(b.values.tolist())
    if isinstance(a, list | tuple):
        return (
            isinstance(b, list | tuple) and len(a) == len(b) and all(map(_equal, a, b, strict=True))
        )
    return bool(np.array_equal(a, b))
