"""The continuous families of one number, but for those with a `loc` and a `scale`."""

from typing import Any

import numpy as np

from mpdfit import priors
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.scalar import POSITIVE_REALS, REALS, ScalarFamily


class Normal(ScalarFamily, NaturalFamily):
    """The normal distribution, with `mean` and `sd`.

    The default prior is 1/sd, and the conjugate one is `priors.NormalGamma`.
    The statistics are (x², x), and θ is (1/2, -mean)/sd².

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Normal().fit([9.1, 10.4, 9.8, 11.2, 10.0])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'mean': 10.1, 'sd': 1.2}
    """

    _declared = {"mean": "real", "sd": "positive"}
    _support = REALS
    _needs = "more than 3 uncensored values"
    _conjugate = (priors.NormalGamma,)

    def _twin(self, stats: Any, mean: Any, sd: Any) -> Any:
        return stats.norm(mean, sd)


class LogNormal(ScalarFamily, NaturalFamily):
    """The distribution of a number whose logarithm is normal, with mean `mu` and sd `sigma`.

    The priors, the statistics and θ are those of `Normal` on the logarithms.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.LogNormal().fit([13, 41, 22, 79, 30])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'mu': 3.4, 'sigma': 1.0}
    """

    _declared = {"mu": "real", "sigma": "positive"}
    _support = POSITIVE_REALS
    _needs = "more than 3 uncensored values"
    _conjugate = (priors.NormalGamma,)

    def _twin(self, stats: Any, mu: Any, sigma: Any) -> Any:
        return stats.lognorm(sigma, scale=np.exp(mu))


class Exponential(ScalarFamily, NaturalFamily):
    """The exponential distribution, with `rate`.

    The default prior is 1/rate, and the conjugate one is `priors.Gamma`.
    The statistic is x, and θ is the rate.

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Exponential().fit([2, 5, 3, 10], censored=[0, 0, 0, 1])
    >>> round(fit.params["rate"], 2)
    0.13
    """

    _declared = {"rate": "positive"}
    _support = "finite numbers from 0 on"
    _needs = "more than 1 uncensored value"
    _summarizes_censored = True

    def _twin(self, stats: Any, rate: Any) -> Any:
        return stats.expon(scale=1 / rate)


class Gamma(ScalarFamily, NaturalFamily):
    """The gamma distribution, with `shape` and `rate`.

    The default prior is 1/shape², flat in the rate, which keeps the estimate's mean at the data's.
    The statistics are (log x, x), θ is (-shape, rate), and ψ is 1/x.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Gamma().fit([1.3, 4.1, 2.2, 7.9, 3.0])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'shape': 1.3, 'rate': 0.3}
    """

    _declared = {"shape": "positive", "rate": "positive"}
    _support = POSITIVE_REALS

    def _twin(self, stats: Any, shape: Any, rate: Any) -> Any:
        return stats.gamma(shape, scale=1 / rate)


class Beta(ScalarFamily, NaturalFamily):
    """The beta distribution of a share, with the shapes `a` and `b`.

    The default prior is flat in their logarithms.
    The statistics are (log x, log(1 - x)), θ is (-a, -b), and ψ is 1/(x·(1 - x)).

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Beta().fit([0.2, 0.35, 0.1, 0.4, 0.25])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'a': 1.7, 'b': 4.5}
    """

    _declared = {"a": "positive", "b": "positive"}
    _support = "numbers strictly between 0 and 1"

    def _twin(self, stats: Any, a: Any, b: Any) -> Any:
        return stats.beta(a, b)


class VonMises(ScalarFamily, NaturalFamily):
    """Angles in radians, with the direction `mu`, from -π to π, and the concentration `kappa`.

    Any angle is taken as its like within π of the direction, and so `cdf` counts from there. With
    `upper`, a row is the arc that starts at `x`. The default prior is uniform in `mu`, and
    1/(1 + kappa). The statistics are (cos x, sin x), and θ is -kappa·(cos mu, sin mu).

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.VonMises().fit([0.3, 6.1, 0.9, 0.1, 5.8])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'mu': 0.1, 'kappa': 2.7}
    """

    _declared = {"mu": "angle", "kappa": "positive"}
    _support = "angles in radians, of a size up to 1e9"
    _needs = "more than 1 value"
    _extras = ("upper",)

    def _twin(self, stats: Any, mu: Any, kappa: Any) -> Any:
        return stats.vonmises(kappa, mu)


class Weibull(ScalarFamily):
    """The Weibull distribution, with `shape` and `scale`.

    The default prior is 1/(shape·scale). Unless the shape is known, the posterior is trimmed to
    its 99% region before it is projected, since no estimate exists otherwise.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Weibull().fit([12, 35, 51, 77, 100], censored=[0, 0, 0, 0, 1])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'shape': 0.9, 'scale': 79.0}
    """

    _declared = {"shape": "positive", "scale": "positive"}
    _support = POSITIVE_REALS

    def _twin(self, stats: Any, shape: Any, scale: Any) -> Any:
        return stats.weibull_min(shape, scale=scale)


class LogLogistic(ScalarFamily):
    """The distribution of a number whose logarithm is logistic, with `shape` and `scale`.

    The scale is the median. The default prior is 1/(shape·scale).

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.LogLogistic().fit([13, 41, 22, 79, 30])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'shape': 1.8, 'scale': 30.5}
    """

    _declared = {"shape": "positive", "scale": "positive"}
    _support = POSITIVE_REALS

    def _twin(self, stats: Any, shape: Any, scale: Any) -> Any:
        return stats.fisk(shape, scale=scale)
