"""Writing results so that a failure harms nothing: under a temporary name, then renamed."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rainforest.errors import OutputError, reason

PathLike = str | os.PathLike[str]


def check_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or that is one of the inputs."""
    file, name = Path(path).resolve(), repr(os.fspath(path))
    if file.exists() and not file.is_file():
        raise OutputError(f"Cannot write {name}: it is a folder or a device. Give the name of a file.")
    if not file.parent.is_dir():
        raise OutputError(f"Cannot write {name}: its folder does not exist. Make it, or choose another.")
    if not os.access(file.parent, os.W_OK):
        raise OutputError(f"Cannot write {name}: its folder is not writable. Choose another.")
    if any(file == Path(other).resolve() for other in inputs):
        raise OutputError(f"Writing {name} would overwrite a file that this job uses. Choose another name.")


@contextmanager
def new_file(path: PathLike) -> Iterator[Path]:
    """A temporary path that replaces the file at `path` once the block succeeds."""
    check_file(path)
    with _renamed_to(path) as unfinished:
        yield unfinished
        with unfinished.open("rb+") as written:
            os.fsync(written.fileno())


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """A temporary folder that becomes `path` once the block succeeds. Nothing at `path` is ever replaced."""
    if Path(path).exists() and (not Path(path).is_dir() or any(Path(path).iterdir())):
        raise OutputError(f"{os.fspath(path)!r} already holds something. Give a new or empty folder.")
    with _renamed_to(path) as unfinished:
        unfinished.mkdir(parents=True)
        yield unfinished


@contextmanager
def _renamed_to(path: PathLike) -> Iterator[Path]:
    final = Path(path).resolve()
    unfinished = final.with_name(f".rainforest-{secrets.token_hex(6)}.tmp")
    try:
        yield unfinished
        if final.exists():
            shutil.copymode(final, unfinished)
        unfinished.replace(final)
    except OSError as error:
        raise OutputError(f"Cannot write {os.fspath(path)!r}: {reason(error)}. Choose another place.") from None
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)
        with suppress(OSError):
            unfinished.unlink()
