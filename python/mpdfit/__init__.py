"""Minimum predictive discrepancy estimates, for one sample or millions of groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpdfit import priors
from mpdfit._core import __version__
from mpdfit._errors import EstimateError, FitWarning
from mpdfit._input.groups import Groups
from mpdfit.families.base import Family
from mpdfit.families.categorical import Categorical
from mpdfit.families.comparison import compare
from mpdfit.families.continuous import (
    Beta,
    Exponential,
    Gamma,
    LogLogistic,
    LogNormal,
    Normal,
    VonMises,
    Weibull,
)
from mpdfit.families.counts import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from mpdfit.families.hurdle import Hurdle
from mpdfit.families.located import Gumbel, Laplace, Logistic, StudentT
from mpdfit.families.multivariate import Dirichlet, MultivariateNormal
from mpdfit.families.user import CustomFamily, ExponentialFamily
from mpdfit.results.fit import Fit
from mpdfit.results.hurdle_prior import HurdlePrior
from mpdfit.results.structured_prior import StructuredPrior
from mpdfit.results.summary import Summary

if TYPE_CHECKING:
    from mpdfit import dask as dask
    from mpdfit import gibbs, regression
    from mpdfit._load import load
    from mpdfit.distillation import Teacher, decide, distill, select

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "CustomFamily",
    "Dirichlet",
    "EstimateError",
    "Exponential",
    "ExponentialFamily",
    "Family",
    "Fit",
    "FitWarning",
    "Gamma",
    "Geometric",
    "Groups",
    "Gumbel",
    "Hurdle",
    "HurdlePrior",
    "Laplace",
    "LogLogistic",
    "LogNormal",
    "Logistic",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "StructuredPrior",
    "StudentT",
    "Summary",
    "Teacher",
    "VonMises",
    "Weibull",
    "__version__",
    "compare",
    "decide",
    "distill",
    "gibbs",
    "load",
    "priors",
    "regression",
    "select",
]

# These load scikit-learn or other slow imports, so they wait until they are used.
_SUBMODULES = ("dask", "distillation", "gibbs", "regression")
_DISTILLATION = ("Teacher", "decide", "distill", "select")


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"mpdfit.{name}")
    if name == "load":
        return import_module("mpdfit._load").load
    if name in _DISTILLATION:
        return getattr(import_module("mpdfit.distillation"), name)
    raise AttributeError(f"module 'mpdfit' has no attribute {name!r}")
