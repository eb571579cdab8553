"""A fit as a plot."""

import math
from typing import Any, cast

import numpy as np

from mpdfit._extras import import_extra
from mpdfit._input.source import Source
from mpdfit._types import Figure
from mpdfit.results.estimates import Estimates
from mpdfit.results.failures import explain
from mpdfit.results.scoring import score
from mpdfit.results.survival import draw_intervals, read_intervals

# A curve has so many points, and a discrete one gets markers if it has no more than the second.
POINTS, MARKED_POINTS = 300, 40
# The probability that a plot leaves out on each side.
TAIL = 0.002
LONGEST_LABEL = 28
# The dashes and the marker of each curve.
STYLES = [("-", "o"), ("--", "x"), (":", "+")]

# By label, a fit and which of its distributions is drawn.
type Curves = dict[str, tuple[Estimates, str]]


def plot(fit: Estimates, x: Any, ax: Any, extras: dict[str, Any]) -> Figure:
    if fit._batch:
        raise ValueError("a plot shows one group: use fit[key].plot()")
    if fit.family._vector:
        raise TypeError(f"a plot shows one number, and {type(fit.family).__name__} has vectors")
    if not fit.ok:
        raise ValueError(f"there is no estimate to plot: {explain(fit)}")
    curves: Curves = {fit.method.upper(): (fit, "estimate")}
    if not fit._origin.bare:
        curves["predictive"] = fit, "predictive"
    if not (fit._origin.bare or fit._origin.draws or fit.method == "mle"):
        core = (origin := fit._origin._replace(method="mle")).fit(fit._summaries)
        if core.all_ok():
            curves["MLE"] = type(fit)(core, origin, None), "estimate"

    if ax is None:
        _, ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
    if fit._origin.settings.any_censoring or extras.keys() & {"censored", "upper"}:
        _draw_censored(ax, fit, curves, x, extras)
    else:
        _draw_densities(ax, fit, curves, x, extras)
    ax.set(title=type(fit.family).__name__)
    ax.legend()
    return cast(Figure, ax.figure)


def _draw_censored(ax: Any, fit: Estimates, curves: Curves, x: Any, given: dict[str, Any]) -> None:
    """Survival curves, since a density beside censored rows would suggest that they are values."""
    rows = read_intervals(fit, x, given)
    if rows is None:
        has_none = not fit._origin.bare and fit._summaries.uncensored(fit._origin.build()) == fit.n
    else:
        has_none = (rows.low == rows.high).all()
    if has_none:
        return _draw_densities(ax, fit, curves, x, {})
    if "angle" in fit.family._domains:
        _draw_densities(ax, fit, curves, None, {})
        if rows is not None:
            turns = _turns(fit, (rows.low + rows.high) / 2)
            draw_intervals(ax, rows._replace(low=rows.low - turns, high=rows.high - turns), False)
        return None
    points, _ = _points(fit, {})
    if rows is not None:
        # The estimate serves the recorded values, and heavy censoring leaves its bulk far beyond.
        ends = np.r_[rows.low, rows.high]
        low, high = (end(ends[np.isfinite(ends)]) for end in (np.min, np.max))
        margin = (high - low or np.ptp(points)) / 4
        low, high = np.clip([low - margin, high + margin], *score(fit, "estimate", "ppf", [0, 1]))
        points = np.linspace(low, high, POINTS)
    for (label, curve), (dashes, _) in zip(curves.items(), STYLES, strict=False):
        ax.plot(points, score(*curve, "sf", points), dashes, label=label)
    if rows is not None:
        draw_intervals(ax, rows, True)
    ax.set(ylabel="survival")
    return None


def _turns(fit: Estimates, angles: Any) -> Any:
    """What takes each angle to its like around the estimate's direction."""
    return np.round((angles - fit.params["mu"]) / math.tau) * math.tau


def _draw_densities(
    ax: Any, fit: Estimates, curves: Curves, x: Any, extras: dict[str, Any]
) -> None:
    points, discrete = _points(fit, extras)
    labelled = "simplex" in fit.family._domains
    marked = labelled or (discrete and len(points) <= MARKED_POINTS)
    places = np.arange(len(points)) if labelled else points
    heights = np.exp([score(*curve, "logpdf", points, **extras) for curve in curves.values()])
    for label, own, (dashes, marker) in zip(curves, heights, STYLES, strict=False):
        ax.plot(places, own, marker * marked + dashes * (not labelled), label=label)
    # A pole at an end would flatten all the rest.
    bulk = heights if marked else heights[:, 3:-3]
    if top := 1.1 * bulk.max(where=np.isfinite(bulk), initial=0):
        ax.set_ylim(-0.04 * top, top)
    if x is not None:
        seen = fit.family._read(Source(None), x)
        if "angle" in fit.family._domains:
            seen = seen - _turns(fit, seen)
        ax.plot(seen, np.zeros(len(seen)), "k|", markersize=14, alpha=0.6, label="data")
    if labelled:
        ax.set_xticks(places, [shorten(label) for label in points], parse_math=False, usetex=False)
    elif marked and len(points) <= 10:
        ax.set_xticks(points)
    ax.set(ylabel="probability" if discrete else "density")


def shorten(label: Any) -> str:
    """A user's name, cut to a length that leaves room for the plot."""
    text = str(label)
    return text if len(text) <= LONGEST_LABEL else text[: LONGEST_LABEL - 1] + "…"


def _points(fit: Estimates, extras: dict[str, Any]) -> tuple[Any, bool]:
    """Where to draw the curves, and whether their heights are probabilities."""
    if "simplex" in fit.family._domains:
        return fit.family._components, True
    quantiles = score(fit, "estimate", "ppf", np.linspace(TAIL, 1 - TAIL, POINTS), **extras)
    distinct, whole = np.unique(quantiles), bool((quantiles % 1 == 0).all())
    discrete = whole if (known := fit.family._discrete) is None else known
    if discrete and len(distinct) == 1 and whole:
        return np.unique([distinct[0], abs(distinct[0] - 1)]), True
    if discrete and (len(distinct) <= MARKED_POINTS or not whole):
        return distinct, True
    # A heavy tail is cut short, or the bulk would be one thin spike.
    low, high = quantiles[POINTS // 4], quantiles[-POINTS // 4]
    ends = np.clip([low - 4 * (high - low), high + 4 * (high - low)], quantiles[0], quantiles[-1])
    points = np.linspace(ends[0], ends[1], POINTS)
    return points.round() if discrete else points, discrete
