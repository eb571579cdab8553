"""A fit's posterior and its predictive."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._control import draw_seed
from mpdfit._input.labelled import is_data_array
from mpdfit._input.rows import read_column
from mpdfit._input.source import Source
from mpdfit._types import Column, Floats, Library, NativeFrame, Seed
from mpdfit.results.cells import for_each_group
from mpdfit.results.estimates import Estimates
from mpdfit.results.frozen import Frozen
from mpdfit.results.scoring import Scorer, check_numbers, check_size
from mpdfit.results.spec import Spec

# The limit of the core.
MOST_TERMS = 1000


class _View(Frozen):
    """One side of a fit, which holds nothing of its own."""

    _fit: Estimates

    def __init__(self, fit: Estimates) -> None:
        vars(self)["_fit"] = fit

    def __repr__(self) -> str:
        return f"<{type(self).__name__.lower()} of {self._fit!r}>"


class _Forecast(_View, Scorer):
    """A distribution of what is to come, in each group."""

    _is_calibrated = False

    def to_frame(
        self,
        library: Library | None = None,
        *,
        quantiles: Column = (0.05, 0.5, 0.95),
        exposure: Column | None = None,
        trials: Column | None = None,
    ) -> NativeFrame:
        """One row for each group: its keys, the quantiles, `n`, `n_missing` and `status`.

        The arguments are those of `Fit.to_frame`.
        """
        columns = self._quantiles(quantiles, exposure=exposure, trials=trials)
        return self._fit._frame(library, columns)

    def _moment(self, which: int) -> Any:
        if self._is_calibrated:
            raise TypeError(
                "a calibrated distribution has no mean or sd, since they depend on tails that "
                "are only extrapolated: use those of fit.predictive"
            )
        return super()._moment(which)


class Sum(_Forecast):
    """The total of several future values in each group, from `predictive` or `calibrated`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.NegativeBinomial().fit([0, 3, 0, 0, 7, 1, 0, 2])
    >>> fit.predictive.sum(3).ppf([0.5, 0.9])
    array([ 4., 11.])
    """

    _terms: NDArray[np.uint32]

    def __init__(self, fit: Estimates, k: Column, is_calibrated: bool) -> None:
        super().__init__(fit)
        check_summable(fit._origin.family)
        if is_data_array(k) and fit._batch and all(own.name for own in fit._index.columns):
            k = for_each_group(k, fit._index, "k")
        vars(self).update(_terms=_read_terms(k, len(fit._core)), _is_calibrated=is_calibrated)

    @property
    def _target(self) -> Any:
        return self._terms, self._fit._calibration if self._is_calibrated else None


def check_summable(family: Spec) -> None:
    if family._vector:
        raise TypeError(f"{type(family).__name__} has no sum, since its values are vectors")
    check_numbers(family, "sum")


def _read_terms(k: Column, groups: int) -> NDArray[np.uint32]:
    terms = read_column(Source(None), k, "k")
    if terms.shape not in ((), (groups,)):
        raise ValueError(f"k must be one number, or one for each of the {groups:,} groups")
    if (wrong := ~((terms >= 1) & (terms <= MOST_TERMS) & (terms == np.floor(terms)))).any():
        raise ValueError(
            f"k must be a whole number from 1 to {MOST_TERMS:,}, not {terms[wrong][0]:g}"
        )
    return np.array(terms, dtype=np.uint32, ndmin=1)


class _Future(_Forecast):
    """The distribution of one future value."""

    def sum(self, k: Column) -> Sum:
        """The total of `k` future values, which share one draw of the parameters.

        An `exposure` or a number of `trials` that is then given is that of each value.

        Parameters
        ----------
        k
            A whole number from 1 to 1,000, or one for each group, in the order of the fit's keys.
            A `DataArray` is matched to the keys by its labels.

        Raises
        ------
        TypeError
            If the values are angles, classes or vectors, or the family is a user's own.
        """
        return Sum(self._fit, k, self._is_calibrated)


class Predictive(_Future):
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


class Calibrated(_Future):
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

    _is_calibrated = True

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
