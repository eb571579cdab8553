"""Bayesian regression that leaves plain coefficients, as scikit-learn estimators."""

from mpdfit.regression.estimators import LinearRegression, LogisticRegression, PoissonRegression
from mpdfit.regression.groups import GroupedFit, fit_groups
from mpdfit.regression.posterior import Posterior, Predictive

__all__ = [
    "GroupedFit",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegression",
    "Posterior",
    "Predictive",
    "fit_groups",
]
