"""What kernevo raises and warns, and how messages quote users' text."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and what to do."""


class KernevoWarning(UserWarning):
    """Something was inferred, left out or approximated."""


def warn(message: str, category: type[Warning] = KernevoWarning) -> None:
    warnings.warn(message, category, stacklevel=3)


@contextmanager
def recorded_warnings(show: Callable[[str], None] = lambda _: None) -> Iterator[list[str]]:
    """Collects each distinct warning's text, and passes it to `show` as it comes."""
    said: list[str] = []

    def record(message: object, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.append(str(message))
            show(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", KernevoWarning)
        warnings.showwarning = record
        yield said


def quoted(value: object) -> str:
    """Users' text for a message: short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(quoted, items[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def optional(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"This needs the {extra!r} extra. In kernevo's source folder, run: pip install '.[{extra}]'"
        ) from None
