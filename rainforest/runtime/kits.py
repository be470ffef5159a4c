"""Compiling before the work begins. Else each worker process would compile for itself, and the compiler would take its
memory in the thick of the work.

A *kit* is all the kernels that some kind of job may call. Its *rehearsal* is a small job that calls them.
"""

import functools
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import llvmlite.binding
import numba

from rainforest.runtime.jit import cache_folder

type Kits = Mapping[str, Callable[[], object]]  # rehearsals, by name

BASIC = "basic"  # which every job needs

_rehearsing = threading.RLock()
_rehearsal_begun = threading.Event()
_compiled: set[str] = set()


def are_compiled(names: Iterable[str] = ()) -> bool:
    """Whether a job with these kits has nothing left to compile."""
    return all(map(_is_compiled, (BASIC, *names)))


def compile_kits(kits: Kits) -> None:
    with _rehearsing:
        for name, rehearse in kits.items():
            if _is_compiled(name) or _rehearsal_begun.is_set():  # a rehearsal itself comes here too
                continue
            _rehearsal_begun.set()
            try:
                rehearse()
            finally:
                _rehearsal_begun.clear()
            _compiled.add(name)
            if (mark := _mark(name)) is not None:
                with suppress(OSError):
                    mark.touch()


def _is_compiled(name: str) -> bool:
    return name in _compiled or ((mark := _mark(name)) is not None and mark.exists())


@functools.cache
def _mark(name: str) -> Path | None:
    """The file that says that the cache has a kit for this processor."""
    processor, folder = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name(), cache_folder()
    return Path(folder, f"{name}-{processor}-{sys.implementation.cache_tag}-{numba.__version__}") if folder else None
