"""The result of a Gibbs fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from mpdfit import _core
from mpdfit._control import draw_seed
from mpdfit._extras import import_extra
from mpdfit._input.matrices import read_new_predictors
from mpdfit._types import Column, DataTree, Floats, Labels, Seed
from mpdfit.gibbs.losses import Layout
from mpdfit.results.frozen import Frozen
from mpdfit.results.scoring import check_size
from mpdfit.results.spec import split
from mpdfit.results.table import Table, Tabular

# As the core runs them.
NUTS_CHAINS = 4
# So many draws stand for a posterior that was not sampled: as many as a sampler gives.
STAND_IN_DRAWS = 4000


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """What ran, and why. Whatever does not apply is None.

    Attributes
    ----------
    method
        `"rounds"`, `"nuts"` or `"smc"`; in a linear regression, `"exact"`.
    reason
        Why that method was used.
    passes
        The passes over the data that the rounds took.
    efficiency
        The effective share of the importance draws that checked the rounds.
    ess
        The effective sample size: the smallest bulk one of NUTS, or that of SMC's particles.
    r_hat
        The largest split R-hat of NUTS.
    divergences
        The divergent draws of NUTS.
    stages
        The tempering stages of SMC.
    rule
        How the rate was chosen: `"given"`, `"calibrate"` or `"information"`.
    rule_met
        False if no rate satisfies that rule, and this one came nearest.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> post = gibbs.Model(gibbs.Squared()).fit([3.1, 4.9, 6.9, 9.1], rate=1)
    >>> post.diagnostics.method, post.diagnostics.rule
    ('rounds', 'given')
    """

    method: str
    reason: str
    passes: int
    efficiency: float | None
    ess: float | None
    r_hat: float | None
    divergences: int | None
    stages: int | None
    rule: str | None = None
    rule_met: bool | None = None

    def __repr__(self) -> str:
        shown = (
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in vars(self).items()
            if value is not None
        )
        return f"Diagnostics({', '.join(shown)})"


class Posterior(Frozen, Tabular):
    """A Gibbs posterior of θ. It never changes: its arrays and lists are handed out as copies.

    Attributes
    ----------
    rate
        The rate; in an iteration, that of all steps so far.
    risk
        The empirical risk of `mean`: its mean loss over the rows.
    n
        The number of rows that were used, or their total weight.
    n_missing
        The number of rows that were skipped for a missing value.
    diagnostics
        What ran, and why.

    Examples
    --------
    >>> from mpdfit import gibbs
    >>> post = gibbs.Model(gibbs.Squared()).fit([1, 2, 3, 4], [3.1, 4.9, 6.9, 9.1], rate=10)
    >>> post.names
    ['intercept', 'x0']
    >>> post.interval().round(1).tolist()
    [[0.5, 1.5], [1.8, 2.2]]
    >>> post.predict([5]).round(1)
    array([11.])
    """

    def __init__(
        self,
        title: str,
        belief: _core.Belief,
        layout: Layout,
        rate: float,
        risk: float,
        diagnostics: Diagnostics,
    ) -> None:
        self._title, self._belief, self._layout = title, belief, layout
        self.n, self.n_missing = layout.n, layout.n_missing
        self.rate, self.risk, self.diagnostics = rate, risk, diagnostics

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        return self._belief.mean(), self._belief.covariance()

    @property
    def mean(self) -> Floats:
        """The posterior mean."""
        return self._moments[0].copy()

    @property
    def cov(self) -> Floats:
        """The posterior covariance."""
        return self._moments[1].copy()

    @property
    def sd(self) -> Floats:
        """The posterior sds."""
        return self._belief.sds()

    @property
    def names(self) -> list[str]:
        """The name of each entry of θ."""
        return list(self._layout.names)

    def _table(self) -> Table:
        how = f"n = {self.n:.10g}, rate {self.rate:.4g}, by {self.diagnostics.method}"
        rows = zip(self.names, self.mean, self.sd, *self.interval().T, strict=True)
        heads = ["", "mean", "sd", "2.5%", "97.5%"]
        return Table(f"Gibbs posterior of {self._title}: {how}", heads, rows, len(self.names))

    def interval(self, level: float = 0.95) -> Floats:
        """Equal-tailed intervals, of the shape (p, 2)."""
        return self._belief.intervals(level)

    def sample(self, size: int, rng: Seed = None) -> Floats:
        """Draws of the shape (size, p). A sampler's draws repeat once all have been used."""
        return self._belief.sample(check_size(size), draw_seed(rng))

    def decision_function(self, X: Column) -> Floats:
        """The linear predictor at the posterior mean. A row with a missing value gets NaN."""
        intercept = self._layout.intercept
        if intercept is None:
            raise TypeError(f"{self._title} has no linear predictor: use mean or sample")
        x = read_new_predictors(X, len(self.mean) - intercept, self._layout.columns)
        return np.asarray(x @ self.mean[int(intercept) :] + (self.mean[0] if intercept else 0))

    def predict(self, X: Column) -> Floats | Labels:
        """The linear predictor at the posterior mean, or for a classifier the label."""
        f, classes = self.decision_function(X), self._layout.classes
        if classes is not None and np.isnan(f).any():
            raise ValueError(f"row {np.argmax(np.isnan(f))} of X has a missing value, so no label")
        return f if classes is None else classes[(f > 0).astype(np.intp)]

    def to_datatree(self, rng: Seed = 0) -> DataTree:
        """An xarray `DataTree` that ArviZ reads, with a sampler's draws or 4,000 of the rounds'.

        Its `posterior` group has `theta`, or for `LogLoss` one variable for each parameter.
        """
        xarray, draws = import_extra("xarray", "xarray"), self._belief.draws()
        draws = self.sample(STAND_IN_DRAWS, rng) if draws is None else draws
        chains = NUTS_CHAINS if (method := self.diagnostics.method) == "nuts" else 1
        draws = draws.reshape(chains, -1, len(self.mean))
        # With their labels, another family takes a vector's entries by name.
        family, variables = self._layout.family, {}
        for name, part in self._by_name(draws).items():
            axes: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(part.shape[1])}
            if family is None:
                axes["parameter"] = self.names
            else:
                axes |= {f"{name}_dim_{k}": list(family._components) for k in range(part.ndim - 2)}
            variables[name] = xarray.DataArray(part, axes, list(axes))
        about = {"inference_library": "mpdfit", "rate": self.rate, "method": method}
        posterior = xarray.Dataset(variables, attrs=about)
        return cast(DataTree, xarray.DataTree.from_dict({"posterior": posterior}))

    def _by_name(self, draws: Floats) -> dict[str, Floats]:
        """Splits the last axis into a family's parameters, if θ is those."""
        family = self._layout.family
        return {"theta": draws} if family is None else split(draws, family._shapes())
