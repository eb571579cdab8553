"""Numbers that take long to find, and that many programs never ask for."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any


class Later(Sequence[float]):
    """Stands for a tuple that is found on first use. Copies and files hold that tuple."""

    def __init__(self, find: Callable[[], Sequence[float]]) -> None:
        self._numbers: Callable[[], Sequence[float]] | tuple[float, ...] = find

    def now(self) -> tuple[float, ...]:
        # Two threads may both find the numbers, which are the same.
        if callable(numbers := self._numbers):
            self._numbers = numbers = tuple(numbers())
        return numbers

    def __getitem__(self, index: Any) -> Any:
        return self.now()[index]

    def __iter__(self) -> Iterator[float]:
        return iter(self.now())

    def __len__(self) -> int:
        return len(self.now())

    def __eq__(self, other: object) -> bool:
        return other is self or self.now() == other

    def __hash__(self) -> int:
        return hash(self.now())

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (self.now(),)

    def __repr__(self) -> str:
        return repr(self.now())
