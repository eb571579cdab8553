"""The questions that the estimate and the predictive both answer."""

import operator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import draw_seed
from mpdfit._input.groups import Groups
from mpdfit._input.rows import broadcast_rows, flat_rows, read_column, read_extras
from mpdfit._input.source import Source

if TYPE_CHECKING:
    from mpdfit.results.fit import Fit


class Scorer:
    """One distribution for each group. A group without an estimate answers NaN.

    With `by=`, each row is scored under its own group, and a key that was not fitted raises
    `KeyError`, unless the prior was learned. Without it,
    the argument broadcasts against the groups, which are the last axis.
    The other arguments are those of `Family.fit`. `exposure` is 1 by default, and `trials` is
    what all the group's fitted rows had.
    """

    _target: ClassVar[str]

    @property
    def _fit(self) -> Fit:
        raise NotImplementedError

    def logpdf(
        self,
        x: Any,
        *,
        by: Any = None,
        data: Any = None,
        exposure: Any = None,
        trials: Any = None,
        censored: Any = None,
        upper: Any = None,
    ) -> Any:
        """The log density or log probability of `x`; for a censored row, that of its interval."""
        return self._score(
            "logpdf", x, by, data, exposure=exposure, trials=trials, censored=censored, upper=upper
        )

    def cdf(
        self, x: Any, *, by: Any = None, data: Any = None, exposure: Any = None, trials: Any = None
    ) -> Any:
        """P(X ≤ x)."""
        return self._score("cdf", x, by, data, exposure=exposure, trials=trials)

    def sf(
        self, x: Any, *, by: Any = None, data: Any = None, exposure: Any = None, trials: Any = None
    ) -> Any:
        """P(X > x), precise far into the tail."""
        return self._score("sf", x, by, data, exposure=exposure, trials=trials)

    def ppf(
        self, q: Any, *, by: Any = None, data: Any = None, exposure: Any = None, trials: Any = None
    ) -> Any:
        """The smallest value whose `cdf` reaches `q`."""
        return self._score("ppf", q, by, data, exposure=exposure, trials=trials)

    def sample(
        self,
        size: int,
        rng: Any = None,
        *,
        exposure: Any = None,
        trials: Any = None,
        threads: int | None = None,
    ) -> NDArray[Any]:
        """Independent draws, of the shape (groups, size) for a batch. Counts come as floats.

        `exposure` and `trials` are one number, or one for each group. One seed gives the same
        draws at any number of `threads`.
        """
        fit, family, count = self._fit, self._fit.family, check_size(size)
        sizes = None
        for name, values in read_extras(
            Source(None), family._accept(exposure=exposure, trials=trials)
        ).items():
            if values.shape not in ((), (len(fit._core),)):
                raise ValueError(f"{name} must be one number, or one for each group")
            sizes = np.full(len(fit._core), values, dtype=np.float64)
        with fit._origin.work("sampling", threads) as control:
            draws = fit._core.sample(self._target, count, sizes, draw_seed(rng), control)
        components = [len(next(iter(family._labels().values()))[0])] if family._vector else []
        return np.asarray(family._decode(draws.reshape(*fit._shape, count, *components)))

    def _score(self, query: str, x: Any, by: Any, data: Any, **given: Any) -> Any:
        fit, family, source = self._fit, self._fit.family, Source(data)
        if family._vector and query != "logpdf":
            raise TypeError(f"{type(family).__name__} has no {query}, since its values are vectors")
        extras = read_extras(source, family._accept(**given))
        values = read_column(source, x, "q") if query == "ppf" else family._read(source, x)
        with fit._origin.work("scoring") as control:
            if by is None:
                count = len(fit._core)
                rows, shape = broadcast_rows(
                    values, extras, family._vector, count if fit._batch else None
                )
                size = int(np.prod(shape)) // max(count, 1)
                scores = fit._core.score(
                    (self._target, query), rows, _core.Groups(count, size), None, control
                )
                scores = scores.reshape(count, size).T.reshape(shape)
            else:
                groups = Groups._of(by, source, control)
                count, axes = groups._core.rows, values.ndim - family._vector
                if axes > 1 or (axes == 1 and len(values) != count):
                    raise ValueError(
                        f"by has {count} rows, but the values have the shape {values.shape}"
                    )
                rows = flat_rows(
                    values if axes else np.broadcast_to(values, (count, *values.shape)), extras
                )
                owners = fit._index.find(groups._keys, control)
                unknown = np.flatnonzero(owners == _core.UNKNOWN)
                unseen = fit._unseen if unknown.size else None
                if unknown.size and unseen is None:
                    others = f", nor were {unknown.size - 1:,} others" if unknown.size > 1 else ""
                    raise KeyError(
                        f"the key {groups._keys.describe(unknown[0])} was not in the fit{others}"
                    )
                scores = fit._core.score(
                    (self._target, query),
                    rows,
                    groups._core,
                    (owners, None if unseen is None else unseen._core),
                    control,
                )
        return (family._decode(scores) if query == "ppf" else scores)[()]


def check_size(size: int) -> int:
    if not 0 <= operator.index(size) < 2**63:
        raise ValueError(f"size must be a number of draws, not {size}")
    return operator.index(size)
