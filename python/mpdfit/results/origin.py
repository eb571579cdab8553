"""How a result was asked for."""

import copy
from typing import NamedTuple

from mpdfit import _core
from mpdfit._control import Progress, thread_count
from mpdfit._types import Floats
from mpdfit.priors import Prior
from mpdfit.results.clock import Clock
from mpdfit.results.spec import PLAIN, Settings, Spec


class Origin(NamedTuple):
    family: Spec
    settings: Settings
    batch: bool = True
    weighted: bool = False
    # The length of each sample, if they were the lines of a matrix.
    line: int | None = None
    library: str | None = None
    threads: int = 0
    progress: bool | None = None
    method: str = "mpd"
    # The number of draws, if the posterior was given as such.
    draws: int | None = None
    # Whether the estimates were stored without their posteriors.
    bare: bool = False
    # Under a prior with structure, each group's own: a row of its mean and then its covariance.
    priors: Floats | None = None
    # If the rows came with times.
    clock: Clock | None = None

    def build(self) -> _core.Family:
        family = self.family._build(self.settings)
        family = family if self.draws is None else family.with_draws(self.draws)
        return family.bare() if self.bare else family

    def own_priors(self) -> _core._Priors | None:
        return None if self.priors is None else self.family.prior._with_table(self.priors)

    def fit(self, summaries: _core.Summaries) -> _core.Fit:
        with self.work("fitting") as control:
            own = self.own_priors() if len(summaries) else None
            return _core.Fit.from_summaries(self.build(), summaries, own, self.method, control)

    def with_prior(self, prior: Prior | None) -> Origin:
        family = copy.copy(self.family)
        family.prior = prior
        return self._replace(family=family)

    def part(self, index: int) -> Origin:
        """That of a hurdle's zeros, which are never censored, or of its other values."""
        family = self.family._parts()[index]
        if not index:
            return self._replace(family=family, settings=PLAIN, priors=None)
        return self._replace(
            family=family, priors=None if self.priors is None else self.priors[:, :-2]
        )

    def work(self, label: str, threads: int | None = None) -> Progress:
        return Progress(thread_count(threads) or self.threads, self.progress, label)
