"""What all families share: the ways to fit."""

import copy
from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._control import Progress, thread_count
from mpdfit._input.draws import read_draws, summarize_draws
from mpdfit._input.groups import Groups
from mpdfit._input.levels import AUTO
from mpdfit._input.times import Duration
from mpdfit._types import Column, Data, Draws, Levels, Seed
from mpdfit.families.call import read_call, summarize_rows
from mpdfit.families.cubes import fit_cube
from mpdfit.families.learning import LEARN, NOTHING, Described, fit_rows, fit_summary, learn_clock
from mpdfit.results.failures import report_failures
from mpdfit.results.fit import Fit
from mpdfit.results.hurdle_prior import structure_of
from mpdfit.results.left_out import keep
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Settings, Spec, copy_prior
from mpdfit.results.summary import Summary

# The families of this library by name, for `load`.
BUILT_IN: dict[str, type[Family]] = {}
# What maps a domain to the whole line.
LINKS = {"positive": "log ", "unit": "logit "}


class Family(Spec):
    """The base of all families: a family of distributions, with a prior on its parameters.

    Each family takes `prior` as described here, and has `fit`, `summarize` and `project`.

    Parameters
    ----------
    prior
        None for the family's default; `"learn"` for one that is estimated from all groups together;
        an object from `mpdfit.priors`; or a dict of those by parameter name, in which a parameter
        that is left out keeps its default.

    Notes
    -----
    Of two parameters that are single numbers, one may be given by name as known, as in
    `Weibull(shape=2)`. It still appears in `params`, and the prior is about the other.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> family = mpd.Normal(prior={"mean": mpd.priors.Normal(0, 10)}, sd=1)
    >>> isinstance(family, mpd.Family)
    True
    >>> round(family.fit([1.2, 2.6]).params["mean"], 2)
    1.89
    """

    # Whether its summaries hold right-censored rows too.
    _summarizes_censored = False

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("mpdfit."):
            cls._name, BUILT_IN[cls.__name__] = cls.__name__, cls
        if "_declared" in vars(cls):
            cls._parameters, cls._domains = zip(*cls._declared.items(), strict=True)

    def __init__(self, prior: priors.PriorLike = None) -> None:
        if prior is None or isinstance(prior, priors.Default):
            self.prior = None
        elif not isinstance(prior, str):
            self.prior = copy_prior(self._check_prior(prior))
        elif prior == LEARN and self._can_learn:
            self.prior = prior
        else:
            raise ValueError(
                f'{type(self).__name__} has no prior {prior!r}; the built-in families have "learn"'
            )

    def __repr__(self) -> str:
        prior = [] if self.prior is None else [f"prior={self.prior!r}".partition("\n")[0]]
        return f"{type(self).__name__}({', '.join(self._shown_arguments() + prior)})"

    def fit(
        self,
        x: Column | Summary,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        axis: int | None = None,
        dim: Hashable | Sequence[Hashable] | None = None,
        weights: Column | None = None,
        censored: Column | None = None,
        event: Column | None = None,
        upper: Column | None = None,
        entry: Column | None = None,
        horizon: float | tuple[float | None, float | None] | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        time: Column | None = None,
        half_life: Duration | None = None,
        invalid: Literal["fail", "skip"] = "fail",
        levels: Levels = "auto",
        covariates: Levels | None = None,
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

        Parameters
        ----------
        x
            The observations, or a `Summary` of them.
        by
            Each row's key, several columns of keys, or a `Groups`.
        data
            The frame or dict in which names are looked up.
        axis
            For a matrix, the axis along which each sample lies.
        dim
            For an xarray `DataArray`, the dimension or the dimensions along which each sample lies.
        weights
            Frequencies: a weight of 3 equals three copies of the row.
        censored
            True where the real value lies above `x`, or for a count is at least `x`.
        event
            The opposite of `censored`: true where the value was seen.
        upper
            Instead of `censored`, the upper end of the interval that starts at `x`. A row is exact
            where this is missing or equal to `x`, and open below where `x` is missing.
        entry
            The row was only seen because its value exceeds this, as when a unit joins a study late.
        horizon
            In a group with censored rows, the value up to which the estimate should predict well.
            By default it is the group's largest recorded value. A pair `(low, high)` also sets the
            value down to which it should, under left censoring or late entry. Counts take none.
        exposure
            For counts of events, how long or how much was watched.
        trials
            For the Binomial, the number of trials.
        time
            Each row's time, as numbers or dates. Older rows then count for less.
        half_life
            The age at which a row counts half: a number, or for dates a duration. By default it is
            learned, and is infinite where nothing drifts.
        invalid
            What a row does that cannot be, such as one outside the support: `"fail"` costs its
            group the estimate, and `"skip"` leaves the row out and counts it in `n_invalid`.
        levels
            Under a learned prior, what the groups share: a list in which each level is a column or
            a list of columns. `"auto"` tries each column of `by` and each pair of them, and `[]`
            gives all groups one centre. A level that means nothing is dropped.
        covariates
            Under a learned prior, a list of columns of numbers that describe each group. With
            `axis` or a `Summary`, these and the levels have one entry for each group, in the order
            of its keys, unless `data` has the keys' columns too.
        method
            `"mpd"`, or for comparison `"mle"` or `"map"`, the posterior mode in `params`.
        tol
            The nats of expected log density that an estimate found by sampling may lose.
        rng
            The seed of an estimate found by sampling, as `numpy.random.default_rng` takes it. By
            default it is fixed, so that a fit can be repeated.
        threads
            By default, one for each core. The result does not depend on it.
        progress
            Whether to show a bar. By default, slow calls do in a terminal or notebook.

        Returns
        -------
        Fit
            The estimate, or with `by` or `axis` one for each group. With `dim` and an array that
            Dask holds, it is a `LazyFit`.

        Raises
        ------
        EstimateError
            If one sample has no estimate. In a batch, such a group gets NaN and its status instead,
            and one `FitWarning` counts them.

        Examples
        --------
        >>> import mpdfit as mpd
        >>> data = {"shop": ["a", "a", "b", "b"], "sold": [3, 0, 1, 4], "days": [1, 1, 2, 3]}
        >>> fit = mpd.Poisson().fit("sold", by="shop", exposure="days", data=data)
        >>> fit.params["rate"].round(2)
        array([1.75, 1.1 ])
        """
        if dim is not None:
            return fit_cube(**locals())
        given = self._accept(
            weights=weights, censored=censored, event=event, upper=upper, entry=entry,
            exposure=exposure, trials=trials, time=time,
        )  # fmt: skip
        if half_life is not None and time is None:
            raise TypeError("half_life= needs the rows' time=")
        named = ["censored"] * x._origin.settings.censored if isinstance(x, Summary) else given
        settings = Settings.of(named, invalid, horizon, tol, rng)
        workers, described = thread_count(threads), NOTHING
        if covariates is not None or levels is not AUTO or data is not None:
            (described := Described(levels, covariates, data)).check(self)
        if isinstance(x, Summary):
            unused = (by, axis, trials, data if described.is_plain else None)
            if (
                given.keys() - {"trials"}
                or invalid != "fail"
                or any(it is not None for it in unused)
            ):
                raise TypeError("a summary already holds what came with each row")
            family = self._adopt(x.family)
            settings = settings._replace(skips_invalid=x._origin.settings.skips_invalid)
            origin = x._origin._replace(
                family=family, settings=settings, threads=workers, progress=progress, method=method
            )
            fit = fit_summary(
                Summary(family._recast(x.family, x._core), origin, x._keys), described
            )
        elif self.prior == LEARN or structure_of(self.prior) or time is not None:
            asked = Origin(self, settings, threads=workers, progress=progress, method=method)
            fit = fit_rows(summarize_rows(asked, x, by, data, axis, given), described, half_life)
        else:
            with Progress(workers, progress, "fitting") as control:
                own, found, rows, groups, keys = read_call(self, x, by, data, axis, given, control)
                rows = rows._replace(skips_invalid=True) if settings.skips_invalid else rows
                core = _core.Fit(built := own._build(settings), rows, groups, method, control)
            fit = Fit(core, Origin(own, settings, *found, workers, progress, method), keys)
            vars(fit)["_kept"] = None if own._vector else keep(built, rows, groups)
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
        event: Column | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        time: Column | None = None,
        half_life: Duration | None = None,
        invalid: Literal["fail", "skip"] = "fail",
        threads: int | None = None,
    ) -> Summary[Self]:
        """Each group's sufficient statistics, for data that come in parts.

        The arguments are those of `fit`. The summaries of the parts add up with `+`, and `fit`
        takes the sum, under any prior. With `time`, the `half_life` must be given, such as that of
        an earlier fit; the sum then ages each part to the latest time.

        Raises
        ------
        TypeError
            If the family has no sufficient statistics, or none for censored rows.

        Examples
        --------
        >>> import mpdfit as mpd
        >>> family = mpd.Poisson()
        >>> total = family.summarize([3, 0]) + family.summarize([1, 4])
        >>> family.fit(total).params
        {'rate': 2.125}
        """
        given = self._accept(
            weights=weights,
            censored=censored,
            event=event,
            exposure=exposure,
            trials=trials,
            time=time,
        )
        if (time is None) != (half_life is None):
            raise TypeError(
                "a summary takes time= and half_life= together; `fit` can learn the second"
            )
        asked = Origin(self, Settings.of(given, invalid), threads=thread_count(threads))
        self._check_summaries(asked.settings)
        if not asked.settings.censored and self._summarizes_censored:
            # Another part may have censored rows, and then this one's longest time counts.
            given["censored"] = False
        call = summarize_rows(asked, x, by, data, axis, given)
        return (call.faded(clock) if (clock := learn_clock(call, half_life)) else call).summary

    def project(
        self,
        draws: Draws,
        *,
        axis: int | tuple[int, ...] | None = None,
        rng: Seed = None,
        threads: int | None = None,
    ) -> Fit[Self]:
        """The member that is closest to the predictive of somebody else's posterior.

        Parameters
        ----------
        draws
            Arrays by parameter name, or an ArviZ `InferenceData` or `DataTree` whose posterior has
            them. There, one dimension besides chain and draw makes a batch. Labelled arrays are
            aligned by their labels.
        axis
            For arrays with more axes than a list of draws has, the axis or the axes along which the
            draws lie. One other axis makes a batch.
        rng
            The seed, for a `CustomFamily`.
        threads
            By default, one for each core.

        Raises
        ------
        EstimateError
            If the draws have so heavy a tail that their average does not settle.

        Examples
        --------
        >>> import numpy as np
        >>> import mpdfit as mpd
        >>> draws = {"rate": np.linspace(2, 4, 100)}
        >>> round(mpd.Poisson().project(draws).params["rate"], 2)
        3.0
        """
        family, categories = copy.copy(self), getattr(self, "categories", None)
        ranks = {name: self._ranks.get(name, 0) for name in self._parameters}
        values, keys, labels = read_draws(draws, ranks, axis, categories)
        family._bind_draws(values, None if labels is None else labels.tolist())
        family._columns, family.prior = {}, None if self.prior == LEARN else family.prior
        table, count = summarize_draws(values, family._domains)
        settings, workers = Settings.of((), rng=rng), thread_count(threads)
        origin = Origin(family, settings, keys is not None, threads=workers, draws=count)
        skipped, shares = [np.zeros(0, np.int64)] * 2, [np.zeros(0)] * 2
        core = _core.Summaries.from_parts(origin.build(), table, skipped, [], shares)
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
            if name in self._fixed:
                raise ValueError(f"{name} is known, so it takes no prior")
            raise ValueError(
                f"{type(self).__name__} has the parameters {self._parameters}, not {name!r}"
            )
        given = ((name, own) for name, own in prior.items() if own is not None)
        return {name: own for name, own in given if not isinstance(own, priors.Default)}

    def _learned(self, numbers: list[list[float]]) -> priors.Prior:
        mean, sd, flat = numbers
        return priors.JointNormal(self._linked_names(), mean, sd, np.reshape(flat, (len(mean), -1)))

    def _linked_names(self) -> tuple[str, ...]:
        """The parameters' entries on the unbounded scales on which a learned prior is normal."""
        pairs = zip(self._parameters, (LINKS.get(own, "") for own in self._domains), strict=True)
        return tuple(link + entry for name, link in pairs for entry in self._entry_names(name))

    def _shown_arguments(self) -> list[str]:
        """What the repr shows before the prior."""
        return [f"{name}={value:g}" for name, value in self._fixed.items()]

    def _check_summaries(self, settings: Settings) -> None:
        """Refuses if the family needs the rows themselves."""

    def _bind_draws(self, values: dict[str, NDArray[Any]], labels: list[Any] | None) -> None:
        """Checks draws, whose first two axes are group and draw, and notes their components."""
