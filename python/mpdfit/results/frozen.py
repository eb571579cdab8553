"""Results that never change."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def read_only(values: NDArray[Any]) -> NDArray[Any]:
    view = values.view()
    view.flags.writeable = False
    return view


class Frozen:
    """Public members cannot be set again, nor arrays written, even in a copy or a pickle."""

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_") and (name in vars(self) or hasattr(type(self), name)):
            self.__delattr__(name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{name} cannot be set or deleted: a result never changes")

    def __post_init__(self) -> None:
        self.__setstate__(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            vars(self)[name] = read_only(value) if isinstance(value, np.ndarray) else value
