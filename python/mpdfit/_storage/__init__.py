"""A manifest and arrays as a file, and back. It knows no class. See `docs/storage.md`."""

from typing import Any

from numpy.typing import NDArray

type Manifest = dict[str, Any]
type Arrays = dict[str, NDArray[Any]]
