"""A fit as a notebook's table, and as a plot."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

import numpy as np

from mpdfit import _core
from mpdfit._extras import import_extra
from mpdfit._input.source import Source

if TYPE_CHECKING:
    from mpdfit.results.fit import Fit

SHOWN_GROUPS = 10
POINTS = 300


def to_html(fit: Fit) -> str:
    groups = {"": fit}
    if fit._batch:
        keys = fit._index.values[:SHOWN_GROUPS]
        groups = {str(key): fit._take(group) for group, key in enumerate(keys)}
    rows = [_row("th", ["", *fit.family._parameters, "n", "status"])]
    for key, one in groups.items():
        numbers = [
            np.array2string(np.asarray(value), precision=4, threshold=12)
            for value in one.params.values()
        ]
        rows.append(_row("td", [key, *numbers, f"{one.n:g}", one.status]))
    if len(fit) > SHOWN_GROUPS:
        rows.append(_row("td", ["…"]))
    return f"<table><caption>{html.escape(repr(fit)[1:-1])}</caption>{''.join(rows)}</table>"


def _row(tag: str, cells: list[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"


def plot(fit: Fit, x: Any, ax: Any, extras: dict[str, Any]) -> Any:
    if fit._batch:
        raise ValueError("a plot shows one group: use fit[key].plot()")
    if fit.family._vector:
        raise TypeError(f"a plot shows one number, and {type(fit.family).__name__} has vectors")
    if not fit.ok:
        raise ValueError(f"there is no estimate to plot: {fit.reason}")
    curves: dict[str, Any] = {fit.method.upper(): fit}
    if not fit._origin.bare:
        curves["predictive"] = fit.predictive
    if not (fit._origin.bare or fit._origin.draws or fit.method == "mle"):
        core = _core.Fit.from_summaries(fit._origin.build(), fit._summaries, "mle", (1, None))
        if core.all_ok():
            curves["MLE"] = type(fit)(core, fit._origin._replace(method="mle"), None)

    points, is_discrete = _points(fit, extras)
    if ax is None:
        _, ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
    categories = fit.family._labels().get("p", ())
    places = np.arange(len(points)) if categories else points
    for (label, curve), dashes in zip(curves.items(), ["-", "--", ":"], strict=False):
        heights = np.exp(curve.logpdf(points, **extras))
        ax.plot(places, heights, dashes, marker="o" if is_discrete else "", label=label)
    if x is not None:
        seen = fit.family._read(Source(None), x)
        ax.plot(seen, np.zeros(len(seen)), "k|", markersize=14, alpha=0.6, label="data")
    if categories:
        ax.set_xticks(places, [str(label) for label in points], parse_math=False)
    ax.set(ylabel="probability" if is_discrete else "density", title=type(fit.family).__name__)
    ax.legend()
    return ax.figure


def _points(fit: Fit, extras: dict[str, Any]) -> tuple[Any, bool]:
    """Where to draw the curves, and whether nothing lies between those points."""
    if categories := fit.family._labels().get("p", ()):
        return categories[0], True
    levels = np.linspace(0.002, 0.998, POINTS)
    quantiles = fit.ppf(levels, **extras)
    if len(distinct := np.unique(quantiles)) < POINTS:
        return distinct, True
    points = np.linspace(quantiles[0], quantiles[-1], POINTS)
    return points.round() if (quantiles % 1 == 0).all() else points, False
