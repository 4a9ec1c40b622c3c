"""One confined job: sending it requests, and reading its frames without trusting them."""

import math
import os
import pickle
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from evalharness.sandbox.confined import wire
from evalharness.sandbox.fork_server import Ending, Fork, ForkServer, open_pipe
from evalharness.sandbox.monitor import ResourceMonitor
from evalharness.sandbox.policy import (
    BLOCKED,
    CRASH,
    Exit,
    Fault,
    Frame,
    Policy,
    Stopped,
    crash,
    garbled,
    out_of_memory,
    out_of_time,
)
from evalharness.sandbox.usage import LoneProcess

START_SECONDS = 60
READ_SIZE = 1 << 16
NAP_MILLISECONDS = 1

SandboxFunction = Callable[..., None]
"""A function of a `wire.Channel` and keywords, from one of the config's `job_modules`.
It replies READY before it runs anything untrusted."""


class Process:
    def __init__(self, server: ForkServer, policy: Policy, fork: Fork) -> None:
        self.partner: Process | None = None
        self.gathers_replies = False
        """Let quick replies pile up, since waking for each costs more than most steps do."""
        self._server = server
        self._policy = policy
        self._buffer = bytearray()
        self._trickling = False
        self._pid, self._group = fork.pid, fork.outer_pid if policy.is_tree else 0
        self._requests, self.replies = self._pipes = [fork.requests, fork.replies]
        os.set_blocking(self._requests, False)
        scratch = None if server.guards.namespaces else server.scratch
        self.monitor = ResourceMonitor(fork.outer_pid, policy, scratch)

    def give(self, job: SandboxFunction, arguments: Mapping[str, object]) -> None:
        with self._starting():
            self.monitor.begin_step(START_SECONDS)
            self.send((job, self._policy.memory_bytes, self._policy.cpu_seconds, arguments))

    def await_start(self) -> None:
        with self._starting():
            first = self.receive()
            if first.kind != wire.READY:
                raise Fault(wire.unpack_texts(first.payload, 1)[0])
        self.startup_seconds = first.finished
        self.monitor.begin_job(self._policy.cpu_seconds)

    @contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.close()
            if isinstance(error, Stopped):
                raise Fault(f"a confined process could not start ({error})") from error
            raise

    def send(self, request: object) -> None:
        self.write(pickle.dumps(request))

    def write(self, request: bytes) -> None:
        data = memoryview(request)
        while data:
            try:
                data = data[os.write(self._requests, data) :]
            except BlockingIOError:
                self._wait(self._requests, select.POLLOUT)
            except BrokenPipeError:
                return  # the next read finds out why

    def receive(self) -> Frame:
        while (frame := self.take_frame()) is None:
            self._wait(self.replies, select.POLLIN, nap=self.gathers_replies and self._trickling)
            if not self.read():
                raise self.cause_of_death()
        return frame

    def read(self) -> bool:
        """Call it when `replies` is ready. Returns False at that pipe's end."""
        data = os.read(self.replies, READ_SIZE)
        self._buffer += data
        self._trickling = len(data) < READ_SIZE // 4
        return bool(data)

    def take_frame(self) -> Frame | None:
        """The next one, if all of it has been read."""
        if len(self._buffer) < wire.HEADER.size:
            return None
        kind, size, started, finished = wire.HEADER.unpack_from(self._buffer)
        if size > wire.PART_SIZE or (kind == wire.PART and size != wire.PART_SIZE):
            raise garbled()
        if len(self._buffer) < (end := wire.HEADER.size + size):
            return None
        payload = bytes(self._buffer[wire.HEADER.size : end])
        del self._buffer[:end]
        return Frame(kind, payload, started, finished)

    def end(self, patiently: bool = False) -> Ending:
        pid, self._pid = self._pid, 0
        try:
            ending = self._server.reap(pid, patiently)
        except Fault:
            if self._group:  # its descendants do not die with the server, as it does itself
                with suppress(ProcessLookupError):
                    os.killpg(self._group, signal.SIGKILL)
            raise
        if self._policy.is_measured:
            self._server.peak_memory = max(self._server.peak_memory, ending.peak_memory_bytes)
        # Only in a process tree, or with no filter, can a job send itself that signal.
        is_from_outside = self._server.guards.seccomp and not self._policy.is_tree
        if ending.returncode == -signal.SIGKILL and not ending.killed_by_us and is_from_outside:
            raise Fault("a confined process was killed from outside, perhaps for lack of memory")
        return ending

    def close(self) -> None:
        try:
            if self._pid:
                self.end()
        finally:
            while self._pipes:
                os.close(self._pipes.pop())

    def _wait(self, pipe: int, event: int, nap: bool = False) -> None:
        while True:
            since = time.monotonic()
            if nap:
                _poll(pipe, 0, NAP_MILLISECONDS)  # ends early only if the process does
            ready = _poll(pipe, event, self.monitor.pause() * 1000)
            waited = time.monotonic() - since
            if self.partner:
                self.partner.monitor.look(waited)
            alive = self.monitor.look(waited)
            if ready or (not alive and _poll(pipe, event, 0)):
                return
            if not alive:
                raise self.cause_of_death()

    def cause_of_death(self) -> Stopped:
        ending = self.end(patiently=True)
        if ending.killed_by_us:
            return Stopped(CRASH, "it closed the pipe that its results go through")
        return crash(ending.returncode)


def start(
    server: ForkServer,
    job: SandboxFunction,
    policy: Policy,
    arguments: Mapping[str, object],
    streams: Sequence[int] = (),
) -> Process:
    """`streams` become its standard output and error, which otherwise go nowhere."""
    process = Process(server, policy, server.fork(streams))
    process.give(job, arguments)
    process.await_start()
    return process


def _poll(pipe: int, event: int, milliseconds: float) -> bool:
    poller = select.poll()
    poller.register(pipe, event)
    return bool(poller.poll(milliseconds))


class _Output:
    """Standard output and error, which share one cap."""

    def __init__(self, pipes: Sequence[int], limit: int) -> None:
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
    server: ForkServer, job: SandboxFunction, policy: Policy, arguments: Mapping[str, object]
) -> Exit:
    """The end is the job's first reply, or else the death of its first process."""
    with ExitStack() as stack:
        with ExitStack() as theirs:
            ours, streams = zip(open_pipe(stack, theirs), open_pipe(stack, theirs), strict=True)
            process = stack.enter_context(closing(start(server, job, policy, arguments, streams)))
        output, monitor = _Output(ours, policy.output_bytes), process.monitor
        report = stopped = None
        try:
            report = _follow(process, output)
        except Stopped as stop:
            stopped = stop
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
    returncode = 0 if report else ending.returncode
    times = max(0, seconds), monitor.job.asleep
    return Exit(returncode, stopped, stdout, stderr, *times, memory, report)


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
        has_ended = not open_pipes and not LoneProcess(monitor.pid).usage().pids
        is_alive = is_alive and not has_ended and monitor.look(time.monotonic() - since)
    return report
