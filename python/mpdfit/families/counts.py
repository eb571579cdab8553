import copy
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.source import Source
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.scalar import ScalarFamily
from mpdfit.results.fit import Fit


class Poisson(ScalarFamily, NaturalFamily):
    """Counts of events, with `rate` events per unit of `exposure`.

    The default prior is Jeffreys's, and the conjugate one is `priors.Gamma`.
    At unit exposure the statistic is x, θ is -log(rate), and ψ is 1/x!.
    """

    _parameters = ("rate",)
    _domains = ("positive",)
    _discrete = True
    _support = "whole numbers from 0 on"
    _needs = "some exposure"
    _extras = ("exposure",)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.poisson(fit.params["rate"])


class Bernoulli(ScalarFamily, NaturalFamily):
    """Values of 0 and 1, or false and true, with the probability `p` of a 1.

    The default prior is Jeffreys's, and the conjugate one is `priors.Beta`.
    The statistic is x, and θ is -logit(p).
    """

    _parameters = ("p",)
    _domains = ("unit",)
    _discrete = True
    _support = "0 and 1"

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.bernoulli(fit.params["p"])


class Binomial(ScalarFamily, NaturalFamily):
    """Successes among each row's `trials`, with the probability `p`.

    The priors are those of `Bernoulli`, and so are the statistic and θ, which are for one trial.
    """

    _parameters = ("p",)
    _domains = ("unit",)
    _discrete = True
    _support = "whole numbers from 0 to the row's trials"
    _needs = "at least one trial"
    _extras = ("trials",)

    def _bind(
        self, source: Source, x: Any, extras: dict[str, NDArray[Any]]
    ) -> tuple[Self, NDArray[Any]]:
        family = copy.copy(self)
        family._trials = None if extras["trials"].ndim else float(extras["trials"])
        return family, self._read(source, x)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        trials = self._trials or fit._shaped(fit._core.default_sizes())
        if np.any(np.isnan(trials) & (fit.n > 0)):
            raise ValueError(
                "the rows of a group differ in their trials: use scipy.stats.binom(trials, p)"
            )
        return stats.binom(trials, fit.params["p"])


class Geometric(ScalarFamily, NaturalFamily):
    """The number of failures before a success, which has the probability `p`.

    The default prior is Jeffreys's, and the conjugate one is `priors.Beta`.
    The statistic is x, and θ is -log(1 - p).
    """

    _parameters = ("p",)
    _domains = ("unit",)
    _discrete = True
    _support = "whole numbers from 0 on"
    _needs = "more than 1 value"

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.geom(fit.params["p"], loc=-1)


class NegativeBinomial(ScalarFamily):
    """Counts with `mean` per unit of `exposure`, and the variance mean + `dispersion`·mean².

    The default prior is mean^(-1/2)·(1 + dispersion·mean)^(-3/2) at the group's mean exposure,
    times Gamma(1/2, 1/4) on the dispersion.
    """

    _parameters = ("mean", "dispersion")
    _domains = ("positive", "positive")
    _discrete = True
    _support = "whole numbers from 0 on"
    _needs = "some exposure"
    _extras = ("exposure",)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        # SciPy's p rounds to 1 at a smaller excess, where this is a Poisson to eight digits.
        mean = np.maximum(fit.params["mean"], 1e-300)
        p = 1 / (1 + np.maximum(fit.params["dispersion"] * mean, 1e-8))
        return stats.nbinom(mean * p / (1 - p), p)
