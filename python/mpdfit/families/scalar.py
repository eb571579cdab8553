"""What the built-in families of one or two parameters share."""

import functools
import math
import numbers
from collections.abc import Mapping
from typing import Any

from mpdfit import _core, priors
from mpdfit.families.base import Family
from mpdfit.families.learning import LEARN
from mpdfit.families.parameters import check_scalar_prior
from mpdfit.results.spec import PLAIN, Settings

# Supports, as messages name them.
REALS, POSITIVE_REALS = "finite numbers", "finite numbers above 0"


class ScalarFamily(Family):
    """A family that the core knows by the name of its class.

    A subclass gives `_declared`, `_support`, a docstring and `_twin`. The other facts are by
    default those of a continuous family with two parameters.
    """

    _needs = "at least 3 uncensored values"
    _extras: tuple[str, ...] = ("censored", "event", "upper", "entry")
    # A prior on both parameters together.
    _conjugate: tuple[type[priors.Prior], ...] = ()
    # Whether it is of counts behind a hurdle.
    _above_zero = False

    def __init__(self, prior: priors.PriorLike = None, **known: float) -> None:
        if known:
            self._fix(known)
        super().__init__(prior)

    def _fix(self, known: Mapping[str, float]) -> None:
        """Leaves the known parameters out of those that are estimated."""
        for name, value in known.items():
            if name not in self._declared:
                raise TypeError(f"{self._name} has the parameters {self._parameters}, not {name!r}")
            needs = "positive" if self._declared[name] == "positive" else "finite"
            lowest = 0 if needs == "positive" else -math.inf
            if not (isinstance(value, numbers.Real) and lowest < float(value) < math.inf):
                hint = "; a prior goes in prior=" * isinstance(value, priors.Prior)
                raise ValueError(f"a known {name} must be one {needs} number, not {value!r}{hint}")
        if not (free := [pair for pair in self._declared.items() if pair[0] not in known]):
            raise ValueError(f"with all its parameters known, {self._name} has none to estimate")
        self._fixed = {name: float(value) for name, value in known.items()}
        self._parameters, self._domains = zip(*free, strict=True)
        self._conjugate, self._needs = (), "more uncensored values"

    def _state(self) -> dict[str, Any]:
        # `load` passes these to the constructor, since a summary serves any known value.
        return super()._state() | ({"known": dict(self._fixed)} if self._fixed else {})

    def _check_prior(self, prior: Any) -> Any:
        if isinstance(prior, priors.JointNormal):
            if prior.parameters != (own := self._linked_names()):
                raise ValueError(f"this prior is on {prior.parameters}, and {self._name} has {own}")
        elif not isinstance(prior, self._conjugate):
            each = self._by_parameter(prior)
            for name, one in each.items():
                check_scalar_prior(one, f"{name} in {self._name}", self._declared[name])
            return (each if isinstance(prior, Mapping) else prior) if each else None
        return prior

    def _check_summaries(self, settings: Settings) -> None:
        if self._build(settings).summary_length() is None:
            raise TypeError(
                f"{self._name} has no sufficient statistics"
                f"{' for censored data' * settings.censored}, so it needs the rows: "
                "fit them in one call, or with mpdfit.dask"
            )

    def _build(self, settings: Settings = PLAIN) -> _core.Family:
        known, df, row_weight = None, getattr(self, "df", 0.0), 1.0
        if self.prior is None and settings is PLAIN and not (self._fixed or df or self._above_zero):
            return _plain_family(self._name)
        if self.prior is None or self.prior == LEARN:
            prior: Any = []
        elif isinstance(self.prior, self._conjugate):
            prior = self.prior._for_core()
        elif isinstance(self.prior, priors.JointNormal):
            prior, row_weight = self.prior._joint(), self.prior.row_weight
        else:
            each = self._by_parameter(self.prior)
            prior = [each[name]._for_core() if name in each else None for name in self._parameters]
        if self._discrete and settings.horizons != PLAIN.horizons:
            raise ValueError("counts take no horizon: their estimate serves all values")
        keeps_rows = settings.intervals or settings.late_entry
        keeps_rows |= settings.censored and not self._summarizes_censored
        rows = keeps_rows, settings.late_entry, self._above_zero
        for name in self._fixed:
            known = list(self._declared).index(name), self._fixed[name]
        return _core.Family.scalar(
            self._name, df, known, (prior, row_weight), rows, settings.horizons
        )


@functools.cache
def _plain_family(name: str) -> _core.Family:
    """With every default. It holds no state, and making it anew is a tenth of a small fit."""
    return _core.Family.scalar(name, 0.0, None, ([], 1.0), (False, False, False), PLAIN.horizons)
