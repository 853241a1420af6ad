"""What keeps a forked child working. Only the thread that forks lives on, so a lock that another held stays held."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property


def in_forked_children(repair: Callable[[], None]) -> None:
    """Has each forked child call `repair` first, on systems that fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=repair)


def fork_safe_lock() -> threading.Lock:
    """A lock that a fork waits for, so that the child finds it free and the data that it guards consistent."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def _free_cached_properties() -> None:
    """Gives each of kernevo's cached properties a new lock.

    Python 3.11 gives each `cached_property` one lock for all instances, and holds it while a value is made.
    """
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("kernevo.") and module]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for kind in classes:
        for member in vars(kind).values():
            if isinstance(member, cached_property):
                vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12):
    in_forked_children(_free_cached_properties)
