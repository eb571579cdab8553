"""From summaries to a fit, with the prior learned on the way if the family asks for that."""

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._errors import EstimateError
from mpdfit.results.fit import Fit
from mpdfit.results.summary import Summary

LEARN = "learn"


def learning_sample(summary: Summary) -> NDArray[np.int64]:
    """The groups that a prior is learned from.

    A hash of the keys picks them. So the sample of a whole batch is the sample of its parts'
    samples, however it was divided.
    """
    if not (origin := summary._origin).batch:
        raise EstimateError(
            'prior="learn" needs several groups: give by= or axis=, or a proper prior'
        )
    with origin.work("learning") as control:
        hashes = summary._index.hashes(control)
    return summary._core.learning_sample(origin.with_prior(None).build(), hashes)


def learn_prior(summary: Summary) -> priors.Prior:
    origin, sample = summary._origin, summary._core.take(learning_sample(summary))
    with origin.work("learning") as control:
        return origin.family._learned(sample.learn(origin.with_prior(None).build(), control))


def fit_summary(summary: Summary) -> Fit:
    origin = summary._origin
    if origin.family.prior == LEARN:
        origin = origin.with_prior(None if origin.method == "mle" else learn_prior(summary))
    settings = origin.settings
    if isinstance(origin.family.prior, priors.Learned) and settings.any_censoring:
        longest = summary._core.horizon(origin.build())
        origin = origin._replace(settings=settings._replace(longest=longest))
    with origin.work("fitting") as control:
        core = _core.Fit.from_summaries(origin.build(), summary._core, origin.method, control)
    return Fit(core, origin, summary._keys)
