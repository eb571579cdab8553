"""Maximises a user's utility on fixed draws, without derivatives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from mpdfit._control import Report
from mpdfit._errors import EstimateError
from mpdfit._types import Floats

# The search explores on so many of the draws, and finishes on all.
ROUGH_DRAWS = 4096
# Relative to a parameter's size. At 0 it has none, so all likely units are tried.
STEPS, STEPS_FROM_ZERO = 4.0 ** np.arange(-10, 16), 4.0 ** np.arange(-80, 81)
MAX_SWEEPS = 12
# These place a plateau's edge within a billionth of a step.
BISECTIONS = 30
# In standard errors: the gain that is worth another sweep, and a loss that is surely no chance.
LEAST_GAIN, CLEAR_LOSS = 0.05, 4
# Where a simplex has shrunk enough, relative to each parameter's scale.
ROUGH_TOLERANCE, TOLERANCE = 1e-2, 2e-3
# A simplex can stall at a kink or a step, so it starts anew at several sizes. The first `RESTARTS`
# are always tried, and the others while it stops short.
SIMPLEX_SIZES, RESTARTS = (2, -0.5, 0.1, -0.5, 0.5, -0.5, 0.5, -0.1), 3
# A parameter that gets so large has no optimum.
RUNAWAY = 1e100


@dataclass(frozen=True)
class Objective:
    """A rule's utility on fixed draws."""

    utilities: Callable[[Floats, Floats | None, NDArray[Any]], Floats]
    w: Floats | None
    x: NDArray[Any]

    def __call__(self, point: Floats) -> float:
        """The cost, which is minus the mean utility."""
        mean = self.utilities(point, self.w, self.x).mean()
        return math.inf if math.isnan(mean) else -float(mean)

    def beats(self, point: Floats, other: Floats, errors: float) -> bool:
        """Whether it is better by so many standard errors, whatever the utility's baseline."""
        gains = self.utilities(point, self.w, self.x) - self.utilities(other, self.w, self.x)
        if not np.isfinite(gains).all():
            return self(point) < self(other)
        gains = gains / (np.abs(gains).max() or 1)
        return bool(gains.mean() > errors * gains.std() / math.sqrt(len(gains)))


def maximize(cost: Objective, point: Floats, rng: np.random.Generator, report: Report) -> Floats:
    w = None if cost.w is None else cost.w[:ROUGH_DRAWS]
    point, scales = _explore(Objective(cost.utilities, w, cost.x[:ROUGH_DRAWS]), point, rng)
    for done, size in enumerate(SIMPLEX_SIZES, start=1):
        report(min(done, RESTARTS) / (RESTARTS + 1))
        before = point
        point, converged = _nelder_mead(cost, point, size * scales, TOLERANCE / abs(size))
        if done >= RESTARTS and (converged or not cost.beats(point, before, 1)):
            return point
    raise EstimateError(
        "no estimate: the utility was still rising when the search ended. "
        "Use fewer parameters, or start nearer to the best."
    )


def _explore(cost: Objective, point: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Coordinate search at every scale, in turn with Nelder-Mead. Returns the scales too."""
    scales = np.ones(len(point))
    for sweep in range(MAX_SWEEPS):
        before = point
        for j in rng.permutation(len(point)):
            point, scales[j] = _search_axis(cost, point, j, rng.uniform(0.5, 2))
        if cost(point) == -math.inf or np.abs(point).max() > RUNAWAY:
            raise EstimateError("no estimate: the utility grows without limit in the parameters.")
        point = _nelder_mead(cost, point, scales, ROUGH_TOLERANCE)[0]
        if sweep and not cost.beats(point, before, LEAST_GAIN):
            break
    if cost(point) == math.inf:
        raise EstimateError("no estimate: the utility is -inf wherever it was tried. Change start.")
    return point, scales


def _search_axis(cost: Objective, point: Floats, axis: int, jitter: float) -> tuple[Floats, float]:
    """The best point that steps of all lengths along one axis find, and the scale of that axis."""
    size, direction = abs(point[axis]) or 1.0, np.arange(len(point)) == axis
    lengths = STEPS if point[axis] else STEPS_FROM_ZERO
    steps = np.r_[-lengths[::-1], 0, lengths] * size * jitter
    tried = {step: cost(point + step * direction) for step in steps}
    # A peak may hide just beyond the edge of a plateau, so the edges are found by bisection.
    level = min(tried.values())
    flat = np.flatnonzero([value == level for value in tried.values()])
    for inner, outer in ((flat[0], flat[0] - 1), (flat[-1], flat[-1] + 1)):
        if len(flat) > 1 and 0 <= outer < len(steps):
            ends = [steps[inner], steps[outer]]
            for _ in range(BISECTIONS):
                middle = sum(ends) / 2
                tried[middle] = cost(point + middle * direction)
                ends[int(tried[middle] != level)] = middle
    best = min(tried, key=lambda step: (tried[step], abs(step)))
    found = point + best * direction
    # The scale is the shortest way from there to a point that the draws show to be worse.
    distances = (
        abs(step - best)
        for step in sorted(tried, key=lambda step: abs(step - best))
        if tried[step] > tried[best] and cost.beats(found, point + step * direction, CLEAR_LOSS)
    )
    return found, next(distances, size)


def _nelder_mead(
    cost: Callable[[Floats], float], point: Floats, scales: Floats, tolerance: float
) -> tuple[Floats, bool]:
    """The best point, and whether the simplex shrank around it within 200 steps a parameter."""
    size = len(point)
    options: Any = {
        "initial_simplex": np.eye(size + 1, size, -1),
        "xatol": tolerance,
        "fatol": math.inf,
        "adaptive": size > 2,
    }

    def moved(move: Floats) -> float:
        return cost(point + scales * move)

    found = optimize.minimize(moved, np.zeros(size), method="Nelder-Mead", options=options)
    return np.asarray(point + scales * found.x), bool(found.success)
