"""What kernevo raises and warns, and how messages quote users' text."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType

_LONGEST_QUOTE = 60  # characters, so that a long cell does not bury the message
_ELLIPSIS = "..."


class InputError(ValueError):
    """Bad input. The message names the cause and what to do."""


class KernevoWarning(UserWarning):
    """Something in the input or the result needs the user's attention."""


class KernevoNotice(KernevoWarning):
    """Something was decided for the user, who need not act. The message names the flag that undoes it."""


#: While a listener is set, it gets this thread's messages in place of Python's warnings, whose state all threads share.
_listener: ContextVar[Callable[[str, type[Warning]], None] | None] = ContextVar("listener", default=None)


def warn(message: str, category: type[Warning] = KernevoWarning) -> None:
    """Tells the user of something to act on. The warning points at the caller of the function that warns."""
    if listener := _listener.get():
        listener(message, category)
    else:
        warnings.warn(message, category, stacklevel=3)


def notify(message: str) -> None:
    """Tells the user of a decision that was made for them."""
    warn(message, KernevoNotice)


@contextmanager
def recorded_warnings() -> Iterator[dict[str, type[Warning]]]:
    """Holds back kernevo's warnings and notices on this thread, and collects each distinct text with its category."""
    said: dict[str, type[Warning]] = {}
    token = _listener.set(said.__setitem__)
    try:
        yield said
    finally:
        _listener.reset(token)


def quoted(value: object) -> str:
    """Quotes a user's text for a message, shortened and with control characters escaped."""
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
    """Joins words as in "a, b and c"."""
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
