"""What a regression knows beyond its coefficients."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Progress, draw_seed
from mpdfit._input.matrices import read_vector, refuse_rows
from mpdfit._input.source import Source
from mpdfit._types import Column, Floats, Labels, Seed
from mpdfit.families.categorical import Categorical
from mpdfit.gibbs.posterior import Diagnostics
from mpdfit.results.frozen import Frozen
from mpdfit.results.scoring import check_size
from mpdfit.results.table import Table, Tabular

MAX_VALUES = 2**28


class Posterior(Frozen, Tabular):
    """The posterior of a regression's coefficients. Results are dicts by attribute name.

    Attributes:
        diagnostics: What was run to find it, and why.
    """

    def __init__(
        self,
        core: _core.Regression,
        link: int,
        intercept: bool,
        names: list[str],
        classes: NDArray[Any] | None,
        diagnostics: Diagnostics,
        work: tuple[int, bool | None],
    ) -> None:
        self._core, self._link, self._intercept, self._names = core, link, intercept, names
        self._classes, self._work = classes, work
        self._width = link if link > 2 else 1
        self.diagnostics = diagnostics

    def _table(self) -> Table:
        names = self._names
        if self._classes is not None and self._width > 1:
            names = [f"{name}, class {label}" for label in self._classes for name in names]
        # The narrowest of intervals is the median.
        medians, ends = self._core.intervals(1e-12)[:, 0], self._core.intervals(0.95)
        rows = zip(names, medians, *ends.T, strict=True)
        title = f"Posterior of the coefficients ({self.diagnostics.method})"
        return Table(title, ["", "median", "2.5%", "97.5%"], rows, len(names))

    def interval(self, level: float = 0.95) -> dict[str, Floats]:
        """Equal-tailed intervals of `intercept` and `coef`. The last axis holds the two ends."""
        parts = self._by_name(self._core.intervals(level).T)
        return {name: np.moveaxis(ends, 0, -1) for name, ends in parts.items()}

    def sample(self, size: int, rng: Seed = None) -> dict[str, Floats]:
        """Draws of `intercept`, `coef` and in a linear model `sd`, along the first axis."""
        draws = self._core.sample(check_size(size), draw_seed(rng))
        if self._link == 0:
            return self._by_name(draws[:, :-1]) | {"sd": draws[:, -1]}
        return self._by_name(draws)

    def _by_name(self, rows: Floats) -> dict[str, Floats]:
        table = rows.reshape(len(rows), self._width, len(self._names)) if self._link > 1 else rows
        return {
            "intercept": table[..., 0] * self._intercept,
            "coef": table[..., int(self._intercept) :],
        }


class Predictive:
    """The full posterior predictive of the response at each of some rows.

    A classifier's offers only `mean`, `logpdf` and `sample`, since labels have no order.
    """

    def __init__(self, posterior: Posterior, x: Floats, exposure: Floats | None) -> None:
        self._posterior, self._x, self._exposure = posterior, x, exposure

    def __repr__(self) -> str:
        return f"<predictive at {len(self._x):,} rows>"

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        arrays = (self._x, np.zeros(len(self._x)), None)
        with Progress(*self._posterior._work, "scoring") as control:
            return self._posterior._core.means(arrays, control)

    @property
    def mean(self) -> Floats:
        """The mean response, or for a classifier one column of probabilities for each class."""
        means, link = self._moments[0].copy(), self._posterior._link
        if link > 1:
            return np.c_[1 - means, means] if link == 2 else means.reshape(link, -1).T
        return means if self._exposure is None else means * self._exposure

    def logpdf(self, y: Column) -> Floats:
        """The log density or log probability of each row's `y`."""
        if (classes := self._posterior._classes) is None:
            return self._score("logpdf", y)
        places = read_vector(Categorical(classes)._read(Source(None), y), "y", len(self._x))
        chances = self.mean[np.arange(len(places)), np.nan_to_num(places).astype(np.intp)]
        with np.errstate(divide="ignore"):
            return np.where(np.isnan(places), np.nan, np.log(chances))

    def cdf(self, y: Column) -> Floats:
        """P(Y ≤ y)."""
        return self._score("cdf", y)

    def sf(self, y: Column) -> Floats:
        """P(Y > y)."""
        return self._score("sf", y)

    def ppf(self, q: Column) -> Floats:
        """The smallest value whose `cdf` reaches `q`."""
        return self._score("ppf", q)

    def interval(self, level: float = 0.95) -> Floats:
        """Equal-tailed intervals for the responses, of the shape (rows, 2)."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}")
        return np.stack([self.ppf((1 - level) / 2), self.ppf((1 + level) / 2)], axis=1)

    def sample(self, size: int, rng: Seed = None) -> Floats | Labels:
        """Draws of the shape (rows, size). Each column shares one draw of the coefficients."""
        if check_size(size) * len(self._x) > MAX_VALUES:
            raise ValueError(f"the limit is {MAX_VALUES:,} values: split the call")
        rng = np.random.default_rng(rng)
        draws = self._posterior.sample(size, rng)
        scores = np.tensordot(self._x, draws["coef"], (1, -1)) + draws["intercept"]
        return self._respond(
            scores, draws, rng, None if self._exposure is None else self._exposure[:, None]
        )

    def _independent(self, rng: np.random.Generator) -> NDArray[Any]:
        """One response for each row, each with its own draw of the coefficients."""
        parts = []
        for x in np.array_split(self._x, self._x.size * self._posterior._width // 2**22 + 1):
            draws = self._posterior.sample(len(x), rng)
            scores = np.einsum("ij,i...j->i...", x, draws["coef"]) + draws["intercept"]
            parts.append(self._respond(scores, draws, rng, None))
        return np.concatenate(parts)

    def _respond(
        self,
        scores: Floats,
        draws: dict[str, Floats],
        rng: np.random.Generator,
        exposure: Floats | None,
    ) -> NDArray[Any]:
        link, classes = self._posterior._link, self._posterior._classes
        if link == 0:
            return np.asarray(rng.normal(scores, draws["sd"]))
        if classes is None:
            with np.errstate(over="ignore"):
                means = np.exp(scores) * (1 if exposure is None else exposure)
            # NumPy refuses larger means, whose counts equal them to eight digits.
            return np.where(means < 1e18, rng.poisson(np.fmin(means, 1e18)), means)
        if link == 2:
            scores = np.concatenate([np.zeros_like(scores), scores], axis=-1)
        return np.asarray(classes[(scores + rng.gumbel(size=scores.shape)).argmax(axis=-1)])

    def _score(self, query: str, given: Any) -> Floats:
        if self._posterior._classes is not None:
            raise TypeError(f"classes have no order, so no {query}: use mean, logpdf or sample")
        values = read_vector(given, "q" if query == "ppf" else "y", len(self._x))
        if query == "ppf":
            refuse_rows((values < 0) | (values > 1), values, "q must lie between 0 and 1")
        with Progress(*self._posterior._work, "scoring") as control:
            return self._posterior._core.score(query, (self._x, values, self._exposure), control)
