import contextlib
import copy
import reprlib
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._errors import EstimateError
from mpdfit._input.groups import Groups
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.numbers import is_missing
from mpdfit._input.source import Source, is_frame, is_series
from mpdfit._types import Column, Labels
from mpdfit.families.natural import NaturalFamily
from mpdfit.results.fit import Fit
from mpdfit.results.spec import Settings, Spec


class Categorical(NaturalFamily):
    """Labels of any kind, with a vector `p` of probabilities in the order of `categories`.

    By default the categories are all labels in the call, sorted. The default prior is
    Jeffreys's, and the conjugate one is `priors.Dirichlet`.
    The statistics indicate each category but the last, and θ is log(last p / p).
    """

    _parameters = ("p",)
    _discrete = True
    _support = "its categories"

    def __init__(self, categories: Column | None = None, prior: priors.PriorLike = None) -> None:
        super().__init__(prior)
        self._known: Keys | None = None
        # Labels in the data that are no category. The core sees the i-th of them as -1 - i.
        self._strays: NDArray[Any] = np.empty(0)
        if categories is None and isinstance(self.prior, priors.LearnedDirichlet):
            categories = self.prior.categories
        if categories is not None:
            self._with_categories(categories)

    def __repr__(self) -> str:
        if self.categories is None:
            return super().__repr__()
        prior = "" if self.prior is None else f", prior={self.prior!r}"
        return f"Categorical({reprlib.repr(self.categories.tolist())}{prior})"

    def _with_categories(self, categories: Any) -> Self:
        if isinstance(categories, str | set | frozenset):
            raise TypeError(f"categories must be a list of labels, in order, not {categories!r}")
        source = Source(None)
        column = KeyColumn(source.column(categories, "categories"))
        self._known = Groups._of(column, source, (1, None))._keys
        if not 0 < len(self._known) == len(column) or any(map(is_missing, self._known.values)):
            raise ValueError("categories must be one or more distinct labels, none of them missing")
        if (
            isinstance(self.prior, priors.LearnedDirichlet)
            and tuple(self._known.values) != self.prior.categories
        ):
            raise ValueError(f"the prior was learned for the categories {self.prior.categories}")
        return self

    @property
    def categories(self) -> Labels | None:
        """The labels. A fit's `family` has those that were found in the data."""
        return None if self._known is None else self._known.values

    def _check_prior(self, prior: Any) -> Any:
        prior = self._by_parameter(prior).get("p")
        if prior is not None and not isinstance(prior, priors.Dirichlet):
            raise TypeError(f"the prior of Categorical must be a priors.Dirichlet, not {prior!r}")
        return prior

    def _learned(self, numbers: list[list[float]]) -> priors.Prior:
        return priors.LearnedDirichlet(numbers[0], tuple(self._state()["categories"]))

    def _state(self) -> dict[str, Any]:
        assert self._known is not None
        labels = self._known.values
        return {
            "categories": list(labels) if labels.dtype.kind in "Mm" else labels.tolist(),
            "strays": self._strays.tolist(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        if self._known is None:
            self._with_categories(state["categories"])
        self._strays = np.fromiter(state["strays"], object)

    def _joined(self, other: Spec) -> Self:
        family, own, theirs = self._adopt(other), self._state(), other._state()
        if own["categories"] != theirs["categories"]:
            labels = list(dict.fromkeys(own["categories"] + theirs["categories"]))
            with contextlib.suppress(TypeError):
                labels = sorted(labels)
            family._with_categories(labels)
        # A part numbers the labels that are no category on its own, so their names are lost.
        family._strays = np.empty(0)
        return family

    def _recast(self, other: Spec, summaries: _core.Summaries) -> _core.Summaries:
        assert isinstance(other, Categorical)
        assert self._known is not None
        assert other._known is not None
        places = self._classes(other._known)
        if (strays := np.flatnonzero(places < 0)).size:
            raise ValueError(
                f"the summary has the label {other._known.describe(strays[0])}, "
                "which is not among the categories"
            )
        if len(places) == len(self._known) and np.array_equal(places, np.arange(len(places))):
            return summaries
        return summaries.relabel(places.astype(np.uint32), len(self._known))

    def _ranks(self) -> dict[str, int]:
        return {"p": 1}

    def _bind_draws(self, values: dict[str, NDArray[Any]]) -> Self:
        family, shares = copy.copy(self), values["p"]
        family._known = self._known or Keys([KeyColumn(np.arange(shares.shape[-1]))])
        if (
            len(family._known) != shares.shape[-1]
            or np.any(shares < 0)
            or not np.allclose(shares.sum(-1), 1, atol=1e-5)
        ):
            raise ValueError(
                f"each draw of 'p' must be {len(family._known)} probabilities that sum to 1"
            )
        return family

    def _name_entries(self, labels: list[Any]) -> None:
        self._with_categories(labels)

    def _bind(
        self, source: Source, x: Any, extras: dict[str, NDArray[Any]]
    ) -> tuple[Self, NDArray[Any]]:
        family, (found, codes) = copy.copy(self), _find_labels(source, x)
        if family._known is None:
            counted = ~np.fromiter(map(is_missing, found.values), bool, len(found))
            if (weights := extras.get("weights")) is not None and weights.shape == codes.shape:
                counted &= np.bincount(codes[weights != 0], minlength=len(found)) > 0
            order = np.flatnonzero(counted)
            if not len(order):
                raise EstimateError("x has no labels to take the categories from: give categories=")
            with contextlib.suppress(TypeError):  # Labels of mixed types keep their order.
                order = order[np.argsort(found.values[order])]
            family._known = Keys(
                [
                    KeyColumn(
                        found.values[order].tolist()
                        if found.values.dtype == object
                        else found.values[order]
                    )
                ]
            )
        classes = family._classes(found)
        family._strays = found.values[classes < 0]
        return family, classes[codes]

    def _read(self, source: Source, x: Any) -> NDArray[Any]:
        found, codes = _find_labels(source, x)
        classes = self._classes(found)
        if (strays := np.flatnonzero(classes < 0)).size:
            raise ValueError(f"{found.describe(strays[0])} is not among the categories of the fit")
        return np.asarray(classes[codes])

    def _classes(self, found: Keys) -> NDArray[np.float64]:
        assert self._known is not None
        classes = self._known.find(found, (0, None)).astype(np.float64)
        classes[np.fromiter(map(is_missing, found.values), bool, len(found))] = np.nan
        strays = classes == _core.UNKNOWN
        classes[strays] = -1 - np.arange(strays.sum())
        return classes

    def _decode(self, values: NDArray[Any]) -> NDArray[Any]:
        assert self._known is not None
        labels, missing = self._known.values, np.isnan(values)
        if missing.any():
            labels = np.append(labels.astype(object), np.array([None]))
        return labels[np.where(missing, -1, values).astype(np.intp).ravel()].reshape(values.shape)

    def _describe(self, value: float) -> str:
        stray = -1 - int(value)
        return (
            Keys([KeyColumn(self._strays)]).describe(stray)
            if stray < len(self._strays)
            else "of another label"
        )

    def _labels(self) -> dict[str, tuple[list[Any], ...]]:
        assert self._known is not None
        return {"p": (list(self._known.values),)}

    def _build(self, settings: Settings | None = None) -> _core.Family:
        assert self._known is not None
        alpha, count = getattr(self.prior, "alpha", 0.5), len(self._known)
        if np.shape(alpha) not in ((), (count,)):
            raise ValueError(f"there are {count} categories, but the prior has {np.size(alpha)}")
        return _core.Family.categorical(np.broadcast_to(alpha, count).tolist())

    def _with_statistics(self, count: int) -> _core.Family:
        return (
            _core.Family.categorical([0.5] * (count + 1)) if self._known is None else self._build()
        )

    def _freeze(self, stats: Any, fit: Fit) -> Any:
        return stats.multinomial(1, fit.params["p"])


def _find_labels(source: Source, x: Any) -> tuple[Keys, NDArray[np.uint32]]:
    """The distinct labels of `x`, and in the shape of `x`, which of them stands where."""
    labels: Any = x if isinstance(x, str) and not source.has_data else source.column(x, "x")
    if is_frame(labels):
        labels = np.array(labels.rows(), dtype=object)
    elif not is_series(labels) and not isinstance(labels, np.ndarray):
        labels = np.array(labels, dtype=object)
    flat = labels if is_series(labels) else labels.ravel()
    groups = Groups._of(KeyColumn(flat), source, (0, None))
    return groups._keys, groups._core.codes((0, None)).reshape(labels.shape)
