"""Finding and opening files, on this machine or in an object store."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs

from rainforest.errors import DataError, reason

URI = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*://)(?P<user>[^/@]*@)?(?P<host>[^/?]*)(?P<path>[^?]*)(?P<query>\?.*)?")
SPLIT_SECRET = re.compile(r"[a-z0-9+.-]+://[^/@:]*:(?!\d+(/|$))[^/?@]*[/?].*@")


@dataclass(frozen=True)
class File:
    name: str  # for messages, so with no credentials
    path: str  # absolute, or within its file system
    stamp: tuple[int, int]  # its size and time when the job began
    # The URI of its file system; empty for a local file. Each worker connects for itself, with its own credentials.
    system: str = field(default="", repr=False)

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
            raise DataError(f"{self.name!r} has changed. Keep the input as it is until the job ends.")


def find_files(entry: str) -> list[File]:
    """The files of a path, glob or URI, sorted. As in Spark and Hive, names that start with _ or . are not data."""
    if SPLIT_SECRET.match(entry):
        raise DataError(
            "The credentials in a URI have a / or a ?. Percent-encode them, or set them in the environment."
        )
    try:
        if (uri := URI.fullmatch(entry)) and uri["scheme"] != "file://":
            return _find_remote(uri)
        paths = _find_local(pyarrow.fs.FileSystem.from_uri(entry)[1] if uri else os.path.expanduser(entry))
        return [File(path, os.path.abspath(path), _stat(path)) for path in paths]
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


def _find_local(entry: str) -> list[str]:
    if os.path.isfile(entry):
        return [entry]
    files, named = [], _plain_parts(Path(entry).parts)
    matches = (match for match in glob.iglob(entry, recursive=True) if all(map(_is_data, Path(match).parts[named:])))
    for match in [entry] if os.path.isdir(entry) else matches:
        files += [match] if os.path.isfile(match) else []
        for folder, subfolders, names in os.walk(match, onerror=_refuse_folder, followlinks=True):
            subfolders[:] = filter(_is_data, subfolders)
            files += [os.path.join(folder, name) for name in names if _is_data(name)]
    return sorted(set(map(os.path.normpath, files)))


def _refuse_folder(error: OSError) -> None:
    if not isinstance(error, NotADirectoryError):
        raise error


def _find_remote(uri: re.Match[str]) -> list[File]:
    root = uri["scheme"] + (uri["user"] or "") + uri["host"] + (uri["query"] or "")
    system, base = _file_system(root)
    parts = [part for part in uri["path"].split("/") if part]
    plain = _plain_parts(parts)
    folder = "/".join([base := base.rstrip("/"), *parts[:plain]])
    found = [system.get_file_info(folder)]
    if not found[0].is_file:
        listed = system.get_file_info(pyarrow.fs.FileSelector(folder, recursive=True, allow_not_found=True))
        found = [
            info for info in listed if info.is_file and _matches(info.path[len(folder) + 1 :].split("/"), parts[plain:])
        ]
    return [
        File(uri["scheme"] + uri["host"] + info.path.removeprefix(base), info.path, _stamp(info), root)
        for info in sorted(found, key=lambda info: info.path)
    ]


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
    return not name.startswith(("_", "."))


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
