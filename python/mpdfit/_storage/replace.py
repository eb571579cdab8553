"""Writes a file that appears whole or not at all, and leaves nothing behind if the writer dies."""

import contextlib
import errno
import os
import stat
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mpdfit._types import FilePath

TEMPORARY = ".mpdfit-{}.tmp"


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file, which takes the place and the permissions of any old one once it is complete."""
    old = _existing(path)
    target = Path(path).resolve()
    temporary = target.with_name(TEMPORARY.format(uuid.uuid4().hex))
    # Nobody may open the new file who could not open the old one.
    mode = 0o666 if old is None else 0o600
    try:
        nameless = _create_nameless(target.parent, mode)
        with nameless or _create_named(temporary, mode) as file:
            yield file
            file.flush()
            if old is not None:
                _inherit(file.fileno(), old)
            os.fsync(file.fileno())
            if nameless:
                os.link(f"/proc/self/fd/{file.fileno()}", temporary, follow_symlinks=True)
            if sys.platform == "win32":
                file.close()
            temporary.replace(target)
    except OSError as error:
        error.add_note(f"while saving {target}")
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _existing(path: FilePath) -> os.stat_result | None:
    try:
        old = Path(path).stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(old.st_mode) else errno.EINVAL
        raise OSError(
            code, "only a regular file can be replaced, and this is none", os.fspath(path)
        )
    return old


def _create_nameless(directory: Path, mode: int) -> BinaryIO | None:
    """Where Linux offers one, a file that vanishes with its process unless it is given a name."""
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with contextlib.suppress(AttributeError, OSError):
            file = os.fdopen(os.open(directory, os.O_TMPFILE | os.O_WRONLY, mode), "wb")
            _lock(file)
            return file
    return None


def _create_named(path: Path, mode: int) -> BinaryIO:
    """Also removes what writers that died have left in the directory."""
    for other in path.parent.glob(TEMPORARY.format("*")):
        with contextlib.suppress(OSError):
            _remove_if_abandoned(other)
    while True:
        file = open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        _lock(file)
        # Before it was locked, another writer may have taken it for abandoned.
        if path.exists():
            return file
        file.close()


if sys.platform == "win32":
    # A file that is open cannot be removed.

    def _lock(file: BinaryIO) -> None:
        return

    def _remove_if_abandoned(path: Path) -> None:
        path.unlink()

    def _inherit(descriptor: int, old: os.stat_result) -> None:
        return

else:
    import fcntl

    def _lock(file: BinaryIO) -> None:
        """Marks the file as in use for as long as it is open, if the file system has locks."""
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)

    def _remove_if_abandoned(path: Path) -> None:
        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()

    def _inherit(descriptor: int, old: os.stat_result) -> None:
        """The old file's group, owner and mode, as far as this user and file system allow."""
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with contextlib.suppress(OSError):
                os.fchown(descriptor, owner, group)
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
