"""Finding and opening files, on this machine or in an object store."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.fs

from rainforest.errors import DataError, reason

REMOTE_REQUESTS = 16  # at once
# As in Spark and Hive, a name that starts with _ or . is not data, unless it is a partition. Nor are notes and logs.
HIDDEN = re.compile(r"\.|~\$|_[^=]*$")
NOTES = re.compile(
    r"(?i)(readme|licen[cs]e)(\.txt)?|.*(\.(crc|md|names|json|ya?ml|log|ini|db|html|pdf|png|py|ipynb)|\$)"
)
DELTA_LOG = "_delta_log"

URI = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*://)(?P<user>[^/@]*@)?(?P<host>[^/?]*)(?P<path>[^?]*)(?P<query>\?.*)?")
SPLIT_SECRET = re.compile(r"[a-z0-9+.-]+://[^/@:]*:(?!\d+(/|$))[^/?@]*[/?].*@")


@dataclass(frozen=True)
class File:
    name: str  # for messages, so with no credentials
    path: str  # absolute, or within its file system
    stamp: tuple[int, int]  # its size and time when the job began
    # The URI of its file system; empty for a local file. Each worker connects for itself, with its own credentials.
    system: str = field(default="", repr=False)
    keys: tuple[tuple[str, str], ...] = ()  # of the folders such as year=2024 that it is in

    @property
    def ending(self) -> str:
        return os.path.splitext(self.path)[1].lower()

    def open(self) -> pa.NativeFile:
        return _file_system(self.system)[0].open_input_file(self.path) if self.system else pa.OSFile(self.path)

    def check(self) -> None:
        """Refuse a file that is not as it was when the job began."""
        try:
            stamp = _stamp(_file_system(self.system)[0].get_file_info(self.path)) if self.system else _stat(self.path)
        except FileNotFoundError:
            raise DataError(f"{self.name!r} has vanished. Keep the input in place until the job ends.") from None
        except (OSError, pa.ArrowException) as error:
            raise DataError(
                f"Cannot reach {self.name!r}: {reason(error)}. Run the job again once it is back."
            ) from None
        if stamp != self.stamp:
            raise self.changed()

    def changed(self) -> DataError:
        return DataError(f"{self.name!r} has changed. Keep the input as it is until the job ends.")


def find_files(entry: str) -> list[File]:
    """The files of a path, glob or URI, sorted."""
    if SPLIT_SECRET.match(entry):
        raise DataError(
            "The credentials in a URI have a / or a ?. Percent-encode them, or set them in the environment."
        )
    try:
        if (uri := URI.fullmatch(entry)) and uri["scheme"] != "file://":
            return _find_remote(uri)
        return _find_local(pyarrow.fs.FileSystem.from_uri(entry)[1] if uri else os.path.expanduser(entry))
    except (OSError, pa.ArrowException) as error:
        name = getattr(error, "filename", None) or public_name(entry)
        why = reason(error)
        if uri and (uri["user"] or uri["query"]):  # the library may quote them
            why = why.replace(uri["user"] or "\0", "").replace(uri["query"] or "\0", "")
        remedy = "Check the address and the credentials" if uri else "Make it readable, or leave it out"
        raise DataError(f"Cannot list {name!r}: {why}. {remedy}.") from None


def public_name(entry: str) -> str:
    uri = URI.fullmatch(entry)
    return uri["scheme"] + uri["host"] + uri["path"] if uri else entry


def for_each_file[Result](function: Callable[[File], Result], files: Sequence[File]) -> Iterator[Result]:
    """Objects in a store take a round trip each, so they are visited several at once."""
    if not any(file.system for file in files):
        yield from map(function, files)
        return
    with ThreadPoolExecutor(REMOTE_REQUESTS) as pool:
        for start in range(0, len(files), 4 * REMOTE_REQUESTS):
            yield from pool.map(function, files[start : start + 4 * REMOTE_REQUESTS])


def _find_local(entry: str) -> list[File]:
    parts = Path(entry).parts
    named = len(parts) if os.path.exists(entry) else _plain_parts(parts)
    root = os.path.abspath(Path(*parts[:named]))

    def found(path: str) -> File:
        return File(path, whole := os.path.abspath(path), _stat(path), keys=_keys(whole, root))

    if os.path.isfile(entry):
        return [found(entry)]
    paths = []
    matches = (match for match in glob.iglob(entry, recursive=True) if all(map(_is_data, Path(match).parts[named:])))
    for match in [entry] if os.path.isdir(entry) else matches:
        paths += [match] if os.path.isfile(match) else []
        for folder, subfolders, names in os.walk(match, onerror=_refuse_folder, followlinks=True):
            subfolders[:] = filter(_is_data, subfolders)
            paths += [os.path.join(folder, name) for name in names if _is_data(name)]
    files = [found(path) for path in sorted(set(map(os.path.normpath, paths))) if not _is_note(path, parts[named:])]
    _refuse_history(files, root, lambda folder: map(found, map(str, Path(folder, DELTA_LOG).glob("*.json"))))
    return files


def _keys(path: str, root: str) -> tuple[tuple[str, str], ...]:
    """Of the folders under the one that the user named, and of those just above them: lake/month=12 has its month."""
    if "=" not in path:
        return ()
    *folders, _ = path.split("/")
    pairs = (name.partition("=") for name in folders[_plain_depth(path, root) :] if "=" in name[1:])
    return tuple({unquote(os.fsencode(key)): unquote(os.fsencode(value)) for key, _, value in pairs}.items())


def _plain_depth(path: str, root: str) -> int:
    """How many folders lead to the one that the user named, without the partitions at their end."""
    above = path.split("/")[:-1][: root.count("/") + 1]
    return max((at for at, name in enumerate(above) if "=" not in name[1:]), default=-1) + 1


def _refuse_history(files: Sequence[File], root: str, logs_in: Callable[[str], Iterable[File]]) -> None:
    """Look at each folder that holds some of the files, from the one that the user named or whose partition it is."""
    folders: set[str] = set()
    for path in {os.path.dirname(file.path): file.path for file in files}.values():
        parts = path.split("/")
        folders.update("/".join(parts[:depth]) for depth in range(_plain_depth(path, root), len(parts)))
    for log in (log for folder in sorted(filter(None, folders)) for log in logs_in(folder)):
        with log.open() as stream:
            if re.search(rb'^\{\s*"remove"', stream.read(), re.MULTILINE):
                raise DataError(
                    f"{log.name.rpartition(f'/{DELTA_LOG}/')[0]!r} is a Delta table, which keeps the files of its "
                    "deleted and updated rows. Export its current rows as Parquet, or list its current files."
                )


def _refuse_folder(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise error


def _find_remote(uri: re.Match[str]) -> list[File]:
    root = uri["scheme"] + (uri["user"] or "") + uri["host"] + (uri["query"] or "")
    system, base = _file_system(root)
    parts = [part for part in uri["path"].split("/") if part]
    plain = _plain_parts(parts)
    folder = "/".join([base := base.rstrip("/"), *parts[:plain]])

    def found(info: Any) -> File:
        name = uri["scheme"] + uri["host"] + info.path.removeprefix(base)
        return File(name, info.path, _stamp(info), root, _keys(info.path, folder))

    def listed(under: str) -> list[Any]:
        infos = system.get_file_info(pyarrow.fs.FileSelector(under, recursive=True, allow_not_found=True))
        return sorted((info for info in infos if info.is_file), key=lambda info: info.path)

    def logs_in(table: str) -> list[File]:
        if table in tables or len(table) < len(folder):
            with suppress(OSError):  # the credentials may reach no higher than the folder
                return [found(info) for info in listed(f"{table}/{DELTA_LOG}") if info.extension == "json"]
        return []

    if (only := system.get_file_info(folder)).is_file:
        return [found(only)]
    everything, pattern = listed(folder), parts[plain:]
    tables = {info.path.rpartition(f"/{DELTA_LOG}/")[0] for info in everything}
    matched = (info for info in everything if _matches(info.path[len(folder) + 1 :].split("/"), pattern))
    files = [found(info) for info in matched if not _is_note(info.path, pattern)]
    _refuse_history(files, folder, logs_in)
    return files


def _plain_parts(parts: Sequence[str]) -> int:
    """How many of a path's parts come before its first wildcard."""
    return next((at for at, part in enumerate(parts) if glob.has_magic(part)), len(parts))


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a file is data that a glob names, or is in a folder that it names."""
    if not (parts and pattern):
        return not pattern and all(map(_is_data, parts))
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or (_is_data(parts[0]) and _matches(parts[1:], pattern))
    return _is_data(parts[0]) and fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _is_data(name: str) -> bool:
    return not HIDDEN.match(name)


def _is_note(path: str, pattern: Sequence[str]) -> bool:
    """Not if a glob such as *.log asks for just those."""
    name, wanted = os.path.basename(path), "".join(pattern[-1:])
    return bool(NOTES.fullmatch(name)) and not (NOTES.fullmatch(wanted) and fnmatch.fnmatchcase(name, wanted))


def _file_system(root: str) -> tuple[Any, str]:
    return _connect(root, frozenset(os.environ.items()))  # which holds the credentials and the endpoint


@functools.lru_cache(8)
def _connect(root: str, _environment: frozenset[tuple[str, str]]) -> tuple[Any, str]:
    return pyarrow.fs.FileSystem.from_uri(root)


def _stat(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def _stamp(info: Any) -> tuple[int, int]:
    if not info.is_file:
        raise FileNotFoundError
    return info.size, (info.mtime_ns or 0) // 10**9  # a listing may be more precise than a look at one object
