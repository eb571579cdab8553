"""How a result was asked for."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

from mpdfit import _core
from mpdfit._control import Progress, draw_seed, thread_count

if TYPE_CHECKING:
    from mpdfit.families.base import Family


class Settings(NamedTuple):
    """What a call's arguments decide about the family in the core."""

    censored: bool = False
    intervals: bool = False
    horizons: tuple[float | None, float | None] = (None, None)
    tol: float = 1e-4
    seed: int = 0
    # Under a learned prior, the horizon of a key that was not fitted, unless one was given.
    longest: float | None = None

    @classmethod
    def of(cls, censored: bool, intervals: bool, horizon: Any, tol: float, rng: Any) -> Settings:
        if not (censored or intervals) and horizon is None and rng is None and tol == PLAIN.tol:
            return PLAIN
        if not tol > 0:
            raise ValueError(f"tol must be positive, not {tol}")
        if horizon is not None and not (censored or intervals):
            raise ValueError("a horizon only applies to censored data: give censored= or upper=")
        mirrored = -math.inf if horizon == math.inf else None
        low, high = (
            None if end is None else float(end)
            for end in (horizon if isinstance(horizon, tuple) else (mirrored, horizon))
        )
        if not (-math.inf if low is None else low) < (math.inf if high is None else high):
            raise ValueError(f"the horizon must be a number, or a rising pair, not {horizon}")
        return cls(
            censored, intervals, (low, high), float(tol), 0 if rng is None else draw_seed(rng)
        )


PLAIN = Settings()


class Origin(NamedTuple):
    family: Family
    settings: Settings
    batch: bool
    weighted: bool = False
    # The length of each sample, if they were the lines of a matrix.
    line: int | None = None
    library: str | None = None
    threads: int = 0
    progress: bool | None = None
    method: str = "mpd"
    # The number of draws, if the posterior was given as such.
    draws: int | None = None
    # Whether the estimates were stored without their posteriors.
    bare: bool = False

    def build(self) -> _core.Family:
        family = self.family._build(self.settings)
        family = family if self.draws is None else family.with_draws(self.draws)
        return family.bare() if self.bare else family

    def work(self, label: str, threads: int | None = None) -> Progress:
        return Progress(thread_count(threads) or self.threads, self.progress, label)
