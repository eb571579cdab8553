import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.groups import Groups
from mpdfit._input.keys import Keys
from mpdfit.results.grouped import Grouped
from mpdfit.results.origin import Origin


class Summary(Grouped):
    """Each group's sufficient statistics. Summaries add up with `+` or `sum`, in any order, and a
    family's `fit` takes one in place of the rows.
    """

    def __init__(self, core: _core.Summaries, origin: Origin, keys: Keys | None) -> None:
        self._core, self._origin, self._keys = core, origin, keys

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the summary to a file that `mpdfit.load` reads."""
        self._save(path)

    def __add__(self, other: Summary) -> Summary:
        return merge([self, other]) if isinstance(other, Summary) else NotImplemented

    def __radd__(self, other: Any) -> Summary:
        # `sum` starts at 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __repr__(self) -> str:
        name = type(self.family).__name__
        groups = f" in {len(self):,} groups" if self._batch else ""
        return f"<{name} summary of {np.sum(self.n):,.15g} rows{groups}>"

    @property
    def _summaries(self) -> _core.Summaries:
        return self._core

    def _take(self, groups: NDArray[np.int64]) -> Summary:
        return Summary(self._core.take(groups), self._origin, self._index.take(groups))

    def _recast(self, family: Any) -> _core.Summaries:
        """The core's summaries, as `family` lays them out."""
        columns = family._summary_columns(self.family)
        if columns is None:
            return self._core
        table = np.c_[
            self._core.values().reshape(len(self), -1 if len(self) else max(columns) + 1),
            np.zeros(len(self)),
        ]
        return _core.Summaries.from_parts(
            family._build(),
            table[:, columns].ravel(),
            self._core.missing(),
            self._core.faults(),
            self._core.fractions(),
        )


def merge(parts: Sequence[Summary]) -> Summary:
    """The summary of all the parts' rows. Equal keys merge within a part too."""
    first, family = parts[0], parts[0].family
    for part in parts[1:]:
        family = family._joined(part.family)
        if part._batch != first._batch:
            raise ValueError("the summary of one sample cannot be added to that of a batch")
    origins = [part._origin for part in parts]
    settings = first._origin.settings._replace(
        censored=any(origin.settings.censored for origin in origins)
    )
    origin = first._origin._replace(
        family=family, settings=settings, weighted=any(origin.weighted for origin in origins)
    )
    with origin.work("merging") as control:
        keys, groups = None, _core.Groups(1, len(parts))
        if first._batch:
            index = Groups._of_columns(
                Keys.join([part._index for part in parts]).columns, None, control
            )
            keys, groups = index._keys, index._core
        core = _core.Summaries.merge(
            origin.build(), [part._recast(family) for part in parts], groups, control
        )
    return Summary(core, origin, keys)
