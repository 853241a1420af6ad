"""The memory limits that Linux control groups put on this process, as under Docker, Kubernetes, Slurm and systemd."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")


def memory_limits() -> list[int]:
    """The memory limit, in bytes, of each of the process's groups that has one."""
    limits = []
    for group in _groups():
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):  # the last is version 1's
            with suppress(ValueError):  # no file, or "max"
                limits.append(int(_text(group / name)))
    return [limit for limit in limits if limit > 0]


def _groups() -> set[Path]:
    """The folders of the process's own group and of those above it, since the limit of each holds.

    Inside a container the process's group is often mounted as the root, whatever path it is listed with.
    """
    groups = {_MOUNT, _MOUNT / "memory"}
    for line in _text(_MEMBERSHIPS).splitlines():
        _, _, membership = line.partition(":")  # a line is hierarchy:controllers:path
        controllers, _, path = membership.partition(":")
        if not controllers or "memory" in controllers.split(","):  # version 2 names none, and has one tree for all
            own = PurePosixPath(path.lstrip("/"))
            groups.update(_MOUNT / controllers / group for group in (own, *own.parents))
    return groups


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
