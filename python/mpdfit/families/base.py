import copy
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._control import Progress, thread_count
from mpdfit._input.draws import read_draws, summarize_draws
from mpdfit._input.groups import Groups
from mpdfit._types import Column, Data, Draws, Seed
from mpdfit.families.call import read_call
from mpdfit.families.learning import LEARN, fit_summary, with_prior
from mpdfit.results.failures import report_failures
from mpdfit.results.fit import Fit
from mpdfit.results.origin import Origin
from mpdfit.results.spec import PLAIN, Settings, Spec, copy_prior
from mpdfit.results.summary import Summary

# The families of this library by name, for `load`.
BUILT_IN: dict[str, type[Family]] = {}


class Family(Spec):
    """A family of distributions with its prior.

    `prior` is `None` for the family's default, `"learn"` for one that is estimated from all groups
    together, an object from `mpdfit.priors`, or a dict of those by parameter name, in which a
    parameter that is left out keeps its default.
    """

    # Whether its summaries hold right-censored rows too.
    _summarizes_censored: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("mpdfit."):
            cls._name, BUILT_IN[cls.__name__] = cls.__name__, cls

    def __init__(self, prior: priors.PriorLike = None) -> None:
        self.prior = None
        if isinstance(prior, str):
            if prior != LEARN or not self._can_learn:
                raise ValueError(
                    f"{type(self).__name__} has no prior {prior!r}; "
                    'the built-in families have "learn"'
                )
            self.prior = prior
        elif prior is not None and not isinstance(prior, priors.Default):
            self.prior = copy_prior(self._check_prior(prior))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.prior is None else f'prior={self.prior!r}'})"

    def fit(
        self,
        x: Column | Summary,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        axis: int | None = None,
        weights: Column | None = None,
        censored: Column | None = None,
        upper: Column | None = None,
        horizon: float | tuple[float | None, float | None] | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        method: Literal["mpd", "mle", "map"] = "mpd",
        tol: float = 1e-4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Fit[Self]:
        """Estimate the parameters of one sample, or of each group.

        Values that come with each row may be lists, NumPy arrays, pandas, polars or pyarrow
        columns, names of columns in `data`, or one number for all rows. Rows are matched by
        position, never by a pandas index. A row with a missing value is skipped and counted.

        Args:
            x: The observations, or a `Summary` of them.
            by: Each row's key, several columns of keys, or a `Groups`.
            data: The frame or dict in which names are looked up.
            axis: For a matrix, the axis along which each sample lies.
            weights: Frequencies: a weight of 3 equals three copies of the row.
            censored: True where the real value lies above `x`.
            upper: Instead of `censored`, the upper end of the interval that starts at `x`. A row
                is exact where this is missing or equal to `x`, and open below where `x` is missing.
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
        workers = thread_count(threads)
        given = self._accept(
            weights=weights, censored=censored, upper=upper, exposure=exposure, trials=trials
        )
        flagged = x._origin.settings.censored if isinstance(x, Summary) else censored is not None
        settings = Settings.of(flagged, upper is not None, horizon, tol, rng)
        if isinstance(x, Summary):
            if given.keys() - {"trials"} or any(
                value is not None for value in (by, data, axis, trials)
            ):
                raise TypeError("a summary already holds what came with each row")
            family = self._adopt(x.family)
            origin = x._origin._replace(
                family=family, settings=settings, threads=workers, progress=progress, method=method
            )
            fit = fit_summary(Summary(x._recast(family), origin, x._keys))
        elif self.prior == LEARN:
            origin = Origin(self, settings, True, threads=workers, progress=progress, method=method)
            fit = fit_summary(self._summarize(origin, x, by, data, axis, given))
        else:
            with Progress(workers, progress, "fitting") as control:
                call = read_call(self, x, by, data, axis, given, control)
                family, rows, groups, keys, line, library = call
                core = _core.Fit(family._build(settings), rows, groups, method, control)
            batch, weighted = by is not None or line is not None, weights is not None
            origin = Origin(
                family, settings, batch, weighted, line, library, workers, progress, method
            )
            fit = Fit(core, origin, keys)
        if not fit._core.all_ok():
            report_failures(fit)
        return fit

    def summarize(
        self,
        x: Column,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        axis: int | None = None,
        weights: Column | None = None,
        censored: Column | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        threads: int | None = None,
    ) -> Summary[Self]:
        """Each group's sufficient statistics, for data that come in parts.

        The arguments are those of `fit`. The summaries of the parts add up with `+`, and `fit`
        takes the sum, under any prior.

        Raises:
            TypeError: If the family has no sufficient statistics, or none for censored rows.
        """
        given = self._accept(weights=weights, censored=censored, exposure=exposure, trials=trials)
        settings, workers = PLAIN._replace(censored=censored is not None), thread_count(threads)
        self._check_summaries(settings)
        if "censored" in self._extras and censored is None and self._summarizes_censored:
            # Another part may have censored rows, and then this one's longest time counts.
            given["censored"] = False
        origin = Origin(self, settings, True, threads=workers)
        return self._summarize(origin, x, by, data, axis, given)

    def _check_summaries(self, settings: Settings) -> None:
        """Refuses if the family needs the rows themselves."""
        return

    def _summarize(
        self, origin: Origin, x: Any, by: Any, data: Any, axis: int | None, given: dict[str, Any]
    ) -> Summary:
        with origin.work("summarising") as control:
            call = read_call(self, x, by, data, axis, given, control)
            family, rows, groups, keys, line, library = call
            batch = by is not None or line is not None
            origin = origin._replace(
                family=family, batch=batch, weighted="weights" in given, line=line, library=library
            )
            core = _core.Summaries(with_prior(origin, None).build(), rows, groups, control)
        return Summary(core, origin, keys)

    def project(
        self,
        draws: Draws,
        *,
        axis: int | tuple[int, ...] | None = None,
        rng: Seed = None,
        threads: int | None = None,
    ) -> Fit[Self]:
        """The member that is closest to the predictive of somebody else's posterior.

        Args:
            draws: Arrays by parameter name, or an ArviZ `InferenceData` or `DataTree` whose
                posterior has them. There, one dimension besides chain and draw makes a batch.
                Labelled arrays are aligned by their labels.
            axis: For arrays with more axes than a list of draws has, the axis or the axes along
                which the draws lie. One other axis makes a batch.
            rng: The seed, for a `CustomFamily`.
            threads: By default, one for each core.

        Raises:
            EstimateError: If the draws have so heavy a tail that their average does not settle.
        """
        categories = getattr(self, "categories", None)
        values, keys, entries = read_draws(draws, self._ranks(), axis, categories)
        family, workers = copy.copy(self._bind_draws(values)), thread_count(threads)
        family._columns = {}
        if entries is not None:
            family._name_entries(entries.tolist())
        table, count = summarize_draws(values, family._domains)
        settings = Settings.of(False, False, None, PLAIN.tol, rng)
        origin = Origin(family, settings, keys is not None, threads=workers, draws=count)
        if family.prior == LEARN:
            origin = with_prior(origin, None)
        core = _core.Summaries.from_parts(origin.build(), table, np.zeros(0, np.int64), [])
        fit = fit_summary(Summary(core, origin, keys))
        if not fit._core.all_ok():
            report_failures(fit)
        return fit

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

    def _learned(self, numbers: list[list[float]]) -> priors.Prior:
        mean, sd, correlation = numbers
        return priors.JointNormal(
            self._free_names(), mean, sd, np.reshape(correlation, (len(mean), -1))
        )

    def _free_names(self) -> tuple[str, ...]:
        """The parameters on the scales on which a learned prior is normal."""
        scales = {"positive": "log ", "unit": "logit "}
        return tuple(
            scales.get(domain, "") + name
            for name, domain in zip(self._parameters, self._domains, strict=True)
        )

    def _ranks(self) -> dict[str, int]:
        """The number of axes of each parameter."""
        return dict.fromkeys(self._parameters, 0)

    def _bind_draws(self, values: dict[str, NDArray[Any]]) -> Self:
        """The family with its size taken from draws, whose first two axes are group and draw."""
        return self

    def _name_entries(self, labels: list[Any]) -> None:
        """Takes the labels that draws have for a vector's entries, if it has a use for them."""
        return
