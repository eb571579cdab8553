import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.groups import Groups
from mpdfit._input.keys import Keys
from mpdfit._storage import Arrays
from mpdfit.results.grouped import Columns
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Spec
from mpdfit.results.summarized import Summarized, restore_summaries

# Within `Summary`, `_core` is an attribute.
type _Summaries = _core.Summaries


class _Merged(NamedTuple):
    core: _core.Summaries
    origin: Origin
    keys: Keys | None


class _Pending(NamedTuple):
    """A sum whose terms are not merged yet."""

    left: _Merged | _Pending
    right: _Merged | _Pending
    # The numbers that all terms hold, and that the largest does.
    size: int
    most: int
    # The smallest term, which is the quickest to compare another with.
    least: _Merged


class Summary[F: Spec = Any](Summarized[F]):
    """Each group's sufficient statistics. Summaries add up with `+` or `sum`, in any order, and a
    family's `fit` takes one in place of the rows.
    """

    def __init__(self, core: _Summaries, origin: Origin, keys: Keys | None) -> None:
        self._state: _Merged | _Pending = _Merged(core, origin, keys)

    def __add__(self, other: Summary[F]) -> Summary[F]:
        if not isinstance(other, Summary):
            return NotImplemented
        total = Summary.__new__(Summary)
        total._state = pending = _add(self._state, other._state)
        # Merging whenever the size has doubled keeps a long sum linear in time and in memory.
        if pending.size >= 2 * pending.most:
            total._merged()
        return total

    def __radd__(self, other: Literal[0]) -> Self:
        # `sum` starts at 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _title(self) -> str:
        name = type(self.family).__name__
        groups = f" in {len(self):,} groups" if self._batch else ""
        return f"{name} summary of {np.sum(self.n):,.15g} rows{groups}"

    def _estimates(self) -> Columns:
        return ()

    def _shown(self, count: int) -> Columns:
        return ()

    @cached_property
    def _codes(self) -> NDArray[np.uint8]:  # type: ignore[override]
        codes = np.zeros(len(self), np.uint8)
        for group, _, status, _ in self._core.faults():
            codes[group] = status
        return codes

    @classmethod
    def _restore(cls, origin: Origin, keys: Keys | None, arrays: Arrays, version: int) -> Self:
        return cls(restore_summaries(origin, keys, arrays, version)[1], origin, keys)

    def _merged(self) -> _Merged:
        if isinstance(state := self._state, _Pending):
            self._state = state = _merge(_terms(state))
        return state

    @cached_property
    def _core(self) -> _Summaries:
        return self._merged().core

    @cached_property
    def _origin(self) -> Origin:  # type: ignore[override]
        return self._merged().origin

    @cached_property
    def _keys(self) -> Keys | None:  # type: ignore[override]
        return self._merged().keys

    @property
    def _summaries(self) -> _Summaries:
        return self._core

    def _take(self, groups: NDArray[np.int64]) -> Summary:
        return Summary(self._core.take(groups), self._origin, self._index.take(groups))

    def _recast(self, family: Any) -> _Summaries:
        """The core's summaries, as `family` lays them out."""
        core: _Summaries = family._recast(self._origin.family, self._core)
        return core


def merge(parts: Sequence[Summary]) -> Summary:
    """The summary of all the parts' rows. Equal keys merge within a part too."""
    return Summary(*_merge([part._merged() for part in parts]))


def _add(left: _Merged | _Pending, right: _Merged | _Pending) -> _Pending:
    (size, most, least), (other_size, other_most, other_least) = (
        side[2:] if isinstance(side, _Pending) else (side.core.size, side.core.size, side)
        for side in (left, right)
    )
    _check(least, other_least)
    # A term without groups would let any keys pass.
    least = min(least, other_least, key=lambda term: term.core.size or math.inf)
    return _Pending(left, right, size + other_size, max(most, other_most), least)


def _check(term: _Merged, other: _Merged) -> None:
    """Raises at once what merging would raise later."""
    term.origin.family._adopt(other.origin.family)
    if term.origin.batch != other.origin.batch:
        raise ValueError("the summary of one sample cannot be added to that of a batch")
    if term.origin.batch:
        Summary(*term)._index.aligned(Summary(*other)._index)


def _terms(total: _Pending) -> list[_Merged]:
    """From left to right. A long sum is too deep for recursion."""
    terms: list[_Merged] = []
    rest: list[_Merged | _Pending] = [total]
    while rest:
        match rest.pop():
            case _Pending(left, right):
                rest += right, left
            case term:
                terms.append(term)
    return terms


def _join_families(families: Sequence[Any]) -> Any:
    """By halves, so that a Categorical's growing list of labels is not gone through for each."""
    if not (half := len(families) // 2):
        return families[0]
    return _join_families(families[:half])._joined(_join_families(families[half:]))


def _merge(terms: Sequence[_Merged]) -> _Merged:
    origins = [term.origin for term in terms]
    family = _join_families([origin.family for origin in origins])
    settings = origins[0].settings._replace(
        censored=any(origin.settings.censored for origin in origins)
    )
    origin = origins[0]._replace(
        family=family, settings=settings, weighted=any(origin.weighted for origin in origins)
    )
    with origin.work("merging") as control:
        keys, groups = None, _core.Groups(1, len(terms))
        if origin.batch:
            index = Groups._of_columns(
                Keys.join([Summary(*term)._index for term in terms]).columns, None, control
            )
            keys, groups = index._keys, index._core
        cores = [family._recast(term.origin.family, term.core) for term in terms]
        return _Merged(_core.Summaries.merge(origin.build(), cores, groups, control), origin, keys)
