"""From what `levels=` and `covariates=` take to one value for each group."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control
from mpdfit._input.groups import Groups, lists_columns, read_key_columns
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.numbers import read_numbers
from mpdfit._input.source import Source, column_name, is_frame
from mpdfit._types import Floats

AUTO = "auto"
# Of a key with more columns, only each one alone is tried as a level.
MOST_PAIRED = 8
MOST_LEVELS = 64
# Within a group, a covariate may differ by this share, as it does after some arithmetic.
ROUNDING = 1e-12


class Level(NamedTuple):
    """What some groups share."""

    # Its place among those that were asked for.
    place: int
    columns: list[KeyColumn]
    # The place of each column in the key, if it comes from there.
    key_places: list[int | None]

    @property
    def names(self) -> list[str]:
        pairs = zip(self.columns, self.key_places, strict=True)
        return [
            column.name or (f"level_{self.place}" if at is None else f"key_{at}")
            for column, at in pairs
        ]

    @property
    def name(self) -> str:
        return " & ".join(dict.fromkeys(self.names))


class Covariates(NamedTuple):
    names: list[str | None]
    # One row for each group.
    values: Floats


def is_auto(levels: Any) -> bool:
    return levels is None or (isinstance(levels, str) and levels == AUTO)


class KeyedTable:
    """A table with the key columns of a summary, whose rows are matched to its groups by those."""

    def __init__(self, keys: Keys, table: Groups, control: Control) -> None:
        owners = table._keys.match(keys, control)
        for group in np.flatnonzero(owners == _core.UNKNOWN)[:1]:
            raise ValueError(f"data has no row for the group {keys.describe(group)}")
        self.rows, self._table, self._owners = table._core.rows, table, owners

    @classmethod
    def find(cls, keys: Keys, source: Source, control: Control) -> KeyedTable | None:
        names = [column.name for column in keys.columns]
        is_keyed = all(map(source.has, names))
        return cls(keys, Groups._of(names, source, control), control) if is_keyed else None

    def first_rows(self) -> NDArray[np.int64]:
        return self._table._core.first_rows()[self._owners]

    def codes(self, control: Control) -> NDArray[np.int64]:
        """Each row's group, or -1 if the summary lacks it."""
        groups = np.full(len(self._table), -1)
        groups[self._owners] = np.arange(len(self._owners))
        return groups[self._table._core.codes(control)]


class Describer:
    """Reads the columns that describe groups.

    With `groups`, they have an entry for each row. The lines of a matrix and the groups of a
    summary have one each. Only the `chosen` groups are read.
    """

    def __init__(
        self,
        keys: Keys,
        groups: _core.Groups | KeyedTable | None,
        source: Source,
        control: Control,
        chosen: NDArray[np.int64] | None = None,
        has_keys: bool = True,
    ) -> None:
        self.keys, self.source, self.control = keys, source, control
        self._groups, self._chosen = groups, chosen
        # The numbers of lines say nothing about which groups those are.
        self.has_keys = has_keys

    def only(self, chosen: NDArray[np.int64]) -> Describer:
        return Describer(self.keys, self._groups, self.source, self.control, chosen)

    def __len__(self) -> int:
        return len(self.keys if self._chosen is None else self._chosen)

    def has(self, name: str | None) -> bool:
        return name is not None and (name in self._key_names or self.source.has(name))

    def levels(self, asked: Any) -> list[Level]:
        if isinstance(asked, Mapping):
            return self._within(asked).levels(list(asked))
        if is_auto(asked):
            count = len(self.keys.columns)
            sizes = range(1, min(count, 3 if count <= MOST_PAIRED else 2))
            sets = (own for size in sizes for own in itertools.combinations(range(count), size))
            return [Level(at, list(map(self.key, own)), list(own)) for at, own in enumerate(sets)]
        if len(items := self._items(asked, "levels")) > MOST_LEVELS:
            raise ValueError(f"there are {len(items)} levels, and the limit is {MOST_LEVELS}")
        return [self.level(place, item) for place, item in enumerate(items)]

    def level(self, place: int, item: Any) -> Level:
        is_list = isinstance(item, list | tuple) and bool(item)
        is_several = is_list and (all(map(self._is_name, item)) or lists_columns(item, self.source))
        columns, places = [], list[int | None]()
        for part in item if is_several else [item]:
            if isinstance(part, str) and part in self._key_names:
                places.append(at := self._key_names.index(part))
                columns.append(self.key(at))
                continue
            if isinstance(part, Groups | Mapping):
                raise TypeError(
                    f"a level is a column or a list of columns, not {type(part).__name__}"
                )
            found = read_key_columns(part, self.source, "levels")
            columns += [self._level_column(column, place) for column in found]
            places += [None] * len(found)
        return Level(place, columns, places)

    def key(self, place: int) -> KeyColumn:
        column = self.keys.columns[place]
        return column if self._chosen is None else column.take(self._chosen)

    def covariates(self, asked: Any) -> Covariates:
        if isinstance(asked, Mapping):
            return self._within(asked).covariates(list(asked))
        named: list[tuple[str | None, Any]] = []
        for item in self._items([] if asked is None else asked, "covariates"):
            if isinstance(item, str) and item in self._key_names:
                labels = self.key(self._key_names.index(item)).labels()
                named.append(
                    (item, self._finite(read_numbers(labels, f"covariate {item!r}"), item))
                )
                continue
            column, name = self.source.column(item, "covariates"), column_name(item)
            values = self._covariate(column, name or len(named))
            named.append((name, self._finite(values, name or len(named))))
        table = np.empty((len(self), len(named)))
        for place, (_, values) in enumerate(named):
            table[:, place] = values
        return Covariates([name for name, _ in named], table)

    @functools.cached_property
    def _key_names(self) -> list[str | None]:
        return [column.name for column in self.keys.columns]

    def _within(self, columns: Mapping[str, Any]) -> Describer:
        return Describer(self.keys, self._groups, Source(columns), self.control, self._chosen)

    def _is_name(self, value: Any) -> bool:
        return isinstance(value, str) and self.has(value)

    def _items(self, asked: Any, argument: str) -> Sequence[Any]:
        """A list of columns, where one may have been given alone, or several as a table."""
        if isinstance(asked, str):
            return [asked]
        if isinstance(asked, list | tuple):
            is_long = len(asked) == self._length and not any(map(self._is_name, asked))
            return [asked] if is_long and np.ndim(asked[0]) == 0 else asked
        if is_frame(table := self.source.column(asked, argument)):
            return [series.to_native() for series in table.iter_columns()]
        return list(table.T) if isinstance(table, np.ndarray) and table.ndim == 2 else [asked]

    def _level_column(self, column: KeyColumn, place: int) -> KeyColumn:
        subject = f"the level {column.name or place!r}"
        self._check_shape((len(column),), subject)
        if self._groups is not None:
            form = column.identity()
            if not isinstance(form, tuple):
                form = _core.Groups.by_keys([form], self.control)[0].codes(self.control), None
            words, missing = form
            for values in [words] if missing is None else [missing, np.where(missing, 0, words)]:
                if (group := self._varying_group(values)) is not None:
                    raise ValueError(
                        f"{subject} does not follow from the key: the group "
                        f"{self.keys.describe(group)} has several values of it. Add it to by="
                    )
        return column.take(self._first_rows)

    def _covariate(self, column: Any, name: str | int) -> Floats:
        subject = f"the covariate {name!r}"
        values = np.asarray(read_numbers(column, subject), np.float64)
        self._check_shape(values.shape, subject)
        if self._groups is None or (group := self._varying_group(values)) is None:
            return values[self._first_rows]
        if np.isnan(values[self._codes == group]).any():
            raise self._missing(name, group)
        raise ValueError(
            f"{subject} varies within the group {self.keys.describe(group)}, so it does not "
            "describe the groups. For a regression in each group, use regression.fit_groups"
        )

    def _finite(self, values: NDArray[Any], name: str | int) -> NDArray[Any]:
        for at in np.flatnonzero(~np.isfinite(values))[:1]:
            raise self._missing(name, at if self._chosen is None else self._chosen[at])
        return values

    def _missing(self, name: str | int, group: int) -> ValueError:
        return ValueError(
            f"the covariate {name!r} is missing or infinite in the group "
            f"{self.keys.describe(group)}: fill it in, or drop those rows"
        )

    def _check_shape(self, shape: tuple[int, ...], subject: str) -> None:
        if shape != (self._length,):
            each = "groups" if self._groups is None else "rows"
            raise ValueError(
                f"there are {self._length} {each}, but {subject} has the shape {shape}"
            )

    def _varying_group(self, values: NDArray[Any]) -> int | None:
        firsts = values[self._all_first_rows].take(self._codes)
        rows = np.flatnonzero(firsts != values)
        if values.dtype.kind == "f":
            rows = rows[~np.isclose(firsts[rows], values[rows], rtol=ROUNDING, atol=0)]
        groups = self._codes[rows][self._codes[rows] >= 0]
        groups = groups if self._chosen is None else groups[np.isin(groups, self._chosen)]
        return int(groups[0]) if groups.size else None

    @property
    def _length(self) -> int:
        return len(self.keys) if self._groups is None else self._groups.rows

    @functools.cached_property
    def _codes(self) -> NDArray[np.intp]:
        assert self._groups is not None
        return self._groups.codes(self.control).astype(np.intp)

    @functools.cached_property
    def _all_first_rows(self) -> NDArray[np.int64]:
        return np.arange(len(self.keys)) if self._groups is None else self._groups.first_rows()

    @property
    def _first_rows(self) -> NDArray[np.int64]:
        rows = self._all_first_rows
        return rows if self._chosen is None else rows[self._chosen]


def number_values(levels: list[Level], control: Control) -> list[NDArray[np.uint32]]:
    """For each level, each group's value as a number from 0, in order of first appearance."""

    def number(form: _core._Key) -> NDArray[np.uint32]:
        return _core.Groups.by_keys([form], control)[0].codes(control)

    def pair(a: NDArray[np.uint32], b: NDArray[np.uint32]) -> NDArray[np.uint32]:
        return number((a.astype(np.int64) << 32 | b, None))

    # Levels share columns, which are read once.
    columns = {id(column): column for level in levels for column in level.columns}
    codes = {place: number(column.identity()) for place, column in columns.items()}
    return [functools.reduce(pair, (codes[id(own)] for own in level.columns)) for level in levels]
