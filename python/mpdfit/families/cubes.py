"""Fits along the named dimensions of an xarray `DataArray`."""

from typing import Any

from mpdfit.results.fit import Fit


def fit_cube(self: Any, x: Any, dim: Any, **arguments: Any) -> Fit:
    """`Family.fit` with `dim`."""
    raise TypeError("fit takes no dim=: give a matrix and axis=")
