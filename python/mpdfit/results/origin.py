"""How a result was asked for."""

import copy
from typing import NamedTuple

from mpdfit import _core, priors
from mpdfit._control import Progress, thread_count
from mpdfit.results.spec import Settings, Spec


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

    def build(self) -> _core.Family:
        family = self.family._build(self.settings)
        family = family if self.draws is None else family.with_draws(self.draws)
        return family.bare() if self.bare else family

    def with_prior(self, prior: priors.Prior | None) -> Origin:
        family = copy.copy(self.family)
        family.prior = prior
        return self._replace(family=family)

    def work(self, label: str, threads: int | None = None) -> Progress:
        return Progress(thread_count(threads) or self.threads, self.progress, label)
