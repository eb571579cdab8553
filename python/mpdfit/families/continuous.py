from __future__ import annotations

from typing import Any

import numpy as np

from mpdfit import _core, priors
from mpdfit.families.natural import NaturalFamily
from mpdfit.results.fit import Fit


class Normal(NaturalFamily):
    """The normal distribution, with `mean` and `sd`.

    The default prior is 1/sd, and the conjugate one is `priors.NormalGamma`.
    The statistics are (x², x), and θ is (1/2, -mean)/sd².
    """

    _parameters = ("mean", "sd")
    _domains = ("real", "positive")
    _support = "finite numbers"
    _needs = "more than 3 values"
    _conjugate = priors.NormalGamma

    def _build(self, horizon: float | None) -> _core.Family:
        return _core.Family.normal(self._prior_numbers(), False)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.norm(fit.params["mean"], fit.params["sd"])


class LogNormal(NaturalFamily):
    """The distribution of a number whose logarithm is normal, with mean `mu` and sd `sigma`.

    The priors, the statistics and θ are those of `Normal` on the logarithms.
    """

    _parameters = ("mu", "sigma")
    _domains = ("real", "positive")
    _support = "finite numbers above 0"
    _needs = "more than 3 values"
    _conjugate = priors.NormalGamma

    def _build(self, horizon: float | None) -> _core.Family:
        return _core.Family.normal(self._prior_numbers(), True)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.lognorm(fit.params["sigma"], scale=np.exp(fit.params["mu"]))


class Exponential(NaturalFamily):
    """The exponential distribution, with `rate`.

    The default prior is 1/rate, and the conjugate one is `priors.Gamma`.
    The statistic is x, and θ is the rate.
    """

    _parameters = ("rate",)
    _domains = ("positive",)
    _support = "finite numbers from 0 on"
    _needs = "more than 1 uncensored value"
    _conjugate = priors.Gamma
    _extras = ("censored",)

    def _build(self, horizon: float | None) -> _core.Family:
        return _core.Family.exponential(self._prior_numbers(), horizon)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.expon(scale=1 / fit.params["rate"])


class Gamma(NaturalFamily):
    """The gamma distribution, with `shape` and `rate`.

    The default prior is 1/shape², flat in the rate, which keeps the estimate's mean at the data's.
    The statistics are (log x, x), θ is (-shape, rate), and ψ is 1/x.
    """

    _parameters = ("shape", "rate")
    _domains = ("positive", "positive")
    _support = "finite numbers above 0"
    _needs = "at least 3 values"

    def _build(self, horizon: float | None) -> _core.Family:
        return _core.Family.gamma()

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.gamma(fit.params["shape"], scale=1 / fit.params["rate"])
