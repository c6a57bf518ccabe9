"""Kernels are compiled once after an install or an upgrade: their cache, and a notice meanwhile.

Like numerics/internals.py, this leans on numba's internals.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba.cpython.hashing  # noqa: F401  it defines symbols to which cached code may refer
from llvmlite.binding import parse_assembly, parse_bitcode
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

NOTICE = "compiling kernels, which takes a minute or so, once after an install or an upgrade"


class _Loader(CompileResultCacheImpl):
    def rebuild(self, context: Any, payload: Any) -> Any:
        """A kernel's bitcode is parsed only if a new kernel calls it. That saves 12 MB."""
        (name, kind, (machine_code, bitcode)), function, *rest = payload
        context.codegen()._engine._defined_symbols.add(function.llvm_cpython_wrapper_name)
        library = name, kind, (machine_code, parse_assembly("").as_bitcode())
        loaded = super().rebuild(context, (library, function, *rest))
        loaded.library._get_module_for_linking = cache(partial(parse_bitcode, bitcode))
        return loaded


class _Cache(FunctionCache):
    _impl_class = _Loader

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own first imports all that it needs to compile, which takes half a second."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # on a full disk the kernel still works
            super().save_overload(signature, compiled)


def cache_on_disk(dispatcher: Any) -> None:
    """Cache a numba function. While one process compiles it, the others wait and then load it.

    Raises RuntimeError if there is no folder that can be written.
    """
    files = dispatcher._cache = _Cache(dispatcher.py_func)
    lock = Path(files.cache_path, f"{files._impl.filename_base}.lock")
    load_or_compile = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, ExitStack() as stack:
            with suppress(OSError, AttributeError):  # Windows has no lockf
                os.lockf(stack.enter_context(lock.open("w")).fileno(), os.F_LOCK, 0)
            return load_or_compile(signature)

    dispatcher.compile = in_turn


class _Listener(event.Listener):
    """numba tells of each function that it compiles, and of none that it loads from its cache."""

    def __init__(self) -> None:
        self.depth, self.has_begun = 0, False
        self.tell: Callable[[str], object] | None = None

    def on_start(self, _: event.Event) -> None:
        if self.tell and not self.has_begun:
            self.tell(NOTICE)
        self.depth, self.has_begun = self.depth + 1, True

    def on_end(self, _: event.Event) -> None:
        self.depth -= 1


_listener = _Listener()
event.register("numba:compile", _listener)


def announce(tell: Callable[[str], object]) -> None:
    """Have `tell` called with a notice when this process begins to compile."""
    _listener.tell = tell


def is_under_way() -> bool:
    return _listener.depth > 0
