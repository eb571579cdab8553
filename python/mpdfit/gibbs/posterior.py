import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import draw_seed
from mpdfit._extras import import_extra
from mpdfit._types import Floats
from mpdfit.gibbs.inputs import read_new_predictors
from mpdfit.gibbs.losses import Layout
from mpdfit.results.frozen import Frozen
from mpdfit.results.scoring import check_size
from mpdfit.results.table import Table, Tabular

NUTS_CHAINS = 4


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """What ran, and why. Whatever does not apply is None.

    Attributes:
        method: `"rounds"`, `"nuts"` or `"smc"`; in a linear regression, `"exact"`.
        reason: Why that method was used.
        passes: The passes over the data that the rounds took.
        efficiency: The effective share of the importance draws that checked the rounds.
        ess: The effective sample size: the smallest bulk one of NUTS, or that of SMC's particles.
        r_hat: The largest split R-hat of NUTS.
        divergences: The divergent draws of NUTS.
        stages: The tempering stages of SMC.
        rule: How the rate was chosen: `"given"`, `"calibrate"` or `"information"`.
        rule_met: False if no rate satisfies that rule, and this one came nearest.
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
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        shown = (
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value!r}"
            for name, value in values
            if value is not None
        )
        return f"Diagnostics({', '.join(shown)})"


class Posterior(Frozen, Tabular):
    """A Gibbs posterior of θ. It never changes: its arrays and lists are handed out as copies.

    Attributes:
        rate: The rate; in an iteration, that of all steps so far.
        risk: The empirical risk of `mean`: its mean loss over the rows.
        n: The number of rows that were used, or their total weight.
        n_missing: The number of rows that were skipped for a missing value.
        diagnostics: What ran, and why.
    """

    rate: float
    risk: float
    n: float
    n_missing: int
    diagnostics: Diagnostics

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

    def sample(self, size: int, rng: Any = None) -> Floats:
        """Draws of the shape (size, p). A sampler's draws repeat once all have been used."""
        return self._belief.sample(check_size(size), draw_seed(rng))

    def decision_function(self, X: Any) -> Floats:
        """The linear predictor at the posterior mean. A row with a missing value gets NaN."""
        intercept = self._layout.intercept
        if intercept is None:
            raise TypeError(f"{self._title} has no linear predictor: use mean or sample")
        x = read_new_predictors(X, len(self.mean) - intercept, self._layout.columns)
        return np.asarray(x @ self.mean[int(intercept) :] + (self.mean[0] if intercept else 0))

    def predict(self, X: Any) -> NDArray[Any]:
        """The linear predictor at the posterior mean, or for a classifier the label."""
        f, classes = self.decision_function(X), self._layout.classes
        if classes is not None and np.isnan(f).any():
            raise ValueError(f"row {np.argmax(np.isnan(f))} of X has a missing value, so no label")
        return f if classes is None else classes[(f > 0).astype(np.intp)]

    def to_datatree(self, rng: Any = 0) -> Any:
        """An xarray `DataTree` that ArviZ reads, with a sampler's draws or 4,000 of the rounds'.

        Its `posterior` group has `theta`, or for `LogLoss` one variable for each parameter.
        """
        xarray, draws = import_extra("xarray", "xarray"), self._belief.draws()
        draws = self.sample(4000, rng) if draws is None else draws
        chains = NUTS_CHAINS if self.diagnostics.method == "nuts" else 1
        draws = draws.reshape(chains, -1, len(self.mean))
        coordinates: dict[str, Any] = {
            "chain": np.arange(chains),
            "draw": np.arange(draws.shape[1]),
        }
        variables = {
            name: (("chain", "draw", *(f"{name}_dim_{k}" for k in range(part.ndim - 2))), part)
            for name, part in self._by_name(draws).items()
        }
        # With their labels, another family takes a vector's entries by name.
        family = self._layout.family
        for name, axes in ({} if family is None else family._labels()).items():
            coordinates |= {f"{name}_dim_{k}": list(axis) for k, axis in enumerate(axes)}
        if not variables:
            variables["theta"], coordinates["parameter"] = (
                (("chain", "draw", "parameter"), draws),
                self.names,
            )
        attributes = {
            "inference_library": "mpdfit",
            "rate": self.rate,
            "method": self.diagnostics.method,
        }
        return xarray.DataTree.from_dict(
            {"posterior": xarray.Dataset(variables, coordinates, attributes)}
        )

    def _by_name(self, draws: Floats) -> dict[str, Floats]:
        """Splits the last axis into a family's parameters."""
        parts, start = {}, 0
        for name, shape in self._layout.variables.items():
            part = draws[..., start : (start := start + math.prod(shape))]
            parts[name] = part.reshape(*draws.shape[:-1], *shape)
        return parts
