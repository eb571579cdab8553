"""Sufficient statistics, and their sums."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.keys import Keys, group_rows
from mpdfit._input.times import Duration, read_duration
from mpdfit.results.clock import Clock
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Spec
from mpdfit.results.summarized import Summarized

# Within `Summary`, `_core` is an attribute.
type _Summaries = _core.Summaries


class _Pending(NamedTuple):
    """A sum whose terms are not merged yet."""

    left: Summary
    right: Summary
    # The numbers that all terms hold, and that the largest does.
    size: int
    most: int
    # The smallest term, which is the quickest to compare another with.
    least: Summary


class Summary[F: Spec = Any](Summarized[F]):
    """Each group's sufficient statistics. `Family.summarize` returns it.

    Summaries add up with `+` or `sum`, in any order, and a family's `fit` takes one in place of
    the rows.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> monday = mpd.Poisson().summarize([3, 0], by=["a", "b"])
    >>> tuesday = mpd.Poisson().summarize([4, 1], by=["b", "c"])
    >>> monday + tuesday
    <Poisson summary of 4 rows in 3 groups>
    >>> mpd.Poisson().fit(monday + tuesday).params["rate"]
    array([3.5 , 2.25, 1.5 ])
    """

    _pending: _Pending | None = None

    def __add__(self, other: Summary[F]) -> Summary[F]:
        if not isinstance(other, Summary):
            return NotImplemented
        if (self._clock is None) != (other._clock is None):
            # Rows without times are new at the other's present, which a later term would move.
            _add(self, other)
            return merge([self, other])
        total = Summary.__new__(Summary)
        total._pending = pending = _add(self, other)
        # Merging whenever the size has doubled keeps a long sum linear in time and in memory.
        return total._merged() if pending.size >= 2 * pending.most else total

    def __radd__(self, other: Literal[0]) -> Self:
        # `sum` starts at 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def aged(self, elapsed: Duration, half_life: Duration | None = None) -> Summary[F]:
        """The same rows some time later, when they count for less beside new ones.

        Summaries with times need no such call, since their sum ages each to the latest. Rows
        without times count as new when they are added.

        Parameters
        ----------
        elapsed
            The time that has passed: a number, or a duration if the half-life is one.
        half_life
            Only for a summary that has none yet.

        Examples
        --------
        >>> import mpdfit as mpd
        >>> family = mpd.Poisson()
        >>> total = family.summarize([8]).aged(7, half_life=7) + family.summarize([2])
        >>> total.n, round(family.fit(total).params["rate"], 2)
        (1.5, 4.28)
        """
        clock = self._origin.clock
        if (clock is None) == (half_life is None):
            raise TypeError("give half_life= if the summary has none, and only then")
        clock = clock or Clock(-math.inf, math.inf, False).with_half_life(half_life)
        if not 0 <= (length := read_duration(elapsed, clock.is_dated, "elapsed")) < math.inf:
            raise ValueError(f"elapsed must be finite and not negative, not {elapsed}")
        origin = self._origin._replace(weighted=True, clock=clock._replace(now=clock.now + length))
        return Summary(self._aged(length / clock.half_life), origin, self._keys)

    def _aged(self, half_lives: float) -> _Summaries:
        if not half_lives > 0:
            return self._core
        with self._origin.work("ageing") as control:
            return self._core.aged(self._origin.with_prior(None).build(), half_lives, control)

    def _settled(self) -> Summary:
        """With each group's faded rows counted as their effective number."""
        if self._origin.clock is None:
            return self
        with self._origin.work("ageing") as control:
            core = self._core.settled(self._origin.with_prior(None).build(), control)
        return Summary(core, self._origin, self._keys)

    def _parts(self) -> list[Summary]:
        """Those of a hurdle's two parts. Any other family has none."""
        return [self._part(index) for index in range(len(self._origin.family._parts()))]

    def _part(self, index: int) -> Summary:
        origin = self._origin.part(index)
        return Summary(self._core.part(index, origin.with_prior(None).build()), origin, self._keys)

    @property
    def _clock(self) -> Clock | None:
        return (self._pending.least if self._pending else self)._origin.clock

    def _title(self) -> str:
        name = type(self.family).__name__
        groups = f" in {len(self):,} groups" if self._batch else ""
        return f"{name} summary of {np.sum(self.n):,.15g} rows{groups}"

    @cached_property
    def _codes(self) -> NDArray[np.uint8]:  # type: ignore[override]
        codes = np.zeros(len(self), np.uint8)
        for group, _, status, _ in self._core.faults():
            codes[group] = status
        return codes

    def _merged(self) -> Self:
        if self._pending is not None:
            vars(self).update(vars(merge(_terms(self))), _pending=None)
        return self

    # `__init__` sets these three. Only a pending sum lacks them, and merges to get them.

    @cached_property
    def _core(self) -> _Summaries:
        return self._merged()._core

    @cached_property
    def _origin(self) -> Origin:  # type: ignore[override]
        return self._merged()._origin

    @cached_property
    def _keys(self) -> Keys | None:  # type: ignore[override]
        return self._merged()._keys

    @property
    def _summaries(self) -> _Summaries:
        return self._core

    def _take(self, groups: NDArray[np.int64]) -> Summary:
        return Summary(self._core.take(groups), self._origin, self._index.take(groups))


def _add(left: Summary, right: Summary) -> _Pending:
    """Raises at once what merging would raise later."""
    (size, most, least), (other_size, other_most, other_least) = (
        pending[2:] if (pending := side._pending) else (side._core.size, side._core.size, side)
        for side in (left, right)
    )
    least._origin.family._adopt(other_least._origin.family)
    if least._batch != other_least._batch:
        raise ValueError("the summary of one sample cannot be added to that of a batch")
    if left._clock and right._clock and left._clock[1:] != right._clock[1:]:
        shown = " and ".join(str(own.shown_half_life()) for own in (left._clock, right._clock))
        raise ValueError(f"summaries must share their half-life, but these have {shown}")
    if least._batch:
        least._index.aligned(other_least._index)
    # A term without groups would let any keys pass.
    least = min(least, other_least, key=lambda term: term._core.size or math.inf)
    return _Pending(left, right, size + other_size, max(most, other_most), least)


def _terms(total: Summary) -> list[Summary]:
    """From left to right. A long sum is too deep for recursion."""
    terms, rest = [], [total]
    while rest:
        if pending := (term := rest.pop())._pending:
            rest += pending.right, pending.left
        else:
            terms.append(term)
    return terms


def _join_families(families: Sequence[Any]) -> Any:
    """By halves, so that a Categorical's growing list of labels is not gone through for each."""
    if not (half := len(families) // 2):
        return families[0]
    return _join_families(families[:half])._joined(_join_families(families[half:]))


def merge(terms: Sequence[Summary]) -> Summary:
    """The summary of all the terms' rows. Equal keys merge within a term too."""
    origins = [term._origin for term in terms]
    family = _join_families([origin.family for origin in origins])
    settings = origins[0].settings._replace(
        censored=any(own.settings.censored for own in origins),
        skips_invalid=any(own.settings.skips_invalid for own in origins),
    )
    weighted = any(origin.weighted for origin in origins)
    clock = max((own.clock for own in origins if own.clock), default=None)
    origin = origins[0]._replace(family=family, settings=settings, weighted=weighted, clock=clock)

    def present(term: Summary) -> _Summaries:
        own = term._origin.clock
        if clock is None or own is None or own.now == -math.inf:
            return term._core
        return term._aged((clock.now - own.now) / own.half_life)

    with origin.work("merging") as control:
        groups, keys = _core.Groups(1, len(terms)), None
        if origin.batch:
            groups, keys = group_rows(Keys.join([term._index for term in terms]).columns, control)
        cores = [family._recast(term._origin.family, present(term)) for term in terms]
        return Summary(_core.Summaries.merge(origin.build(), cores, groups, control), origin, keys)
