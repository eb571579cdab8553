import copy
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize

from mpdfit._control import Progress, fixed_rng
from mpdfit._errors import EstimateError
from mpdfit._input.matrices import read_floats
from mpdfit._types import Floats, Seed
from mpdfit.distillation.teachers import AnyTeacher, as_oracle
from mpdfit.results.frozen import read_only
from mpdfit.results.table import Table, Tabular

MAX_DRAWS, MAX_PARAMETERS = 10**7, 30
# The search explores on so many of the draws, and finishes on all.
ROUGH_DRAWS = 4096
# Relative to a parameter's size. At 0 it has none, so all likely units are tried.
STRIDES, FIRST_STRIDES = 4.0 ** np.arange(-10, 16), 4.0 ** np.arange(-80, 81)
MAX_SWEEPS = 12
# A simplex can stall at a kink or a step, so it starts anew at several sizes. The first three are
# always tried, and the others while it stops short.
SIMPLEX_SIZES = (2, -0.5, 0.1, -0.5, 0.5, -0.5, 0.5, -0.1)
RUNAWAY = 1e100


@dataclass(frozen=True, repr=False, eq=False)
class Decision[P](Tabular):
    """The best rule that was found.

    Attributes:
        utility: Its mean utility on fresh draws.
        error: The standard error of `utility`.
    """

    _params: P
    utility: float
    error: float

    @property
    def params(self) -> P:
        """The rule's parameters, in the form of `start`."""
        return copy.deepcopy(self._params)

    def _table(self) -> Table:
        named = self.params if isinstance(self.params, Mapping) else {"params": self.params}
        title = f"Decision with the expected utility {self.utility:.6g} ± {self.error:.2g}"
        return Table(title, ["", "value"], named.items(), len(named), MAX_PARAMETERS)


@dataclass(frozen=True)
class _Objective:
    """A rule's utility on fixed draws."""

    utilities: Callable[[Floats, Floats | None, NDArray[Any]], Floats]
    w: Floats | None
    x: NDArray[Any]

    def __call__(self, point: Floats) -> float:
        """The cost, which is minus the mean utility."""
        mean = self.utilities(point, self.w, self.x).mean()
        return math.inf if math.isnan(mean) else -float(mean)

    def beats(self, point: Floats, rival: Floats, errors: float) -> bool:
        """Whether it is better by so many standard errors, whatever the utility's baseline."""
        gains = self.utilities(point, self.w, self.x) - self.utilities(rival, self.w, self.x)
        if not np.isfinite(gains).all():
            return self(point) < self(rival)
        gains = gains / (np.abs(gains).max() or 1)
        return bool(gains.mean() > errors * gains.std() / math.sqrt(len(gains)))


def decide[P: ArrayLike | Mapping[str, ArrayLike]](
    teacher: AnyTeacher,
    action: Callable[[Any, P], object],
    utility: Callable[[Any, NDArray[Any], Any], ArrayLike],
    start: P,
    *,
    draws: int = 100_000,
    rng: Seed = None,
    progress: bool | None = None,
) -> Decision[P]:
    """Maximises the expected utility of a family of rules, on draws from the predictive.

    The search needs no derivatives, and strides at all scales over kinks, steps and plateaus. It
    is still local: with several peaks, try several starts.

    Args:
        teacher: A fitted family or regression, a Gibbs posterior, or a `Teacher`.
        action: `action(w, params)` gives the action for each row of predictors, or one for all.
            `w` is an array, or None where there are no predictors.
        utility: `utility(a, x, w)` gives each draw's utility. -inf rules the parameters out.
        start: The parameters to start from: a number, an array, or a dict of those; at most 30.
        draws: The number of draws for the search, and again for the fresh score.
        rng: The seed, as `numpy.random.default_rng` takes it. By default it is fixed.
        progress: Whether to show a bar. By default, slow calls do in a terminal or notebook.

    Raises:
        EstimateError: If the utility grows without limit or is still rising when the search ends,
            or if no parameters are allowed.
    """
    if not 100 <= operator.index(draws) <= MAX_DRAWS:
        raise ValueError(f"draws must be from 100 to {MAX_DRAWS:,}, not {draws}")
    if not (callable(action) and callable(utility)):
        raise TypeError("action and utility must be functions")
    oracle, rng, (point, unpack) = as_oracle(teacher), fixed_rng(rng), _flatten(start)

    def utilities(point: Floats, w: Floats | None, x: NDArray[Any]) -> Floats:
        values = read_floats(utility(action(w, unpack(point)), x, w), "the utility")
        if values.shape != (len(x),):
            raise ValueError(f"utility must return the shape ({len(x)},), not {values.shape}")
        return values

    w, x = oracle._simulate(draws, rng)
    # Every trial sees these draws, so the user's functions must not change them.
    w, x = None if w is None else read_only(w), read_only(x)
    if np.isnan(utilities(point, w, x)).any():
        raise ValueError("the utility is NaN at start")
    rough = _Objective(utilities, None if w is None else w[:ROUGH_DRAWS], x[:ROUGH_DRAWS])
    with Progress(0, progress, "deciding") as (_, report), np.errstate(all="ignore"):
        point, scales = _explore(rough, point, rng)
        cost = _Objective(utilities, w, x)
        for done, size in enumerate(SIMPLEX_SIZES, start=1):
            if report:
                report(min(done, 3) / 4)
            before = point
            point, converged = _simplex(cost, point, size * scales, 2e-3 / abs(size))
            if done >= 3 and (converged or not cost.beats(point, before, 1)):
                break
        else:
            raise EstimateError(
                "no estimate: the utility was still rising when the search ended. "
                "Use fewer parameters, or start nearer to the best."
            )
    fresh = utilities(point, *oracle._simulate(draws, rng))
    if not np.isfinite(fresh).all():
        raise EstimateError("no estimate: the best rule's utility is not finite on fresh draws.")
    return Decision(unpack(point), float(fresh.mean()), float(fresh.std() / math.sqrt(draws)))


def _flatten(start: Any) -> tuple[Floats, Callable[[Floats], Any]]:
    named = start if isinstance(start, Mapping) else {None: start}
    parts = {name: read_floats(value, "start") for name, value in named.items()}
    point = np.concatenate([[], *(part.ravel() for part in parts.values())])
    if not 1 <= len(point) <= MAX_PARAMETERS or not np.isfinite(point).all():
        raise ValueError(f"start must hold from 1 to {MAX_PARAMETERS} finite numbers")
    ends = np.cumsum([part.size for part in parts.values()])

    def unpack(point: Floats) -> Any:
        pieces = zip(parts.items(), np.split(point.copy(), ends[:-1]), strict=True)
        values = {
            name: piece.reshape(part.shape) if part.ndim else float(piece[0])
            for (name, part), piece in pieces
        }
        return values if isinstance(start, Mapping) else values[None]

    return point, unpack


def _explore(cost: _Objective, point: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Strides along each axis at every scale, in turn with a simplex. Returns the scales too."""
    scales = np.ones(len(point))
    for sweep in range(MAX_SWEEPS):
        before = point
        for j in rng.permutation(len(point)):
            point, scales[j] = _stride(cost, point, j, rng.uniform(0.5, 2))
        if cost(point) == -math.inf or np.abs(point).max() > RUNAWAY:
            raise EstimateError("no estimate: the utility grows without limit in the parameters.")
        point = _simplex(cost, point, scales, 1e-2)[0]
        if sweep and not cost.beats(point, before, 0.05):
            break
    if cost(point) == math.inf:
        raise EstimateError("no estimate: the utility is -inf wherever it was tried. Change start.")
    return point, scales


def _stride(cost: _Objective, point: Floats, axis: int, jitter: float) -> tuple[Floats, float]:
    """The best point that strides along one axis find, and the scale of that axis."""
    size, direction = abs(point[axis]) or 1.0, np.arange(len(point)) == axis
    strides = STRIDES if point[axis] else FIRST_STRIDES
    steps = np.r_[-strides[::-1], 0, strides] * size * jitter
    tried = {step: cost(point + step * direction) for step in steps}
    # A peak may hide just beyond the edge of a plateau, so the edges are found by bisection.
    level = min(tried.values())
    flat = np.flatnonzero([value == level for value in tried.values()])
    for inner, outer in ((flat[0], flat[0] - 1), (flat[-1], flat[-1] + 1)):
        if len(flat) > 1 and 0 <= outer < len(steps):
            ends = [steps[inner], steps[outer]]
            for _ in range(30):
                middle = sum(ends) / 2
                tried[middle] = cost(point + middle * direction)
                ends[int(tried[middle] != level)] = middle
    best = min(tried, key=lambda step: (tried[step], abs(step)))
    found = point + best * direction
    # The scale is the shortest way from there to a point that the draws show to be worse.
    felt = (
        abs(step - best)
        for step in sorted(tried, key=lambda step: abs(step - best))
        if tried[step] > tried[best] and cost.beats(found, point + step * direction, 4)
    )
    return found, next(felt, size)


def _simplex(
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
