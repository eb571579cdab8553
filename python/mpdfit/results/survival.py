"""The rows of a censored sample, as a survival plot shows them."""

from typing import Any, NamedTuple

import numpy as np

from mpdfit._input.rows import read_extras
from mpdfit._input.source import Source
from mpdfit._types import Floats
from mpdfit.results.estimates import Estimates
from mpdfit.results.scoring import score


class Intervals(NamedTuple):
    """Rows by their ends, which are equal in an exact row and infinite where it is open."""

    low: Floats
    weights: Floats
    high: Floats


def read_intervals(fit: Estimates, x: Any, given: dict[str, Any]) -> Intervals | None:
    """The rows that the caller describes, or else the fit's own, if it holds them."""
    if x is not None and given.keys() & {"censored", "upper"}:
        low, extras = fit.family._read(Source(None), x), read_extras(Source(None), given)
        high = extras.get("upper", np.where(extras.get("censored", 0), np.inf, low))
        low = np.where(np.isnan(low) & np.isfinite(high), -np.inf, low)
        rows = np.broadcast_arrays(low, extras.get("weights", 1), np.fmax(high, low))
        table = np.array(rows, float)
        table = table[:, ~np.isnan(table).any(axis=0)]
    elif (own := fit._summaries.rows(fit._origin.build())) is not None:
        table = own.reshape(-1, 4).T[:3].copy()
    else:
        return None
    if "angle" not in fit.family._domains:
        (bottom, top), (low, _, high) = score(fit, "estimate", "ppf", [0, 1]), table
        low[(low <= bottom) & (low < high)], high[high >= top] = -np.inf, np.inf
    return Intervals(*table)


def draw_intervals(ax: Any, rows: Intervals, with_steps: bool) -> None:
    """Marks each row along the foot of the plot, in the way in which it was seen."""
    low, _, high = rows
    above, below = np.isinf(high), np.isinf(low)
    between = (low < high) & ~above & ~below
    for label, marker, places in [
        ("data", "|", low[low == high]),
        ("censored above", "$→$", low[above]),
        ("censored below", "$←$", high[below]),
    ]:
        if len(places):
            style = {"color": "k", "markersize": 14 if marker == "|" else 9, "alpha": 0.6}
            ax.plot(places, np.zeros(len(places)), ls="", marker=marker, label=label, **style)
    if between.any():
        ends = low[between], high[between]
        ax.hlines(np.zeros(between.sum()), *ends, "k", lw=4, alpha=0.2, label="intervals")
    if with_steps and not (below | between).any():
        ax.step(*kaplan_meier(rows), "k", where="post", lw=1, label="Kaplan-Meier")


def kaplan_meier(rows: Intervals) -> tuple[Floats, Floats]:
    """The corners of the product-limit curve. SciPy's takes no weights."""
    times, places = np.unique(rows.low, return_inverse=True)
    at_risk = np.bincount(places, rows.weights)[::-1].cumsum()[::-1]
    failures = np.bincount(places, rows.weights * (rows.low == rows.high))
    return np.r_[times[:1], times], np.r_[1, np.cumprod(1 - failures / at_risk)]
