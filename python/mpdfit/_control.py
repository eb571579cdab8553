"""The options of a call into the core: threads, seeds, tolerances and progress."""

import functools
import math
import numbers
import operator
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mpdfit._types import Seed

# Takes the share of the work that is done.
type Report = Callable[[float], None]
# The number of threads, and where to report.
type Control = tuple[int, Report | None]

# More is surely a mistake, such as a count of rows.
MAX_THREADS = 1024
# A call that ends sooner shows no bar, unless it was asked for.
QUIET_SECONDS = 1.0


def thread_count(threads: int | None) -> int:
    """The core takes 0 for one thread per core."""
    if threads is None:
        return 0
    if not 1 <= operator.index(threads) <= MAX_THREADS:
        raise ValueError(f"threads must be None, or from 1 to {MAX_THREADS}, not {threads}")
    return threads


def check_positive(value: Any, name: str) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be a positive number, not {value!r}")


def fixed_rng(rng: Seed) -> np.random.Generator:
    """Without a seed of the caller's it is fixed, so that an estimate can be repeated."""
    return np.random.default_rng(0 if rng is None else rng)


def draw_seed(rng: Seed) -> int:
    return int(np.random.default_rng(rng).integers(2**64, dtype=np.uint64))


@functools.cache
def _bar_type() -> Any:
    """tqdm, without its lock between processes, which would fix multiprocessing's start method,
    and without its thread, which would outlast the call.
    """
    from tqdm.auto import tqdm
    from tqdm.std import TqdmDefaultWriteLock  # type: ignore[attr-defined]

    own = {"_lock": TqdmDefaultWriteLock.th_lock, "monitor_interval": 0}
    return type("Bar", (tqdm,), own)


class Progress:
    """Gives the control for one call, with a bar that appears once the call has proved slow."""

    def __init__(self, threads: int, show: bool | None, label: str) -> None:
        self._threads, self._show, self._label = threads, show, label
        self._bar: Any = None
        self._started = time.monotonic()

    def __enter__(self) -> Control:
        return self._threads, None if self._show is False else self._report

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def _report(self, finished: float) -> None:
        if self._bar is None:
            if not self._show and time.monotonic() - self._started < QUIET_SECONDS:
                return
            hidden = False if self._show else None  # With None, tqdm hides outside a terminal.
            layout = "{l_bar}{bar}| {elapsed}<{remaining}"
            self._bar = _bar_type()(
                total=1, desc=self._label, disable=hidden, leave=False, bar_format=layout
            )
        self._bar.update(finished - self._bar.n)
