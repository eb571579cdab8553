"""What a regression knows beyond its coefficients."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control, draw_seed, thread_count
from mpdfit.gibbs.inputs import Floats, read_vector
from mpdfit.gibbs.posterior import Diagnostics, summary_table
from mpdfit.results.scoring import check_size

MAX_VALUES = 2**28


class Posterior:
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
        diagnostics: Diagnostics,
        threads: int | None,
    ) -> None:
        self._core, self._link, self._intercept, self._names = core, link, intercept, names
        self._control: Control = (thread_count(threads), None)
        self._width = link if link > 2 else 1
        self.diagnostics = diagnostics

    def __repr__(self) -> str:
        names = (
            self._names
            if self._width == 1
            else [f"{name}, class {k}" for k in range(self._width) for name in self._names]
        )
        draws, title = (
            self._core.sample(4000, 0)[:, : len(names)],
            f"Posterior, {self.diagnostics.method}",
        )
        return summary_table(title, names, draws.mean(0), draws.std(0), self._core.intervals(0.95))

    def interval(self, level: float = 0.95) -> dict[str, Floats]:
        """Equal-tailed intervals of `intercept` and `coef`. The last axis holds the two ends."""
        parts = self._by_name(self._core.intervals(level).T)
        return {name: np.moveaxis(ends, 0, -1) for name, ends in parts.items()}

    def sample(self, size: int, rng: Any = None) -> dict[str, Floats]:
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

    A classifier's offers `mean`, `logpdf` and `sample`, with classes as their places in `classes_`.
    """

    def __init__(self, posterior: Posterior, x: Floats, exposure: Floats | None) -> None:
        self._posterior, self._x, self._exposure = posterior, x, exposure

    def __repr__(self) -> str:
        return f"<predictive at {len(self._x):,} rows>"

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        arrays = (self._x, np.zeros(len(self._x)), None)
        return self._posterior._core.means(arrays, self._posterior._control)

    @property
    def mean(self) -> Floats:
        """The mean response, or for a classifier one column of probabilities for each class."""
        means, link = self._moments[0], self._posterior._link
        if link > 1:
            return np.c_[1 - means, means] if link == 2 else means.reshape(link, -1).T
        return means if self._exposure is None else means * self._exposure

    def logpdf(self, y: Any) -> Floats:
        """The log density or log probability of each row's `y`."""
        if (classes := self._posterior._link) < 2:
            return self._score("logpdf", y)
        places = read_vector(y, "y", len(self._x))
        if not np.isin(places, np.arange(classes)).all():
            raise ValueError(f"y must hold places in classes_, from 0 to {classes - 1}")
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.mean[np.arange(len(places)), places.astype(np.intp)]))

    def cdf(self, y: Any) -> Floats:
        """P(Y ≤ y)."""
        return self._score("cdf", y)

    def sf(self, y: Any) -> Floats:
        """P(Y > y)."""
        return self._score("sf", y)

    def ppf(self, q: Any) -> Floats:
        """The smallest value whose `cdf` reaches `q`."""
        return self._score("ppf", q)

    def interval(self, level: float = 0.95) -> Floats:
        """Equal-tailed intervals for the responses, of the shape (rows, 2)."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level}")
        return np.stack([self.ppf((1 - level) / 2), self.ppf((1 + level) / 2)], axis=1)

    def sample(self, size: int, rng: Any = None) -> NDArray[Any]:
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
        link = self._posterior._link
        if link == 0:
            return np.asarray(rng.normal(scores, draws["sd"]))
        if link == 1:
            means = np.exp(scores) * (1 if exposure is None else exposure)
            return np.asarray(rng.poisson(np.minimum(means, 1e18)), np.float64)
        if link == 2:
            return np.asarray(scores[..., 0] > rng.logistic(size=scores.shape[:-1]), np.intp)
        return np.asarray((scores + rng.gumbel(size=scores.shape)).argmax(axis=-1))

    def _score(self, query: str, values: Any) -> Floats:
        arrays = (self._x, read_vector(values, "the values", len(self._x)), self._exposure)
        return self._posterior._core.score(query, arrays, self._posterior._control)
