"""One zip archive: a JSON manifest, and arrays in NumPy's format. Nothing is parsed unchecked."""

import io
import json
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mpdfit._storage import Arrays, Manifest

MANIFEST = "manifest.json"
# The last 22 bytes of an archive. The two at this place from the end count its members.
END_RECORD, MEMBER_COUNT = 22, slice(-12, -10)


def write(file: BinaryIO, manifest: Manifest, arrays: Arrays) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        # As escapes, two lone surrogates in a row would come back as one character.
        text = json.dumps(manifest, allow_nan=False, ensure_ascii=False)
        archive.writestr(MANIFEST, text.encode(errors="surrogatepass"))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(file: BinaryIO) -> tuple[Any, dict[str, bytes]]:
    """The manifest and the other members, each compared with its checksum.

    Damage raises `ValueError`, whichever part of `zipfile` trips over it.
    """
    try:
        size = file.seek(-END_RECORD, os.SEEK_END) + END_RECORD
        count = int.from_bytes(file.read()[MEMBER_COUNT], "little")
        with zipfile.ZipFile(file) as archive:
            # The directory has no checksum. A wrong length in it hides the members that follow,
            # or asks for more memory than there is.
            entries = archive.infolist()
            if len(entries) != count or any(entry.compress_size > size for entry in entries):
                raise zipfile.BadZipFile("the directory is damaged")
            members = {entry.filename: archive.read(entry) for entry in entries}
        return json.loads(members.pop(MANIFEST)), members
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError("the archive is damaged") from error


def parse(members: dict[str, bytes]) -> Arrays:
    return {name.removesuffix(".npy"): _parse(content) for name, content in members.items()}


def _parse(content: bytes) -> NDArray[Any]:
    """The array shares the bytes. `frombuffer` refuses objects, so no pickle is run."""
    header = io.BytesIO(content)
    np.lib.format.read_magic(header)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(header)
    array = np.frombuffer(content, dtype, offset=header.tell())
    array = array.reshape(shape, order="F" if is_fortran else "C")
    return np.require(array, dtype.newbyteorder("="), ["ALIGNED", "C_CONTIGUOUS"])
