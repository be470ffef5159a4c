"""A store that outlasts its job: each value is on disk, whole and checked, before it counts."""

import dataclasses
import os
import pickle
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rainforest.errors import CheckpointError, RainforestError, reason
from rainforest.runtime.frames import file_contents, from_contents, open_contents, to_frames
from rainforest.runtime.output import resolve
from rainforest.runtime.scratch import clear_abandoned, discard, lock
from rainforest.runtime.store import Lost

FOLDER = "_rainforest-checkpoint"  # a name that is not read as data
UNFINISHED = "unfinished"
INDEX = "index"  # the names of all values, so that none can go missing unnoticed
FACTS = "facts"
CHECKSUM_BYTES = 4
NUMPY_PARTS = ("dtype", "ndarray", "_frombuffer", "_reconstruct", "scalar")


class Checkpoint:
    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder

    def put(self, name: str, value: Any) -> None:
        checksum = 0
        try:
            with (self._folder / UNFINISHED).open("wb") as file:
                for data in file_contents(to_frames(value)):
                    checksum = zlib.crc32(data, checksum)
                    file.write(data)
                file.write(checksum.to_bytes(CHECKSUM_BYTES))
                file.flush()
                os.fsync(file.fileno())
            (self._folder / UNFINISHED).replace(self._folder / name)
            with (self._folder / INDEX).open("a") as index:
                index.write(f"<{name}>")
        except OSError as error:
            raise _unwritable(self._name, error) from None

    def get(self, name: str) -> Any:
        try:
            return from_contents(open_contents(self._folder / name), _DataOnly)
        except FileNotFoundError:
            raise Lost(name) from None
        except pickle.UnpicklingError, ImportError, AttributeError:
            raise self._refusal("is damaged") from None

    def require(self, facts: dict[str, Any]) -> None:
        """Refuse a checkpoint that was made with other facts than these, and keep them for the next run.

        Each is named by the words for a difference in it.
        """
        known = self.get(FACTS) if (self._folder / FACTS).exists() else {}
        for name, value in facts.items():
            if known.setdefault(name, value) != value:
                raise self._refusal(f"was made {name}")
        self.put(FACTS, known)

    def verify(self) -> None:
        if not all(_is_intact(self._folder / name) for name in self._names()):
            raise self._refusal("is damaged")

    def has_progress(self) -> bool:
        return bool(self._names() - {FACTS})

    def _names(self) -> set[str]:
        index = self._folder / INDEX
        return set(re.findall(r"<([\w-]+)>", index.read_text("latin-1") if index.exists() else ""))

    def _refusal(self, why: str) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint in {self._name!r} {why}. To start anew, remove {os.path.join(self._name, FOLDER)!r} "
            "or give another folder."
        )


@contextmanager
def open_checkpoint(name: str, facts: dict[str, Any]) -> Iterator[Checkpoint]:
    """The checkpoint of the job that has these facts. It is removed if the block succeeds."""
    folder = resolve(name) / FOLDER
    clear_abandoned(folder.parent)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        held = lock(folder)
    except BlockingIOError:
        raise CheckpointError(f"Another job is using the checkpoint in {name!r}. Give each its own folder.") from None
    except OSError as error:
        raise _unwritable(name, error) from None
    with held:
        checkpoint = Checkpoint(name, folder)
        checkpoint.verify()
        is_new = not (folder / FACTS).exists()
        checkpoint.require(facts)
        try:
            yield checkpoint
        except RainforestError:
            if is_new and not checkpoint.has_progress():  # so that it does not refuse the corrected command
                discard(folder)
            raise
        discard(folder)


class _DataOnly(pickle.Unpickler):
    """Builds arrays and our own records, and runs no other code."""

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package == "numpy" and name in NUMPY_PARTS:
            return super().find_class(module, name)
        if package == "rainforest" and isinstance(found := super().find_class(module, name), type):
            is_record = dataclasses.is_dataclass(found) or issubclass(found, tuple)
            if is_record and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(name)


def _is_intact(path: Path) -> bool:
    checksum, last = 0, b""
    with suppress(OSError), path.open("rb") as file:
        while data := file.read(1 << 20):
            data, last = (last + data)[:-CHECKSUM_BYTES], (last + data)[-CHECKSUM_BYTES:]
            checksum = zlib.crc32(data, checksum)
    return last == checksum.to_bytes(CHECKSUM_BYTES)


def _unwritable(name: str, error: OSError) -> CheckpointError:
    return CheckpointError(
        f"Cannot write the checkpoint in {name!r}: {reason(error)}. Mend that, and run the same command to go on."
    )
