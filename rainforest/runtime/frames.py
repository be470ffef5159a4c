"""A value as a file that can be mapped back without a copy: a pickle of its shape, and then its arrays' own bytes."""

import io
import mmap
import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rainforest.runtime.arrays import allocate, offsets

ALIGNMENT = 64
MAPPED_BYTES = 1 << 18


def to_frames(value: Any) -> list[memoryview]:
    buffers: list[pickle.PickleBuffer] = []
    shape = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [memoryview(shape), *(buffer.raw() for buffer in buffers)]


def file_contents(frames: list[memoryview]) -> Iterator[bytes | memoryview]:
    """The count and sizes of the frames, and then each, padded."""
    for frame in [np.array([len(frames), *map(len, frames)], np.int64).data.cast("B"), *frames]:
        yield frame
        yield bytes(-len(frame) % ALIGNMENT)


def open_contents(path: Path, copy: bool = False) -> memoryview:
    """A large file is mapped. That holds a descriptor, so small ones, which callers keep many of, are read."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAPPED_BYTES and not copy:
            # Copy-on-write maps are writable to numba, so kernels need no second signature.
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        contents = allocate((size,), np.uint8).data
        file.readinto(contents)
    return contents


def from_contents(contents: memoryview, unpickler: type[pickle.Unpickler] = pickle.Unpickler) -> Any:
    count = int(np.frombuffer(contents, np.int64, 1)[0])
    sizes = np.append(8 * (count + 1), np.frombuffer(contents, np.int64, count, 8))
    starts = offsets(sizes + -sizes % ALIGNMENT).tolist()
    _, shape, *buffers = (contents[start : start + size] for start, size in zip(starts, sizes.tolist(), strict=False))
    return unpickler(io.BytesIO(shape), buffers=buffers).load()
