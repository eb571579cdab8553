"""Which priors suit a parameter, and how they spread over the entries of a vector."""

from typing import Any

import numpy as np

from mpdfit import priors

_ABOVE_ZERO = (priors.Gamma, priors.HalfNormal, priors.LogNormal, priors.Normal)
# For each domain of one number: what it is in words, and the priors that suit it.
SUITABLE: dict[str, tuple[str, tuple[type[priors.Prior], ...]]] = {
    "real": ("any number", (priors.Normal,)),
    "angle": ("an angle", (priors.Normal, priors.VonMises)),
    "positive": ("positive", (*_ABOVE_ZERO, priors.InverseGamma)),
    "unit": ("between 0 and 1", (*_ABOVE_ZERO, priors.Beta)),
}
SCALAR_PRIORS = (*_ABOVE_ZERO, priors.Beta, priors.InverseGamma, priors.Uniform, priors.VonMises)


def check_scalar_prior(prior: Any, subject: str, domain: str | None = None) -> None:
    """Without a domain, the prior itself sets the parameter's range."""
    words, kinds = SUITABLE[domain] if domain else ("", SCALAR_PRIORS)
    if isinstance(prior, kinds) and not any(isinstance(own, tuple) for own in prior._numbers()):
        return
    needs = f", which is {words}, must be one of {sorted(kind.__name__ for kind in kinds)}"
    needs = needs if domain else " must be a distribution of one number"
    raise TypeError(f"the prior of {subject}{needs}, not {prior!r}")


def entry_priors(prior: Any, size: int, subject: str, domain: str | None = None) -> list[Any]:
    """For the core, a prior for each entry, from one for all, or a list, or a vector Normal."""
    if isinstance(prior, priors.Normal):
        prior = [priors.Normal(mean, sd) for mean, sd in np.broadcast(prior.mean, prior.sd)]
    each = list(prior) if isinstance(prior, list | tuple) else [prior]
    if len(each) not in (1, size):
        raise ValueError(f"{subject} has {size} entries, but its prior has {len(each)}")
    for own in each:
        check_scalar_prior(own, subject, domain)
    return [own._for_core() for own in each] * (size // len(each))


def read_normal_prior(prior: priors.Normal, size: int) -> tuple[list[float], list[float]]:
    """The means and the sds of a linear predictor's coefficients."""
    for values in (prior.mean, prior.sd):
        if np.shape(values) not in ((), (size,)):
            raise ValueError(
                f"the model has {size} parameters, counting any intercept, "
                f"but the prior has the shape {np.shape(values)}"
            )
    return np.broadcast_to(prior.mean, size).tolist(), np.broadcast_to(prior.sd, size).tolist()
