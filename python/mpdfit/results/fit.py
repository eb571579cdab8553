"""The result of `Family.fit`."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from mpdfit import _core
from mpdfit._extras import import_extra
from mpdfit._input.groups import Groups
from mpdfit._input.levels import Describer
from mpdfit._input.source import Source
from mpdfit._types import (
    Axes,
    Column,
    Data,
    Dataset,
    Distribution,
    Figure,
    FilePath,
    Levels,
    Library,
    NativeFrame,
    PerGroup,
    Unknown,
)
from mpdfit.results import plots
from mpdfit.results.cells import Cells
from mpdfit.results.check import Check
from mpdfit.results.estimates import Estimates
from mpdfit.results.failures import explain
from mpdfit.results.grid import Grid
from mpdfit.results.left_out import Kept, left_out
from mpdfit.results.new_keys import NewKeys
from mpdfit.results.posterior import Calibrated, Posterior, Predictive
from mpdfit.results.scoring import Scorer, match_rows
from mpdfit.results.spec import Spec


class Fit[F: Spec = Any](Estimates[F], Scorer):
    """The estimate for one sample, or one for each group of a batch. `Family.fit` returns it.

    Members are single values for one sample, and arrays with one entry for each group for a
    batch. `fit[key]` is the fit of one group. `logpdf`, `cdf`, `sf`, `ppf` and `sample` are those
    of the estimate; `predictive` has the same five. A fit never changes.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Poisson().fit([3, 0, 1, 4], by=["a", "a", "b", "b"])
    >>> fit.keys.tolist(), fit.params["rate"].tolist()
    (['a', 'b'], [1.75, 2.75])
    >>> fit["b"]
    <Poisson MPD: rate=2.75, n=2>
    >>> fit.sf([5, 5], by=["b", "a"]).round(3)
    array([0.061, 0.009])
    """

    _target = "estimate"
    _kept: Kept = None

    @property
    def trimmed(self) -> bool | np.bool:
        """Whether the posterior was trimmed to make the estimate exist. All groups are alike."""
        trimmed = self.method == "mpd" and self._core.is_trimmed()
        return np.bool(trimmed) if self._batch else trimmed

    @property
    def diagnostics(self) -> dict[str, PerGroup[np.float64]]:
        """For an estimate that was found by sampling, how that went. Otherwise it is empty.

        `draws` is the number of posterior draws. `error` is what the estimate loses against the
        exact one, in nats, with 95% confidence. `tail` is the Pareto shape of the averaged terms,
        `ess` the least effective sample size of a parameter, and `r_hat` the largest R-hat.
        """
        return dict(zip(_core.NOTES, map(self._shaped, self._numbers()[1].T), strict=False))

    @property
    def reason(self) -> str | None:
        """Why one group has no estimate, and the way out."""
        if self._batch:
            raise ValueError("each group has its own reason: use fit[key].reason")
        return None if self.ok else explain(self)

    @cached_property
    def discrepancy(self) -> PerGroup[np.float64]:
        """The KL divergence from the predictive to the estimate, in nats: what it costs."""
        with self._origin.work("discrepancy") as control:
            return self._shaped(self._core.discrepancies(control))

    @cached_property
    def dist(self) -> Distribution:
        """The estimate as one frozen `scipy.stats` distribution."""
        from scipy import stats

        return self._origin.family._freeze(stats, self)

    @property
    def predictive(self) -> Predictive:
        """The full posterior predictive."""
        return Predictive(self)

    @property
    def calibrated(self) -> Calibrated:
        """The predictive, corrected by what all groups' rows show.

        Raises
        ------
        ValueError
            Unless the prior was learned from the rows of a family of one number.
        """
        if self._calibration is None:
            raise ValueError(
                "a calibration comes with a prior that was learned from rows: fit numbers in "
                'groups with prior="learn", not summaries, or pass the prior of such a fit. '
                "Otherwise, use fit.predictive"
            )
        return Calibrated(self)

    def check(
        self,
        x: Column | None = None,
        *,
        by: Column | Groups | None = None,
        data: Data | None = None,
        weights: Column | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
        censored: Column | None = None,
        event: Column | None = None,
        upper: Column | None = None,
        entry: Column | None = None,
        levels: Levels | None = None,
        covariates: Levels | None = None,
        unknown: Unknown | None = None,
    ) -> Check:
        """Score rows that the estimates have not seen, and compare their tails with the promise.

        Parameters
        ----------
        x
            New rows. Without them, each of the fit's own is left out of its group in turn, under
            the same prior. Of more than 65,536 rows, those of a sample of the groups are. Under
            a finite `half_life`, later rows are predicted from earlier ones instead.
        by, data, exposure, trials, censored, event, upper, entry, levels, covariates, unknown
            As in `logpdf`.
        weights
            As in `Family.fit`.

        Raises
        ------
        ValueError
            If there are no new rows, and the fit holds none.
        """
        given = {"exposure": exposure, "trials": trials, "censored": censored, "upper": upper}
        given |= {"event": event, "entry": entry, "weights": weights}
        new = NewKeys(levels, covariates, unknown)
        if x is None:
            if any(value is not None for value in (by, data, *given.values(), *new)):
                raise TypeError("the other arguments describe new rows, so give x too")
            # Finding the calibration scores the rows too, so it goes first.
            calibration = self._calibration
            return Check(left_out(self, self._kept), calibration, self._library)
        has_tails = self._origin.family._has_tails
        with self._origin.work("checking") as control:
            rows, groups, owners, _ = match_rows(self, "logpdf", (x, by, data), given, new, control)
            scored = self._core.check(rows, groups, owners, has_tails, control)
        return Check(scored, self._calibration, self._library)

    @property
    def posterior(self) -> Posterior:
        """The posterior of the parameters."""
        return Posterior(self)

    def plot(
        self,
        x: Column | None = None,
        *,
        kind: Literal["density", "survival", "probability"] | None = None,
        at: Column = (),
        ax: Axes | None = None,
        **extras: Column,
    ) -> Figure:
        """Draw one group's estimate, its MLE and its predictive, and return the figure.

        What lies beyond the `horizon` is shaded.

        Parameters
        ----------
        x
            The rows, to show them too. A fit need not hold them.
        kind
            By default `"survival"` if some rows are censored or late, and otherwise `"density"`.
            `"probability"` has the family's own paper, on which the estimate is a straight line.
        at
            Values to mark on the estimate's curve. The mark is hollow beyond the horizon.
        ax
            The Matplotlib axes to draw on. By default, those of a new figure.
        **extras
            `exposure` or `trials` for the curves; or `censored`, `event`, `upper`, `entry` and
            `weights` for `x`.
        """
        return plots.plot(self, x, kind, at, ax, extras)

    def to_frame(
        self,
        library: Library | None = None,
        *,
        quantiles: Column = (),
        interval: float | None = None,
        exposure: Column | None = None,
        trials: Column | None = None,
    ) -> NativeFrame:
        """One row for each group: its keys, the estimates, `n`, `n_missing` and `status`.

        Parameters
        ----------
        library
            `"pandas"`, `"polars"` or `"pyarrow"`. By default it is the one that the input came
            from, and pandas for NumPy arrays and lists.
        quantiles
            Levels, for each of which a column such as `q0.95` has the estimate's quantile. With
            censored rows, `horizon` then shows which of them are extrapolations.
        interval
            A level, for which columns such as `rate_low` and `rate_high` have the ends of each
            estimated parameter's posterior interval.
        exposure, trials
            For the quantiles: one number, or one for each group.
        """
        columns, family = list(self._estimates()), self._origin.family
        for name, ends in ({} if interval is None else self.posterior.interval(interval)).items():
            entries = family._entry_names(name)
            table = ends.reshape(len(self), len(entries), 2)
            for place, entry in enumerate(entries):
                columns += zip((f"{entry}_low", f"{entry}_high"), table[:, place].T, strict=True)
        columns += (own := list(self._quantiles(quantiles, exposure=exposure, trials=trials)))
        origin = self._origin
        if own and origin.settings.any_censoring and not (origin.bare or family._discrete):
            columns.append(("horizon", np.atleast_1d(self.horizon)))
        return self._frame(library, columns)

    def to_xarray(self) -> Dataset:
        """The estimates, `n`, `n_missing` and `status`, on the dimensions that `dim` has left.

        After a fit with `by`, each column of keys is a dimension. A cell without rows has NaN.
        """
        import_extra("xarray", "xarray")
        grid = self._grid or Grid.of_keys(self._index.columns if self._batch else [])
        cells = Cells.of(grid, self._origin.family, self)
        return cells.to_dataset(self._origin.weighted, self._origin.settings.skips_invalid)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), None if self._grid is None else {"_grid": self._grid}

    def save(self, path: FilePath, posterior: bool = True) -> None:
        """Write the fit to a file that `mpdfit.load` reads.

        Parameters
        ----------
        path
            The file, which appears whole or not at all.
        posterior
            If false, the file holds the estimates alone. It then scores with those, but has no
            `predictive`, `posterior` or `discrepancy`.
        """
        self._write(path, *self._contents(posterior))

    def __getitem__(self, key: Hashable) -> Self:
        """One group's result. With several columns of keys, the key is a tuple.

        Under a learned prior, a key that was not fitted gets that of a group with no data,
        from the levels that the key itself holds.
        A key of another type than the fitted ones is refused, unless it is a word such as "new".
        """
        if (group := self._index.find_one(key)) is not None:
            return self._take(group)
        new = Describer(self._index.one(key), None, Source(None), (1, None))
        if (own := self._new(new, None, None, needs_covariates=False)) is None:
            raise KeyError(f"the key {key!r} was not in the fit")
        return own

    def __contains__(self, key: Hashable) -> bool:
        try:
            return self._index.find_one(key) is not None
        except KeyError:
            return False

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._index.values)

    def __reversed__(self) -> Iterator[Hashable]:
        return iter(self._index.values[::-1])

    @property
    def _fit(self) -> Fit:  # type: ignore[override]
        return self
