"""Where tasks leave blocks for later tasks, by name."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import joblib

from rainforest.errors import OutputError, reason


class Store(Protocol):
    def put(self, name: str, value: Any) -> None: ...

    def get(self, name: str) -> Any:
        """The value, or None if there is none."""

    def drop(self, name: str) -> None: ...

    def bytes_on_disk(self) -> int: ...


class MemoryStore:
    """The store of threads."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}

    def put(self, name: str, value: Any) -> None:
        self._values[name] = value

    def get(self, name: str) -> Any:
        return self._values.get(name)

    def drop(self, name: str) -> None:
        self._values.pop(name, None)

    def bytes_on_disk(self) -> int:
        return 0


class FolderStore:
    """The store of processes: a file for each value, in a folder that only its owner can enter."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, name: str, value: Any) -> None:
        unfinished = self._folder / f"{name}.{os.getpid()}"
        try:
            joblib.dump(value, unfinished)
        except OSError as error:
            raise _no_scratch(self._folder.parent, error) from None
        unfinished.replace(self._folder / name)

    def get(self, name: str) -> Any:
        # Copy-on-write maps are writable to numba, so kernels need no second signature.
        path = self._folder / name
        return joblib.load(path, mmap_mode="c") if path.exists() else None

    def drop(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)

    def bytes_on_disk(self) -> int:
        return sum(path.stat().st_size for path in self._folder.iterdir())


@contextmanager
def folder_store(scratch: str | None) -> Iterator[FolderStore]:
    """A store in a new folder under `scratch`, removed afterwards."""
    parent = Path(scratch or tempfile.gettempdir()).absolute()
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix="rainforest-", dir=parent, ignore_cleanup_errors=True)
    except OSError as error:
        raise _no_scratch(parent, error) from None
    with folder as path:
        yield FolderStore(Path(path))


def _no_scratch(folder: Path, error: OSError) -> OutputError:
    return OutputError(f"Cannot write blocks under {str(folder)!r}: {reason(error)}. Give another folder as scratch.")
