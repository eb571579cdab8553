"""A whole file, of any format so far. Reading one runs no code."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mpdfit._storage import Arrays, Manifest, archive
from mpdfit._storage.migrations import VERSION, migrate
from mpdfit._storage.replace import replacing
from mpdfit._types import FilePath


class Refusal(Exception):
    """A sound file that cannot be loaded as it was asked for."""


def write(path: FilePath, manifest: Manifest, arrays: Arrays) -> None:
    whole = {"format": "mpdfit", "version": VERSION, **manifest, "arrays": list(arrays)}
    with replacing(path) as file:
        archive.write(file, whole, arrays)


@contextlib.contextmanager
def reading(path: FilePath) -> Iterator[tuple[Manifest, Arrays]]:
    """The contents in today's format. If the block trips over them, the file counts as damaged."""
    with Path(path).open("rb") as file:
        try:
            manifest, members = archive.read(file)
            if manifest["format"] != "mpdfit":
                raise ValueError(manifest["format"])
            if manifest["version"] > VERSION:
                raise Refusal(
                    f"has format version {manifest['version']}, "
                    f"and this mpdfit reads up to {VERSION}: upgrade it"
                )
            arrays = archive.parse(members)
            migrate(manifest, arrays)
            if arrays.keys() != set(manifest["arrays"]):
                raise ValueError("the arrays are not those that the manifest lists")
            yield manifest, arrays
        except Refusal as refusal:
            raise ValueError(f"{path} {refusal}") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError(
                f"{path} is not a whole mpdfit file: it is truncated, damaged or something else"
            ) from error
