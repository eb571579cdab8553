"""Words for the groups that have no estimate."""

import warnings
from collections.abc import Callable

import numpy as np

from mpdfit._errors import EstimateError, FitWarning
from mpdfit.results.estimates import Estimates
from mpdfit.results.grouped import Grouped
from mpdfit.results.spec import Spec

CAUSES = {
    "too_few": "too few data: {family} needs {needs}, and {count}. Use more data, or {prior}",
    "no_spread": "no spread: the values from which {family} takes its scale are all equal. "
    "Use more data, or {prior}",
    "singular": "the components are linearly dependent. "
    "Drop the redundant one, or use a proper prior",
    "outside_support": "row {row} has the value {value}, outside the support of {family} "
    '({support}). Correct the row, give invalid="skip", or choose another family',
    "bad_weight": "row {row} has the weight {number}, but weights must be finite and not negative",
    "bad_exposure": "row {row} has the exposure {number}, "
    "but it must be finite, and positive where there are events",
    "bad_trials": "row {row} has {number} trials, but they must be a whole number from 0 to 2**53",
    "bad_interval": "row {row}, with the value {number}, has an upper end below it "
    "or a censoring flag that is neither true nor false",
    "out_of_range": "the estimate is too large or too small for floating point. Change the units",
    "no_convergence": "the search for the estimate did not converge. "
    "Use more data, or a stronger prior",
    "ties": "too many ties: so many values are equal that the scale collapses onto them. "
    "Use a larger df, or a proper prior on the scale",
    "diverges": "the average that defines it does not settle: the posterior is improper, or the "
    "predictive has too heavy a tail for {family}. Use more data, or a prior with lighter tails",
    "moving_support": "the support moves with the parameters, so every member gives some "
    "predictive draws no density at all. Use a family whose support is fixed",
    "imprecise": "the most draws allowed do not reach the tolerance. Give a larger tol",
    "impossible": "no parameters that were drawn from the prior give the data any density. "
    "Check the data, the log density and the prior",
    "unreachable": "the moments are unreachable: the data lie on the edge of what {family} can "
    "describe. Use more data, or a proper prior",
    "unnormalizable": "the density cannot be normalised at any θ that was tried or drawn. "
    "Check the statistics, the support and the prior",
    "bad_entry": "row {row} has the entry {number}, which its value does not exceed. "
    'Correct the row, or give invalid="skip"',
    "bad_horizon": "the predictive has next to no mass within the horizon, so nothing there "
    "decides the estimate. Give a horizon that takes in some of the data",
}


def explain(fit: Estimates) -> str:
    """Why the fit of one sample has no estimate."""
    family, origin = fit.family, fit._origin
    _, row, _, value = next(iter(fit._summaries.faults()), (0, 0, 0, 0.0))
    default = family.prior is None and origin.method == "mpd"
    more = f"more of them for this {origin.method.upper()} estimate"
    return CAUSES[str(fit.status)].format(
        family=type(family).__name__,
        needs=family._needs if default else more,
        count=_count(fit) if fit.status == "too_few" else "",
        prior=_way_out(family),
        support=family._support,
        row=row % origin.line if origin.line else row,
        value=family._describe(value) if fit.status == "outside_support" else "",
        number=f"{value:g}",
    )


def _count(fit: Estimates) -> str:
    origin, note = fit._origin, " (weights are frequencies, so n is their sum)"
    censored = (origin.settings.any_censoring or origin.family._parts()) and not origin.bare
    counted = fit._summaries.uncensored(origin.build())[0] if censored else fit.n
    words = f"n is {fit.n:g}" if counted == fit.n else f"it has {counted:g} among {fit.n:g} rows"
    return words + note * origin.weighted


def _way_out(family: Spec) -> str:
    if family.prior is not None:
        return "a stronger prior"
    hint = '; with many groups, prior="learn" finds one' if family._can_learn else ""
    return f"a proper prior{hint}"


def report_failures(fit: Estimates) -> None:
    if not fit._batch:
        raise EstimateError(f"no estimate: {explain(fit)}.")
    warn_of_failures(fit, lambda group: explain(fit._take(group)))


def warn_of_failures(result: Grouped, cause: Callable[[int], str]) -> None:
    """One warning for a batch."""
    codes, words, keys = result._codes, result._statuses, result._index
    counts, first = np.bincount(codes)[1:], int(np.argmax(codes != 0))
    causes = ", ".join(f"{n:,} {word}" for word, n in zip(words[1:], counts, strict=False) if n)
    message = (
        f"{counts.sum():,} of {len(codes):,} groups have no estimate ({causes}); see `status`. "
        f"The first is {keys.describe(first)}: {cause(first)}."
    )
    warnings.warn(message, FitWarning, stacklevel=4)
