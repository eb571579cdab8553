"""The origin of a result, as a file holds it."""

from typing import Any

from mpdfit import priors
from mpdfit._storage import Arrays, Manifest
from mpdfit._storage.values import decode, encode
from mpdfit.results.clock import Clock
from mpdfit.results.hurdle_prior import PARTS, HurdlePrior
from mpdfit.results.origin import Origin
from mpdfit.results.spec import Settings, Spec
from mpdfit.results.structure_files import load_structure
from mpdfit.results.structured_prior import StructuredPrior

# What is stored of an origin as it is. The threads belong to the machine.
FIELDS = ("batch", "weighted", "line", "library", "method", "draws", "bare")


def store_origin(origin: Origin, arrays: Arrays) -> Manifest:
    """The manifest's entries. What fits an array is added to `arrays`."""
    family = origin.family
    if origin.priors is not None and not origin.bare:
        arrays["priors"] = origin.priors
    clock = {} if origin.clock is None else {"clock": encode(origin.clock)}
    return (
        clock
        | {
            "family": {
                "name": family._name,
                **store_prior(family.prior, arrays),
                "state": {name: encode(value) for name, value in family._state().items()},
            },
            "settings": {name: encode(value) for name, value in origin.settings._asdict().items()},
        }
        | {field: getattr(origin, field) for field in FIELDS}
    )


def load_origin(manifest: Manifest, arrays: Arrays, family: Spec) -> Origin:
    settings = Settings(**{name: decode(value) for name, value in manifest["settings"].items()})
    fields = {field: manifest[field] for field in FIELDS}
    clock = Clock(*decode(manifest["clock"])) if "clock" in manifest else None
    return Origin(family, settings, **fields, priors=arrays.get("priors"), clock=clock)


def store_prior(prior: Any, arrays: Arrays) -> Manifest:
    if isinstance(prior, priors.Prior):
        return prior._stored(arrays)
    return {"prior": encode(prior, priors.BY_NAME)}


def load_prior(entry: Manifest, arrays: Arrays) -> Any:
    if "calibration" in entry:
        zero, positive = (load_prior(entry[name], _within(arrays, f"{name}-")) for name in PARTS)
        return HurdlePrior(zero, positive, decode(entry["calibration"]))
    prior = decode(entry["prior"], priors.BY_NAME)
    if "structure" not in entry:
        return prior
    return StructuredPrior(*prior._numbers(), _structure=load_structure(entry["structure"], arrays))


def _within(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
