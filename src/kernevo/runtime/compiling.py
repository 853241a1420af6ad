"""numba compilation, with a disk cache that is never stale and never fatal."""

import copy
import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NoReturn

import numba
from numba import njit
from numba.core.compiler import Compiler

from kernevo.errors import InputError
from kernevo.output.terminal import standard_error
from kernevo.runtime.machine import compiler_is_loaded


class _Notice:
    """Explains the wait for the compiler, once: on a terminal, in a notebook, or wherever progress is shown."""

    is_wanted = False
    is_given = False

    def give(self) -> None:
        is_watched = "ipykernel" in sys.modules or standard_error().isatty()
        if (self.is_wanted or is_watched) and not self.is_given:
            self.is_given = True
            print(
                "kernevo is compiling code that it has not needed yet. It takes a few seconds, once.",
                file=standard_error(),
            )


notice = _Notice()


#: The newest numba whose private methods `_SubroutineCompiler` was tested on. A later one compiles in its own way.
_NEWEST_TESTED = (0, 68)


def _skip(*_: object) -> None:
    pass


class _SubroutineCompiler(Compiler):
    """Leaves a subroutine as LLVM's source, for its outermost caller to optimise and assemble.

    numba would do both for each subroutine, and again for it in every caller on the way out, which takes twice as long.
    """

    def define_pipelines(self) -> Any:
        if numba.version_info.short <= _NEWEST_TESTED:
            codegen = copy.copy(self.state.targetctx.codegen())
            codegen.set_env = _skip  # it would write into the machine code
            library = codegen.create_library(self.state.func_id.func_qualname)
            library._optimize_functions = _skip
            library._optimize_final_module = _skip
            library._finalize_final_module = partial(setattr, library, "_finalized", True)
            self.state.library = library
        return super().define_pipelines()


_INTERNAL: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "pipeline_class": _SubroutineCompiler,
}


@cache
def _fingerprint() -> str:
    """A hash of every file that compiled code may call into, since numba only watches a function's own file."""
    digest = hashlib.sha256()
    package = Path(__file__).parents[1]
    for path in [Path(__file__), package / "data" / "features.py", *sorted((package / "native").glob("*.py"))]:
        with suppress(OSError):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _harden(disk_cache: Any) -> None:
    """Keys numba's cache by the fingerprint too, and makes a damaged or unwritable one a miss.

    Nothing here is public in numba. So no class is named, arguments pass through, and what is absent is left out.
    """

    def index_key(original: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return original(*args, **options), _fingerprint()

    def load(original: Callable[..., Any], *args: Any, **options: Any) -> Any:
        try:
            found = original(*args, **options)
        except Exception:  # a damaged index raises whatever pickle does
            found = None
            with suppress(Exception):
                disk_cache.flush()
        if found is None:
            notice.give()
        return found

    def save(original: Callable[..., Any], *args: Any, **options: Any) -> None:
        with suppress(Exception):
            original(*args, **options)

    for name, wrapper in (("_index_key", index_key), ("load_overload", load), ("save_overload", save)):
        with suppress(AttributeError):
            setattr(disk_cache, name, partial(wrapper, getattr(disk_cache, name)))


class _Uncompiled:
    """In place of a function that NUMBA_DISABLE_JIT leaves as Python, in which its intrinsics cannot run."""

    signatures = ()

    def __call__(self, *_: object) -> NoReturn:
        raise InputError("kernevo's engine runs only as compiled code. Unset NUMBA_DISABLE_JIT.")


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return _Uncompiled()
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        dispatcher = njit(cache=True, **options)(function)
    except Exception:  # as when no folder is writable: compile in each process
        return njit(**options)(function)
    _harden(getattr(dispatcher, "_cache", None))
    return dispatcher


def compiled(function: Callable[..., Any]) -> Any:
    """A cached function that Python calls. It releases the GIL and may allocate."""
    return _compile(function)


def compiled_loop(function: Callable[..., Any]) -> Any:
    """As `compiled`, for code that allocates nothing and so skips reference counting. It may use FMA."""
    return _compile(function, _nrt=False, no_rewrites=True, fastmath={"contract"})


def compiled_sums(function: Callable[..., Any]) -> Any:
    """As `compiled_loop`, for code whose sums may be taken in any order, so that they can be vectorised."""
    return _compile(function, _nrt=False, no_rewrites=True, fastmath={"contract", "reassoc"})


def subroutine(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls. It is cached inside its callers."""
    return njit(**_INTERNAL, forceinline=False)(function)  # else it inherits that from an inlined caller


def inlined(function: Callable[..., Any]) -> Any:
    """A subroutine that is always expanded in its caller's loop."""
    return njit(**_INTERNAL, forceinline=True)(function)


compiler_is_loaded.set()
