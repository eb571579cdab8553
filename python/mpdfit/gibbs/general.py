"""Losses that have no linear predictor: a family's log loss, and the user's own."""

import copy
import math
import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpdfit import _core
from mpdfit._control import Control
from mpdfit._input.matrices import complete_rows, read_floats, read_vector, read_weights
from mpdfit._input.source import Source, is_frame, is_series
from mpdfit._types import Floats
from mpdfit.families.base import Family
from mpdfit.families.parameters import entry_priors
from mpdfit.families.user import CustomFamily
from mpdfit.gibbs.losses import BaseLoss, Layout

MAX_SIZE = 200
# The usual posterior only places and scales the default prior, so a rough one will do.
PILOT_TOL, PILOT_DRAWS = 1e-2, 500


@dataclass(frozen=True)
class LogLoss(BaseLoss):
    """Minus the log density of a family, such as `mpd.Gamma()`. θ is its `params` in order.

    It is fitted as `fit(x)`, or `fit(x, sizes)` with each row's exposure or trials. At rate 1 the
    posterior is the usual one; a chosen rate keeps intervals honest where the family is wrong.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import gibbs
    >>> post = gibbs.Model(gibbs.LogLoss(mpd.Poisson())).fit([30, 21, 25, 24], rate=1)
    >>> post.names, post.mean.round()
    (['rate'], array([25.]))
    """

    family: Family

    def __post_init__(self) -> None:
        if not isinstance(self.family, Family):
            raise TypeError(f"LogLoss takes a family such as mpd.Gamma(), not {self.family!r}")

    def _bind(
        self, data: tuple[Any, ...], weights: Any, prior: Any, intercept: bool, control: Control
    ) -> tuple[_core.Gibbs, Layout]:
        sized = [name for name in ("exposure", "trials") if name in self.family._extras]
        if not 1 <= len(data) <= 1 + len(sized):
            raise TypeError(f"{self!r} is fitted to {' and '.join(['x', *sized])}")
        if sized == ["trials"] and len(data) == 1:
            raise TypeError(f"{self!r} needs the trials: fit(x, trials)")
        extras = dict(zip(sized, data[1:], strict=False))
        family = copy.copy(self.family)
        family.prior = family.prior if prior is None else family._check_prior(prior)
        given = {} if family.prior is None else family._by_parameter(family.prior)
        if isinstance(family, CustomFamily):
            return _bind_custom(family, data[0], weights)
        usual = family.fit(data[0], weights=weights, tol=PILOT_TOL, **extras)
        family, draws = usual.family, usual.posterior.sample(PILOT_DRAWS, 0)
        x = read_floats(family._read(Source(None), data[0]), "x")
        sizes = read_vector(data[1] if extras else 1, "sizes", len(x))
        # The family has refused what it cannot take, and one with heavy tails takes a fill value.
        rows, missing = complete_rows(x.reshape(len(x), -1), sizes, weights, any_x=True)
        names, parts, each = [], [], list[Any]()
        for name, domain in zip(family._parameters, family._domains, strict=True):
            if name in given and domain in ("simplex", "covariance"):
                raise TypeError(f"under LogLoss, {name} takes only the default prior")
            if domain == "angle":  # Its draws are kept within half a turn of the estimate.
                draws[name] -= np.round((draws[name] - usual.params[name]) / math.tau) * math.tau
            names += family._entry_names(name)
            parts.append((domain, size := draws[name][0].size))
            each += entry_priors(given[name], size, name) if name in given else [None] * size
        table = np.hstack([part.reshape(len(part), -1) for part in draws.values()])
        core = _core.Gibbs.log_loss(family._build(), parts, rows, table, each)
        return core, Layout(names, float(usual.n), missing, family)


@dataclass(frozen=True)
class Loss(BaseLoss):
    """The user's own loss, which is fitted as `fit(*data)` under an explicit prior.

    Attributes
    ----------
    value
        `value(theta, *data)` maps m by `size` parameters to m by n losses, one for each row of
        data. +inf rules a parameter out. Lists, series and frames arrive as arrays. A row whose
        loss is NaN for a missing value is skipped and counted.
    gradient
        `gradient(theta, *data)` gives the m by n by `size` derivatives, or without weights their m
        by `size` sums. Without it, the posterior is always sampled by SMC.
    size
        The number of parameters.
    convex
        A promise that there is one mode, which saves the search for others and lets NUTS take the
        place of SMC.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> from mpdfit import gibbs
    >>> absolute = gibbs.Loss(lambda theta, y: abs(y - theta), size=1)
    >>> model = gibbs.Model(absolute, mpd.priors.Normal(0, 10))
    >>> model.fit([1, 2, 3, 4, 40], rate=5).mean.round()
    array([3.])
    """

    value: Callable[..., ArrayLike]
    gradient: Callable[..., ArrayLike] | None = None
    _: KW_ONLY
    size: int
    convex: bool = False

    def __post_init__(self) -> None:
        if not callable(self.value) or not (self.gradient is None or callable(self.gradient)):
            raise TypeError("value and gradient must be functions of theta and the data")
        if not 1 <= operator.index(self.size) <= MAX_SIZE:
            raise ValueError(f"size must be from 1 to {MAX_SIZE}, not {self.size}")

    def __repr__(self) -> str:
        return f"Loss({getattr(self.value, '__name__', 'value')}, size={self.size})"

    def _bind(
        self, data: tuple[Any, ...], weights: Any, prior: Any, intercept: bool, control: Control
    ) -> tuple[_core.Gibbs, Layout]:
        if prior is None:
            raise TypeError("Loss needs a proper prior, such as priors.Normal(0, 10)")
        each = entry_priors(prior, self.size, "theta")
        start = np.array(_core.likely_values(each))
        bound = _BoundLoss(self, tuple(map(_plain, data)), weights, start)
        gradient = None if self.gradient is None else bound.gradient
        counts = bound.weights[bound.used]
        core = _core.Gibbs.user(bound.value, gradient, self.convex, counts.tolist(), each)
        names = [f"theta[{j}]" for j in range(self.size)]
        return core, Layout(names, float(counts.sum()), bound.missing)


def _bind_custom(family: CustomFamily, x: Any, weights: Any) -> tuple[_core.Gibbs, Layout]:
    """The user's log density takes a whole batch of parameters in one call, as a `Loss` does."""
    x = read_vector(x, "x", None)
    (_, x, counts), missing = complete_rows(x[:, None], x, weights, any_x=True, any_y=True)

    def value(theta: Floats) -> Floats:
        return -family._log_densities(theta, x).reshape(len(theta), -1)

    names, each = list(family._parameters), list(family.prior.values())
    core, layout = Loss(value, size=len(names))._bind((), counts, each, False, (1, None))
    return core, Layout(names, layout.n, missing, family)


def _plain(data: Any) -> Any:
    """An array is copied, since `iterate` reads it long after the call."""
    if type(data) is dict:
        return {name: copy.copy(part) for name, part in data.items()}
    wrapped = data if isinstance(data, str) else Source(None).column(data, "data")
    if isinstance(wrapped, list | np.ma.MaskedArray) or is_frame(wrapped) or is_series(wrapped):
        try:
            return read_floats(data, "the data").copy()
        except TypeError:  # Labels and dates are for the user's function to read.
            return np.array(wrapped)
    return data.copy() if isinstance(data, np.ndarray) else data


class _BoundLoss:
    """Checks what the user's functions return, and leaves out missing rows and weights of 0."""

    def __init__(self, loss: Loss, data: tuple[Any, ...], weights: Any, start: Floats) -> None:
        self.loss, self.data = loss, data
        # An unusual number of points, so that a transposed or summed result is noticed.
        count = loss.size + 6
        losses = np.asarray(loss.value(np.tile(start, (count, 1)), *data), np.float64)
        if losses.ndim != 2 or len(losses) != count:
            raise ValueError(
                f"value must map {count} rows of theta to the shape ({count}, n), "
                f"not {losses.shape}"
            )
        rows = losses.shape[1]
        given = read_weights(weights, rows)
        counts = np.ones(rows) if given is None else given
        missing = np.isnan(counts)
        for part in (part for part in data if isinstance(part, np.ndarray)):
            if part.dtype.kind == "f" and part.shape[:1] == (rows,):
                missing |= np.isnan(losses[0]) & np.isnan(part).any(tuple(range(1, part.ndim)))
        self.weights, self.missing = np.where(missing, 0, counts), int(missing.sum())
        self.weighted = given is not None or self.missing > 0
        self.used = slice(None) if self.weights.all() else self.weights > 0

    def value(self, theta: Floats) -> Floats:
        losses = read_floats(self.loss.value(theta, *self.data), "the loss")
        if losses.shape != (expected := (len(theta), len(self.weights))):
            raise ValueError(f"value must return the shape {expected}, not {losses.shape}")
        return np.ascontiguousarray(losses[:, self.used])

    def gradient(self, theta: Floats) -> Floats:
        assert self.loss.gradient is not None
        slopes = read_floats(self.loss.gradient(theta, *self.data), "the gradient")
        if slopes.shape == (expected := (len(theta), len(self.weights), self.loss.size)):
            return np.ascontiguousarray(self.weights[self.used] @ slopes[:, self.used])
        if slopes.shape == theta.shape and not self.weighted:
            return slopes
        raise ValueError(
            f"gradient must return the shape {expected}, or without weights and missing rows "
            f"{theta.shape}, not {slopes.shape}"
        )
