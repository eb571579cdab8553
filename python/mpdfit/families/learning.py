"""From summaries to a fit, with the prior learned on the way if the family asks for that."""

import dataclasses
import functools

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._errors import EstimateError
from mpdfit._input.rows import Rows
from mpdfit._later import Later
from mpdfit.results.fit import Fit
from mpdfit.results.left_out import LeftOut, sample_rows
from mpdfit.results.origin import Origin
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


def tune_prior(prior: priors.JointNormal, origin: Origin, rows: LeftOut) -> priors.JointNormal:
    """The prior with its row weight, and with its calibration, which is found on first use."""
    with origin.work("weighing") as control:
        mean, weight = rows.sample.weigh(origin.with_prior(None).build(), prior._joint(), control)
    prior = dataclasses.replace(prior, mean=mean, row_weight=weight)
    calibrate = functools.partial(rows.calibrate, origin.with_prior(prior))
    return dataclasses.replace(prior, calibration=Later(calibrate))


def fit_rows(summary: Summary, rows: Rows, groups: _core.Groups) -> Fit:
    """Learns the prior from the summary, and what it can from the rows that were summarised."""
    origin = summary._origin
    prior = None if origin.method == "mle" else learn_prior(summary)
    kept = None if origin.family._vector else sample_rows(summary, rows, groups)
    if kept and isinstance(prior, priors.JointNormal):
        prior = tune_prior(prior, origin, kept)
    fit = fit_summary(Summary(summary._core, origin.with_prior(prior), summary._keys))
    vars(fit)["_kept"] = kept
    return fit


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
