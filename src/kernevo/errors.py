"""What kernevo raises and warns, and how messages quote users' text."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

_LONGEST_QUOTE = 60  # characters, so that a long cell does not bury the message
_ELLIPSIS = "..."


class InputError(ValueError):
    """Bad input. The message names the cause and what to do."""


class KernevoWarning(UserWarning):
    """Something was inferred, left out or approximated."""


def warn(message: str, category: type[Warning] = KernevoWarning) -> None:
    """Issues a warning, located at the caller of the function that warns."""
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
    if len(text) > _LONGEST_QUOTE:
        text = text[: _LONGEST_QUOTE - len(_ELLIPSIS)] + _ELLIPSIS
    return repr(text)


def listed(values: Iterable[object], most: int = 8) -> str:
    """Values for a message: the first `most` of them quoted, and a count of the rest."""
    items = list(values)
    text = ", ".join(map(quoted, items[:most]))
    if len(items) > most:
        text += f" and {len(items) - most:,} more"
    return text


def in_prose(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 row", "2 rows" and "3 classes"."""
    if count == 1:
        return f"{count:,} {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def optional(module: str, extra: str) -> ModuleType:
    """Imports a module that comes with one of kernevo's extras, or says how to install that."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"This needs the {extra!r} extra. In kernevo's source folder, run: pip install '.[{extra}]'"
        ) from None
