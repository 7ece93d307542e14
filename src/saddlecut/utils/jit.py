"""Decorators that compile functions with numba on first use."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.extending import intrinsic

from saddlecut.utils.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_KERNEL_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINE_OPTIONS: dict[str, Any] = _KERNEL_OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a serial kernel that releases the GIL, cached on disk wherever a cache can be written.

    Kernels stay serial because numba's threading layers support neither concurrent callers nor a fork;
    `threads.map_blocks` runs them in parallel.
    """
    dispatcher = numba.njit(**_KERNEL_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the package directory nor the home directory is writable
        dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def inline_kernel(function: Function) -> Function:
    """Compile a function that is inlined into kernels and cannot be called from Python."""
    return cast(Function, numba.njit(**_INLINE_OPTIONS)(function))


def inline_reduction_kernel(function: Function) -> Function:
    """Compile an `inline_kernel` whose sums may be reassociated, which enables vector instructions."""
    return cast(Function, numba.njit(fastmath={"reassoc", "contract"}, **_INLINE_OPTIONS)(function))


def llvm_intrinsic(generator: Callable[..., Any]) -> Callable[..., Any]:
    """Declare a function with an LLVM body for kernels to call. Callers omit its first argument, the typing context."""
    return cast(Callable[..., Any], intrinsic(generator))
