"""The handle on one fork server: a warm, clean interpreter whose forks are the confined jobs."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from evalharness.sandbox.config import SandboxConfig
from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.libc import call
from evalharness.sandbox.policy import Fault, Policy
from evalharness.sandbox.usage import new_group

# Our package is made by hand, since the folder above it is not the jobs' to import from.
BOOT = (
    "import sys; own = sys.modules['evalharness'] = type(sys)('evalharness'); "
    "own.__path__ = [sys.argv.pop()]; from evalharness.sandbox.confined.server import main; "
    "main(int(sys.argv.pop()))"
)
ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "MPLBACKEND": "Agg",
    "TZ": "UTC",
    "MALLOC_ARENA_MAX": "2",  # else threads reserve address space by the number of cores
    "KMP_AFFINITY": "disabled",  # else LLVM's OpenMP aborts when it may not pin itself to a core
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
NO_ADDRESS_RANDOMIZATION = 0x40000
ASK_PERSONALITY = 0xFFFFFFFF


class Fork(NamedTuple):
    """A process that waits for its job."""

    pid: int
    """As the server knows it."""
    outer_pid: int
    """As we know it."""
    requests: int
    replies: int


class Ending(NamedTuple):
    returncode: int
    killed_by_us: bool
    cpu_seconds: float
    peak_memory_bytes: int


class ForkServer:
    """Jobs that run at the same time share its scratch folder, which is emptied after the last."""

    def __init__(self, config: SandboxConfig, policy: Policy) -> None:
        self.guards = config.guards
        self.peak_memory = 0
        """Of its measured jobs that have ended."""
        self.users = 0
        self._spares: list[Fork] = []
        self._paired_spares: list[Fork] = []
        self._forks_used = 0
        # No job may signal a waiting fork, and only a new one is sure to follow a mount or a TIDY.
        is_simple = not (policy.is_tree or policy.folder or policy.runs_commands)
        self._keeps_spares = config.forks_ahead and self.guards.seccomp and is_simple
        self._has_pid_namespace = policy.is_tree and self.guards.namespaces
        job_modules = *config.job_modules, *policy.job_modules
        python = config.python
        settings = python.import_path, python.editable, tuple(config.plan(policy)), job_modules
        self._control, theirs = socket.socketpair()
        environment = ENVIRONMENT | {k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"}
        environment["PATH"] = os.path.dirname(python.executable) + os.pathsep + os.defpath
        package = str(Path(__file__).parents[1])
        with theirs, _fixed_addresses():
            self._process = subprocess.Popen(
                [config.python.executable, "-S", "-c", BOOT, str(theirs.fileno()), package],
                cwd="/",
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # no terminal, and Ctrl-C is our caller's to handle
            )
        self._outer_pids: dict[int, int] = {}
        with self._talking():
            self._control.sendall(pickle.dumps((*settings, policy.imports)))
            self.scratch = os.fsdecode(b"".join(iter(lambda: self._receive(1), b"\0")))

    def fork(self, streams: Sequence[int]) -> Fork:
        """`streams` become its standard output and error. The caller closes its pipes."""
        if streams:
            return self._take(self._make_forks(1, streams))
        self._spares = self._spares or self._make_forks(self._batch_size(), ())
        return self._take(self._spares)

    def fork_pair(self) -> list[Fork]:
        """The two have the ends of one socket as their standard output."""
        if not self._keeps_spares:
            with _socket_pairs(1) as ends:
                return [self.fork([end]) for end in ends]
        if not self._paired_spares:
            with _socket_pairs(-(-self._batch_size() // 2)) as ends:
                self._paired_spares = self._make_forks(len(ends), ends)
        return [self._take(self._paired_spares) for _ in range(2)]

    def reap(self, pid: int, patiently: bool) -> Ending:
        """End the fork and its descendants. `patiently` gives it a moment to finish dying."""
        self.users -= 1
        self._outer_pids.pop(pid, None)
        order = wire.AWAIT if patiently else wire.KILL
        with self._talking():
            self._control.sendall(wire.ORDER.pack(order, pid, not self.users))
            return Ending(*wire.ENDING.unpack(self._receive(wire.ENDING.size)))

    @contextmanager
    def keeping_scratch(self) -> Iterator[None]:
        """Let each job find the files of the one before."""
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1
            with self._talking():
                self._control.sendall(wire.ORDER.pack(wire.TIDY, 0, not self.users))

    def interrupt(self) -> None:
        """Make it kill its forks and leave. Any thread may call this."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)

    def close(self) -> str:
        """Returns its last words, if it had any."""
        if self._process.returncode is not None:
            return ""
        self.interrupt()
        self._control.close()
        for spare in (*self._spares, *self._paired_spares):
            os.close(spare.requests)
            os.close(spare.replies)
        self._spares, self._paired_spares = [], []
        complaints = self._process.communicate()[1].decode(errors="replace")
        return complaints.strip().rpartition("\n")[2]

    def _batch_size(self) -> int:
        """Many forks in a row cost the server hardly more than one."""
        return min(1 + self._forks_used // 4, wire.MOST_FORKS) if self._keeps_spares else 1

    def _take(self, forks: list[Fork]) -> Fork:
        self.users += 1
        self._forks_used += 1
        fork = forks.pop(0)
        if not self._has_pid_namespace:
            return fork
        # gVisor's /proc does not say which process has which id, but only this one is new.
        self._outer_pids[fork.pid] = new_group(self._process.pid, self._outer_pids.values())
        return fork._replace(outer_pid=self._outer_pids[fork.pid])

    def _make_forks(self, count: int, streams: Sequence[int]) -> list[Fork]:
        with ExitStack() as theirs, ExitStack() as ours:
            requests = [open_pipe(theirs, ours) for _ in range(count)]
            replies = [open_pipe(ours, theirs) for _ in range(count)]
            descriptors = [*(end for end, _ in requests), *(end for _, end in replies), *streams]
            with self._talking():
                order = wire.ORDER.pack(wire.FORK, count, False)
                socket.send_fds(self._control, [order], descriptors)
                pids = wire.PID.iter_unpack(self._receive(count * wire.PID.size))
            ours.pop_all()
        ends = zip(pids, requests, replies, strict=True)
        return [Fork(pid, pid, writing, reading) for (pid,), (_, writing), (reading, _) in ends]

    def _receive(self, size: int) -> bytes:
        data = self._control.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            raise ConnectionError
        return data

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Fault(self.close() or "the fork server has died") from error


def open_pipe(closes_reading: ExitStack, closes_writing: ExitStack) -> tuple[int, int]:
    reading, writing = os.pipe()
    closes_reading.callback(os.close, reading)
    closes_writing.callback(os.close, writing)
    return reading, writing


@contextmanager
def _socket_pairs(count: int) -> Iterator[list[int]]:
    """Their ends, with each beside its partner."""
    with ExitStack() as stack:
        pairs = (socket.socketpair() for _ in range(count))
        yield [stack.enter_context(end).fileno() for pair in pairs for end in pair]


@contextmanager
def _fixed_addresses() -> Iterator[None]:
    """Before Python 3.12 None hashes by its address, which would reorder sets from run to run."""
    before = None
    if sys.platform == "linux":
        with suppress(OSError):  # Docker's default filter refuses it
            now = call("personality", ASK_PERSONALITY)
            before = call("personality", now | NO_ADDRESS_RANDOMIZATION)
    try:
        yield
    finally:
        if before is not None:
            call("personality", before)
