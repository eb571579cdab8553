"""The rows of a censored sample, as a survival plot shows them."""

from typing import Any, NamedTuple

import numpy as np

from mpdfit._input.rows import ENDS, read_extras
from mpdfit._input.source import Source
from mpdfit._types import Floats
from mpdfit.results.estimates import Estimates
from mpdfit.results.scoring import score

# The height of the rows' marks, as a share of the axes.
FOOT = 0.04


class Intervals(NamedTuple):
    """Rows by their ends, which are equal in an exact row and infinite where it is open."""

    low: Floats
    weights: Floats
    high: Floats
    entry: Floats


def read_intervals(fit: Estimates, x: Any, given: dict[str, Any]) -> Intervals | None:
    """The rows that the caller describes, or else the fit's own, if it holds them."""
    own = fit._summaries.rows(fit._origin.build())
    is_described = not given.keys().isdisjoint({*ENDS, "entry"})
    if x is not None and (is_described or not fit._origin.settings.any_censoring):
        low, extras = fit.family._read(Source(None), x), read_extras(Source(None), given)
        censored = 1.0 - extras["event"] if "event" in extras else extras.get("censored", 0)
        high = extras.get("upper", np.where(censored, np.inf, low))
        low = np.where(np.isnan(low) & np.isfinite(high), -np.inf, low)
        ends = low, extras.get("weights", 1), np.fmax(high, low), extras.get("entry", -np.inf)
        table = np.array(np.broadcast_arrays(*ends), float)
        table = table[:, ~np.isnan(table).any(axis=0) & (table[2] >= table[3])]
    elif own is not None:
        table = own.reshape(-1, 4).T.copy()
    else:
        return None
    if fit.family._discrete:
        # At least x is more than x less a half.
        table[0, np.isinf(table[2])] -= 0.5
    if "angle" not in fit.family._domains:
        (bottom, top), (low, _, high, _) = score(fit, "estimate", "ppf", [0, 1]), table
        low[(low <= bottom) & (low < high)], high[high >= top] = -np.inf, np.inf
    return Intervals(*table)


def draw_intervals(ax: Any, rows: Intervals) -> None:
    """Marks each row along the foot of the plot, in the way in which it was seen."""
    low, _, high, entry = rows
    above, below = np.isinf(high), np.isinf(low)
    between, foot = (low < high) & ~above & ~below, {"transform": ax.get_xaxis_transform()}
    for label, marker, places, height in [
        ("data", "|", low[low == high], FOOT),
        ("censored above", "$→$", low[above], FOOT),
        ("censored below", "$←$", high[below], FOOT),
        ("entries", "|", entry[np.isfinite(entry)], 1 - FOOT / 2),
    ]:
        if len(places):
            style = {"color": "C7" if label == "entries" else "k", "alpha": 0.6}
            style["markersize"] = 14 if label == "data" else 9
            heights = np.full(len(places), height)
            ax.plot(places, heights, ls="", marker=marker, label=label, **style, **foot)
    if between.any():
        ends = np.full(between.sum(), FOOT), low[between], high[between]
        ax.hlines(*ends, "k", lw=4, alpha=0.2, label="intervals", **foot)


def kaplan_meier(rows: Intervals) -> tuple[Floats, Floats] | None:
    """The corners of the product-limit curve, unless some row is not exact or censored above.

    With late entry it is the survival of those that reach the first entry. SciPy's takes neither
    entries nor weights.
    """
    is_exact = rows.low == rows.high
    if not (len(is_exact) and (is_exact | (np.isfinite(rows.low) & np.isinf(rows.high))).all()):
        return None
    times, places = np.unique(rows.low, return_inverse=True)
    # A row is at risk from the first time after its entry, and at its own.
    starts = np.minimum(np.searchsorted(times, rows.entry, "right"), places)
    leaving = np.bincount(places + 1, rows.weights)[:-1]
    at_risk = np.cumsum(np.bincount(starts, rows.weights, len(times)) - leaving)
    failures = np.bincount(places, rows.weights * is_exact)
    return np.r_[times[:1], times], np.r_[1, np.cumprod((1 - failures / at_risk).clip(0))]
