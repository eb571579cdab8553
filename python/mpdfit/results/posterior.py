"""A fit's posterior and its predictive."""

from typing import Any

from mpdfit._control import draw_seed
from mpdfit._types import Floats, Seed
from mpdfit.results.estimates import Estimates
from mpdfit.results.frozen import Frozen
from mpdfit.results.scoring import Scorer, check_size


class _View(Frozen):
    """One side of a fit, which holds nothing of its own."""

    _fit: Estimates

    def __init__(self, fit: Estimates) -> None:
        vars(self)["_fit"] = fit

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} of {self._fit!r}>"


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


class Calibrated(_View, Scorer):
    """Each group's predictive, corrected by what the left-out rows of all groups show.

    It is a fit's `calibrated`. Where the data do not follow the family, its tails still hold what
    they promise, so it is the one to set thresholds with.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> x = np.random.default_rng(0).exponential(size=(2000, 5))
    >>> fit = mpd.Normal("learn").fit(x, axis=1)
    >>> seen = np.exp(-fit.calibrated.ppf(0.99)).mean()
    >>> print(f"{seen:.0%}")
    1%
    """

    @property
    def _target(self) -> Any:
        return self._fit._calibration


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
