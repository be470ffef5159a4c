"""The bytes of a model's file, in memory or in a nameless file. Any threads and forked processes may read at once."""

import io
import os
import weakref
from typing import IO, Any, cast


class Contents:
    def __init__(self, file: IO[bytes]) -> None:
        """Takes over a file, which may be a spooled one."""
        file.flush()
        weakref.finalize(self, file.close)
        inner = getattr(file, "_file", file)
        self._size, self._file = file.seek(0, os.SEEK_END), file
        self._bytes = inner.getvalue() if isinstance(inner, io.BytesIO) else None

    def __len__(self) -> int:
        return self._size

    def read_at(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, start) if self._bytes is None else self._bytes[start : start + size]

    def open(self) -> IO[bytes]:
        return cast(IO[bytes], _Cursor(self))


class _Cursor(io.RawIOBase):
    """It has a position of its own. That of a file is shared with every fork."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self._position = contents, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, len(self._contents))[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._contents.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 24), b""))
