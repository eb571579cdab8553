"""A prior's structure, as a file holds it."""

from typing import Any

from mpdfit._input.levels import Level
from mpdfit._storage import Arrays, Manifest
from mpdfit.results.key_files import load_keys, store_keys
from mpdfit.results.structure import Effects, Slopes, Structure

# The fields of each part that are arrays.
OWN, EFFECTS, SLOPES = ("intercept", "own", "cavities"), Effects._fields[2:], Slopes._fields[1:]


def store_structure(structure: Structure, arrays: Arrays) -> Manifest:
    """The manifest's entry. The numbers are added to `arrays`."""

    def store(part: Any, prefix: str, fields: tuple[str, ...]) -> None:
        arrays.update({f"{prefix}-{field}": getattr(part, field) for field in fields})

    def store_level(effects: Effects) -> Manifest:
        level = effects.level
        store(effects, prefix := f"level{level.place}", EFFECTS)
        values = store_keys(effects.values, arrays, f"{prefix}-key")
        return {"place": level.place, "key_places": level.key_places, "values": values}

    store(structure, "prior", OWN)
    if structure.slopes:
        store(structure.slopes, "slopes", SLOPES)
    return {
        "chains": [list(map(store_level, chain)) for chain in structure.chains],
        "covariates": structure.slopes and structure.slopes.names,
        "keys": store_keys(structure.keys, arrays, "prior-key"),
    }


def load_structure(entry: Manifest, arrays: Arrays) -> Structure:
    def load(prefix: str, fields: tuple[str, ...]) -> dict[str, Any]:
        return {field: arrays[f"{prefix}-{field}"] for field in fields}

    def load_level(own: Manifest) -> Effects:
        values = load_keys(own["values"], arrays, f"level{own['place']}-key")
        level = Level(own["place"], values.columns, own["key_places"])
        return Effects(level, values, **load(f"level{level.place}", EFFECTS))

    return Structure(
        chains=[list(map(load_level, chain)) for chain in entry["chains"]],
        slopes=entry["covariates"] and Slopes(entry["covariates"], **load("slopes", SLOPES)),
        keys=entry["keys"] and load_keys(entry["keys"], arrays, "prior-key"),
        **load("prior", OWN),
    )
