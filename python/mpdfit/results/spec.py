"""What a result knows of its family, and of the settings of its call."""

import copy
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._control import draw_seed
from mpdfit._input.rows import read_column
from mpdfit._input.source import Source
from mpdfit._types import Floats

TOL = 1e-4


class Settings(NamedTuple):
    """What a call's arguments decide about the family in the core."""

    censored: bool = False
    intervals: bool = False
    horizons: tuple[float | None, float | None] = (None, None)
    tol: float = TOL
    seed: int = 0
    # Under a learned prior, the horizon of a key that was not fitted, unless one was given.
    longest: float | None = None
    late_entry: bool = False
    skips_invalid: bool = False

    @property
    def any_censoring(self) -> bool:
        return self.censored or self.intervals or self.late_entry

    @classmethod
    def of(
        cls,
        given: Container[str],
        invalid: str = "fail",
        horizon: Any = None,
        tol: float = TOL,
        rng: Any = None,
    ) -> Settings:
        """`given` has the names of what comes with each row."""
        if not given and invalid == "fail" and horizon is None and rng is None and tol == TOL:
            return PLAIN
        if not tol > 0:
            raise ValueError(f"tol must be positive, not {tol}")
        if invalid not in ("fail", "skip"):
            raise ValueError(f'invalid must be "fail" or "skip", not {invalid!r}')
        censored, intervals = "censored" in given or "event" in given, "upper" in given
        if horizon is not None and not (censored or intervals or "entry" in given):
            raise ValueError("a horizon only applies to censored data: give censored= or upper=")
        mirrored = -math.inf if horizon == math.inf else None
        ends = horizon if isinstance(horizon, tuple) else (mirrored, horizon)
        low, high = (None if end is None else float(end) for end in ends)
        if not (-math.inf if low is None else low) < (math.inf if high is None else high):
            raise ValueError(f"the horizon must be a number, or a rising pair, not {horizon}")
        seed = 0 if rng is None else draw_seed(rng)
        own = cls(censored, intervals, (low, high), float(tol), seed)
        own = own._replace(late_entry="entry" in given, skips_invalid=invalid == "skip")
        return PLAIN if own == PLAIN else own


PLAIN = Settings()


class Spec(ABC):
    """A family with its prior, as results need it. `Family` adds the ways to fit."""

    prior: Any
    # As the core and files know it. A user's subclass keeps that of its base.
    _name: ClassVar[str]
    # Each parameter's domain: "real", "angle", "positive", "unit", "simplex" or "covariance".
    _declared: Mapping[str, str]
    # The parameters that were given as known.
    _fixed: Mapping[str, float] = {}
    # The names and the domains of the others, which are estimated.
    _parameters: tuple[str, ...]
    _domains: tuple[str, ...]
    # The number of axes of each parameter that is an array, and the labels along all those axes.
    _ranks: ClassVar[Mapping[str, int]] = {}
    _components: Sequence[Any] = ()
    _support: str
    # What an MPD estimate needs under the default prior.
    _needs: str = "at least one value"
    # The arguments that may come with each row, besides weights and times.
    _extras: tuple[str, ...] = ()
    # Whether the last axis of x is the component.
    _vector: ClassVar[bool] = False
    # Whether it has probabilities and no density. None where the family does not say.
    _discrete: bool | None = False
    _can_learn: ClassVar[bool] = True
    # In a fit's family, the one number of trials that was given for all rows.
    _trials: float | None = None
    # In a fit's family, the arguments that scoring must not forget, each with its column's name.
    _columns: Mapping[str, str | None] = {}

    @property
    def _has_tails(self) -> bool:
        """Whether its values have an order."""
        return not self._vector

    @property
    def _kind(self) -> str:
        """What its log losses are of."""
        return {True: "probabilities", False: "a density", None: "either"}[self._discrete]

    def _parts(self) -> tuple[Spec, ...]:
        """The families whose priors are learned in its place, if there are any."""
        return ()

    @classmethod
    def _revived(cls, state: dict[str, Any]) -> Self:
        """From a file, before `_restore`."""
        return cls(**state.get("known", {}))

    def __copy__(self) -> Self:
        """Nothing that a user can do to the copy changes the original."""
        family = object.__new__(type(self))
        family.__dict__ = self.__dict__.copy()
        if type(self.prior) in (dict, list):
            family.prior = copy_prior(self.prior)
        return family

    def _accept(self, **extras: Any) -> dict[str, Any]:
        given = {} if self._trials is None else {"trials": self._trials}
        for name, value in extras.items():
            if value is not None:
                if name not in ("weights", "time", *self._extras):
                    raise TypeError(f"{type(self).__name__} takes no {name}=")
                given[name] = value
        return given

    def _state(self) -> dict[str, Any]:
        """What a file must hold of the family, besides its name and its prior."""
        state = {"trials": self._trials, "columns": dict(self._columns) or None}
        return {name: value for name, value in state.items() if value is not None}

    def _restore(self, state: dict[str, Any]) -> None:
        self._trials, self._columns = state.get("trials"), dict(state.get("columns", {}))

    def _adopt(self, other: Spec) -> Self:
        """This family, with what the family of a summary took from its data."""
        if type(other) is not type(self):
            raise TypeError(
                f"this is a summary for {type(other).__name__}, not for {type(self).__name__}"
            )
        family = copy.copy(self)
        family._restore(other._state())
        return family

    def _joined(self, other: Spec) -> Self:
        """The family of the sum of two summaries."""
        family = self._adopt(other)
        family._trials = self._trials if self._trials == other._trials else None
        family._columns = {**other._columns, **self._columns}
        return family

    def _recast(self, other: Spec, summaries: _core.Summaries) -> _core.Summaries:
        """The summaries of `other`, as this family lays them out."""
        return summaries

    def _bind(self, source: Source, x: Any, extras: dict[str, NDArray[Any]]) -> NDArray[Any]:
        """Reads the data of a fit, and notes in this family whatever it takes from them."""
        return self._read(source, x)

    def _read(self, source: Source, x: Any) -> NDArray[Any]:
        return read_column(source, x, "x")

    def _decode(self, values: NDArray[Any]) -> NDArray[Any]:
        """Turns draws and quantiles back into what `_read` was given."""
        return values

    def _describe(self, value: float) -> str:
        return f"{value:.17g}" if value.is_integer() else repr(value)

    def _shapes(self, *after: int) -> dict[str, tuple[int, ...]]:
        """Each estimated parameter's shape, followed by these axes."""
        axis = (len(self._components),)
        return {name: axis * self._ranks.get(name, 0) + after for name in self._parameters}

    def _entry_names(self, name: str) -> list[str]:
        """A name for each number in a parameter, such as `cov[a, b]`."""
        places = itertools.product(map(str, self._components), repeat=self._ranks.get(name, 0))
        return [f"{name}[{', '.join(place)}]" if place else name for place in places]

    @abstractmethod
    def _learned(self, numbers: list[list[float]]) -> priors.Prior:
        """The prior from the core's numbers."""

    @abstractmethod
    def _build(self, settings: Settings = PLAIN) -> _core.Family: ...

    def _freeze(self, stats: Any, fit: Any) -> Any:
        """A fit's estimate as a distribution of `stats`, which is `scipy.stats`."""
        return self._twin(stats, **fit.params)

    def _twin(self, stats: Any, /, *args: Any, **params: Any) -> Any:
        """SciPy's distribution with these parameters."""
        raise ValueError("SciPy has no such distribution: use the fit's own logpdf, cdf and ppf")


def copy_prior(prior: Any) -> Any:
    """Priors are frozen, but the dicts and lists that hold them are not."""
    if isinstance(prior, Mapping):
        return {name: copy_prior(own) for name, own in prior.items()}
    return list(prior) if isinstance(prior, list) else prior


def split[K](table: Floats, shapes: Mapping[K, tuple[int, ...]]) -> dict[K, Floats]:
    """Cuts the last axis into views of these shapes."""
    parts, start = {}, 0
    for name, shape in shapes.items():
        part = table[..., start : (start := start + math.prod(shape))]
        parts[name] = part.reshape(table.shape[:-1] + shape)
    return parts
