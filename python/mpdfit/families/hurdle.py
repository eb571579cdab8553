"""A family with a probability of its own for zero."""

import copy
from collections.abc import Mapping
from typing import Any, Never, Self

from mpdfit import _core, priors
from mpdfit.families.base import BUILT_IN, Family
from mpdfit.families.continuous import Beta, Exponential, Gamma, LogLogistic, LogNormal, Weibull
from mpdfit.families.counts import Bernoulli, Geometric, NegativeBinomial, Poisson
from mpdfit.families.learning import LEARN
from mpdfit.families.scalar import ScalarFamily
from mpdfit.results.hurdle_prior import PARTS, HurdlePrior
from mpdfit.results.spec import PLAIN, Settings, Spec
from mpdfit.results.structured_prior import StructuredPrior

POSITIVE = (Beta, Exponential, Gamma, LogLogistic, LogNormal, Weibull)
COUNTS = (Geometric, NegativeBinomial, Poisson)


class Hurdle(Family):
    """Zero with the probability `p_zero`, and otherwise a family above zero.

    The two parts have independent priors. A family of counts is conditioned on a value above zero,
    so its parameters are not those of all the counts. There is no `exposure`, since `p_zero` would
    have to depend on it.

    Parameters
    ----------
    family
        A built-in family of positive numbers or of unbounded counts, with any prior of its own.
    prior
        `"learn"`, which the family may say instead; what another hurdle has learned; or the prior
        of `p_zero`, by default Jeffreys's.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Hurdle(mpd.Gamma()).fit([0, 12.5, 0, 3.1, 40.2, 7.7, 0])
    >>> fit.params["p_zero"], fit.ppf(0.4)
    (0.4375, np.float64(0.0))
    """

    _extras = ("censored", "event")
    _needs = "enough values above zero for its family"

    def __init__(self, family: Family, prior: priors.PriorLike = None) -> None:
        if not isinstance(family, POSITIVE + COUNTS):
            names = ", ".join(kind.__name__ for kind in POSITIVE + COUNTS)
            raise TypeError(
                f"a hurdle needs a family of values above zero ({names}), not {family!r}"
            )
        self._family: ScalarFamily = copy.copy(family)
        self._family.prior, self._family._above_zero = None, isinstance(family, COUNTS)
        self._declared, self._fixed = {"p_zero": "unit", **family._declared}, family._fixed
        self._parameters, self._domains = (
            ("p_zero", *family._parameters),
            ("unit", *family._domains),
        )
        self._discrete, self._support = family._discrete, f"0, or {family._support}"
        self._summarizes_censored = family._summarizes_censored
        if family.prior == LEARN and prior in (None, LEARN):
            prior = "learn"
        elif family.prior is not None:
            if LEARN in (prior, family.prior) or isinstance(prior, HurdlePrior):
                raise ValueError("a hurdle learns the priors of both its parts, or of neither")
            prior = {**self._by_part(prior), "positive": family.prior}
        super().__init__(prior)

    def project(self, *_: object, **__: object) -> Never:
        """Is refused: project the draws of the two parts on their own."""
        raise TypeError("Hurdle takes no draws: project those of its two parts on their own")

    @property
    def _kind(self) -> str:
        return self._family._kind if self._discrete else "a probability at zero and a density above"

    @staticmethod
    def _by_part(prior: Any) -> dict[str, Any]:
        if isinstance(prior, HurdlePrior):
            return dict(zip(PARTS, prior._parts, strict=True))
        if prior is None or prior == LEARN:
            return dict.fromkeys(PARTS, prior)
        return dict(prior) if isinstance(prior, Mapping) else {"p_zero": prior}

    def _check_prior(self, prior: Any) -> Any:
        each = self._by_part(prior)
        for name in each.keys() - PARTS:
            raise ValueError(f"the prior of {name!r} belongs in the hurdle's family")
        for part, name in zip((Bernoulli(), self._family), PARTS, strict=True):
            if not isinstance(own := each.get(name), priors.Default | None):
                part._check_prior(own)
            if isinstance(own, StructuredPrior) and not isinstance(prior, HurdlePrior):
                raise ValueError("a hurdle takes levels only in a prior that a hurdle has learned")
        return prior if isinstance(prior, HurdlePrior) else each

    def _parts(self) -> tuple[Spec, ...]:
        each, positive = self._by_part(self.prior), copy.copy(self._family)
        positive.prior = each.get("positive")
        return Bernoulli(each.get("p_zero")), positive

    def _build(self, settings: Settings = PLAIN) -> _core.Family:
        zero, positive = self._parts()
        return _core.Family.hurdle(zero._build(), positive._build(settings))

    def _check_summaries(self, settings: Settings) -> None:
        self._family._check_summaries(settings)

    def _shown_arguments(self) -> list[str]:
        return [repr(self._family)]

    def _adopt(self, other: Spec) -> Self:
        if isinstance(other, Hurdle):
            self._family._adopt(other._family)
        return super()._adopt(other)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"family": self._family._name, "known": dict(self._fixed)}

    @classmethod
    def _revived(cls, state: dict[str, Any]) -> Self:
        return cls(BUILT_IN[state["family"]]._revived(state))
