"""Keys, as a file holds them."""

from mpdfit import _core
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit._storage import Arrays, Manifest
from mpdfit._storage.values import decode, encode


def store_keys(keys: Keys | None, arrays: Arrays, prefix: str = "key") -> list[Manifest] | None:
    """The manifest's entries. What fits an array is added to `arrays`."""
    if keys is None:
        return None
    return [
        _store_key(column, f"{prefix}{place}", arrays) for place, column in enumerate(keys.columns)
    ]


def load_keys(entries: list[Manifest], arrays: Arrays, prefix: str = "key") -> Keys:
    return Keys(
        [_load_key(entry, f"{prefix}{place}", arrays) for place, entry in enumerate(entries)]
    )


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
