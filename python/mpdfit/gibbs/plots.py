"""An iteration as a plot."""

import itertools
from collections.abc import Iterable
from typing import cast

import numpy as np

from mpdfit._extras import import_extra
from mpdfit._types import Figure
from mpdfit.gibbs.posterior import Posterior
from mpdfit.results.plots import shorten

MAX_PANELS = 8
# An iteration may have no end.
MAX_STEPS = 10_000


def plot_iteration(posteriors: Iterable[Posterior]) -> Figure:
    """Plots the items of `Model.iterate` against the accumulated rate, and returns the figure.

    One panel shows the empirical risk, and one for each of the first eight parameters its mean and
    95% interval.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> steps = gibbs.Model(gibbs.Squared()).iterate([3.1, 4.9, 6.9, 9.1], rate=0.5, steps=4)
    >>> [panel.get_title() for panel in gibbs.plot_iteration(steps).axes]
    ['intercept', 'empirical risk of the mean']
    """
    pyplot = import_extra("matplotlib.pyplot", "plot")
    steps = list(itertools.islice(posteriors, MAX_STEPS + 1))
    if not 0 < len(steps) <= MAX_STEPS:
        raise ValueError(f"the plot takes from 1 to {MAX_STEPS:,} posteriors: give iterate steps=")
    names, rates = steps[0].names[:MAX_PANELS], [step.rate for step in steps]
    means = np.array([step.mean for step in steps])
    ends = np.array([step.interval() for step in steps])
    columns = min(len(names) + 1, 3)
    rows = len(names) // columns + 1
    figure = pyplot.figure(figsize=(3.4 * columns, 2.8 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, 1 + place) for place in range(len(names) + 1)]
    for j, name in enumerate(names):
        panels[j].fill_between(rates, *ends[:, j].T, alpha=0.25, linewidth=0, label="95% interval")
        panels[j].plot(rates, means[:, j], marker=".", markersize=3, label="mean")
        panels[j].set_title(shorten(name), parse_math=False, usetex=False)
    panels[0].legend(frameon=False)
    panels[-1].plot(rates, [step.risk for step in steps], marker=".", markersize=3, color="black")
    panels[-1].set_title("empirical risk of the mean")
    # Matplotlib's own labels run into each other on a log scale of under a decade.
    ticks = [f"{rate:.2g}" for rate in np.geomspace(min(rates), max(rates), 4)]
    for panel in panels:
        panel.set(xscale="log", xlabel="accumulated rate")
        panel.set_xticks(list(map(float, ticks)), ticks)
        panel.tick_params(axis="x", which="minor", labelbottom=False)
        panel.ticklabel_format(axis="y", useOffset=False)
    return cast(Figure, figure)
