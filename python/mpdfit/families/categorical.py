"""The family of labels."""

import contextlib
import reprlib
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core, priors
from mpdfit._errors import EstimateError
from mpdfit._input.classes import class_numbers, find_labels, sort_classes
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys, group_rows
from mpdfit._input.labels import as_list, missing_among, objects
from mpdfit._input.source import Source
from mpdfit._types import Column, Labels
from mpdfit.families.natural import NaturalFamily
from mpdfit.results.spec import PLAIN, Settings, Spec

# Jeffreys's prior is the Dirichlet with this alpha.
JEFFREYS = 0.5
# Draws of probabilities may have been stored in single precision.
SUM_TOLERANCE = 1e-5


class Categorical(NaturalFamily):
    """Labels of any kind, with a vector `p` of probabilities in the order of `categories`.

    The default prior is Jeffreys's, and the conjugate one is `priors.Dirichlet`.
    The statistics indicate each category but the last, and θ is log(last p / p).

    Parameters
    ----------
    categories
        The labels, in order. By default they are all those in the call, sorted.

    See Also
    --------
    Family : What `prior` takes, and `fit`.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> fit = mpd.Categorical().fit(["pear", "fig", "pear"])
    >>> fit.family.categories.tolist(), fit.params["p"].round(3).tolist()
    (['fig', 'pear'], [0.375, 0.625])
    """

    _declared = {"p": "simplex"}
    _ranks = {"p": 1}
    _discrete = True
    _has_tails = False
    _support = "its categories"

    def __init__(self, categories: Column | None = None, prior: priors.PriorLike = None) -> None:
        super().__init__(prior)
        self._known: Keys | None = None
        # Labels in the data that are no category. The core sees the i-th of them as -1 - i.
        self._strays: Labels = np.empty(0)
        if categories is None and isinstance(self.prior, priors.LearnedDirichlet):
            categories = self.prior.categories
        if categories is not None:
            self._set_categories(categories)

    @property
    def categories(self) -> Labels | None:
        """The labels. A fit's `family` has those that were found in the data."""
        return None if self._known is None else self._known.values

    @property
    def _classes(self) -> Keys:
        assert self._known is not None, "a result's family has its categories"
        return self._known

    @property
    def _components(self) -> Labels:  # type: ignore[override]
        return self._classes.values

    def _set_categories(self, categories: Any) -> None:
        if isinstance(categories, str | set | frozenset):
            raise TypeError(f"categories must be a list of labels, in order, not {categories!r}")
        column = KeyColumn(Source(None).column(categories, "categories"))
        _, self._known = group_rows([column], (1, None))
        labels, prior = self._known.values, self.prior
        if not 0 < len(labels) == len(column) or missing_among(labels).any():
            raise ValueError("categories must be one or more distinct labels, none of them missing")
        if isinstance(prior, priors.LearnedDirichlet) and tuple(labels) != prior.categories:
            raise ValueError(f"the prior was learned for the categories {prior.categories}")

    def _shown_arguments(self) -> list[str]:
        return [] if self.categories is None else [reprlib.repr(self.categories.tolist())]

    def _check_prior(self, prior: Any) -> Any:
        prior = self._by_parameter(prior).get("p")
        if prior is not None and not isinstance(prior, priors.Dirichlet):
            raise TypeError(f"the prior of Categorical must be a priors.Dirichlet, not {prior!r}")
        return prior

    def _learned(self, numbers: list[list[float]]) -> priors.Prior:
        return priors.LearnedDirichlet(numbers[0], tuple(as_list(self._components)))

    def _state(self) -> dict[str, Any]:
        return {"categories": as_list(self._components), "strays": self._strays.tolist()}

    def _restore(self, state: dict[str, Any]) -> None:
        if self._known is None:
            self._set_categories(state["categories"])
        self._strays = objects(state["strays"])

    def _joined(self, other: Spec) -> Self:
        family = self._adopt(other)
        if (own := self._state()["categories"]) != (theirs := other._state()["categories"]):
            labels = list(dict.fromkeys(own + theirs))
            with contextlib.suppress(TypeError):
                labels = sorted(labels)
            family._set_categories(labels)
        # A part numbers the labels that are no category on its own, so their names are lost.
        family._strays = np.empty(0)
        return family

    def _recast(self, other: Any, summaries: _core.Summaries) -> _core.Summaries:
        problem = "the summary has the label {}, which is not among the categories"
        places, count = self._places(other._classes, problem), len(self._classes)
        if np.array_equal(places, np.arange(count)):
            return summaries
        return summaries.relabel(places.astype(np.uint32), count)

    def _bind_draws(self, values: dict[str, NDArray[Any]], labels: list[Any] | None) -> None:
        shares = values["p"]
        if labels is not None or self._known is None:
            self._set_categories(np.arange(shares.shape[-1]) if labels is None else labels)
        count, are_whole = len(self._classes), np.allclose(shares.sum(-1), 1, atol=SUM_TOLERANCE)
        if count != shares.shape[-1] or np.any(shares < 0) or not are_whole:
            raise ValueError(f"each draw of 'p' must be {count} probabilities that sum to 1")

    def _bind(self, source: Source, x: Any, extras: dict[str, NDArray[Any]]) -> NDArray[Any]:
        found, codes = find_labels(source, x)
        if self._known is None:
            seen = found.values
            if (weights := extras.get("weights")) is not None and weights.shape == codes.shape:
                seen = seen[np.bincount(codes[weights != 0], minlength=len(found)) > 0]
            self._known = sort_classes(seen)
            if not self._known:
                raise EstimateError("x has no labels to take the categories from: give categories=")
        places = class_numbers(self._known, found)
        self._strays = found.values[places < 0]
        return places[codes]

    def _read(self, source: Source, x: Any) -> NDArray[Any]:
        found, codes = find_labels(source, x)
        problem = "{} is not among the categories of the fit"
        return np.asarray(self._places(found, problem)[codes])

    def _places(self, labels: Keys, problem: str) -> NDArray[Any]:
        """Each label's place among the categories. `problem` words the error for an unknown one."""
        places = class_numbers(self._classes, labels)
        if (unknown := np.flatnonzero(places < 0)).size:
            raise ValueError(problem.format(labels.describe(unknown[0])))
        return places

    def _decode(self, values: NDArray[Any]) -> NDArray[Any]:
        labels, missing = self._components, np.isnan(values)
        if missing.any():
            labels = np.append(labels.astype(object), np.array([None]))
        return labels[np.where(missing, -1, values).astype(np.intp).ravel()].reshape(values.shape)

    def _describe(self, value: float) -> str:
        if (place := -1 - int(value)) >= len(self._strays):
            return "of another label"
        return Keys([KeyColumn(self._strays)]).describe(place)

    def _build(self, settings: Settings = PLAIN) -> _core.Family:
        alpha, count = getattr(self.prior, "alpha", JEFFREYS), len(self._classes)
        if np.shape(alpha) not in ((), (count,)):
            raise ValueError(f"there are {count} categories, but the prior has {np.size(alpha)}")
        return _core.Family.categorical(np.broadcast_to(alpha, count).tolist())

    def _with_statistics(self, count: int) -> _core.Family:
        return self._build() if self._known else _core.Family.categorical([JEFFREYS] * (count + 1))

    def _twin(self, stats: Any, p: Any) -> Any:
        return stats.multinomial(1, p)
