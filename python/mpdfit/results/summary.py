"""Sufficient statistics, and their sums."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.keys import Keys, group_rows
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
        total = Summary.__new__(Summary)
        total._pending = pending = _add(self, other)
        # Merging whenever the size has doubled keeps a long sum linear in time and in memory.
        return total._merged() if pending.size >= 2 * pending.most else total

    def __radd__(self, other: Literal[0]) -> Self:
        # `sum` starts at 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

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
    settings = origins[0].settings._replace(censored=any(own.settings.censored for own in origins))
    weighted = any(origin.weighted for origin in origins)
    origin = origins[0]._replace(family=family, settings=settings, weighted=weighted)
    with origin.work("merging") as control:
        groups, keys = _core.Groups(1, len(terms)), None
        if origin.batch:
            groups, keys = group_rows(Keys.join([term._index for term in terms]).columns, control)
        cores = [family._recast(term._origin.family, term._core) for term in terms]
        return Summary(_core.Summaries.merge(origin.build(), cores, groups, control), origin, keys)
