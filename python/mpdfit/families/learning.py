"""From summaries to a fit, with the prior learned on the way if the family asks for that."""

import copy

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._errors import EstimateError
from mpdfit.results.fit import Fit
from mpdfit.results.origin import Origin
from mpdfit.results.summary import Summary

LEARN = "learn"


def with_prior(origin: Origin, prior: priors.Prior | None) -> Origin:
    family = copy.copy(origin.family)
    family.prior = prior
    return origin._replace(family=family)


def choose_teachers(summary: Summary) -> NDArray[np.int64]:
    """The groups that a prior is learned from. Chosen again from any superset of those that each
    share of a batch gives, they are the same.
    """
    if not summary._batch:
        raise EstimateError(
            'prior="learn" needs several groups: give by= or axis=, or a proper prior'
        )
    with summary._origin.work("learning") as control:
        return summary._core.teachers(
            with_prior(summary._origin, None).build(), summary._index.hashes(control)
        )


def learn_prior(summary: Summary) -> priors.Prior:
    teachers = summary._core.take(choose_teachers(summary))
    with summary._origin.work("learning") as control:
        numbers = teachers.learn(with_prior(summary._origin, None).build(), control)
    return summary._origin.family._learned(numbers)


def fit_summary(summary: Summary) -> Fit:
    origin = summary._origin
    if origin.family.prior == LEARN:
        origin = with_prior(origin, None if origin.method == "mle" else learn_prior(summary))
    settings = origin.settings
    if isinstance(origin.family.prior, priors.Learned) and (
        settings.censored or settings.intervals
    ):
        longest = summary._core.horizon(origin.build())
        origin = origin._replace(settings=settings._replace(longest=longest))
    with origin.work("fitting") as control:
        core = _core.Fit.from_summaries(origin.build(), summary._core, origin.method, control)
    return Fit(core, origin, summary._keys)
