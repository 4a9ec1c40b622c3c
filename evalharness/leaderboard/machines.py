"""Where groups run: on this machine's GPUs, or on the nodes of a Ray cluster."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Protocol

from evalharness.judge.cluster import RETRIES, connected, last_line
from evalharness.leaderboard.child import start_group
from evalharness.leaderboard.records import Group
from evalharness.support import capacity
from evalharness.support.children import stop_child


class Machines(Protocol):
    def advance(self) -> Iterator[tuple[Group, str]]:
        """Start what there is room for. Yield the groups that have ended, and how."""

    def close(self) -> None: ...


class ThisMachine:
    """As many groups as the GPUs hold, and beside them one that needs none."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._waiting = list(groups)
        self._gpus = capacity.visible_gpus() if any(group.gpus for group in groups) else []
        self._running: dict[subprocess.Popen[bytes], tuple[Group, list[str]]] = {}
        at_once = min(len(groups), len(self._gpus) + 1)
        self._workers = max(1, capacity.default_workers() // at_once)

    def advance(self) -> Iterator[tuple[Group, str]]:
        for process in [process for process in self._running if process.poll() is not None]:
            stop_child(process)
            yield self._running.pop(process)[0], _ending(process.returncode)
        for group in list(self._waiting):
            held = [gpus for _, gpus in self._running.values()]
            free = [gpu for gpu in self._gpus if not any(gpu in gpus for gpus in held)]
            needed = min(group.gpus, len(self._gpus))
            if needed <= len(free) if needed else all(held):
                gpus = {"CUDA_VISIBLE_DEVICES": ",".join(free[:needed])} if self._gpus else {}
                self._running[start_group(group, self._workers, gpus)] = group, free[:needed]
                self._waiting.remove(group)

    def close(self) -> None:
        for process in self._running:
            stop_child(process)


class Cluster:
    """Ray gives each group its GPUs, and starts it again elsewhere if its node is lost."""

    def __init__(self, groups: Sequence[Group], address: str) -> None:
        self._stack = ExitStack()
        self._ray = ray = self._stack.enter_context(connected(address))
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        most_gpus = int(max(node.get("GPU", 0) for node in nodes))
        fewest_cores = min((node["CPU"] for node in nodes if node.get("CPU")), default=1)
        cores = max(1, int(fewest_cores // max(1, most_gpus)))
        task = ray.remote(num_cpus=cores, max_retries=RETRIES)(_run_on_node)
        self._running = {
            task.options(num_gpus=min(group.gpus, most_gpus)).remote(group, cores): group
            for group in groups
        }

    def advance(self) -> Iterator[tuple[Group, str]]:
        ray = self._ray
        for task in ray.wait([*self._running], num_returns=len(self._running), timeout=0)[0]:
            try:
                ending = ray.get(task)
            except ray.exceptions.RayError as error:
                ending = f"Ray could not run it ({last_line(error)})"
            yield self._running.pop(task), ending

    def close(self) -> None:
        for task in self._running:
            self._ray.cancel(task, force=True)
        self._stack.close()


def _run_on_node(group: Group, cores: int) -> str:
    if not group.runs[0].folder.is_dir():
        return f"a node does not see {group.runs[0].folder}, which must be on a shared disk"
    process = start_group(group, min(cores, capacity.default_workers()), {})
    try:
        return _ending(process.wait())
    finally:
        stop_child(process)


def _ending(status: int) -> str:
    return f"its process ended with status {status}"
