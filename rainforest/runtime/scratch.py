"""Temporary folders that outlive no job, not even a killed one.

A job holds a lock in each of its folders, which the system frees however the job ends. So a later job can tell a
folder that was left behind from one that is in use.
"""

import errno
import fcntl
import os
import re
import secrets
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from rainforest.errors import ResourceError, reason, spell_bytes

CLAIMED = re.compile(r"\.?rainforest-[0-9a-f]{16}\.tmp")
LOCK = "lock"
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
ON_DISK = "/var/tmp"


def lock(folder: Path, surely: bool = False) -> IO[bytes]:
    """The folder's lock, held until it is closed. Raises BlockingIOError if another job holds it.

    Some cluster file systems have no locks. There, only a caller that must be sure gets an error.
    """
    file = (folder / LOCK).open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(file.fileno()), (folder / LOCK).stat()):
            raise BlockingIOError
    except OSError as error:
        if surely or error.errno not in NO_LOCKS:
            file.close()
            raise
    return file


def clear_abandoned(parent: Path) -> None:
    """Remove the folders that this user's killed jobs left here."""
    with suppress(OSError):
        for folder in [parent / name for name in os.listdir(parent) if CLAIMED.fullmatch(name)]:
            with suppress(OSError):
                if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                    with lock(folder, surely=True):
                        shutil.rmtree(folder)


def discard(folder: Path) -> None:
    """Remove a folder so that a kill cannot leave half of it in place."""
    with suppress(OSError):
        shutil.rmtree(folder.rename(_new_name(folder.parent, hidden=True)))


def _new_name(parent: Path, hidden: bool) -> Path:
    return parent / f"{'.' * hidden}rainforest-{secrets.token_hex(8)}.tmp"


class Claim:
    """A new folder that only its owner can enter."""

    def __init__(self, parent: Path, hidden: bool = False) -> None:
        while True:
            self.path = _new_name(parent, hidden)
            self.path.mkdir(0o700)
            try:
                self._lock = lock(self.path)
                return
            except BlockingIOError, FileNotFoundError:  # another job took it for abandoned before we had the lock
                continue
            except OSError:
                shutil.rmtree(self.path, ignore_errors=True)
                raise

    def remove(self) -> None:
        with self._lock:
            shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            self.path.rmdir()  # on NFS, the open lock has kept it


class Scratch:
    """A job's folder under `parent`. It is made when first needed, so a job that fits in memory needs no disk."""

    def __init__(self, parent: str | None) -> None:
        self.parent = Path(os.path.expanduser(parent)).absolute() if parent else default_parent()
        self._claim: Claim | None = None
        self._making = threading.Lock()
        try:
            if parent:
                self.parent.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise no_scratch(self.parent, error) from None
        clear_abandoned(self.parent)

    def folder(self) -> Path:
        with self._making:
            if self._claim is None:
                try:
                    self._claim = Claim(self.parent)
                except OSError as error:
                    raise no_scratch(self.parent, error) from None
            return self._claim.path

    def require(self, least: int, most: int) -> None:
        """Refuse now if the least bytes will not fit, and advise the most."""
        if least > 0 and least > (free := shutil.disk_usage(self.folder()).free):
            raise ResourceError(
                f"This job needs up to {spell_bytes(most)} of scratch space, but {str(self.parent)!r} has "
                f"{spell_bytes(free)} free. Free some, or give another folder as scratch (--scratch)."
            )

    def close(self) -> None:
        with self._making:
            claim, self._claim = self._claim, None
        if claim is not None:
            claim.remove()


def default_parent() -> Path:
    """The temporary folder, unless that is in memory, where spilling would save none."""
    with suppress(OSError):  # where no folder is writable
        folder = tempfile.gettempdir()
        if not any(disk.mountpoint == folder and disk.fstype == "tmpfs" for disk in psutil.disk_partitions(all=True)):
            return Path(folder)
        if "TMPDIR" in os.environ or not os.access(ON_DISK, os.W_OK):
            return Path(folder)
    return Path(ON_DISK)


def no_scratch(parent: Path, error: OSError) -> ResourceError:
    return ResourceError(
        f"Cannot use {str(parent)!r} as scratch space: {reason(error)}. "
        "Give a folder that can be written, and has room, as scratch (--scratch)."
    )
