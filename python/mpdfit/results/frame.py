import itertools
from typing import Any

import numpy as np

from mpdfit import _core
from mpdfit._extras import import_extra
from mpdfit.results.estimates import Estimates
from mpdfit.results.key_series import key_series

LIBRARIES = ("pandas", "polars", "pyarrow")


def to_frame(fit: Estimates, library: Any) -> Any:
    import narwhals.stable.v2 as nw

    if library not in LIBRARIES:
        raise ValueError(f"library must be one of {LIBRARIES}, not {library!r}")
    if library == "pandas":
        import_extra("pandas", "pandas")
    columns: dict[str, Any] = {}
    all_labels = fit._origin.family._labels()
    for name, estimates in fit.params.items():
        axes = all_labels.get(name, ())
        values = np.reshape(estimates, (len(fit), int(np.prod([len(axis) for axis in axes]))))
        for labels, column in zip(itertools.product(*axes), values.T, strict=True):
            columns[
                _unused(f"{name}[{', '.join(map(str, labels))}]" if axes else name, columns)
            ] = column.copy()
    columns |= {"n": np.array(fit.n, ndmin=1), "n_missing": np.array(fit.n_missing, ndmin=1)}
    statuses = nw.new_series("status", _core.STATUSES, nw.String, backend=library)
    statuses = statuses[fit._core.statuses().astype(np.intp)]
    columns["status"] = nw.maybe_reset_index(statuses).to_native()
    keys: dict[str, Any] = {}
    for place, key in enumerate(fit._index.columns if fit._batch else ()):
        unnamed = "key" if len(fit._index.columns) == 1 else f"key_{place}"
        keys[_unused(key.name or unnamed, keys | columns)] = key_series(key, library)
    return nw.from_dict(keys | columns, backend=library).to_native()


def _unused(name: str, taken: dict[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name
