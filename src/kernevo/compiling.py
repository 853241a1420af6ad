"""numba compilation, with a disk cache that is never stale and never fatal."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


class _Notice:
    """Explains the wait for the compiler, once: on a terminal, in a notebook, or wherever progress is shown."""

    is_wanted = is_given = False

    def give(self) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if (self.is_wanted or is_watched) and not self.is_given:
            self.is_given = True
            print("kernevo is compiling for this machine. It takes up to half a minute, once.", file=sys.stderr)


notice = _Notice()

_INTERNAL: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


@cache
def _fingerprint() -> str:
    """numba only notices changes to a function's own file; this covers every file that it may call into."""
    digest = hashlib.sha256()
    package = Path(__file__).parent
    for path in [Path(__file__), *sorted((package / "svm" / "native").glob("*.py"))]:
        with suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class _ForgivingCache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return super()._index_key(signature, codegen), _fingerprint()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:  # a damaged index raises whatever pickle does
            found = None
            with suppress(OSError):
                self.flush()
        if found is None:
            notice.give()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher: Any = njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder is writable: compile in each process
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def compiled(function: Callable[..., Any]) -> Any:
    """A cached function that Python calls. It releases the GIL and may allocate."""
    return _compile(function)


def compiled_loop(function: Callable[..., Any]) -> Any:
    """As `compiled`, for code that allocates nothing and so skips reference counting. It may use FMA."""
    return _compile(function, _nrt=False, fastmath={"contract"})


def subroutine(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls. It is cached inside its callers."""
    return njit(**_INTERNAL)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine that is always expanded in its caller's loop."""
    return njit(**_INTERNAL, forceinline=True)(function)
