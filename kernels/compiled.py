"""How kernels are compiled. They release the GIL, so that threads can share their work."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Int = int | np.integer  # a kernel is compiled once for each type, so callers inside one widen theirs


class _QuickCache(FunctionCache):
    """numba's own readies its compiler before it loads anything, which takes half a second with scipy."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile on first use. The cache sees edits to one file only, so kernels call no other file's."""

    def compile(function: F) -> F:
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # where no cache folder is writable, each process compiles anew
            compiled._cache = _QuickCache(function)
        return cast(F, compiled)

    return compile
