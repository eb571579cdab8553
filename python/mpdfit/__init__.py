"""Minimum predictive discrepancy estimates, for one sample or millions of groups."""

from mpdfit import priors
from mpdfit._core import __version__
from mpdfit._errors import EstimateError, FitWarning
from mpdfit._input.groups import Groups
from mpdfit.families.base import Family
from mpdfit.families.categorical import Categorical
from mpdfit.families.continuous import Exponential, Gamma, LogNormal, Normal
from mpdfit.families.counts import Bernoulli, Binomial, Geometric, Poisson
from mpdfit.families.multivariate import MultivariateNormal
from mpdfit.results.fit import Fit

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "EstimateError",
    "Exponential",
    "Family",
    "Fit",
    "FitWarning",
    "Gamma",
    "Geometric",
    "Groups",
    "LogNormal",
    "MultivariateNormal",
    "Normal",
    "Poisson",
    "__version__",
    "priors",
]
