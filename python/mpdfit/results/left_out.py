"""The rows that a fit keeps for its check."""

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._errors import EstimateError
from mpdfit._input.rows import Rows
from mpdfit.results.origin import Origin
from mpdfit.results.summarized import Summarized

# A fit refers to the caller's arrays up to so many rows, which costs no time. Of more it copies a
# sample, which is then a small part of the work, so that it does not keep them all alive.
MOST_HELD = 1 << 22
WAY_OUT = "give check() new rows"

type Kept = tuple[Rows, _core.Groups] | LeftOut | None


class LeftOut:
    """A sample of one fit's rows, and once they are found their scores."""

    def __init__(self, sample: _core.RowSample, groups: NDArray[np.int64] | None = None) -> None:
        self._sample, self._groups = sample, groups
        self._scored: _core.Scored | None = None

    def above_zero(self) -> LeftOut:
        return LeftOut(self._sample.above_zero(), self._groups)

    def weigh(self, origin: Origin) -> tuple[list[float], float]:
        """The shift of a learned prior's mean, and its row weight."""
        with origin.work("weighing") as control:
            return self._sample.weigh(
                origin.with_prior(None).build(), self._priors(origin), control
            )

    def calibrate(self, origin: Origin) -> list[float]:
        family, weight = origin.build(), origin.family.prior.row_weight
        with origin.work("calibrating") as control:
            calibration, scored = self._sample.calibrate(
                family, self._priors(origin), weight, control
            )
        self._scored = scored if origin.method == "mpd" else self._scored
        return calibration

    def score(self, origin: Origin) -> _core.Scored:
        if self._scored is None:
            family, has_tails = origin.build(), origin.family._has_tails
            own = None if origin.priors is None else self._priors(origin)
            with origin.work("checking") as control:
                self._scored = self._sample.left_out(family, own, origin.method, has_tails, control)
        if not self._scored.loss(None)[2]:
            raise EstimateError(
                "no group has an estimate once a row is left out: give more rows or a proper prior"
            )
        return self._scored

    def _priors(self, origin: Origin) -> _core._Priors:
        table = np.empty(0) if origin.priors is None else origin.priors[self._groups]
        return origin.family.prior._with_table(table)  # type: ignore[no-any-return]


def keep(core: _core.Family, rows: Rows, groups: _core.Groups) -> Kept:
    if groups.rows <= MOST_HELD:
        return rows, groups
    return LeftOut(_core.RowSample(core, rows, groups, None))


def check_sample(result: Summarized) -> NDArray[np.int64]:
    """The groups whose rows are left out. As with the learning sample, a hash of the keys picks."""
    with result._origin.work("checking") as control:
        hashes = result._index.hashes(control)
    return result._summaries.check_sample(result._origin.with_prior(None).build(), hashes)


def sample_rows(result: Summarized, rows: Rows, groups: _core.Groups) -> LeftOut:
    chosen = check_sample(result) if result._origin.batch else None
    return LeftOut(
        _core.RowSample(result._origin.with_prior(None).build(), rows, groups, chosen), chosen
    )


def left_out(fit: Summarized, kept: Kept) -> _core.Scored:
    origin = fit._origin
    if origin.family._vector:
        raise TypeError(f"rows that are vectors cannot be left out: {WAY_OUT}")
    if kept is None:
        raise ValueError(
            "this fit holds no rows, since it was made from summaries or draws, loaded, or taken "
            f"from a batch: {WAY_OUT}"
        )
    if isinstance(kept, tuple):
        with origin.work("checking") as control:
            now = _core.Summaries(origin.build(), *kept, control).values()
        if not np.array_equal(now, fit._summaries.values(), equal_nan=True):
            raise ValueError(f"the rows have changed since the fit: fit again, or {WAY_OUT}")
        kept = sample_rows(fit, *kept)
    return kept.score(origin)
