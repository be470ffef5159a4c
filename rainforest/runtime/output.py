"""Writing results so that a failure harms nothing: under a temporary name, then renamed."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rainforest.errors import OutputError, reason
from rainforest.runtime.scratch import Claim, clear_abandoned

type PathLike = str | os.PathLike[str]


def resolve(path: PathLike) -> Path:
    if "://" in os.fspath(path):
        raise OutputError("Only input data can be in an object store. Give a local path for a model or an output.")
    return Path(os.path.expanduser(path)).resolve()


def check_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any long work, a file that cannot be written or that is one of the inputs."""
    file, name = resolve(path), repr(os.fspath(path))
    with _writing(path):
        is_no_file = file.exists() and not file.is_file()
    if os.fspath(path) == "-" or is_no_file:
        raise OutputError(f"Cannot write {name}: it is a folder or a stream. Give the name of a file.")
    if not file.parent.is_dir():
        raise OutputError(f"Cannot write {name}: its folder does not exist. Make it, or choose another.")
    if not os.access(file.parent, os.W_OK):
        raise OutputError(f"Cannot write {name}: its folder is not writable. Choose another.")
    if file in map(resolve, inputs):
        raise OutputError(f"Writing {name} would overwrite a file that this job uses. Choose another name.")


def check_folder(path: PathLike) -> None:
    with _writing(path):
        clear_abandoned(folder := resolve(path))
        is_taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if is_taken:
        raise OutputError(f"{os.fspath(path)!r} already holds something. Give a new or empty folder.")


@contextmanager
def new_file(path: PathLike) -> Iterator[Path]:
    """A temporary path that replaces the file at `path` once the block succeeds."""
    check_file(path)
    final = resolve(path)
    with _temporary_in(final.parent, path) as unfinished:
        yield unfinished
        with unfinished.open("rb+") as written:
            os.fsync(written.fileno())
        if final.exists():
            shutil.copymode(final, unfinished)
        unfinished.replace(final)


@contextmanager
def new_folder(path: PathLike) -> Iterator[Path]:
    """A temporary folder whose files appear at `path` once the block succeeds. Nothing there is ever replaced."""
    check_folder(path)
    final = resolve(path)
    made_by_user = final.exists()  # it may be a mount point or a shell's own folder, so it must stay
    with _temporary_in(final if made_by_user else final.parent, path) as unfinished:
        unfinished.mkdir()
        yield unfinished
        if made_by_user:
            for file in list(unfinished.iterdir()):
                file.rename(final / file.name)
        else:
            unfinished.rename(final)


@contextmanager
def _temporary_in(folder: Path, output: PathLike) -> Iterator[Path]:
    with _writing(output):
        folder.mkdir(parents=True, exist_ok=True)
        clear_abandoned(folder)
        claim = Claim(folder, hidden=True)
        try:
            yield claim.path / "unfinished"
        finally:
            claim.remove()


@contextmanager
def _writing(output: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"Cannot write {os.fspath(output)!r}: {reason(error)}. Choose another place.") from None
