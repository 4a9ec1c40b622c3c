"""Seeing a job through to its end, while gathering what it prints."""

import math
import os
import select
import signal
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing

from evalharness.sandbox.fork_server import ForkServer
from evalharness.sandbox.policy import (
    BLOCKED,
    Exit,
    Frame,
    Policy,
    Stopped,
    out_of_memory,
    out_of_time,
)
from evalharness.sandbox.process import NAP_MILLISECONDS, READ_SIZE, Job, Process


class _Output:
    """Standard output and error, which share one cap."""

    def __init__(self, pipes: list[int], limit: int) -> None:
        self.limit = limit
        self.texts = {pipe: bytearray() for pipe in pipes}

    def read(self, pipe: int) -> bool:
        """Returns False at the pipe's end."""
        data = os.read(pipe, READ_SIZE)
        room = self.limit - sum(map(len, self.texts.values()))
        self.texts[pipe] += data[:room]
        if len(data) > room:
            raise Stopped(BLOCKED, f"it printed over {self.limit:,} bytes")
        return bool(data)

    def drain(self) -> None:
        """For when nobody is left to write."""
        for pipe in self.texts:
            while self.read(pipe):
                pass


def run_to_end(
    server: ForkServer, job: Job, policy: Policy, arguments: Mapping[str, object]
) -> Exit:
    """The end is the job's first reply, or else the death of its first process."""
    with ExitStack() as stack:
        with ExitStack() as theirs:
            ours, streams = [], []
            for _ in range(2):
                reading, writing = os.pipe()
                stack.callback(os.close, reading)
                theirs.callback(os.close, writing)
                ours.append(reading)
                streams.append(writing)
            process = stack.enter_context(closing(Process(server, job, policy, arguments, streams)))
        output, monitor = _Output(ours, policy.output_bytes), process.monitor
        report = stopped = None
        try:
            report = _follow(process, output)
        except Stopped as stop:
            stopped = stop
        left = monitor.subject.usage().pids if policy.is_tree and not stopped else []
        ending = process.end(patiently=not (report or stopped))
        try:
            output.drain()
        except Stopped as stop:
            stopped = stopped or stop

    # What happened since the last look counts too.
    seconds = max(ending.cpu_seconds, monitor.cpu) - process.startup_seconds
    memory = max(ending.peak_memory_bytes, monitor.peak_memory)
    if not stopped and seconds > policy.cpu_seconds:
        stopped = out_of_time(policy.cpu_seconds, whole_job=True)
    if not stopped and memory > policy.memory_bytes:
        stopped = out_of_memory(policy.memory_bytes)
    if not stopped and ending.returncode == -signal.SIGXFSZ:
        stopped = Stopped(BLOCKED, "it filled its scratch folder")
    stdout, stderr = map(bytes, output.texts.values())
    strays = len({*left} - {monitor.pid})
    returncode = 0 if report else ending.returncode
    times = max(0, seconds), monitor.job.asleep
    return Exit(returncode, stopped, stdout, stderr, *times, memory, strays, report)


def _follow(process: Process, output: _Output) -> Frame | None:
    monitor, poller, open_pipes = process.monitor, select.poll(), {process.replies, *output.texts}
    for pipe in open_pipes:
        poller.register(pipe, select.POLLIN)
    monitor.begin_step(math.inf)
    is_alive, nap = True, NAP_MILLISECONDS
    while (report := process.take_frame()) is None:
        # With its pipes closed it is probably dying, so we look again soon.
        pause = monitor.pause() * 1000 if open_pipes else nap
        nap = nap if open_pipes else min(2 * nap, round(monitor.pause() * 1000))
        since = time.monotonic()
        ready = [pipe for pipe, _ in poller.poll(pause if is_alive else 0)]
        if not is_alive and process.replies not in ready:
            break
        for pipe in ready:
            if not (process.read() if pipe == process.replies else output.read(pipe)):
                poller.unregister(pipe)
                open_pipes.remove(pipe)
        is_alive = is_alive and monitor.look(time.monotonic() - since, at_once=not open_pipes)
    return report
