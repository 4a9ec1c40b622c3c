"""One confined job: sending it requests, and reading its frames without trusting them."""

import os
import pickle
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from evalharness.sandbox.confined import wire
from evalharness.sandbox.fork_server import Ending, ForkServer
from evalharness.sandbox.monitor import ResourceMonitor
from evalharness.sandbox.policy import CRASH, Fault, Frame, Policy, Stopped, crash, garbled
from evalharness.sandbox.usage import outer_pid

START_SECONDS = 60
READ_SIZE = 1 << 16
NAP_MILLISECONDS = 1

Job = Callable[..., None]
"""A function of a `wire.Channel` and keywords, from one of the recipe's `job_modules`.
It replies READY before it runs anything untrusted."""


class Process:
    def __init__(
        self,
        server: ForkServer,
        job: Job,
        policy: Policy,
        arguments: Mapping[str, object],
        streams: Sequence[int] = (),
        waits: bool = True,
    ) -> None:
        """`streams` become its standard output and error, which otherwise go nowhere.

        Unless it `waits`, the caller calls `await_start`.
        """
        self.partner: Process | None = None
        self.gathers_replies = False
        """Let quick replies pile up, since waking for each costs more than most steps do."""
        self._server = server
        self._policy = policy
        self._buffer = bytearray()
        self._trickling = False
        self._pid = self._group = 0
        self._pipes: list[int] = []
        with self._starting():
            self._fork(streams)
            self.monitor.begin_step(START_SECONDS)
            self.send((job, policy.memory_bytes, policy.cpu_seconds, arguments))
        if waits:
            self.await_start()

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

    def _fork(self, streams: Sequence[int]) -> None:
        server, policy = self._server, self._policy
        self._pipes += os.pipe()
        self._pipes += os.pipe()
        their_requests, self._requests, self.replies, their_replies = self._pipes
        pid = self._pid = server.fork([their_requests, their_replies, *streams])
        self._pipes = [self._requests, self.replies]
        os.close(their_requests)
        os.close(their_replies)
        os.set_blocking(self._requests, False)
        if policy.is_tree:
            pid = self._group = outer_pid(pid, server.session) if server.guards.namespaces else pid
        scratch = None if server.guards.namespaces else server.scratch
        self.monitor = ResourceMonitor(pid, policy, scratch)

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


def _poll(pipe: int, event: int, milliseconds: float) -> bool:
    poller = select.poll()
    poller.register(pipe, event)
    return bool(poller.poll(milliseconds))
