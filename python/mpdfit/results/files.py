"""The keys and the origin of a result, as a file holds them."""

from mpdfit import _core, priors
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._storage import Arrays, Manifest
from mpdfit._storage.values import decode, encode
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Settings, Spec

# What is stored of an origin as it is. The threads belong to the machine.
FIELDS = ("batch", "weighted", "line", "library", "method", "draws", "bare")


def store_origin(origin: Origin) -> Manifest:
    family = origin.family
    return {
        "family": {
            "name": family._name,
            "prior": encode(family.prior, priors.BY_NAME),
            "state": {name: encode(value) for name, value in family._state().items()},
        },
        "settings": {name: encode(value) for name, value in origin.settings._asdict().items()},
    } | {field: getattr(origin, field) for field in FIELDS}


def load_origin(manifest: Manifest, family: Spec) -> Origin:
    settings = Settings(**{name: decode(value) for name, value in manifest["settings"].items()})
    return Origin(family, settings, **{field: manifest[field] for field in FIELDS})


def store_keys(keys: Keys | None, arrays: Arrays) -> list[Manifest] | None:
    """The manifest's entries. What fits an array is added to `arrays`."""
    if keys is None:
        return None
    return [_store_key(column, f"key{place}", arrays) for place, column in enumerate(keys.columns)]


def load_keys(entries: list[Manifest], arrays: Arrays) -> Keys:
    return Keys([_load_key(entry, f"key{place}", arrays) for place, entry in enumerate(entries)])


def _store_key(column: KeyColumn, name: str, arrays: Arrays) -> Manifest:
    entry = {"name": column.name, "zone": column.zone}
    if (text := column.text()) is not None:
        arrays[name], arrays[f"{name}-lengths"] = text.to_parts()
        return entry
    if (labels := column.labels()).dtype == object:
        return entry | {"labels": encode(labels.tolist())}
    arrays[name] = labels
    return entry


def _load_key(entry: Manifest, name: str, arrays: Arrays) -> KeyColumn:
    labels = decode(entry["labels"]) if "labels" in entry else arrays[name]
    if (lengths := arrays.get(f"{name}-lengths")) is not None:
        labels = _core.Text.from_parts(labels, lengths)
    return KeyColumn(labels, entry["name"], entry["zone"])
