"""Which families have probabilities, and which a density."""

from mpdfit.families.base import Family
from mpdfit.families.categorical import Categorical
from mpdfit.families.counts import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from mpdfit.families.user import CustomFamily, ExponentialFamily

DISCRETE = (Bernoulli, Binomial, Categorical, Geometric, NegativeBinomial, Poisson)


def is_discrete(family: Family) -> bool | None:
    """None where the family does not say."""
    if isinstance(family, ExponentialFamily):
        return not family._is_interval
    return None if isinstance(family, CustomFamily) else isinstance(family, DISCRETE)
