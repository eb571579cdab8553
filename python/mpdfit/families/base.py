from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._control import Progress, draw_seed, thread_count
from mpdfit._input.draws import read_draws, summarize_draws
from mpdfit._input.groups import Groups
from mpdfit._input.rows import flat_rows, matrix_rows, read_column, read_extras
from mpdfit._input.source import Source
from mpdfit.results.failures import report_failures
from mpdfit.results.fit import Fit, Origin

ONE_SAMPLE = "give axis= to fit each line of a matrix, or flatten it to fit one sample"


class Settings(NamedTuple):
    """What a call's arguments decide about the family in the core."""

    censored: bool = False
    intervals: bool = False
    horizons: tuple[float | None, float | None] = (None, None)
    tol: float = 1e-4
    seed: int = 0


PLAIN = Settings()


class Family(ABC):
    """A family of distributions with its prior.

    `prior` is `None` for the family's default, an object from `mpdfit.priors`, or a dict of those
    by parameter name, in which a parameter that is left out keeps its default.
    """

    _parameters: tuple[str, ...]
    # For each parameter "real", "angle", "positive" or "unit"; empty if some is not a number.
    _domains: ClassVar[tuple[str, ...]] = ()
    _support: str
    # What an MPD estimate needs under the default prior.
    _needs: ClassVar[str] = "at least one value"
    # The arguments that may come with each row, besides weights.
    _extras: ClassVar[tuple[str, ...]] = ()
    # Whether the last axis of x is the component.
    _vector: ClassVar[bool] = False
    _trimmed: ClassVar[bool] = False
    # In a fit's family, the one number of trials that was given for all rows.
    _trials: float | None = None

    def __init__(self, prior: Any = None) -> None:
        self.prior: Any = (
            None if prior is None or isinstance(prior, priors.Default) else self._check_prior(prior)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.prior is None else f'prior={self.prior!r}'})"

    def fit(
        self,
        x: Any,
        *,
        by: Any = None,
        data: Any = None,
        axis: int | None = None,
        weights: Any = None,
        censored: Any = None,
        upper: Any = None,
        horizon: float | tuple[float | None, float | None] | None = None,
        exposure: Any = None,
        trials: Any = None,
        method: Literal["mpd", "mle", "map"] = "mpd",
        tol: float = 1e-4,
        rng: Any = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Fit:
        """Estimate the parameters of one sample, or of each group.

        Values that come with each row may be lists, NumPy arrays, pandas, polars or pyarrow
        columns, names of columns in `data`, or one number for all rows. Rows are matched by
        position, never by a pandas index. A row with a missing value is skipped and counted.

        Args:
            x: The observations.
            by: Each row's key, several columns of keys, or a `Groups`.
            data: The frame or dict in which names are looked up.
            axis: For a matrix, the axis along which each sample lies.
            weights: Frequencies: a weight of 3 equals three copies of the row.
            censored: True where the real value lies above `x`.
            upper: Instead of `censored`, the upper end of the interval that starts at `x`. A row
                is exact where this is missing or equal to `x`.
            horizon: In a group with censored rows, the value up to which the estimate should
                predict well. By default it is the group's largest recorded value. A pair
                `(low, high)` also sets the value down to which it should, under left censoring.
            exposure: For counts of events, how long or how much was watched.
            trials: For the Binomial, the number of trials.
            method: `"mpd"`, or for comparison `"mle"` or `"map"`, the posterior mode in `params`.
            tol: The nats of expected log density that an estimate found by sampling may lose.
            rng: The seed of an estimate found by sampling, as `numpy.random.default_rng` takes it.
                By default it is fixed, so that a fit can be repeated.
            threads: By default, one for each core. The result does not depend on it.
            progress: Whether to show a bar. By default, slow calls do in a terminal or notebook.

        Raises:
            EstimateError: If one sample has no estimate. In a batch, such a group gets NaN and
                its status instead, and one `FitWarning` counts them.
        """
        source, workers = Source(data), thread_count(threads)
        given = self._accept(
            weights=weights, censored=censored, upper=upper, exposure=exposure, trials=trials
        )
        if "trials" in self._extras and "trials" not in given:
            raise TypeError(f"{type(self).__name__} needs trials=")
        settings = _settings(censored is not None, upper is not None, horizon, tol, rng)
        extras = read_extras(source, given)
        family, values = self._bind(source, x, extras)
        with Progress(workers, progress, "fitting") as control:
            keys, line, axes = None, None, values.ndim - self._vector
            if axes == 2 and axis is not None and by is None:
                rows, count, line = matrix_rows(values, extras, axis)
                groups = _core.Groups(count, line)
            elif axes != 1 or (
                axis is not None and (by is not None or axis not in (0, -values.ndim))
            ):
                raise ValueError(_shape_problem(values.shape, axes, axis, by))
            elif by is None:
                rows, groups = flat_rows(values, extras), _core.Groups(1, len(values))
            else:
                rows, index = flat_rows(values, extras), Groups._of(by, source, control)
                groups, keys = index._core, index._keys
                if groups.rows != len(values):
                    raise ValueError(f"x has {len(values)} rows, but by has {groups.rows}")
            core = _core.Fit(family._build(settings), rows, groups, method, control)
        origin = Origin(
            family, method, weights is not None, line, source.library, workers, progress
        )
        fit = Fit(core, origin, keys, batch=by is not None or line is not None)
        if not core.all_ok():
            report_failures(fit)
        return fit

    def project(
        self,
        draws: Any,
        *,
        axis: int | tuple[int, ...] | None = None,
        rng: Any = None,
        threads: int | None = None,
    ) -> Fit:
        """The member that is closest to the predictive of somebody else's posterior.

        Args:
            draws: Arrays by parameter name, or an ArviZ `InferenceData` or `DataTree` whose
                posterior has them. There, one dimension besides chain and draw makes a batch.
            axis: For arrays with more axes than a list of draws has, the axis or the axes along
                which the draws lie. One other axis makes a batch.
            rng: The seed, for a `CustomFamily`.
            threads: By default, one for each core.

        Raises:
            EstimateError: If the draws have so heavy a tail that their average does not settle.
        """
        values, keys = read_draws(draws, self._ranks(), axis)
        family, workers = self._bind_draws(values), thread_count(threads)
        table, count = summarize_draws(values, family._domains)
        with Progress(workers, None, "projecting") as control:
            built = family._build(_settings(False, False, None, 1e-4, rng)).with_draws(count)
            core = _core.Fit.from_summaries(built, table, "mpd", control)
        fit = Fit(
            core,
            Origin(family, "mpd", False, None, None, workers, None, foreign=True),
            keys,
            batch=keys is not None,
        )
        if not core.all_ok():
            report_failures(fit)
        return fit

    def _accept(self, **extras: Any) -> dict[str, Any]:
        given = {name: value for name, value in extras.items() if value is not None}
        if self._trials is not None:
            given.setdefault("trials", self._trials)
        for name in given:
            if name != "weights" and name not in self._extras:
                raise TypeError(f"{type(self).__name__} takes no {name}=")
        return given

    @abstractmethod
    def _check_prior(self, prior: Any) -> Any:
        """The prior as the family keeps it, unless it is none that the family takes."""

    def _by_parameter(self, prior: Any) -> dict[str, Any]:
        """The priors that are not the default, by name. With one parameter, the name is implied."""
        if not isinstance(prior, Mapping):
            if len(self._parameters) > 1:
                names = ", ".join(f'"{name}": ...' for name in self._parameters)
                raise TypeError(
                    f"the prior of {type(self).__name__} cannot be {prior!r}: give {{{names}}}"
                )
            prior = {self._parameters[0]: prior}
        for name in prior.keys() - self._parameters:
            raise ValueError(
                f"{type(self).__name__} has the parameters {self._parameters}, not {name!r}"
            )
        return {
            name: own
            for name, own in prior.items()
            if own is not None and not isinstance(own, priors.Default)
        }

    def _ranks(self) -> dict[str, int]:
        """The number of axes of each parameter."""
        return dict.fromkeys(self._parameters, 0)

    def _bind_draws(self, values: dict[str, NDArray[Any]]) -> Self:
        """The family with its size taken from draws, whose first two axes are group and draw."""
        return self

    def _bind(
        self, source: Source, x: Any, extras: dict[str, NDArray[Any]]
    ) -> tuple[Self, NDArray[Any]]:
        """The family with whatever it takes from the data filled in, and the data as numbers."""
        return self, self._read(source, x)

    def _read(self, source: Source, x: Any) -> NDArray[Any]:
        return read_column(source, x, "x")

    def _decode(self, values: NDArray[Any]) -> NDArray[Any]:
        """Turns draws and quantiles back into what `_read` was given."""
        return values

    def _describe(self, value: float) -> str:
        return f"{value:.17g}" if value.is_integer() else repr(value)

    def _labels(self) -> dict[str, tuple[list[Any], ...]]:
        """For each parameter, the labels along each of its axes."""
        return dict.fromkeys(self._parameters, ())

    @abstractmethod
    def _build(self, settings: Settings | None = None) -> _core.Family: ...

    @abstractmethod
    def _freeze(self, stats: Any, fit: Fit) -> Any:
        """The estimate as a distribution of `stats`, which is `scipy.stats`."""


def _settings(censored: bool, intervals: bool, horizon: Any, tol: float, rng: Any) -> Settings:
    if not tol > 0:
        raise ValueError(f"tol must be positive, not {tol}")
    if horizon is None and rng is None and tol == 1e-4 and not (censored or intervals):
        return PLAIN
    if horizon is not None and not (censored or intervals):
        raise ValueError("a horizon only applies to censored data: give censored= or upper=")
    low, high = (
        horizon
        if isinstance(horizon, tuple)
        else (-math.inf if horizon == math.inf else None, horizon)
    )
    if not (-math.inf if low is None else low) < (math.inf if high is None else high):
        raise ValueError(f"the horizon must be a number, or a rising pair of them, not {horizon}")
    return Settings(censored, intervals, (low, high), tol, 0 if rng is None else draw_seed(rng))


def _shape_problem(shape: tuple[int, ...], axes: int, axis: int | None, by: Any) -> str:
    if axis is not None and by is not None:
        return "give by or axis, not both"
    if axes == 1:
        return f"axis={axis} is not the axis of the rows in x, which has the shape {shape}"
    if axes == 2:
        return f"x has the shape {shape}: " + (
            ONE_SAMPLE if by is None else "by= needs one row for each key"
        )
    return f"x has the shape {shape}: too {'many' if axes > 2 else 'few'} axes for a sample"
