"""The decorator behind every Numba kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use. Kernels are serial and release the GIL: threads come from callers."""
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    # Numba raises where no cache folder is writable; the kernel then compiles in each process.
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a piece of a kernel into its caller, so that its vectors stay in registers."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
