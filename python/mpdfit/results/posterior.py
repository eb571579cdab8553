"""A fit's posterior and its predictive."""

from typing import ClassVar

from mpdfit._control import draw_seed
from mpdfit._types import Floats, Seed
from mpdfit.results.estimates import Estimates
from mpdfit.results.frozen import Frozen
from mpdfit.results.scoring import Scorer, check_size


class _View(Frozen):
    """One side of a fit, which holds nothing of its own."""

    _target: ClassVar[str]
    _fit: Estimates

    def __init__(self, fit: Estimates) -> None:
        vars(self)["_fit"] = fit

    def __repr__(self) -> str:
        return f"<{self._target} of {self._fit!r}>"


class Predictive(_View, Scorer):
    """The full posterior predictive of each group, which the MPD estimate is closest to.

    It is a fit's `predictive`. Use it in place of the estimate for far tail probabilities.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Normal().fit([9.1, 10.4, 9.8, 11.2, 10.0])
    >>> print(f"{fit.ppf(0.999):.1f} {fit.predictive.ppf(0.999):.1f}")
    13.8 16.2
    """

    _target = "predictive"


class Posterior(_View):
    """The posterior of each group's parameters. It is a fit's `posterior`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> posterior = mpd.Normal().fit([9.1, 10.4, 9.8, 11.2, 10.0]).posterior
    >>> posterior.interval(0.9)["mean"].round(1)
    array([ 9.4, 10.8])
    >>> posterior.sample(1000, rng=0)["sd"].shape
    (1000,)
    """

    _target = "posterior"

    def sample(
        self, size: int, rng: Seed = None, *, threads: int | None = None
    ) -> dict[str, Floats]:
        """Independent draws by parameter name, of the shape (groups, size) for a batch."""
        fit, count = self._fit, check_size(size)
        with fit._origin.work("sampling", threads) as control:
            draws = fit._core.sample_posterior(count, draw_seed(rng), control)
        return fit._by_name(draws, count)

    def interval(self, level: float = 0.95) -> dict[str, Floats]:
        """Equal-tailed intervals by parameter name. The last axis holds the two ends."""
        with self._fit._origin.work("intervals") as control:
            return self._fit._by_name(self._fit._core.intervals(level, control), after=(2,))
