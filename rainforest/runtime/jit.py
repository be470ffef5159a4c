"""The numba policy, in one place.

Kernels release the GIL and cannot allocate: their callers own all memory, and array views cost no reference
counting. There is no fast math, so that every processor computes the same bits. This leans on numba's internals, hence
the cap on its version.
"""

import functools
import hashlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite.binding
import numba
from numba.core import caching, codegen, compiler, event, registry
from numba.core.runtime import rtsys

_PACKAGE = Path(__file__).parents[1]
_POLICY = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_loading = threading.Event()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls, on first use, and keep the machine code on disk."""
    compiled = numba.njit(**_POLICY)(function)
    if (folder := cache_folder()) is not None:
        compiled._cache = _KernelCache(function, folder)
    return compiled


def part[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a part of a kernel into its callers. Only kernels and other parts may call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, pipeline_class=_PartCompiler, **_POLICY)(function)


class _PartLibrary(codegen.JITCodeLibrary):
    """A part is optimised once, inside each kernel. numba would also optimise it and make machine code for it alone,
    and again within each part that calls it."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in ((self._shared_module, "linkonce_odr"), (self._final_module, "available_externally")):
            for function in (own for own in module.functions if not own.is_declaration):
                function.linkage = linkage


class _PartCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _PartLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _KernelCache(caching.NullCache):
    """numba's cache, in a folder of ours."""

    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        self._function, self._folder = function, folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler and SciPy, which takes longer than training on a small file.
        _loading.set()
        with suppress(OSError):
            return self._files(signature, context)._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # No kernel calls another, so of the bitcode that numba keeps for linking, only the names are needed.
        functions = list(compiled.library._final_module.functions)
        names = (f'@"{own.name}" = global i8 0' for own in functions if not own.is_declaration)
        compiled.library._shared_module = llvmlite.binding.parse_assembly("\n".join(names))
        if any(own.name.startswith("NRT_") for own in functions):
            compiled = compiled._replace(reload_init=[_start_allocator])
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


def _start_allocator() -> None:
    """A kernel never calls it, but a function of numba's own may leave a mention."""
    rtsys.initialize(registry.cpu_target.target_context)


@functools.cache
def source_digest() -> str:
    """Tells this version of the package from any other."""
    return hashlib.sha256(b"".join(_sources(_PACKAGE))).hexdigest()[:16]


def _sources(package: Path) -> Iterator[bytes]:
    """It does not look among the compiled kernels, which are many."""
    for path in sorted(package.iterdir()):
        if path.suffix == ".py":
            yield path.read_bytes()
        elif (path / "__init__.py").exists():
            yield from _sources(path)


@functools.cache
def cache_folder() -> str | None:
    """A writable folder named after all our sources, since numba misses an edit to a part in another file."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    for parent in filter(None, (numba.config.CACHE_DIR, _PACKAGE / "__pycache__", home / "rainforest")):
        folder = Path(parent, f"kernels-{source_digest()}")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return str(folder)
    return None


def kernels_are_loaded() -> bool:
    return _loading.is_set()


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
