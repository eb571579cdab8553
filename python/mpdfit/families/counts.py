"""The families of whole numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit._input.source import Source
from mpdfit.families.natural import NaturalFamily
from mpdfit.families.scalar import ScalarFamily
from mpdfit.results.fit import Fit

# SciPy's negative binomial takes p = 1/(1 + excess), which rounds to 1 at a smaller excess of the
# variance over the mean. There it is a Poisson to eight digits. Nor does it take a mean of 0.
LEAST_EXCESS, LEAST_MEAN = 1e-8, 1e-300


class CountFamily(ScalarFamily):
    _discrete = True
    _support = "whole numbers from 0 on"


class Poisson(CountFamily, NaturalFamily):
    """Counts of events, with `rate` events per unit of `exposure`.

    The default prior is Jeffreys's, and the conjugate one is `priors.Gamma`.
    At unit exposure the statistic is x, θ is -log(rate), and ψ is 1/x!.

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> mpd.Poisson().fit([0, 3, 1], exposure=[1, 2, 1]).params
    {'rate': 1.125}
    """

    _declared = {"rate": "positive"}
    _needs = "some exposure"
    _extras = (*CountFamily._extras, "exposure")

    def _twin(self, stats: Any, rate: Any) -> Any:
        return stats.poisson(rate)


class Bernoulli(CountFamily, NaturalFamily):
    """Values of 0 and 1, or false and true, with the probability `p` of a 1.

    The default prior is Jeffreys's, and the conjugate one is `priors.Beta`.
    The statistic is x, and θ is -logit(p).

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> mpd.Bernoulli().fit([False, False, False]).params
    {'p': 0.125}
    """

    _declared = {"p": "unit"}
    _support = "0 and 1"
    _extras = ()
    _needs = "at least one value"

    def _twin(self, stats: Any, p: Any) -> Any:
        return stats.bernoulli(p)


class Binomial(CountFamily, NaturalFamily):
    """Successes among each row's `trials`, with the probability `p`.

    The priors are those of `Bernoulli`, and so are the statistic and θ, which are for one trial.

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> mpd.Binomial().fit([1, 4, 2], trials=[5, 9, 5]).params
    {'p': 0.375}
    """

    _declared = {"p": "unit"}
    _support = "whole numbers from 0 to the row's trials"
    _needs = "at least one trial"
    _extras = (*CountFamily._extras, "trials")

    def _bind(self, source: Source, x: Any, extras: dict[str, NDArray[Any]]) -> NDArray[Any]:
        if (trials := extras.get("trials")) is None:
            raise TypeError(f"{type(self).__name__} needs trials=")
        self._trials = None if trials.ndim else float(trials)
        return self._read(source, x)

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        trials = self._trials or fit._shaped(fit._core.default_sizes())
        if np.any(np.isnan(trials) & (fit.n > 0)):
            raise ValueError(
                "the rows of a group differ in their trials: use scipy.stats.binom(trials, p)"
            )
        return stats.binom(trials, fit.params["p"])


class Geometric(CountFamily, NaturalFamily):
    """The number of failures before a success, which has the probability `p`.

    The default prior is Jeffreys's, and the conjugate one is `priors.Beta`.
    The statistic is x, and θ is -log(1 - p).

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Geometric().fit([0, 3, 1, 5])
    >>> round(fit.params["p"], 2)
    0.24
    """

    _declared = {"p": "unit"}
    _needs = "more than 1 value"

    def _twin(self, stats: Any, p: Any) -> Any:
        return stats.geom(p, loc=-1)


class NegativeBinomial(CountFamily):
    """Counts with `mean` per unit of `exposure`, and the variance mean + `dispersion`·mean².

    The default prior is mean^(-1/2)·(1 + dispersion·mean)^(-3/2) at the group's mean exposure,
    times Gamma(1/2, 1/4) on the dispersion.

    See Also
    --------
    Family : What `prior` takes, known parameters, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.NegativeBinomial().fit([0, 7, 1, 12, 2])
    >>> {name: round(value, 1) for name, value in fit.params.items()}
    {'mean': 4.5, 'dispersion': 1.1}
    """

    _declared = {"mean": "positive", "dispersion": "positive"}
    _needs = "some exposure"
    _extras = (*CountFamily._extras, "exposure")

    def _twin(self, stats: Any, mean: Any, dispersion: Any) -> Any:
        mean = np.maximum(mean, LEAST_MEAN)
        p = 1 / (1 + np.maximum(dispersion * mean, LEAST_EXCESS))
        return stats.nbinom(mean * p / (1 - p), p)
