"""The bytes of a text file, unpacked and as UTF-8."""

import codecs
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from rainforest.data.sources.files import File
from rainforest.errors import DataError, reason


def _only_member(packed: Any) -> Any:
    archive = zipfile.ZipFile(packed)
    members = [own for own in archive.infolist() if not own.is_dir() and not PurePath(own.filename).match(".*")]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise zipfile.BadZipFile("the archive must hold just one file, with no password")
    return archive.open(members[0])


ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
UNPACKERS: dict[str, Callable[[Any], Any]] = {
    **{ending: partial(pa.CompressedInputStream, compression=codec) for ending, codec in ARROW_CODECS.items()},
    ".xz": lzma.open,
    ".zip": _only_member,
}
DAMAGE = (OSError, EOFError, NotImplementedError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Contents:
    file: File
    encoding: str

    @property
    def origin(self) -> str:
        return repr(self.file.name)

    @property
    def seekable(self) -> bool:
        return self.file.ending not in UNPACKERS and codecs.lookup(self.encoding).name == "utf-8"

    @contextmanager
    def open(self) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
        """The contents, and the file under them, which tells how far they are read."""
        self.file.check()
        try:
            with self.file.open() as raw:
                stream = UNPACKERS[self.file.ending](raw) if self.file.ending in UNPACKERS else raw
                stream = stream if isinstance(stream, pa.NativeFile) else pa.PythonFile(stream, "r")
                yield pa.transcoding_input_stream(stream, codecs.lookup(self.encoding).name, "utf-8"), raw
        except UnicodeError:
            raise self.misread() from None
        except DAMAGE as error:
            self.file.check()
            raise DataError(
                f"Cannot read {self.origin}: {reason(error)}. Replace it with a whole file, or leave it out."
            ) from None
        self.file.check()

    def misread(self, line: int = 0) -> DataError:
        subject = f"Line {line:,} of {self.origin} is not" if line else f"{self.origin} is neither Parquet nor"
        return DataError(
            f"{subject} {self.encoding} text. If it has another encoding, such as cp1252 or utf-16, "
            "give that as encoding (--encoding). Else save it as Parquet or CSV."
        )
