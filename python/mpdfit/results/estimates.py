"""The numbers of a fit, on which its scores, tables, plots and messages are built."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._input.levels import Describer
from mpdfit._input.rows import Rows
from mpdfit._storage import Arrays
from mpdfit._types import Floats, PerGroup
from mpdfit.results.grouped import Columns
from mpdfit.results.hurdle_prior import structure_of
from mpdfit.results.spec import Spec, split
from mpdfit.results.summarized import Summarized

# Within the class, `_core` is an attribute.
type _Fit = _core.Fit
type _Summaries = _core.Summaries


class Estimates[F: Spec = Any](Summarized[F]):
    """Each group's estimate and status."""

    _core: _Fit

    @property
    def method(self) -> str:
        """`"mpd"`, `"mle"` or `"map"`."""
        return self._origin.method

    @property
    def prior(self) -> priors.PriorLike:
        """The prior that was used, which a family takes as its `prior`. Draws bring none."""
        return None if self._origin.draws else self.family.prior or priors.Default()

    @property
    def params(self) -> dict[str, PerGroup[np.float64]]:
        """The estimates by name, NaN where there is none. The arrays are read-only."""
        family = self._origin.family
        if self._origin.batch or family._ranks:
            params: dict[str, Any] = self._by_name(self._numbers()[0])
        else:
            params = dict(zip(family._parameters, self._core.row(), strict=True))
        if not family._fixed:
            return params
        for name, value in family._fixed.items():
            params[name] = self._shaped(np.where(self._codes, np.nan, value))
        return {name: params[name] for name in family._declared}

    @cached_property
    def horizon(self) -> PerGroup[np.float64]:
        """The value up to which the estimate is the best. Beyond it, answers are extrapolations.

        It is infinite unless some row is censored above.
        """
        origin, (_, given) = self._origin, self._origin.settings.horizons
        if not origin.settings.any_censoring:
            return self._shaped(np.full(len(self), np.inf))
        if origin.bare:
            raise ValueError("this fit was saved with posterior=False, so it has no horizon")
        own = self._summaries.horizons(origin.build())
        if given is not None:
            own[np.isfinite(own) | (self._summaries.counts() == 0)] = given
        return self._shaped(own)

    @property
    def _calibration(self) -> Any:
        """The numbers that came with the prior, if any did."""
        return getattr(self.prior, "calibration", None) or None

    @cached_property
    def _codes(self) -> NDArray[np.uint8]:  # type: ignore[override]
        return self._core.statuses()

    @property
    def _summaries(self) -> _Summaries:
        return self._core.summaries()

    @property
    def _shape(self) -> tuple[int, ...]:
        return (len(self),) if self._batch else ()

    @cached_property
    def _unseen(self) -> Self | None:
        """Under a learned prior, the fit of a group with no data."""
        is_pooled = isinstance(self.prior, priors.Learned) and self.method != "mle"
        return self._without_rows(None) if is_pooled else None

    def _without_rows(self, own_priors: Floats | None) -> Self:
        """The fit of a group with no data, or of one under each of these priors."""
        settings, count = self._origin.settings, 1 if own_priors is None else len(own_priors)
        low, high = settings.horizons
        settings = settings._replace(horizons=(low, settings.longest if high is None else high))
        origin = self._origin._replace(
            batch=count > 1, bare=False, settings=settings, priors=own_priors
        )
        nothing = Rows(np.empty(0)), _core.Groups(count, 0)
        return type(self)(
            origin.fit(_core.Summaries(origin.build(), *nothing, (1, None))), origin, None
        )

    def _new(self, groups: Describer, levels: Any, covariates: Any, **options: bool) -> Self | None:
        """Under a learned prior, the fit of these new keys, or one for all of them."""
        if (structure := structure_of(self.prior)) is None or self.method == "mle":
            return self._unseen
        return self._without_rows(structure.new_priors(groups, levels, covariates, **options))

    def _numbers(self) -> tuple[Floats, Floats]:
        """Each group's parameters, and its notes."""
        size = sum(map(math.prod, self._origin.family._shapes().values()))
        table = self._core.estimates().reshape(len(self), -1 if len(self) else size)
        return table[:, :size], table[:, size:]

    def _take(self, group: int) -> Self:
        table = self._origin.priors
        origin = self._origin._replace(
            batch=False, priors=None if table is None else table[[group]]
        )
        return type(self)(self._core.take(group), origin, None)

    def _by_name(self, table: Floats, *before: int, after: Sequence[int] = ()) -> dict[str, Floats]:
        """Splits a table whose axes are the groups, `before`, the parameters and `after`."""
        shapes = self._origin.family._shapes(*after)
        size = sum(map(math.prod, shapes.values()))
        return split(table.reshape(*self._shape, *before, size), shapes)

    def _title(self) -> str:
        title = f"{type(self._origin.family).__name__} {self.method.upper()}"
        if self._batch:
            failed = np.count_nonzero(self._codes)
            note = f", {failed:,} without an estimate" if failed else ""
            return f"{title} of {len(self):,} groups{note}"
        with np.printoptions(precision=6, threshold=12):
            values = ", ".join(
                f"{name}={value:.6g}" if np.ndim(value) == 0 else f"{name}={value}"
                for name, value in self.params.items()
            )
        return f"{title}: {values if self.ok else self.status}, n={self.n:g}".replace("\n", "")

    def _estimates(self) -> Columns:
        for name, values in self.params.items():
            names = self._origin.family._entry_names(name)
            yield from zip(names, np.reshape(values, (len(self), len(names))).T, strict=True)

    def _shown(self, count: int) -> Columns:
        each = [self._take(group).params for group in range(count)]
        names = each[0] if each else self.params
        return [(name, [params[name] for params in each]) for name in names]

    def _arrays(self, posterior: bool = True) -> Arrays:
        arrays = super()._arrays(posterior)
        if not posterior:
            arrays["summaries"] = self._core.bare_summaries()
        return arrays | {"estimates": self._core.rows(), "statuses": self._core.statuses()}
