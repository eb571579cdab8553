import itertools
from typing import TYPE_CHECKING, Any

import numpy as np

from mpdfit import _core
from mpdfit._extras import import_extra
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.source import is_series

if TYPE_CHECKING:
    from mpdfit.results.fit import Fit

LIBRARIES = ("pandas", "polars", "pyarrow")


def to_frame(fit: Fit, library: Any) -> Any:
    import narwhals.stable.v2 as nw

    if library not in LIBRARIES:
        raise ValueError(f"library must be one of {LIBRARIES}, not {library!r}")
    if library == "pandas":
        import_extra("pandas", "pandas")
    columns: dict[str, Any] = {}
    for name, axes in fit.family._labels().items():
        values = np.reshape(
            fit.params[name], (len(fit), int(np.prod([len(axis) for axis in axes])))
        )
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
        keys[_unused(key.name or unnamed, keys | columns)] = _key_column(key, library)
    return nw.from_dict(keys | columns, backend=library).to_native()


def _key_column(key: KeyColumn, library: Any) -> Any:
    """An array, a list or a native series: pandas would strip a narwhals series of its dtype."""
    import narwhals.stable.v2 as nw

    if is_series(key.values) and key.values.implementation.value == library:
        return nw.maybe_reset_index(key.values).to_native()
    labels = key.labels()
    if labels.dtype == object:
        if library == "pandas" and {int, type(None)} == set(map(type, labels)):
            import pandas as pd

            return pd.array(labels.tolist())  # By default, it would round them to floats.
        return labels.tolist()
    # Frames have no dates that are coarser than a day.
    labels = labels.astype("M8[D]" if labels.dtype in ("M8[Y]", "M8[M]", "M8[W]") else labels.dtype)
    if key.zone is None:
        return labels
    times = nw.new_series("", labels, backend=library).dt.replace_time_zone("UTC")
    return times.dt.convert_time_zone(key.zone).to_native()


def _unused(name: str, taken: dict[str, Any]) -> str:
    while name in taken:
        name += "_"
    return name
