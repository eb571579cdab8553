"""Gibbs posteriors, exp(-rate · Σ loss) · prior: estimates with intervals from a loss alone."""

from mpdfit.gibbs.general import LogLoss, Loss
from mpdfit.gibbs.losses import Hinge, Huber, Logistic, Pinball, Squared, ZeroOne
from mpdfit.gibbs.model import Model
from mpdfit.gibbs.plots import plot_iteration
from mpdfit.gibbs.posterior import Diagnostics, Posterior

__all__ = [
    "Diagnostics",
    "Hinge",
    "Huber",
    "LogLoss",
    "Logistic",
    "Loss",
    "Model",
    "Pinball",
    "Posterior",
    "Squared",
    "ZeroOne",
    "plot_iteration",
]
