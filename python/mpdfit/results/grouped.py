import copy
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._storage import Arrays
from mpdfit._storage.migrations import VERSION, migrate
from mpdfit._types import FilePath, PerGroup
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Spec


class constant[T](cached_property[T]):
    """A cached property that cannot be set, since other members would go on to use the value."""

    def __set__(self, instance: object, value: T) -> None:
        raise AttributeError(f"{self.attrname} cannot be set: a result never changes")


class KeyArray(np.ndarray):
    """An array that can also be called, since `dict(fit)` takes `fit.keys` for a method."""

    def __call__(self, *_: object) -> NDArray[Any]:
        # pandas and xarray call whatever they can, and pass their own table.
        return np.asarray(self)

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class Grouped[F: Spec = Any]:
    """What fits and summaries have in common. Members have one entry for each group of a batch."""

    _origin: Origin
    _keys: Keys | None

    @property
    def _summaries(self) -> _core.Summaries:
        raise NotImplementedError

    @property
    def family(self) -> F:
        """The family, with what it took from the data, such as categories or a learned prior.

        It is a copy, so changing it does not change the result.
        """
        return cast(F, copy.copy(self._origin.family))

    @property
    def keys(self) -> PerGroup[Any]:
        """Each group's key, in order of first appearance. A matrix has line numbers.

        A frame that was fitted with `axis=0` has its columns' names.
        """
        return self._index.values.view(KeyArray) if self._batch else None

    @constant
    def n(self) -> PerGroup[np.float64 | np.int64]:
        """The number of rows that were used, or with weights their total weight."""
        counts = self._summaries.counts()
        return self._shaped(counts if self._origin.weighted else counts.astype(np.int64))

    @constant
    def n_missing(self) -> PerGroup[np.int64]:
        """The number of rows that were skipped for a missing value."""
        return self._shaped(self._summaries.missing())

    def __len__(self) -> int:
        return len(self._summaries)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the arrays of a file, and so goes through the same migrations.
        return self._restore, (self._origin, self._keys, self._arrays(), VERSION)

    @classmethod
    def _restore(cls, origin: Origin, keys: Keys | None, arrays: Arrays, version: int) -> Self:
        raise NotImplementedError

    def _arrays(self, posterior: bool = True) -> Arrays:
        summaries = self._summaries
        return {
            "missing": summaries.missing(),
            "faults": np.array(summaries.faults(), np.float64).reshape(-1, 4),
            "fractions": summaries.fractions(),
        } | ({"summaries": summaries.values()} if posterior else {})

    def _save(self, path: FilePath, posterior: bool = True) -> None:
        from mpdfit._storage.file import write
        from mpdfit.results.files import store_keys, store_origin

        arrays = self._arrays(posterior)
        manifest = store_origin(self._origin._replace(bare=self._origin.bare or not posterior))
        manifest["kind"] = "fit" if "estimates" in arrays else "summary"
        write(path, manifest | {"keys": store_keys(self._keys, arrays)}, arrays)

    @property
    def _batch(self) -> bool:
        return self._origin.batch

    @cached_property
    def _index(self) -> Keys:
        if not self._batch:
            raise ValueError("this is the result for one sample, which has no keys")
        return Keys([KeyColumn(np.arange(len(self)))]) if self._keys is None else self._keys

    def _shaped(self, per_group: NDArray[Any]) -> PerGroup[Any]:
        per_group.flags.writeable = False
        return per_group if self._batch else per_group.tolist()[0]


def restore_summaries(
    origin: Origin, keys: Keys | None, arrays: Arrays, version: int
) -> tuple[_core.Family, _core.Summaries]:
    """The core's family and summaries. The arrays are brought to today's format, in place."""
    if version < VERSION:
        described = {"kind": "fit", "version": version, "family": {"state": origin.family._state()}}
        migrate(origin._asdict() | described, arrays)
    family = origin.build()
    faults = [
        (int(group), int(row), int(status), value)
        for group, row, status, value in arrays["faults"].tolist()
    ]
    summaries = _core.Summaries.from_parts(
        family, arrays["summaries"], arrays["missing"], faults, arrays["fractions"]
    )
    count = len(keys) if keys is not None else len(arrays["missing"]) if origin.batch else 1
    if len(summaries) != count:
        raise ValueError("there must be one summary for each key")
    return family, summaries
