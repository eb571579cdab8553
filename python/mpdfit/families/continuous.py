from typing import Any

import numpy as np

from mpdfit import priors
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.scalar import CENSORING, ScalarFamily
from mpdfit.results.fit import Fit


class Normal(ScalarFamily, NaturalFamily):
    """The normal distribution, with `mean` and `sd`.

    The default prior is 1/sd, and the conjugate one is `priors.NormalGamma`.
    The statistics are (x², x), and θ is (1/2, -mean)/sd².
    """

    _parameters = ("mean", "sd")
    _domains = ("real", "positive")
    _support = "finite numbers"
    _needs = "more than 3 uncensored values"
    _conjugate = (priors.NormalGamma,)
    _extras = CENSORING

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.norm(fit.params["mean"], fit.params["sd"])


class LogNormal(ScalarFamily, NaturalFamily):
    """The distribution of a number whose logarithm is normal, with mean `mu` and sd `sigma`.

    The priors, the statistics and θ are those of `Normal` on the logarithms.
    """

    _parameters = ("mu", "sigma")
    _domains = ("real", "positive")
    _support = "finite numbers above 0"
    _needs = "more than 3 uncensored values"
    _conjugate = (priors.NormalGamma,)
    _extras = CENSORING

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.lognorm(fit.params["sigma"], scale=np.exp(fit.params["mu"]))


class Exponential(ScalarFamily, NaturalFamily):
    """The exponential distribution, with `rate`.

    The default prior is 1/rate, and the conjugate one is `priors.Gamma`.
    The statistic is x, and θ is the rate.
    """

    _parameters = ("rate",)
    _domains = ("positive",)
    _support = "finite numbers from 0 on"
    _needs = "more than 1 uncensored value"
    _extras = CENSORING
    _summarizes_censored = True

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.expon(scale=1 / fit.params["rate"])


class Gamma(ScalarFamily, NaturalFamily):
    """The gamma distribution, with `shape` and `rate`.

    The default prior is 1/shape², flat in the rate, which keeps the estimate's mean at the data's.
    The statistics are (log x, x), θ is (-shape, rate), and ψ is 1/x.
    """

    _parameters = ("shape", "rate")
    _domains = ("positive", "positive")
    _support = "finite numbers above 0"
    _needs = "at least 3 uncensored values"
    _extras = CENSORING

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.gamma(fit.params["shape"], scale=1 / fit.params["rate"])


class Beta(ScalarFamily, NaturalFamily):
    """The beta distribution of a share, with the shapes `a` and `b`.

    The default prior is flat in their logarithms.
    The statistics are (log x, log(1 - x)), θ is (-a, -b), and ψ is 1/(x·(1 - x)).
    """

    _parameters = ("a", "b")
    _domains = ("positive", "positive")
    _support = "numbers strictly between 0 and 1"
    _needs = "at least 3 uncensored values"
    _extras = CENSORING

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.beta(fit.params["a"], fit.params["b"])


class VonMises(ScalarFamily, NaturalFamily):
    """Angles in radians, with the direction `mu`, from -π to π, and the concentration `kappa`.

    Any angle is taken as its like within π of the direction, and so `cdf` counts from there. With
    `upper`, a row is the arc that starts at `x`. The default prior is uniform in `mu`, and
    1/(1 + kappa). The statistics are (cos x, sin x), and θ is -kappa·(cos mu, sin mu).
    """

    _parameters = ("mu", "kappa")
    _domains = ("angle", "positive")
    _support = "angles in radians, of a size up to 1e9"
    _needs = "more than 1 value"
    _extras = ("upper",)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.vonmises(fit.params["kappa"], fit.params["mu"])


class Weibull(ScalarFamily):
    """The Weibull distribution, with `shape` and `scale`.

    The default prior is 1/(shape·scale). Unless the shape is known, the posterior is trimmed to
    its 99% region before it is projected, since no estimate exists otherwise.
    """

    _parameters = ("shape", "scale")
    _domains = ("positive", "positive")
    _support = "finite numbers above 0"
    _needs = "at least 3 uncensored values"
    _extras = CENSORING
    _trimmed_for = "shape"

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.weibull_min(fit.params["shape"], scale=fit.params["scale"])


class LogLogistic(ScalarFamily):
    """The distribution of a number whose logarithm is logistic, with `shape` and `scale`.

    The scale is the median. The default prior is 1/(shape·scale).
    """

    _parameters = ("shape", "scale")
    _domains = ("positive", "positive")
    _support = "finite numbers above 0"
    _needs = "at least 3 uncensored values"
    _extras = CENSORING

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.fisk(fit.params["shape"], scale=fit.params["scale"])
