"""A disk cache for kernels, keyed on every source file that a kernel is compiled from.

numba checks only a kernel's own file, although it inlines functions and constants from other modules.
"""

import hashlib
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from llvmlite.binding import add_symbol, parse_bitcode
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import compile_result
from numba.core.environment import Environment
from numba.core.runtime._nrt_python import c_helpers

_IMPORT = re.compile(rb"\n[ \t]*+(?:from ([\w.]+) import (\([^)]*\)|.*)|import ([\w.]+))")


class _CachedLibrary(JITCodeLibrary):
    """The object code of a kernel. Its bitcode is parsed only if a kernel that calls it is compiled."""

    def __init__(self, codegen: Any, name: str, object_code: bytes, bitcode: bytes) -> None:
        super().__init__(codegen, name)
        self._bitcode = bitcode
        self.enable_object_caching()
        self._set_compiled_object(object_code)
        self._finalize_final_module()

    def get_pointer_to_function(self, name: str) -> int:
        return self.codegen._engine.get_function_address(name)

    def _get_module_for_linking(self) -> Any:
        return parse_bitcode(self._bitcode)


class _KernelCacheImpl(CompileResultCacheImpl):
    """The name and the contents of a kernel's cache files."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module_name = function.__module__
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        # The digest is in the name because numba unpickles an index, and the classes it names, before validating it.
        return super().get_filename_base(f"{fullname}-{hash_sources(self._module_name)}", abiflags)

    def reduce(self, result: Any) -> Any:
        (name, _, code), *_, environments = super().reduce(result)
        fields = {field: getattr(result, field) for field in ("fndesc", "environment", "signature", "objectmode")}
        return name, code, fields, list(map(_detach_environment, environments))

    def rebuild(self, target_context: Any, payload: Any) -> Any:
        name, code, fields, environments = payload
        library = _CachedLibrary(target_context.codegen(), name, *code)
        entry_point = target_context.get_executable(library, fields["fndesc"], fields["environment"])
        for environment in environments:
            library.codegen.set_env(environment.env_name, environment)
        return compile_result(
            target_context=target_context,
            typing_context=target_context.typing_context,
            library=library,
            entry_point=entry_point,
            **fields,
        )


def _detach_environment(environment: Any) -> Any:
    """Drop the globals of one of numba's NumPy functions, whose module is slow to import. Object code reads none."""
    if not environment.globals["__name__"].startswith("numba.np."):
        return environment
    detached = Environment({"__name__": "builtins"})
    detached.consts[:] = environment.consts
    detached.env_name = environment.env_name
    return detached


class KernelCache(FunctionCache):
    """numba's cache of one kernel, invalidated by a change to any module that the kernel's module imports."""

    _impl_class = _KernelCacheImpl

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Load a compiled kernel. numba's method first imports all of its compiler, which takes over 0.1 s."""
        _register_runtime_symbols()
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


@cache
def _register_runtime_symbols() -> None:
    """Declare the C functions of numba's runtime. `rtsys.initialize` also compiles some that object code includes."""
    for name, address in c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


@cache
def hash_sources(module_name: str) -> str:
    """Return a digest of a module's source and of the modules of its package that it imports, transitively."""
    package_name = module_name.partition(".")[0]
    sources: dict[str, bytes] = {}
    pending = [module_name]
    while pending:
        name = pending.pop()
        if name not in sources and name.partition(".")[0] == package_name:
            sources[name], imported_names = _read_module(name)
            pending += imported_names
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


@cache
def _read_module(module_name: str) -> tuple[bytes, list[str]]:
    """Return a module's source and the dotted names that it imports; both are empty if the name is no module."""
    package_name, *parts = module_name.split(".")
    package_directories = getattr(sys.modules[package_name], "__path__", None)
    if not package_directories:  # a script; numba validates its only file
        return b"", []
    base = os.path.join(package_directories[0], *parts)
    path = os.path.join(base, "__init__.py") if os.path.isdir(base) else f"{base}.py"
    if not os.path.isfile(path):
        return b"", []
    source = Path(path).read_bytes()
    imported_names = []
    for parent, members, module in _IMPORT.findall(b"\n" + source):
        imported_names.append((parent or module).decode())
        imported_names += [(parent + b"." + member).decode() for member in re.findall(rb"\w+", members)]
    return source, imported_names
