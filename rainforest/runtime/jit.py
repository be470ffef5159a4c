"""The numba policy, in one place.

Kernels release the GIL and cannot allocate: their callers own all memory, and array views cost no reference
counting. There is no fast math, so that every processor computes the same bits.
"""

import functools
import hashlib
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_POLICY = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_loading = threading.Event()
_rehearsing = threading.RLock()
_rehearsal_begun = threading.Event()
_compiled_all = threading.Event()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the machine code on disk."""
    compiled = numba.njit(**_POLICY)(function)
    if (folder := _cache_folder()) is not None:
        compiled._cache = _KernelCache(function, folder)
    return compiled


def part(function: Function) -> Function:
    """Compile a part of a kernel into its callers. Only kernels and other parts may call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_POLICY)(function)


class _KernelCache(caching.NullCache):
    """numba's cache, in a folder of ours. This leans on numba's internals, hence the cap on its version."""

    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        self._function, self._folder = function, folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler and SciPy, which takes longer than training on a small file.
        rtsys.initialize(context)
        _loading.set()
        with suppress(OSError):
            return self._files(signature, context)._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            self._files(signature, compiled.target_context).save_overload(signature, compiled)

    def _files(self, signature: Any, context: Any) -> Any:
        """A folder for each signature and processor: in a shared one, processes that compile at once can leave one's
        code under another's name."""
        variant = hashlib.sha256(f"{signature}{context.codegen().magic_tuple()}".encode()).hexdigest()[:16]
        users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, os.path.join(self._folder, variant)
        try:
            return caching.FunctionCache(self._function)
        finally:
            numba.config.CACHE_DIR = users_folder


@functools.cache
def source_digest() -> str:
    """Tells this version of the package from any other."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py")))).hexdigest()[:16]


@functools.cache
def _cache_folder() -> str | None:
    """A writable folder named after all our sources, since numba misses an edit to a part in another file."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    for parent in filter(None, (numba.config.CACHE_DIR, _PACKAGE / "__pycache__", home / "rainforest")):
        folder = Path(parent, f"kernels-{source_digest()}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return str(folder)
    return None


@functools.cache
def _mark() -> Path | None:
    """The file that says that the cache has every kernel for this processor."""
    processor = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    folder = _cache_folder()
    return Path(folder, f"all-{processor}-{sys.implementation.cache_tag}-{numba.__version__}") if folder else None


def kernels_are_loaded() -> bool:
    return _loading.is_set()


def kernels_are_cached() -> bool:
    """Whether this process has nothing left to compile."""
    return _compiled_all.is_set() or ((mark := _mark()) is not None and mark.exists())


def kernels_can_be_cached() -> bool:
    return _mark() is not None


def compile_all(rehearse: Callable[[], None]) -> None:
    """If need be, run a small job that calls every kernel. Else each worker process would compile for itself, and
    the compiler would take its memory in the thick of the work."""
    with _rehearsing:
        if kernels_are_cached() or _rehearsal_begun.is_set():  # the small job itself comes here too
            return
        _rehearsal_begun.set()
        try:
            rehearse()
        finally:
            _rehearsal_begun.clear()
        _compiled_all.set()
    if (mark := _mark()) is not None:
        with suppress(OSError):
            mark.touch()


@contextmanager
def announcing_compilation(say_once: Callable[[str], None]) -> Iterator[None]:
    """Explain the wait if a kernel has to be compiled inside this block."""

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            say_once("Compiling kernels for this machine. Later runs reuse them.")

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
