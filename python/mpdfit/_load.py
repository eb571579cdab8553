"""From a file to the class that wrote it."""

import copy
from typing import TYPE_CHECKING, cast

from mpdfit import priors
from mpdfit._input.keys import Keys
from mpdfit._storage import Arrays, Manifest
from mpdfit._storage.file import Refusal, reading
from mpdfit._storage.migrations import VERSION
from mpdfit._storage.values import decode
from mpdfit._types import FilePath
from mpdfit.families.base import BUILT_IN, Family
from mpdfit.families.user import CustomFamily, ExponentialFamily
from mpdfit.results.files import load_origin, load_prior
from mpdfit.results.fit import Fit
from mpdfit.results.grid import Grid
from mpdfit.results.key_files import load_keys
from mpdfit.results.origin import Origin
from mpdfit.results.summary import Summary

if TYPE_CHECKING:
    from mpdfit import regression

type Stored = Fit | Summary | priors.Prior | regression.GroupedFit


def load(path: FilePath, *, family: Family | None = None) -> Stored:
    """Read a fit, a summary, a prior or a `GroupedFit` that its `save` wrote.

    Parameters
    ----------
    path
        The file, in any format so far.
    family
        A file holds no code. So for a `CustomFamily` or an `ExponentialFamily`, pass the same
        family again.

    Raises
    ------
    ValueError
        If the file is truncated, damaged or something else.

    Examples
    --------
    >>> import mpdfit as mpd
    >>> mpd.Poisson().fit([3, 0, 1, 4]).save("demand.mpd")
    >>> mpd.load("demand.mpd").params
    {'rate': 2.125}
    """
    with reading(path) as (manifest, arrays):
        if manifest["kind"] == "prior":
            return cast(priors.Prior, load_prior(manifest, arrays))
        keys = manifest["keys"] and load_keys(manifest["keys"], arrays)
        if manifest["kind"] == "regressions":
            from mpdfit.regression import GroupedFit

            return GroupedFit._restore(manifest, keys, arrays)
        origin = load_origin(manifest, arrays, _revive(manifest["family"], arrays, family))
        result = restore(origin, keys, arrays, VERSION)
        if "grid" in manifest:
            vars(result)["_grid"] = Grid.restore(manifest["grid"], arrays)
        return result


def restore(origin: Origin, keys: Keys | None, arrays: Arrays, version: int = 1) -> Fit | Summary:
    """The first release's pickles call this without a version."""
    return (Fit if "estimates" in arrays else Summary)._restore(origin, keys, arrays, version)


def _revive(entry: Manifest, arrays: Arrays, given: Family | None) -> Family:
    kind = BUILT_IN[entry["name"]]
    state = {name: decode(value) for name, value in entry["state"].items()}
    if kind not in (CustomFamily, ExponentialFamily):
        family = kind._revived(state)
    elif isinstance(given, kind):
        family = copy.copy(given)
    else:
        raise Refusal(f"holds no functions: pass the {kind._name} that it was made with as family=")
    family._restore(state)
    family.prior = load_prior(entry, arrays)
    if isinstance(family, CustomFamily):
        # The estimates stand in the order of the stored prior.
        if set(family.prior) != set(family._parameters):
            raise Refusal(
                f"is of a CustomFamily with the parameters {tuple(family.prior)}, "
                f"not {family._parameters}"
            )
        family._parameters = tuple(family.prior)
    return family
