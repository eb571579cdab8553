from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from mpdfit import _core, priors
from mpdfit.families.base import Family
from mpdfit.families.learning import LEARN
from mpdfit.results.origin import PLAIN, Settings

CENSORING = ("censored", "upper")
KINDS = {
    "real": "any number",
    "angle": "an angle",
    "positive": "positive",
    "unit": "between 0 and 1",
}


class ScalarFamily(Family):
    """A built-in family with one or two parameters, which the core knows by its name."""

    _name: ClassVar[str]
    # A prior on both parameters together.
    _conjugate: ClassVar[tuple[type[priors.Prior], ...]] = ()

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("mpdfit."):
            cls._name = cls.__name__

    def _check_prior(self, prior: Any) -> Any:
        if isinstance(prior, priors.JointNormal) and prior.parameters != self._free_names():
            raise ValueError(
                f"this prior is on {prior.parameters}, and {self._name} has {self._free_names()}"
            )
        if isinstance(prior, (priors.JointNormal, *self._conjugate)):
            return prior
        each = self._by_parameter(prior)
        for name, own in each.items():
            check_scalar_prior(
                own, self._domains[self._parameters.index(name)], f"{name} in {self._name}"
            )
        return (each if isinstance(prior, Mapping) else prior) if each else None

    def _check_summaries(self, settings: Settings) -> None:
        if self._build(settings).summary_length() is None:
            cause = "has no sufficient statistics" + (
                " for censored data" if settings.censored else ""
            )
            raise TypeError(
                f"{self._name} {cause}, so it needs the rows: "
                "fit them in one call, or with mpdfit.dask"
            )

    def _build(self, settings: Settings | None = None) -> _core.Family:
        settings = settings or PLAIN
        prior: Any = []
        if isinstance(self.prior, self._conjugate):
            prior = self.prior._for_core()
        elif isinstance(self.prior, priors.JointNormal):
            prior = self.prior._joint()
        elif self.prior is not None and self.prior != LEARN:
            each = self._by_parameter(self.prior)
            prior = [each[name]._for_core() if name in each else None for name in self._parameters]
        keeps_rows = settings.intervals or (settings.censored and not self._summarizes_censored)
        return _core.Family.scalar(
            self._name, getattr(self, "df", 0.0), prior, keeps_rows, settings.horizons
        )


def check_scalar_prior(prior: Any, domain: str, subject: str) -> None:
    if (
        not isinstance(prior, priors.Prior)
        or domain not in prior._domains
        or any(map(np.ndim, prior._numbers()))
    ):
        suitable = [name for name in priors.__all__ if domain in getattr(priors, name)._domains]
        raise TypeError(
            f"the prior of {subject}, which is {KINDS[domain]}, "
            f"must be one of {suitable}, not {prior!r}"
        )


def each_entry(prior: Any, size: int, subject: str) -> list[priors.Prior]:
    """One prior for each entry of a vector, from one for all, or a list, or a vector Normal."""
    if isinstance(prior, priors.Normal):
        means, sds = (
            np.atleast_1d(values).tolist() for values in np.broadcast_arrays(prior.mean, prior.sd)
        )
        prior = [priors.Normal(mean, sd) for mean, sd in zip(means, sds, strict=True)]
    each = list(prior) if isinstance(prior, list | tuple) else [prior]
    if len(each) not in (1, size):
        raise ValueError(f"{subject} has {size} entries, but its prior has {len(each)}")
    return each * (size // len(each))
