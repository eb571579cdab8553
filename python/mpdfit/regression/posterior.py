"""What a regression knows beyond its coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpdfit._control import Progress, draw_seed
from mpdfit._core import Regression
from mpdfit._input.matrices import read_vector, refuse_rows
from mpdfit._input.source import Source
from mpdfit._types import Column, Floats, Labels, Seed
from mpdfit.families.categorical import Categorical
from mpdfit.gibbs.posterior import Diagnostics
from mpdfit.results.frozen import Frozen
from mpdfit.results.scoring import check_size
from mpdfit.results.table import Table, Tabular

# The most responses that one call draws, and the most coefficients that are drawn at once for them.
MAX_VALUES, MAX_DRAWN = 2**28, 2**22


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Frozen, Tabular):
    """The posterior of a regression's coefficients. Results are dicts by attribute name.

    Attributes
    ----------
    diagnostics
        What was run to find it, and why.

    Examples
    --------
    >>> from mpdfit.regression import LinearRegression
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [2, 2, 5, 7, 8, 12]
    >>> LinearRegression(prior="flat").fit(X, y).posterior_.interval(0.95)["coef"].round(2)
    array([[1.34, 2.66]])
    """

    _core: Regression
    _intercept: bool
    _names: list[str]
    _classes: Labels | None
    diagnostics: Diagnostics
    # The threads, and whether to show a bar.
    _work: tuple[int, bool | None]
    # The name of what follows the coefficients in a draw, if anything does.
    _last: str = "sd"

    @property
    def _width(self) -> int:
        return 1 if self._classes is None or len(self._classes) == 2 else len(self._classes)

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
        """Equal-tailed intervals of `intercept` and `coef`. The last axis holds the two ends.

        Parameters
        ----------
        level
            The probability of each interval.
        """
        parts = self._by_name(self._core.intervals(level).T)
        return {name: np.moveaxis(ends, 0, -1) for name, ends in parts.items()}

    def sample(self, size: int, rng: Seed = None) -> dict[str, Floats]:
        """Draws of `intercept`, `coef` and any `sd` or `dispersion`, along the first axis.

        Parameters
        ----------
        size
            The number of draws.
        rng
            The seed, as `numpy.random.default_rng` takes it.
        """
        draws = self._core.sample(check_size(size), draw_seed(rng))
        if draws.shape[1] > self._width * len(self._names):
            return self._by_name(draws[:, :-1]) | {self._last: draws[:, -1]}
        return self._by_name(draws)

    def _by_name(self, rows: Floats) -> dict[str, Floats]:
        if self._classes is not None:
            rows = rows.reshape(len(rows), self._width, len(self._names))
        first = int(self._intercept)
        return {"intercept": rows[..., 0] * first, "coef": rows[..., first:]}


class Predictive:
    """The full posterior predictive of the response at each of some rows.

    A classifier's offers only `mean`, `logpdf` and `sample`, since labels have no order.

    Examples
    --------
    >>> from mpdfit.regression import LinearRegression
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [2, 2, 5, 7, 8, 12]
    >>> predictive = LinearRegression(prior="flat").fit(X, y).predictive([[6]])
    >>> predictive.mean.round(1), predictive.interval(0.9).round(1)
    (array([13.]), array([[10.1, 15.9]]))
    """

    def __init__(self, posterior: Posterior, x: Floats, exposure: Floats | None) -> None:
        self._posterior, self._x, self._exposure = posterior, x, exposure

    def __repr__(self) -> str:
        return f"<predictive at {len(self._x):,} rows>"

    @property
    def _classes(self) -> Labels | None:
        return self._posterior._classes

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        arrays = (self._x, np.zeros(len(self._x)), None)
        with Progress(*self._posterior._work, "scoring") as control:
            return self._posterior._core.means(arrays, control)

    @property
    def mean(self) -> Floats:
        """The mean response, or for a classifier one column of probabilities for each class."""
        means = self._moments[0].copy()
        if self._classes is not None:
            count = len(self._classes)
            return np.c_[1 - means, means] if count == 2 else means.reshape(count, -1).T
        return means if self._exposure is None else means * self._exposure

    def logpdf(self, y: Column) -> Floats:
        """The log density or log probability of each row's `y`."""
        if (classes := self._classes) is None:
            return self._score("logpdf", y)
        places = read_vector(Categorical(classes)._read(Source(None), y), "y", len(self._x))
        probabilities = self.mean[np.arange(len(places)), np.nan_to_num(places).astype(np.intp)]
        with np.errstate(divide="ignore"):
            return np.where(np.isnan(places), np.nan, np.log(probabilities))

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
        """Draws of the shape (rows, size). Each column shares one draw of the coefficients.

        Parameters
        ----------
        size
            The number of draws for each row.
        rng
            The seed, as `numpy.random.default_rng` takes it.
        """
        if check_size(size) * len(self._x) > MAX_VALUES:
            raise ValueError(f"the limit is {MAX_VALUES:,} values: split the call")
        return self._draw(size or 1, np.random.default_rng(rng))[:, :size]

    def _draw(self, size: int, rng: np.random.Generator) -> Floats | Labels:
        draws = self._posterior.sample(size, rng)
        return self._simulate(np.tensordot(self._x, draws["coef"], (1, -1)), draws, rng)

    def _independent(self, rng: np.random.Generator) -> Floats | Labels:
        """One response for each row, each with its own draw of the coefficients."""
        parts = []
        for x in np.array_split(self._x, self._x.size * self._posterior._width // MAX_DRAWN + 1):
            draws = self._posterior.sample(len(x), rng)
            parts.append(self._simulate(np.einsum("ij,i...j->i...", x, draws["coef"]), draws, rng))
        return np.concatenate(parts)[:, 0]

    def _simulate(self, sums: Floats, draws: dict[str, Floats], rng: Seed) -> Floats | Labels:
        """Responses, from each row's products with the drawn slopes."""
        scores = np.ascontiguousarray(sums + draws["intercept"]).reshape(len(sums), -1)
        posterior, sds = self._posterior, np.array(draws.get(self._posterior._last, [np.nan]))
        with Progress(*posterior._work, "drawing") as control:
            values = posterior._core.simulate(scores, sds, self._exposure, draw_seed(rng), control)
        return values if posterior._classes is None else posterior._classes[values.astype(np.intp)]

    def _score(self, query: str, given: Column) -> Floats:
        if self._classes is not None:
            raise TypeError(f"classes have no order, so no {query}: use mean, logpdf or sample")
        values = read_vector(given, "q" if query == "ppf" else "y", len(self._x))
        if query == "ppf":
            refuse_rows((values < 0) | (values > 1), values, "q must lie between 0 and 1")
        return self._answer(query, values)

    def _answer(self, query: str, values: Floats) -> Floats:
        with Progress(*self._posterior._work, "scoring") as control:
            return self._posterior._core.score(query, (self._x, values, self._exposure), control)
