"""What a hurdle learns: one prior for each of its two parts."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mpdfit import priors
from mpdfit._storage import Arrays, Manifest
from mpdfit._types import Floats
from mpdfit.results.structure import Structure
from mpdfit.results.structured_prior import StructuredPrior

PARTS = ("p_zero", "positive")


@dataclasses.dataclass(frozen=True, repr=False)
class HurdlePrior(priors.Learned):
    """What `Hurdle` learns.

    Parameters
    ----------
    p_zero, positive
        The priors of the probability of a zero, and of the family above zero. Each may have levels
        and covariates of its own.
    calibration
        As in `priors.JointNormal`, of the whole distribution.

    Examples
    --------
    >>> import numpy as np
    >>> import mpdfit as mpd
    >>> rain = np.random.default_rng(0).normal(size=(50, 12)).clip(0)
    >>> prior = mpd.Hurdle(mpd.Gamma(), "learn").fit(rain, axis=1).prior
    >>> prior.p_zero.parameters, prior.positive.parameters
    (('logit p',), ('log shape', 'log rate'))
    """

    p_zero: priors.JointNormal
    positive: priors.JointNormal
    calibration: ArrayLike = ()

    def __post_init__(self) -> None:
        if not all(isinstance(own, priors.JointNormal) for own in self._parts):
            raise TypeError("both parts of a HurdlePrior must be learned priors")

    @property
    def row_weight(self) -> float:
        """What one row above zero is worth."""
        return self.positive.row_weight

    def __repr__(self) -> str:
        return f"HurdlePrior(p_zero, positive)\n{self.p_zero!r}\n{self.positive!r}"

    @property
    def _parts(self) -> tuple[priors.JointNormal, priors.JointNormal]:
        return self.p_zero, self.positive

    def _with_table(self, table: Floats) -> Any:
        return self.positive._joint(), table.ravel(), self.p_zero._joint()

    def _stored(self, arrays: Arrays) -> Manifest:
        from mpdfit._storage.values import encode

        entry = {"prior": None, "calibration": encode(self.calibration)}
        for name, part in zip(PARTS, self._parts, strict=True):
            own: Arrays = {}
            entry[name] = part._stored(own)
            arrays.update({f"{name}-{key}": values for key, values in own.items()})
        return entry


class _Both(NamedTuple):
    """Two structures as one, of which a part may lack its own."""

    prior: HurdlePrior

    @property
    def cavities(self) -> Floats:
        return self._joined(lambda own: own.cavities)

    def priors(self, *arguments: Any) -> Floats:
        return self._joined(lambda own: own.priors(*arguments))

    def new_priors(self, *arguments: Any, **options: Any) -> Floats:
        return self._joined(lambda own: own.new_priors(*arguments, **options))

    def _joined(self, find: Callable[[Structure], Floats]) -> Floats:
        """The columns of the zeros go last."""
        tables = [
            find(own._structure)
            if isinstance(own, StructuredPrior)
            else np.r_[np.zeros(len(own.parameters)), np.ravel(own.correlation)][None]
            for own in self.prior._parts[::-1]
        ]
        (count,) = np.broadcast_shapes(*map(len, tables))
        return np.hstack([np.broadcast_to(own, (count, own.shape[1])) for own in tables])


def structured_parts(prior: Any) -> list[StructuredPrior]:
    parts = prior._parts if isinstance(prior, HurdlePrior) else (prior,)
    return [own for own in parts if isinstance(own, StructuredPrior)]


def structure_of(prior: Any) -> Structure | _Both | None:
    """What gives each group a prior of its own, if anything does."""
    if isinstance(prior, HurdlePrior):
        return _Both(prior) if structured_parts(prior) else None
    return prior._structure if isinstance(prior, StructuredPrior) else None
