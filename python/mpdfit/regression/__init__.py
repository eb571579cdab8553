"""Bayesian regression that leaves plain coefficients, as scikit-learn estimators."""

from mpdfit.regression.estimators import (
    GammaRegression,
    LinearRegression,
    LogisticRegression,
    NegativeBinomialRegression,
    PoissonRegression,
)
from mpdfit.regression.groups import GroupedFit, fit_groups
from mpdfit.regression.posterior import Posterior, Predictive

__all__ = [
    "GammaRegression",
    "GroupedFit",
    "LinearRegression",
    "LogisticRegression",
    "NegativeBinomialRegression",
    "PoissonRegression",
    "Posterior",
    "Predictive",
    "fit_groups",
]
