"""The present, and how fast rows fade."""

import datetime as dt
import math
from typing import Any, NamedTuple

import numpy as np

from mpdfit._input.rows import Rows
from mpdfit._input.times import SECOND, read_duration


class Clock(NamedTuple):
    # The latest time of any row, or minus infinity without one.
    now: float
    half_life: float
    # Whether both are in seconds.
    is_dated: bool

    @classmethod
    def start(cls, rows: Rows) -> tuple[Clock, Rows]:
        """A clock under which nothing fades yet, and the rows with their times as ages."""
        times: Any = rows.ages
        times = times / SECOND if (is_dated := times.dtype.kind == "m") else times
        now = float(np.fmax.reduce(times, axis=None, dtype=np.float64, initial=-math.inf))
        return cls(now, math.inf, is_dated), rows._replace(
            ages=np.subtract(now, times, dtype=float)
        )

    def with_half_life(self, value: Any) -> Clock:
        # A column without any time does not tell its kind.
        is_span = isinstance(value, dt.timedelta | np.timedelta64)
        is_dated = self.is_dated or (is_span and self.now == -math.inf)
        if not (half_life := read_duration(value, is_dated, "half_life")) > 0:
            raise ValueError(f"half_life must be positive, not {value}")
        return Clock(self.now, half_life, is_dated)

    def shown_half_life(self) -> float | dt.timedelta:
        is_span = self.is_dated and self.half_life < math.inf
        return dt.timedelta(seconds=self.half_life) if is_span else self.half_life
