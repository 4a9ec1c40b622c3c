"""How much of the machine this job may use: on a cluster, far less than the machine has."""

import math
import os
import platform
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import psutil

from evalharness.support.digests import digest

MEMORY_PER_WORKER = 2 << 30  # the heaviest reference solutions take about 1.3 GiB


def default_workers(root: Path = Path("/")) -> int:
    return max(1, min(cores(root), memory(root) // MEMORY_PER_WORKER))


def cores(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_numbers(root, "cpu", "cpu.max"),
        *_numbers(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([allowed or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def memory(root: Path = Path("/")) -> int:
    limits = [
        *_numbers(root, "memory", "memory.max"),
        *_numbers(root, "memory", "memory.limit_in_bytes"),
    ]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def visible_gpus() -> list[str]:
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in chosen.split(",") if name.strip() not in ("", "-1")]
    if not find_spec("torch"):
        return []
    import torch

    return [str(number) for number in range(torch.cuda.device_count())]


def largest_process() -> int:
    """A greedy process must meet our limit before the kernel's, whose kill is taken as a fault."""
    import resource  # Windows, where generation alone works, lacks it

    room = memory() * 3 // 4
    ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
    return room if ceiling == resource.RLIM_INFINITY else min(room, ceiling)


def _numbers(root: Path, controller: str, *names: str) -> Iterator[list[int]]:
    """The limit that these files set, in each control group that has one."""
    for group in _control_groups(root, controller):
        with suppress(OSError, ValueError):  # "no limit" is a missing file, "max" or -1
            numbers = [int(word) for name in names for word in (group / name).read_text().split()]
            if numbers and min(numbers) > 0:
                yield numbers


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """This process's group and all above it, in version 1 or 2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                mount = root / "sys/fs/cgroup" / (controllers and controller)
                yield from (mount / folder for folder in (group, *group.parents))


@cache
def machine_id() -> str:
    """With the time of its boot, since containers on many machines may have one name."""
    return digest(platform.node(), round(psutil.boot_time()))[:12]
