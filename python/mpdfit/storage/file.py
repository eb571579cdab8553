"""Results as a manifest and arrays, and back. Loading runs no code."""

import copy
import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

import mpdfit
from mpdfit import _core, priors
from mpdfit._input.key_column import KeyColumn
from mpdfit._input.keys import Keys
from mpdfit.families.base import Family
from mpdfit.families.user import CustomFamily
from mpdfit.results.grouped import Grouped
from mpdfit.results.origin import Origin, Settings
from mpdfit.storage import archive
from mpdfit.storage.migrations import VERSION, migrate
from mpdfit.storage.replace import replacing
from mpdfit.storage.state import restore, take_apart
from mpdfit.storage.values import decode, encode

USER_FAMILIES = ("CustomFamily", "ExponentialFamily")
# What is stored of an origin as it is. The threads belong to the machine.
FIELDS = ("batch", "weighted", "line", "library", "method", "draws", "bare")


def save(
    result: Grouped | priors.Prior, path: str | os.PathLike[str], posterior: bool = True
) -> None:
    manifest: dict[str, Any] = {"format": "mpdfit", "version": VERSION}
    arrays: dict[str, NDArray[Any]] = {}
    if isinstance(result, priors.Prior):
        manifest |= {"kind": "prior", "prior": encode(result)}
    else:
        origin, arrays = (
            result._origin._replace(bare=result._origin.bare or not posterior),
            take_apart(result, posterior),
        )
        manifest |= {
            "kind": "fit" if "estimates" in arrays else "summary",
            "family": _describe(origin.family),
        }
        manifest |= {field: getattr(origin, field) for field in FIELDS}
        manifest["settings"] = {
            name: encode(value) for name, value in origin.settings._asdict().items()
        }
        manifest["keys"] = (
            None
            if result._keys is None
            else [
                _store_key(column, f"key{place}", arrays)
                for place, column in enumerate(result._keys.columns)
            ]
        )
    with replacing(path) as file:
        archive.write(file, manifest | {"arrays": list(arrays)}, arrays)


def load(path: str | os.PathLike[str], *, family: Family | None = None) -> Any:
    """Read a fit, a summary or a prior that its `save` wrote.

    A file holds no code. So for a `CustomFamily` or an `ExponentialFamily`, pass the same
    `family` again.

    Raises:
        ValueError: If the file is truncated, damaged or something else.
    """
    with Path(path).open("rb") as file:
        try:
            manifest, members = archive.read(file)
            _check(manifest, path, family)
            arrays = archive.parse(members)
            migrate(manifest, arrays)
            if arrays.keys() != set(manifest["arrays"]):
                raise ValueError("the arrays are not those that the manifest lists")
            return _assemble(manifest, arrays, family)
        except _Refusal as refusal:
            raise ValueError(*refusal.args) from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is not a whole mpdfit file: it is truncated, damaged or something else"
            ) from error


def _assemble(manifest: dict[str, Any], arrays: archive.Arrays, family: Family | None) -> Any:
    if manifest["kind"] == "prior":
        return decode(manifest["prior"])
    settings = Settings(**{name: decode(value) for name, value in manifest["settings"].items()})
    origin = Origin(
        _revive(manifest["family"], family),
        settings,
        **{field: manifest[field] for field in FIELDS},
    )
    keys = manifest["keys"] and Keys(
        [_load_key(entry, f"key{place}", arrays) for place, entry in enumerate(manifest["keys"])]
    )
    return restore(origin, keys, arrays, VERSION)


class _Refusal(Exception):
    """A sound file that cannot be loaded as it was asked for."""


def _check(manifest: dict[str, Any], path: object, family: Family | None) -> None:
    if manifest["format"] != "mpdfit":
        raise ValueError(manifest["format"])
    if manifest["version"] > VERSION:
        raise _Refusal(
            f"{path} has format version {manifest['version']}, "
            f"and this mpdfit reads up to {VERSION}: upgrade it"
        )
    name = manifest.get("family", {}).get("name")
    if name in USER_FAMILIES and (family is None or _name(family) != name):
        raise _Refusal(
            f"{path} holds no functions: pass the {name} that it was made with as family="
        )


def _name(family: Family) -> str:
    return next(
        str(kind.__name__)
        for kind in type(family).__mro__
        if getattr(mpdfit, kind.__name__, None) is kind
    )


def _describe(family: Family) -> dict[str, Any]:
    return {
        "name": _name(family),
        "prior": encode(family.prior),
        "state": {name: encode(value) for name, value in family._state().items()},
    }


def _revive(entry: dict[str, Any], given: Family | None) -> Family:
    kind = getattr(mpdfit, entry["name"]) if entry["name"] in mpdfit.__all__ else None
    if not (isinstance(kind, type) and issubclass(kind, Family)):
        raise TypeError(entry["name"])
    family: Family = copy.copy(given) if entry["name"] in USER_FAMILIES and given else kind()
    family._restore({name: decode(value) for name, value in entry["state"].items()})
    family.prior = decode(entry["prior"])
    if isinstance(family, CustomFamily):
        # The estimates stand in the order of the stored prior.
        if set(family.prior) != set(family._parameters):
            raise _Refusal(
                f"the file is of a CustomFamily with the parameters {tuple(family.prior)}, "
                f"not {family._parameters}"
            )
        family._parameters = tuple(family.prior)
    return family


def _store_key(column: KeyColumn, name: str, arrays: dict[str, NDArray[Any]]) -> dict[str, Any]:
    entry = {"name": column.name, "zone": column.zone}
    if (text := column.text()) is not None:
        arrays[name], arrays[f"{name}-lengths"] = text.to_parts()
        return entry
    if (labels := column.labels()).dtype == object:
        return entry | {"labels": encode(labels.tolist())}
    arrays[name] = labels
    return entry


def _load_key(entry: dict[str, Any], name: str, arrays: dict[str, NDArray[Any]]) -> KeyColumn:
    labels = decode(entry["labels"]) if "labels" in entry else arrays[name]
    if (lengths := arrays.get(f"{name}-lengths")) is not None:
        labels = _core.Text.from_parts(labels, lengths)
    return KeyColumn(labels, entry["name"], entry["zone"])
