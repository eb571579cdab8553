"""A result's first rows, as text and as a notebook's table."""

import html
import itertools
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


class Table:
    """Shows at most `limit` of `count` rows, and takes no more than those from `rows`."""

    def __init__(
        self,
        title: str,
        heads: Sequence[Any],
        rows: Iterable[Sequence[Any]],
        count: int = 1,
        limit: int = 20,
    ) -> None:
        self.title, self.heads = title, list(map(str, heads))
        self.rows = [list(map(_cell, row)) for row in itertools.islice(rows, limit)]
        self.notes = [f"… and {count - limit:,} more"] if count > limit else []

    def text(self) -> str:
        rows = [self.heads, *self.rows]
        first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = (
            "  ".join([name.ljust(first), *map(str.rjust, cells, others, strict=True)])
            for name, *cells in rows
        )
        return "\n".join([self.title, *map(str.rstrip, lines), *self.notes])

    def html(self) -> str:
        rows = [_tags("th", self.heads), *(_tags("td", row) for row in self.rows)]
        rows += [_tags("td", [note]) for note in self.notes]
        body = _tags("caption", [self.title]) + "".join(f"<tr>{row}</tr>" for row in rows)
        # These classes keep MathJax from reading the text between two dollar signs as a formula.
        return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


class Tabular:
    """A result that prints as its table."""

    @abstractmethod
    def _table(self) -> Table: ...

    def __repr__(self) -> str:
        return self._table().text()

    def _repr_html_(self) -> str:
        return self._table().html()


def _cell(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        return " ".join(np.array2string(value, precision=4, threshold=12).split())
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _tags(tag: str, cells: list[str]) -> str:
    return "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
