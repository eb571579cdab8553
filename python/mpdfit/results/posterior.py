from mpdfit._control import draw_seed
from mpdfit._types import Floats, Seed
from mpdfit.results.estimates import Estimates
from mpdfit.results.scoring import Scorer, check_size


class Predictive(Scorer):
    """The full posterior predictive of each group, which the MPD estimate is closest to."""

    _target = "predictive"

    def __init__(self, fit: Estimates) -> None:
        self._owner = fit

    @property
    def _fit(self) -> Estimates:
        return self._owner

    def __repr__(self) -> str:
        return f"<predictive of {self._fit!r}>"


class Posterior:
    """The posterior of each group's parameters."""

    def __init__(self, fit: Estimates) -> None:
        self._fit = fit

    def __repr__(self) -> str:
        return f"<posterior of {self._fit!r}>"

    def sample(
        self, size: int, rng: Seed = None, *, threads: int | None = None
    ) -> dict[str, Floats]:
        """Independent draws by parameter name, of the shape (groups, size) for a batch."""
        fit, count = self._fit, check_size(size)
        with fit._origin.work("sampling", threads) as control:
            draws = fit._core.sample_posterior(count, draw_seed(rng), control)
        return fit._by_name(draws, before=(count,))

    def interval(self, level: float = 0.95) -> dict[str, Floats]:
        """Equal-tailed intervals by parameter name. The last axis holds the two ends."""
        with self._fit._origin.work("intervals") as control:
            return self._fit._by_name(self._fit._core.intervals(level, control), after=(2,))
