"""A fit as a plot."""

import math
from typing import Any, cast

import numpy as np

from mpdfit._extras import import_extra
from mpdfit._input.rows import read_column
from mpdfit._input.source import Source
from mpdfit._types import Figure
from mpdfit.results.estimates import Estimates
from mpdfit.results.failures import explain
from mpdfit.results.scoring import score
from mpdfit.results.survival import Intervals, draw_intervals, kaplan_meier, read_intervals

# A curve has so many points, and a discrete one gets markers if it has no more than the second.
POINTS, MARKED_POINTS = 300, 40
# The probability that a plot leaves out on each side.
TAIL = 0.002
LONGEST_LABEL = 28
PAPER_LEVELS = np.array([1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.99])
# The dashes and the marker of each curve.
STYLES = [("-", "o"), ("--", "x"), (":", "+")]

# By label, a fit and which of its distributions is drawn.
type Curves = dict[str, tuple[Estimates, str]]


def plot(fit: Estimates, x: Any, kind: Any, at: Any, ax: Any, extras: dict[str, Any]) -> Figure:
    if kind not in (None, "density", "survival", "probability"):
        raise ValueError(f'kind must be "density", "survival" or "probability", not {kind!r}')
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
    sizes: dict[str, Any] = {
        name: extras.pop(name) for name in ("exposure", "trials") if name in extras
    }
    at, is_angle = np.ravel(read_column(Source(None), at, "at")), "angle" in fit.family._domains
    rows = read_intervals(fit, x, extras) if fit.family._has_tails else None
    is_partial = _is_partial(fit, rows)
    if kind == "density" or (kind is None and (is_angle or not is_partial)):
        _draw_densities(ax, fit, curves, None if is_partial else x, sizes)
        heights = np.exp(score(fit, "estimate", "logpdf", at, **sizes)) if len(at) else at
        if rows is not None and is_partial:
            turns = _turns(fit, (rows.low + rows.high) / 2) if is_angle else 0
            draw_intervals(ax, rows._replace(low=rows.low - turns, high=rows.high - turns))
    else:
        heights = _draw_tails(ax, fit, curves, rows, at, kind == "probability", sizes)
    _mark_horizon(ax, np.inf if fit._origin.bare else fit.horizon, at, heights)
    ax.set(title=type(fit.family).__name__)
    ax.legend()
    return cast(Figure, ax.figure)


def _is_partial(fit: Estimates, rows: Intervals | None) -> bool:
    """A density beside censored rows would suggest that they are values."""
    if rows is not None:
        return bool(((rows.low < rows.high) | np.isfinite(rows.entry)).any())
    origin = fit._origin
    if not origin.settings.any_censoring:
        return False
    return origin.bare or bool(fit._summaries.uncensored(origin.build())[0] != fit.n)


def _draw_tails(
    ax: Any,
    fit: Estimates,
    curves: Curves,
    rows: Intervals | None,
    at: Any,
    on_paper: bool,
    sizes: Any,
) -> Any:
    """Survival curves or a probability plot. It returns the estimate's heights at the values."""
    family = fit.family
    if "angle" in family._domains or not family._has_tails:
        raise TypeError(f"{type(family).__name__} has no tails to plot")
    if on_paper and (family._discrete or family._parts()):
        raise TypeError(
            f"a probability plot needs a density, and {family._name} has {family._kind}"
        )
    support = score(fit, "estimate", "ppf", [0, 1], **sizes)
    on_logs = on_paper and support[0] == 0
    # The estimate serves the recorded values, and heavy censoring leaves its bulk far beyond.
    bulk = _points(fit, sizes)[0]
    ends = np.r_[bulk if rows is None else np.r_[rows.low, rows.high], at]
    ends = ends[np.isfinite(ends) & (ends > 0 if on_logs else True)]
    forward, back = (np.log, np.exp) if on_logs else (np.asarray, np.asarray)
    low, high = forward([ends.min(), ends.max()])
    margin = 0 if rows is None else (high - low or np.ptp(forward(bulk))) / 4
    points = back(np.linspace(low - margin, high + margin, POINTS)).clip(*support)

    def height(survival: Any) -> Any:
        if not on_paper:
            return survival
        inside = np.where((survival > 0) & (survival < 1), 1 - survival, np.nan)
        return forward(score(fit, "estimate", "ppf", inside))

    for (label, curve), (dashes, _) in zip(curves.items(), STYLES, strict=False):
        ax.plot(points, height(score(*curve, "sf", points, **sizes)), dashes, label=label)
    if rows is not None and (steps := kaplan_meier(rows)) is not None:
        times, survival = steps
        if np.isfinite(first := rows.entry.min()):
            survival = survival * score(fit, "estimate", "sf", first, **sizes)
        if on_paper:
            # Each failure stands at the middle of its step.
            falls, middles = np.diff(survival) < 0, (survival[1:] + survival[:-1]) / 2
            ax.plot(times[1:][falls], height(middles[falls]), "k.", label="Kaplan-Meier")
        else:
            ax.step(times, survival, "k", where="post", lw=1, label="Kaplan-Meier")
    if on_paper:
        limits, ticks = ax.get_ylim(), height(1 - PAPER_LEVELS)
        ax.set_yticks(ticks, [f"{100 * level:g}%" for level in PAPER_LEVELS])
        ax.set(ylim=limits, xscale="log" if on_logs else "linear")
    if rows is not None:
        draw_intervals(ax, rows)
    ax.set(ylabel="share below" if on_paper else "survival")
    return height(score(fit, "estimate", "sf", at, **sizes))


def _mark_horizon(ax: Any, horizon: Any, at: Any, heights: Any) -> None:
    for label, chosen, face in ("asked", at <= horizon, "C3"), ("extrapolated", at > horizon, "w"):
        if chosen.any():
            ax.plot(at[chosen], heights[chosen], "o", color="C3", mfc=face, label=label)
    if horizon < (limits := ax.get_xlim())[1]:
        ax.axvspan(horizon, limits[1], color="k", alpha=0.07, lw=0, label="beyond the horizon")
        ax.set_xlim(limits)


def _turns(fit: Estimates, angles: Any) -> Any:
    """What takes each angle to its like around the estimate's direction."""
    return np.round((angles - fit.params["mu"]) / math.tau) * math.tau


def _draw_densities(
    ax: Any, fit: Estimates, curves: Curves, x: Any, extras: dict[str, Any]
) -> None:
    points, discrete = _points(fit, extras)
    if fit.family._parts() and not discrete:
        points = points[points > 0]
        ax.axvline(0, color="C7", lw=3, label=f"zero: {fit.params['p_zero']:.0%}")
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
