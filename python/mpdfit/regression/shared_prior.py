"""The prior that pooled regressions share, on its way out of the core and back in."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mpdfit import _core, priors
from mpdfit._input.matrices import name_coefficients

if TYPE_CHECKING:
    from mpdfit._core._models import _SharedPrior, _Variation

# Far from the rows, an intercept and a slope have a correlation that rounds to ±1. So the intercept
# is then taken at a row of X near them, whose values follow this in its name.
MOVED = "intercept at "
# All groups have the same dispersion. Its posterior ends their prior, to serve new data too.
DISPERSION = "log dispersion"


def name_parameters(names: list[Any] | None, count: int, intercept: bool, noise: bool) -> list[str]:
    slopes = [f"coef[{name}]" for name in name_coefficients(names, count, False)]
    return ["intercept"] * intercept + slopes + ["log sd"] * noise


def learned_prior(pool: _core.Pool, parameters: list[str]) -> priors.JointNormal:
    mean, sd, correlation, origin = pool.prior()
    first = MOVED + ", ".join(map(repr, origin[1:])) if any(origin) else parameters[0]
    if (variation := pool.variation()) is None:
        return priors.JointNormal((first, *parameters[1:]), mean, sd, correlation)
    (centre, width, row_weight), wider = variation, np.eye(len(mean) + 1)
    wider[:-1, :-1], names = correlation, (first, *parameters[1:], DISPERSION)
    return priors.JointNormal(names, [*mean, centre], [*sd, width], wider, row_weight)


def read_variation(prior: priors.JointNormal) -> _Variation:
    if prior.parameters[-1] != DISPERSION:
        return None
    return float(np.ravel(prior.mean)[-1]), float(np.ravel(prior.sd)[-1]), float(prior.row_weight)


def read_prior(prior: priors.JointNormal, parameters: list[str]) -> _SharedPrior:
    given, origin = list(prior.parameters), [0.0] * sum(name != "log sd" for name in parameters)
    if variation := read_variation(prior):
        given.pop()
        if np.asarray(prior.correlation)[-1, :-1].any():
            raise ValueError("all groups share the dispersion, so its correlations must be 0")
    if given and given[0].startswith(MOVED):
        given[0], origin[1:] = "intercept", map(float, given[0].removeprefix(MOVED).split(","))
    # Where either side's columns have no names, they are matched by place.
    slopes = sum(name.startswith("coef[") for name in parameters)
    unnamed = name_parameters(None, slopes, "intercept" in parameters, "log sd" in parameters)
    by_place = unnamed in (given, parameters) and _kinds(given) == _kinds(parameters)
    if given != parameters and not by_place:
        raise ValueError(
            f"the prior is on {tuple(given)}, but the model has {tuple(parameters)}: "
            "give the columns that it was learned from, in their order, and the same kind of model"
        )
    if prior.row_weight != 1 and not variation:
        raise ValueError(f"a regression's prior has no row weight, but this has {prior.row_weight}")
    size = len(given)
    mean, sd = (np.ravel(own)[:size].tolist() for own in (prior.mean, prior.sd))
    correlation = np.asarray(prior.correlation)[:size, :size].ravel().tolist()
    return (mean, sd, correlation), origin, variation


def _kinds(parameters: list[str]) -> list[str]:
    return [name.partition("[")[0] for name in parameters]
