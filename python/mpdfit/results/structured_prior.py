"""A learned prior with levels and covariates, as users see it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from mpdfit import priors
from mpdfit._extras import import_extra
from mpdfit._storage import Arrays, Manifest
from mpdfit._types import Axes, Figure, Floats, Library, NativeFrame
from mpdfit.results.structure import Effects, Structure
from mpdfit.results.table import Table, Tabular

OWN = "each group"
# A plot of a level names its values if there are no more than so many.
MOST_NAMED = 40


class Term(NamedTuple):
    term: str
    kind: str
    parameter: str
    sd: float
    slope: float = math.nan
    error: float = math.nan


@dataclasses.dataclass(frozen=True, repr=False)
class StructuredPrior(Tabular, priors.JointNormal):
    """What `prior="learn"` gives where the groups share levels or have covariates.

    On the scales that `parameters` names, a group's parameters are the sum of its covariates'
    slopes, one effect for each level, and an effect of its own. `mean`, `sd` and `correlation`
    describe all groups together, and serve one sample. The repr is a table of the terms.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> store, item, _ = np.indices((40, 30, 3)).reshape(3, -1)
    >>> sold = np.random.default_rng(0).poisson(1 + item % 5)
    >>> data = {"store": store, "item": item, "sold": sold}
    >>> prior = mpd.Poisson("learn").fit("sold", by=["store", "item"], data=data).prior
    >>> prior.levels, prior.spreads["item"].round(1)
    (('item',), array([0.6]))
    """

    _structure: Structure = dataclasses.field(kw_only=True)

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels that were kept. One of several columns is named as `"aisle & store"`."""
        return tuple(own.level.name for own in self._structure.effects)

    @property
    def spreads(self) -> dict[str, Floats]:
        """The sds of each level's effects, and under `"each group"` of the groups' own effects."""
        pairs = [(own.level.name, own.covariance) for own in self._structure.effects]
        pairs.append((OWN, self._structure.own))
        return {name: np.sqrt(np.diag(own)) * np.asarray(self.sd) for name, own in pairs}

    @property
    def slopes(self) -> dict[str, Floats]:
        """What one unit of each covariate adds to the parameters."""
        return {name: np.array([own.slope for own in terms]) for name, terms in self._slopes()}

    def to_frame(
        self, level: str | Sequence[str] | None = None, library: Library | None = None
    ) -> NativeFrame:
        """The terms, or the effects of one level.

        Without a level, there is one row for each `term` and `parameter`. `sd` is how much the term
        varies across the groups. A covariate also has its `slope`, and that one's standard `error`.

        Parameters
        ----------
        level
            A name from `levels`, or a list of its columns. The frame then has a row for each value:
            its columns, and for each parameter the effect and its standard error.
        library
            By default pandas.
        """
        from mpdfit.results.frame import keyed_frame, library_of, plain_frame

        if level is None:
            return plain_frame(library_of(library, None), Term._fields, self._terms())
        effects = self._effects(level)
        means, errors = (table.T for table in self._moments(effects))
        columns = [*zip(self.parameters, means, strict=True)]
        columns += zip((f"{name} error" for name in self.parameters), errors, strict=True)
        return keyed_frame(library_of(library, None), effects.values.columns, columns, {})

    def plot(self, level: str | Sequence[str] | None = None, *, ax: Axes | None = None) -> Figure:
        """Draw the terms' sds, or one level's effects with two standard errors.

        Parameters
        ----------
        level
            As in `to_frame`.
        ax
            The Matplotlib axes to draw on. By default, those of a new figure.
        """
        effects = None if level is None else self._effects(level)
        if ax is None:
            _, ax = import_extra("matplotlib.pyplot", "plot").subplots(layout="constrained")
        size = len(self.parameters)
        if effects is None:
            terms = self._terms()
            names, height = [own.term for own in terms[::size]], 0.8 / size
            for at, parameter in enumerate(self.parameters):
                places = np.arange(len(names)) + height * (at - (size - 1) / 2)
                ax.barh(places, [own.sd for own in terms[at::size]], height, label=parameter)
            ax.set_xlabel("sd across the groups")
        else:
            means, errors = self._moments(effects)
            order = np.argsort(-means[:, 0])
            names = list(map(str, effects.values.values[order])) if len(order) <= MOST_NAMED else []
            for at, parameter in enumerate(self.parameters):
                places, spans = np.arange(len(order)) + 0.2 * at, 2 * errors[order, at]
                ax.errorbar(means[order, at], places, xerr=spans, fmt=".", label=parameter)
            ax.set_xlabel(f"effect of {effects.level.name}", parse_math=False)
        ax.set_yticks(range(len(names)), names, parse_math=False)
        ax.invert_yaxis()
        ax.legend()
        return cast(Figure, ax.figure)

    def _stored(self, arrays: Arrays) -> Manifest:
        from mpdfit._storage.values import encode
        from mpdfit.results.structure_files import store_structure

        prior = encode(priors.JointNormal(*self._numbers()), priors.BY_NAME)
        return {"prior": prior, "structure": store_structure(self._structure, arrays)}

    def _table(self) -> Table:
        counts = {own.level.name: f"{len(own.values):,} values" for own in self._structure.effects}
        rows: list[list[Any]] = [
            [name, counts.get(name, ""), *(f"sd {sd:.3g}" for sd in sds)]
            for name, sds in self.spreads.items()
        ]
        for name, terms in self._slopes():
            rows.append([name, "slope", *(f"{own.slope:.4g} ± {own.error:.2g}" for own in terms)])
        title = priors.JointNormal.__repr__(self).replace("JointNormal", type(self).__name__)
        return Table(title, ["", "", *self.parameters], rows, len(rows), len(rows))

    def _terms(self) -> list[Term]:
        terms = [
            Term(name, "group" if name == OWN else "level", parameter, sd)
            for name, sds in self.spreads.items()
            for parameter, sd in zip(self.parameters, sds.tolist(), strict=True)
        ]
        return terms + [term for _, own in self._slopes() for term in own]

    def _slopes(self) -> list[tuple[str, list[Term]]]:
        if (slopes := self._structure.slopes) is None:
            return []
        sd, units = np.asarray(self.sd), slopes.scales[:, 1:]
        errors = np.sqrt(np.einsum("iaia->ia", slopes.covariance)) * sd / units
        table = np.stack([np.abs(slopes.means) * sd, slopes.means * sd / units, errors], axis=-1)
        names = [name or f"covariate_{place}" for place, name in enumerate(slopes.names)]
        return [
            (
                name,
                [
                    Term(name, "covariate", own, *row)
                    for own, row in zip(self.parameters, rows, strict=True)
                ],
            )
            for name, rows in zip(names, table.tolist(), strict=True)
        ]

    def _effects(self, level: str | Sequence[str]) -> Effects:
        for own in self._structure.effects:
            if level == own.level.name or sorted(np.atleast_1d(level)) == sorted(own.level.names):
                return own
        raise KeyError(
            f"the prior has the levels {self.levels}; {level!r} was dropped or not tried"
        )

    def _moments(self, effects: Effects) -> tuple[Floats, Floats]:
        """The effects and their standard errors."""
        size, sd = len(self.parameters), np.asarray(self.sd)
        variances = effects.table[:, size : size + size * size : size + 1]
        return effects.table[:, :size] * sd, np.sqrt(variances) * sd
