"""How much memory this process may still take: the machine's, or less in a container, a Slurm job or under ulimit."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# For each version of control groups: the folder, the files of the limit and the use, and the entries of cached files.
_VERSION_2 = ("", "memory.max", "memory.current", ("inactive_file", "active_file"))
_VERSION_1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file"))
_MEGABYTE = 2**20


def memory_in_use() -> float:
    return float(psutil.Process().memory_info().rss)


def free_memory() -> tuple[float, str]:
    """The bytes, and the words that say where they are free."""
    used = psutil.Process().memory_info()
    free, where = min(
        (psutil.virtual_memory().available, "on this machine"),
        *((room, "in this container or job") for room in _room_in_groups()),
        *((limit - used.rss, "in this Slurm job") for limit in _slurm_limits()),
        *((room, "under this process's ulimit") for room in _room_under_ulimit(used.vms, getattr(used, "data", 0))),
        (float("inf"), ""),
    )
    return max(float(free), 0.0), where


def _room_in_groups() -> Iterator[int]:
    """A limit may be set on this process's control group, or on any above it."""
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            root, limit_file, usage_file, cache_entries = _VERSION_1 if controllers else _VERSION_2
            group = Path(path.lstrip("/"))
            for folder in (_GROUPS / root / each for each in (group, *group.parents)):
                # A container sees only some of these folders, and a group without a limit says "max".
                with suppress(OSError, ValueError):
                    room = int((folder / limit_file).read_text()) - int((folder / usage_file).read_text())
                    entries = dict(entry.split() for entry in (folder / "memory.stat").read_text().splitlines())
                    yield room + sum(int(entries.get(name, 0)) for name in cache_entries)


def _slurm_limits() -> Iterator[int]:
    """Some clusters enforce a job's memory by watching it, with no control group."""
    per_node, per_core, cores = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdecimal() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := per_node or per_core * cores:
        yield megabytes * _MEGABYTE


def _room_under_ulimit(address_space: int, data: int) -> Iterator[int]:
    if sys.platform == "linux":  # other systems do not enforce these
        import resource

        for kind, used in ((resource.RLIMIT_AS, address_space), (resource.RLIMIT_DATA, data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - used
