"""From the arguments of `fit` or `summarize` to rows and groups for the core."""

import sys
from typing import Any, NamedTuple

from numpy.typing import NDArray

from mpdfit import _core
from mpdfit._control import Control
from mpdfit._input.groups import Groups
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._input.rows import ENDS, Rows, flat_rows, matrix_rows, read_extras
from mpdfit._input.source import Source, column_name, is_frame
from mpdfit.results.clock import Clock
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Spec
from mpdfit.results.summary import Summary

# The fields of an `Origin` that the data decide: `batch`, `weighted`, `line` and `library`.
type Found = tuple[bool, bool, int | None, str | None]


def read_call(
    family: Spec, x: Any, by: Any, data: Any, axis: Any, given: dict[str, Any], control: Control
) -> tuple[Spec, Found, Rows, _core.Groups, Keys | None]:
    """A copy of the family with what it takes from the data, and the rows in their groups."""
    source = Source(data)
    extras = read_extras(source, given) if given else {}
    # The caller may go on to change the family, and a fit must not notice.
    family = family.__copy__()
    values = family._bind(source, x, extras)
    if extras or family._columns:
        family._columns = _columns_to_remember(x, given, extras)
    keys, line, axes = None, None, values.ndim - family._vector
    if axes == 2 and axis is not None and by is None:
        rows, count, line = matrix_rows(values, extras, axis)
        groups = _core.Groups(count, line)
        if axis in (0, -2) and is_frame(frame := source.column(x, "x")):
            keys = Keys([KeyColumn(frame.columns)])
    elif axes != 1 or (axis is not None and (by is not None or axis not in (0, -values.ndim))):
        raise ValueError(_shape_problem(values.shape, axes, axis, by))
    elif by is None:
        rows, groups = flat_rows(values, extras), _core.Groups(1, len(values))
    else:
        rows, index = flat_rows(values, extras), Groups._of(by, source, control)
        groups, keys = index._core, index._keys
        if groups.rows != len(values):
            raise ValueError(f"x has {len(values)} rows, but by has {groups.rows}")
    found = by is not None or line is not None, "weights" in given, line, source.library
    return family, found, rows, groups, keys


class Call(NamedTuple):
    """A summary, and the rows that it was made from."""

    summary: Summary
    rows: Rows
    groups: _core.Groups

    @classmethod
    def of(cls, origin: Origin, rows: Rows, groups: _core.Groups, keys: Keys | None) -> Call:
        with origin.work("summarising") as control:
            core = _core.Summaries(origin.with_prior(None).build(), rows, groups, control)
        return cls(Summary(core, origin, keys), rows, groups)

    def faded(self, clock: Clock) -> Call:
        """Under another half-life."""
        summary = self.summary
        if clock == summary._origin.clock:
            return self
        origin = summary._origin._replace(clock=clock, weighted=True)
        # An infinite rate would make NaN of an age of 0.
        rate = min(1 / clock.half_life, sys.float_info.max)
        return Call.of(origin, self.rows._replace(rate=rate), self.groups, summary._keys)


def summarize_rows(
    asked: Origin, x: Any, by: Any, data: Any, axis: int | None, given: dict[str, Any]
) -> Call:
    """Rows with times do not fade yet."""
    with asked.work("summarising") as control:
        family, found, rows, groups, keys = read_call(
            asked.family, x, by, data, axis, given, control
        )
    origin = Origin(family, asked.settings, *found, asked.threads, asked.progress, asked.method)
    if rows.ages is not None:
        clock, rows = Clock.start(rows)
        origin = origin._replace(clock=clock)
    return Call.of(origin, rows._replace(skips_invalid=asked.settings.skips_invalid), groups, keys)


def _columns_to_remember(
    x: Any, given: dict[str, Any], extras: dict[str, NDArray[Any]]
) -> dict[str, str | None]:
    """The arguments for which the default of scoring is not what the fit had, with their names."""
    columns: dict[str, str | None] = {}
    for argument, values in extras.items():
        name = column_name(given[argument])
        if argument in (*ENDS, "entry"):
            # These belong to one column of values.
            if name is not None:
                columns |= {argument: name, "x": column_name(x)}
        elif argument in ("exposure", "trials") and (
            values.ndim or (argument == "exposure" and values != 1)
        ):
            columns[argument] = name
    return columns


def _shape_problem(shape: tuple[int, ...], axes: int, axis: int | None, by: Any) -> str:
    if axis is not None and by is not None:
        return "give by or axis, not both"
    if axes == 1:
        return f"axis={axis} is not the axis of the rows in x, which has the shape {shape}"
    if axes != 2:
        return f"x has the shape {shape}: too {'many' if axes > 2 else 'few'} axes for a sample"
    if by is not None:
        return f"x has the shape {shape}: by= needs one row for each key"
    return f"x has the shape {shape}: give axis= to fit each line, or flatten it to fit one sample"
