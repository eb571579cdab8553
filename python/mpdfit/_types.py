"""The types in public signatures.

An alias is evaluated only when asked for its value, so a signature can name a class of an optional
library without importing it.
"""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import matplotlib.axes
    import matplotlib.figure
    import xarray


class Frame(Protocol):
    """A table of pandas, polars or pyarrow, or another that narwhals reads."""

    @property
    def columns(self) -> Any: ...

    def __len__(self) -> int: ...


class HasPosterior(Protocol):
    """ArviZ's `InferenceData`, or a `DataTree` in its layout."""

    @property
    def posterior(self) -> Any: ...


# What comes with each row: values in any container, one for all rows, or a name in `data`.
type Column = ArrayLike | Sequence[object] | Frame
# A list of columns, or one. A level may also be a list of columns.
type Levels = Column | Sequence[Column | Sequence[Column]]
type Unknown = Literal["prior", "raise", "nan"]
type Data = Frame | Mapping[str, Column] | NDArray[np.void]
type Draws = Data | HasPosterior | xarray.Dataset | xarray.DataArray
# What `numpy.random.default_rng` takes.
type Entropy = int | Sequence[int] | np.random.SeedSequence
type Seed = Entropy | np.random.Generator | np.random.BitGenerator | np.random.RandomState | None
type FilePath = str | os.PathLike[str]
type Library = Literal["pandas", "polars", "pyarrow"]

type Floats = NDArray[np.float64]
# Keys and classes keep the type that they came in.
type Labels = NDArray[Any]
# An array for a batch, and one value for one sample. With `float` in place of `Any`, a type checker
# would refuse every use as an array.
type PerGroup[T: np.generic] = NDArray[T] | Any
type Scores = Floats | Any
# What a user's function gets. It is None without predictors, which only its author knows.
type Predictors = Floats | Any
type Axes = matplotlib.axes.Axes
type Figure = matplotlib.figure.Figure
type DataArray = xarray.DataArray
type Dataset = xarray.Dataset
type DataTree = xarray.DataTree
# The class of these two follows from the data, which a type checker does not see.
type NativeFrame = Any
type Distribution = Any
