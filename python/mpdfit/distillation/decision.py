"""`decide`: the rule with the best expected utility."""

import copy
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpdfit._control import Progress, fixed_rng
from mpdfit._errors import EstimateError
from mpdfit._input.matrices import read_floats
from mpdfit._types import Floats, Predictors, Seed
from mpdfit.distillation.search import Objective, maximize
from mpdfit.distillation.teachers import AnyTeacher, as_simulator
from mpdfit.results.frozen import read_only
from mpdfit.results.spec import split
from mpdfit.results.table import Table, Tabular

MAX_DRAWS, MAX_PARAMETERS = 10**7, 30


@dataclass(frozen=True, repr=False, eq=False)
class Decision[P](Tabular):
    """The best rule that was found.

    Attributes
    ----------
    utility
        Its mean utility on fresh draws.
    error
        The standard error of `utility`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> teacher = mpd.Poisson().fit([3, 6, 4, 7])
    >>> best = mpd.decide(teacher, lambda w, a: a, lambda a, x, w: -abs(a - x), 1, draws=2000)
    >>> round(best.params), round(best.utility)
    (5, -2)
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


def decide[P: ArrayLike | Mapping[str, ArrayLike], A](
    teacher: AnyTeacher,
    action: Callable[[Predictors, P], A],
    utility: Callable[[A, NDArray[Any], Predictors], ArrayLike],
    start: P,
    *,
    draws: int = 100_000,
    rng: Seed = None,
    progress: bool | None = None,
) -> Decision[P]:
    """Maximises the expected utility of a family of rules, on draws from the predictive.

    The search needs no derivatives, and crosses kinks, steps and plateaus. It is still local: with
    several peaks, try several starts.

    Parameters
    ----------
    teacher
        A fitted family or regression, a Gibbs posterior, or a `Teacher`.
    action
        `action(w, params)` gives the action for each row of predictors, or one for all. `w` is an
        array, or None where there are no predictors.
    utility
        `utility(a, x, w)` gives each draw's utility. -inf rules the parameters out.
    start
        The parameters to start from: a number, an array, or a dict of those; at most 30.
    draws
        The number of draws for the search, and again for the fresh score.
    rng
        The seed, as `numpy.random.default_rng` takes it. By default it is fixed.
    progress
        Whether to show a bar. By default, slow calls do in a terminal or notebook.

    Raises
    ------
    EstimateError
        If the utility grows without limit or is still rising when the search ends, or if no
        parameters are allowed.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> demand = mpd.Poisson().fit([3, 6, 4, 7])
    >>> def profit(stock, wanted, w):
    ...     return 5 * np.minimum(stock, wanted) - stock
    >>> round(mpd.decide(demand, lambda w, stock: stock, profit, start=1, draws=2000).params)
    7
    """
    if not 100 <= operator.index(draws) <= MAX_DRAWS:
        raise ValueError(f"draws must be from 100 to {MAX_DRAWS:,}, not {draws}")
    if not (callable(action) and callable(utility)):
        raise TypeError("action and utility must be functions")
    simulator, rng, (point, unpack) = as_simulator(teacher), fixed_rng(rng), _flatten(start)

    def utilities(point: Floats, w: Floats | None, x: NDArray[Any]) -> Floats:
        values = read_floats(utility(action(w, unpack(point)), x, w), "the utility")
        if values.shape != (len(x),):
            raise ValueError(f"utility must return the shape ({len(x)},), not {values.shape}")
        return values

    w, x = simulator._simulate(draws, rng)
    # Every trial sees these draws, so the user's functions must not change them.
    w, x = None if w is None else read_only(w), read_only(x)
    if np.isnan(utilities(point, w, x)).any():
        raise ValueError("the utility is NaN at start")
    with Progress(0, progress, "deciding") as (_, report), np.errstate(all="ignore"):
        point = maximize(Objective(utilities, w, x), point, rng, report or (lambda _: None))
    fresh = utilities(point, *simulator._simulate(draws, rng))
    if not np.isfinite(fresh).all():
        raise EstimateError("no estimate: the best rule's utility is not finite on fresh draws.")
    return Decision(unpack(point), float(fresh.mean()), float(fresh.std() / math.sqrt(draws)))


def _flatten(start: Any) -> tuple[Floats, Callable[[Floats], Any]]:
    named = start if isinstance(start, Mapping) else {None: start}
    parts = {name: read_floats(value, "start") for name, value in named.items()}
    point = np.concatenate([[], *(part.ravel() for part in parts.values())])
    if not 1 <= len(point) <= MAX_PARAMETERS or not np.isfinite(point).all():
        raise ValueError(f"start must hold from 1 to {MAX_PARAMETERS} finite numbers")
    shapes = {name: part.shape for name, part in parts.items()}

    def unpack(point: Floats) -> Any:
        pieces = split(point.copy(), shapes).items()
        values = {name: piece if piece.ndim else float(piece) for name, piece in pieces}
        return values if isinstance(start, Mapping) else values[None]

    return point, unpack
