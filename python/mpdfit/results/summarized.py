"""What fits and summaries have in common: a family, and a summary of each group's rows."""

import copy
import datetime as dt
from abc import abstractmethod
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from mpdfit import _core
from mpdfit._input.keys import Keys
from mpdfit._storage import Arrays, Manifest
from mpdfit._storage.migrations import VERSION, migrate
from mpdfit._types import PerGroup
from mpdfit.results.grouped import Grouped
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Spec

type _Core = _core.Fit | _core.Summaries


class Summarized[F: Spec = Any](Grouped):
    """The base of `Fit` and `Summary`."""

    _origin: Origin

    def __init__(self, core: _Core, origin: Origin, keys: Keys | None) -> None:
        vars(self).update(_core=core, _origin=origin, _keys=keys)

    @property
    @abstractmethod
    def _summaries(self) -> _core.Summaries: ...

    @property
    def family(self) -> F:
        """The family, with what it took from the data, such as categories or a learned prior.

        It is a copy, so changing it does not change the result.
        """
        return cast(F, copy.copy(self._origin.family))

    @cached_property
    def n(self) -> PerGroup[np.float64 | np.int64]:  # type: ignore[override]
        """The number of rows that were used, or with weights their total weight."""
        counts = self._summaries.counts()
        return self._shaped(counts if self._origin.weighted else counts.astype(np.int64))

    @cached_property
    def n_missing(self) -> PerGroup[np.int64]:  # type: ignore[override]
        """The number of rows that were skipped for a missing value."""
        return self._shaped(self._summaries.missing())

    @cached_property
    def n_invalid(self) -> PerGroup[np.int64]:
        """The number of rows that were skipped under `invalid="skip"`."""
        return self._shaped(self._summaries.invalid())

    @property
    def half_life(self) -> float | dt.timedelta | None:
        """The age at which a row counts half, if the rows came with times.

        It is infinite where nothing drifts, and otherwise a duration if the times were dates.
        """
        return self._origin.clock and self._origin.clock.shown_half_life()

    def __len__(self) -> int:
        return len(self._summaries)

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def _counts(self) -> dict[str, Any]:
        skips = self._origin.settings.skips_invalid
        return super()._counts() | ({"n_invalid": self.n_invalid} if skips else {})

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the arrays of a file, and so goes through the same migrations.
        return self._restore, (self._origin, self._keys, self._arrays(), VERSION)

    @classmethod
    def _restore(cls, origin: Origin, keys: Keys | None, arrays: Arrays, version: int) -> Self:
        """The inverse of `_arrays`. Those of an earlier format are migrated in place."""
        if version < VERSION:
            manifest = {"kind": "fit", "version": version, **origin._asdict()}
            migrate(manifest | {"family": {"state": origin.family._state()}}, arrays)
        family, missing = origin.build(), arrays["missing"]
        faults: Any = [(*map(int, fault[:3]), fault[3]) for fault in arrays["faults"].tolist()]
        skipped = missing, arrays.get("invalid", np.zeros(0, np.int64))
        shares = arrays["fractions"], arrays.get("fadings", np.zeros(0))
        core: Any = _core.Summaries.from_parts(family, arrays["summaries"], skipped, faults, shares)
        if len(core) != (len(keys) if keys is not None else len(missing) if origin.batch else 1):
            raise ValueError("there must be one summary for each key")
        if "estimates" in arrays:
            parts = origin.own_priors(), arrays["estimates"], arrays["statuses"]
            core = _core.Fit.from_parts(family, core, *parts)
        return cls(core, origin, keys)

    def _arrays(self, posterior: bool = True) -> Arrays:
        summaries = self._summaries
        rare: Arrays = {"fadings": summaries.fadings()} if self._origin.clock else {}
        if self._origin.settings.skips_invalid:
            rare["invalid"] = summaries.invalid()
        return (
            rare
            | {
                "missing": summaries.missing(),
                "faults": np.array(summaries.faults(), np.float64).reshape(-1, 4),
                "fractions": summaries.fractions(),
            }
            | ({"summaries": summaries.values()} if posterior else {})
        )

    def _contents(self, posterior: bool = True) -> tuple[Manifest, Arrays]:
        from mpdfit.results.files import store_origin

        arrays = self._arrays(posterior)
        origin = self._origin._replace(bare=self._origin.bare or not posterior)
        manifest = store_origin(origin, arrays)
        return {"kind": "fit" if "estimates" in arrays else "summary"} | manifest, arrays

    @property
    def _library(self) -> str | None:  # type: ignore[override]
        return self._origin.library

    @property
    def _batch(self) -> bool:  # type: ignore[override]
        return self._origin.batch
