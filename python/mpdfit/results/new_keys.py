"""What keys get that a fit has not seen."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control
from mpdfit._input.groups import Groups
from mpdfit._input.keys import Keys
from mpdfit._input.levels import Describer
from mpdfit._input.matching import in_order
from mpdfit._input.source import Source
from mpdfit.results.estimates import Estimates


def check_unknown(unknown: str | None) -> None:
    if unknown not in (None, "prior", "raise", "nan"):
        raise ValueError(f'unknown must be "prior", "raise" or "nan", not {unknown!r}')


class NewKeys(NamedTuple):
    """The arguments of scoring that are about them."""

    levels: Any = None
    covariates: Any = None
    unknown: str | None = None

    def checked(self, fit: Estimates) -> NewKeys:
        check_unknown(self.unknown)
        if self.unknown == "prior" and fit._unseen is None:
            raise ValueError('unknown="prior" needs a learned prior: fit with prior="learn"')
        return self

    def owners(
        self, fit: Estimates, groups: Groups, source: Source, control: Control
    ) -> tuple[NDArray[np.uint32], _core.Fit | None]:
        """Each key's group in the fit. New ones are numbered on, and have a fit of their own."""
        owners = fit._index.match(groups._keys, control)
        if not (unknown := (owners == _core.UNKNOWN).nonzero()[0]).size:
            return owners, None
        owners[unknown] = len(fit) + np.arange(unknown.size)
        if self.unknown == "nan" and len(fit):
            one, status = fit._core.take(0), np.array([_core.STATUSES.index("too_few")], np.uint8)
            parts = one.summaries(), None, one.rows(), status
            return owners, _core.Fit.from_parts(fit._origin.build(), *parts)
        keys = Keys(in_order(fit._index.columns, groups._keys.columns))
        new = Describer(keys, groups._core, source, control, unknown)
        if self.unknown == "raise" or (own := fit._new(new, self.levels, self.covariates)) is None:
            raise groups._keys.not_found(unknown)
        return owners, own._core


AS_FITTED = NewKeys()
