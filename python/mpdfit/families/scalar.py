import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from mpdfit import _core, priors
from mpdfit.families.base import Family
from mpdfit.families.learning import LEARN
from mpdfit.results.spec import PLAIN, Settings, Spec

CENSORING = ("censored", "upper")
KINDS = {
    "real": "any number",
    "angle": "an angle",
    "positive": "positive",
    "unit": "between 0 and 1",
}


class ScalarFamily(Family):
    """A built-in family with one or two parameters, which the core knows by its name.

    Of two parameters, one may be given by name as known. The prior is then that of the other.
    """

    # A prior on both parameters together.
    _conjugate: tuple[type[priors.Prior], ...] = ()
    # The parameter whose uncertainty makes trimming necessary.
    _trimmed_for: ClassVar[str | None] = None
    _known: Mapping[str, float] = {}

    def __init__(self, prior: Any = None, **known: float) -> None:
        self._fix(known)
        super().__init__(prior)

    def __repr__(self) -> str:
        given = self._constants() | ({} if self.prior is None else {"prior": self.prior})
        shown = (
            f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in given.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def _constants(self) -> dict[str, Any]:
        return dict(self._known)

    def _fix(self, known: Mapping[str, float]) -> None:
        """Leaves the known parameters out of those that everything else sees."""
        if not (known or self._known):
            return
        kind = type(self)
        domains = dict(zip(kind._parameters, kind._domains, strict=True))
        for name, value in known.items():
            if name not in domains:
                raise TypeError(f"{self._name} has the parameters {kind._parameters}, not {name!r}")
            lowest, needs = (
                (0, "positive") if domains[name] == "positive" else (-math.inf, "finite")
            )
            if not (isinstance(value, numbers.Real) and lowest < float(value) < math.inf):
                hint = "; a prior goes in prior=" * isinstance(value, priors.Prior)
                raise ValueError(f"a known {name} must be one {needs} number, not {value!r}{hint}")
        if len(known) == len(domains):
            raise ValueError(f"with all its parameters known, {self._name} has none to estimate")
        self._known = {name: float(value) for name, value in known.items()}
        self._parameters = tuple(name for name in domains if name not in known)
        self._domains = tuple(domains[name] for name in self._parameters)
        self._conjugate = () if known else kind._conjugate
        self._needs = "more uncensored values" if known else kind._needs

    @property
    def _trimmed(self) -> bool:  # type: ignore[override]
        return self._trimmed_for in self._parameters

    def _with_known(self, params: dict[str, Any], shaped: Callable[[float], Any]) -> dict[str, Any]:
        if not self._known:
            return params
        params = params | {name: shaped(value) for name, value in self._known.items()}
        return {name: params[name] for name in type(self)._parameters}

    def _state(self) -> dict[str, Any]:
        return super()._state() | ({"known": dict(self._known)} if self._known else {})

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._fix(state.get("known", {}))

    def _adopt(self, other: Spec) -> Self:
        """A summary serves any known value, as it does any prior."""
        family = super()._adopt(other)
        family._fix(self._known)
        return family

    def _check_prior(self, prior: Any) -> Any:
        for name in self._known.keys() & (prior if isinstance(prior, Mapping) else ()):
            raise ValueError(f"{name} is known, so it takes no prior")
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
        known = None
        for name, value in self._known.items():
            known = type(self)._parameters.index(name), value
        return _core.Family.scalar(
            self._name, getattr(self, "df", 0.0), known, prior, keeps_rows, settings.horizons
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
