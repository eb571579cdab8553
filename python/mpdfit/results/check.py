"""How a fit does on rows that it has not seen."""

import math
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from mpdfit import _core
from mpdfit._extras import import_extra
from mpdfit._types import Axes, Figure, Floats, Library, NativeFrame
from mpdfit.results.frozen import Frozen
from mpdfit.results.table import Table

# The promised shares, each with the factor by which the seen one may differ and still be trusted.
TOLERANCES = {0.05: 1.25, 0.01: 1.5, 0.001: 2.0}
TAILS = [(side, promised) for side in ("lower", "upper") for promised in TOLERANCES]
DISTRIBUTIONS = ("estimate", "predictive", "calibrated")
# A miss must be so many standard errors, which chance gives in under 2% of checks.
SIGNIFICANT = 3
# A level is only vouched for if so many rows were promised beyond it.
LEAST_EVENTS = 10


class Share(NamedTuple):
    distribution: str
    tail: str
    promised: float
    seen: float
    error: float

    @property
    def is_close(self) -> bool:
        factor = TOLERANCES[self.promised]
        return self.promised / factor <= self.seen <= self.promised * factor

    @property
    def is_miss(self) -> bool:
        # The error grows as the root of a share, so it is taken halfway to the promised one.
        error = self.error * (1 + math.sqrt(self.promised / max(self.seen, self.promised))) / 2
        return not self.is_close and abs(self.seen - self.promised) > SIGNIFICANT * error


class Check(Frozen):
    """How a fit does on rows that it has not seen. The `check` of a fit or regression returns it.

    Its repr says in a sentence whether the tails can be trusted.

    Attributes
    ----------
    log_loss
        The mean of minus the estimate's `logpdf`, in nats for each row.
    log_loss_error
        Its standard error, which allows for the rows of a group being alike.
    n
        The number of rows that were scored, or their total weight.
    n_unscored
        That of the rows for which their group had no estimate.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> x = np.random.default_rng(0).normal(size=(400, 6))
    >>> check = mpd.Normal("learn").fit(x, axis=1).check()
    >>> round(check.log_loss, 1), check.n
    (1.4, 2400.0)
    """

    # Where the verdict says that a distribution is found.
    _source = "fit.{}"

    def __init__(self, scored: _core.Scored, calibration: Any, library: str | None) -> None:
        self.log_loss, self.log_loss_error, self.n = scored.loss(None)
        self.n_unscored: float = scored.weight() - self.n
        self._library = library
        levels = [promised if side == "lower" else 1 - promised for side, promised in TAILS]
        self._numbers: Floats = scored.tails(calibration, levels).reshape(len(TAILS), -1, 2)

    @cached_property
    def _shares(self) -> list[Share]:
        return [
            Share(name, *tail, *numbers)
            for name, table in zip(DISTRIBUTIONS, self._numbers.swapaxes(0, 1), strict=True)
            for tail, numbers in zip(TAILS, table.tolist(), strict=True)
            if not math.isnan(numbers[0])
        ]

    def to_frame(self, library: Library | None = None) -> NativeFrame:
        """One row for each `distribution`, `tail` and `promised` share, with the share that was
        `seen` and its standard `error`.

        The distributions are `"estimate"`, `"predictive"` and, if the fit has one, `"calibrated"`.
        A count or a censored row is spread over its interval of probability, so that a right
        distribution meets each level exactly. Categories and vectors have no tails.

        Parameters
        ----------
        library
            By default that of the fitted data, or else pandas.
        """
        from mpdfit.results.frame import library_of, plain_frame

        return plain_frame(library_of(library, self._library), Share._fields, self._shares)

    def plot(self, *, ax: Axes | None = None) -> Figure:
        """Draw seen over promised shares, with two standard errors, and return the figure.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. By default, those of a new figure.
        """
        if not self._shares:
            raise TypeError("this check has no tails to plot")
        if ax is None:
            _, ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
        order = [*reversed(TAILS[: len(TOLERANCES)]), *TAILS[len(TOLERANCES) :]]
        for place, (name, shares) in enumerate(self._by_distribution().items()):
            x = [order.index((own.tail, own.promised)) + 0.15 * (place - 1) for own in shares]
            ratios, errors = np.array([np.divide(own[3:], own.promised) for own in shares]).T
            ax.errorbar(x, ratios, 2 * errors, fmt="osd"[place], capsize=2, label=name)
        ax.axhline(1, color="0.5", linewidth=1, zorder=0)
        ax.set_yscale("symlog", base=2, linthresh=1)
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_xticks(range(len(order)), [f"{side}\n{_percent(p)}" for side, p in order])
        ax.set(xlabel="tail", ylabel="seen / promised", ylim=(0, None))
        ax.legend()
        return cast(Figure, ax.figure)

    def __repr__(self) -> str:
        return f"<Check of {self.n:,.0f} rows, log loss {self.log_loss:.4g}: {self._verdict()}>"

    def _repr_html_(self) -> str:
        return Table(repr(self)[1:-1], Share._fields, self._shares, len(self._shares)).html()

    def _by_distribution(self) -> dict[str, list[Share]]:
        names = dict.fromkeys(share.distribution for share in self._shares)
        return {name: [own for own in self._shares if own.distribution == name] for name in names}

    def _verdict(self) -> str:
        if not (tables := self._by_distribution()):
            return "this fit has no tails to check"
        if not (misses := [share for share in tables["estimate"] if share.is_miss]):
            reach = self._reach(tables["estimate"])
            return f"the tails can be trusted {reach}" if reach else TOO_FEW
        worst = max(misses, key=lambda share: max(share.seen / share.promised, 1 - share.seen))
        ratio = float(f"{worst.seen / worst.promised:.2g}")
        verdict = (
            f"the estimate's tails cannot be trusted, since its {worst.tail} "
            f"{_percent(worst.promised)} holds {ratio:g} times as many rows"
        )
        for name in reversed(tables):
            if reach := self._reach(tables[name]):
                return f"{verdict}, but those of {self._source.format(name)} can, {reach}"
        return verdict + self._advice(tables)

    def _advice(self, tables: dict[str, list[Share]]) -> str:
        """What follows if no distribution is seen to hold."""
        return '; prior="learn" calibrates them' * ("calibrated" not in tables)

    def _reach(self, shares: list[Share]) -> str:
        """How far the tails are seen to hold, or nothing."""
        doubtful = [
            share.promised
            for share in shares
            if not share.is_close or share.promised * self.n < LEAST_EVENTS
        ]
        held = [promised for promised in TOLERANCES if promised > max(doubtful, default=0)]
        is_sound = held and not any(share.is_miss for share in shares)
        return f"down to {_percent(min(held))}" if is_sound else ""


class RegressionCheck(Check):
    _source = "model.{}(X)"

    def _advice(self, tables: dict[str, list[Share]]) -> str:
        if "predictive" not in tables:
            return ""
        if any(share.is_miss for share in tables["predictive"]):
            return ", and those of model.predictive(X) miss too"
        return ", but those of model.predictive(X) show no miss"


TOO_FEW = "these rows are too few to tell whether the tails can be trusted"


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
