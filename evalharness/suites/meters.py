"""What one call costs, as seen from outside its process. docs/efficiency.md gives the reasons."""

import ctypes
import os
import pickle
import platform
import re
import struct
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

from evalharness.core.verdict import Failure
from evalharness.languages.python.running import failure_in
from evalharness.languages.toolchain import Tool, policy_for
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Command, Frame, Policy, Stopped, garbled, out_of_time
from evalharness.sandbox.process import Process
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.comparison import MAX_RESULT_BYTES
from evalharness.suites.confined import metered
from evalharness.support.errors import HarnessError

CPU_TIME, COUNTERS, CACHEGRIND = "CPU time", "hardware instructions", "valgrind instructions"
VALGRIND = Tool("valgrind", "apt install valgrind")
VALGRIND_SLOWDOWN, VALGRIND_START_SECONDS = 100, 120
OWN_WORK_SECONDS = 120  # to read the arguments, or to send the result
SLACK_SECONDS = 2e-4  # how far below our reading of its clock a process's own is believed
PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
INSTRUCTIONS = 0, 1  # the type and the number of that event
INHERIT, EXCLUDE_KERNEL, EXCLUDE_HYPERVISOR = 2, 32, 64
PACKAGE = Path(__file__).parents[1]
COUNTED = "from evalharness.suites.confined.metered import run_counted; run_counted()"


@dataclass(frozen=True)
class Reading:
    """Of one call, in seconds of CPU time or in instructions."""

    cost: float
    seconds: float
    result: bytes = b""
    failure: Failure | None = None
    sending: float = 0
    """What it cost to send the result afterwards."""


def meter_here(counts_instructions: bool) -> str:
    """Raises MissingToolchain if they cannot be counted."""
    if sys.platform != "linux":
        raise HarnessError("Only on Linux can a program's cost be measured.")
    if not counts_instructions:
        if not _has_fine_clock():
            raise HarnessError("This host counts CPU time too coarsely to measure a call with it.")
        return CPU_TIME
    if _has_counters():
        return COUNTERS
    VALGRIND.version  # noqa: B018 (it raises)
    return CACHEGRIND


def measure(
    sandbox: Sandbox, policy: Policy, job: Mapping[str, Any], seconds: float, meter: str
) -> Reading:
    """In a new process, which can start no other. Its threads count. `seconds` is the limit."""
    policy = replace(policy, job_modules=(metered.__name__,))
    with closing(sandbox.start(metered.run_call, policy, **job)) as process, ExitStack() as stack:
        clock = _cpu_clock(process.monitor.pid)
        read = stack.enter_context(_counter(process.monitor.pid)) if meter == COUNTERS else clock

        def step(limit: float) -> tuple[Reading, float]:
            """With the time that the process itself reports."""
            before = read(), clock()
            process.write(b"g")
            frame = _settled_reply(process, limit)
            failure = None if frame.kind in (wire.DONE, wire.VALUE) else failure_in(frame)
            reading = Reading(read() - before[0], clock() - before[1], frame.payload, failure)
            return reading, frame.finished - frame.started

        try:
            if (frame := _settled_reply(process, OWN_WORK_SECONDS)).kind != wire.DONE:
                return Reading(0, 0, failure=failure_in(frame))
            idle = min(step(OWN_WORK_SECONDS)[0].cost for _ in range(metered.REHEARSALS))
            call, reported = step(seconds)
            if call.seconds > seconds:
                raise out_of_time(seconds, whole_job=False)
            sent = call if call.failure else step(OWN_WORK_SECONDS)[0]
        except Stopped as stop:
            return Reading(0, 0, failure=Failure.of(stop))
    cost = call.cost - idle
    if meter == CPU_TIME:
        # Waking a process takes a varying time, which would drown a call of microseconds.
        cost = max(cost - SLACK_SECONDS, reported if reported <= call.cost else cost, 1e-7)
    return Reading(cost, call.seconds, sent.result, sent.failure, max(0, sent.cost - idle))


def whole_reply(process: Process, limit: float) -> Frame:
    process.monitor.begin_step(limit)
    parts = [process.receive()]
    while parts[-1].kind == wire.PART and len(parts) * wire.PART_SIZE < MAX_RESULT_BYTES:
        parts.append(process.receive())
    return parts[-1]._replace(payload=b"".join(part.payload for part in parts))


def _settled_reply(process: Process, limit: float) -> Frame:
    """Returns only once all its threads are asleep, since until then the kernel's account lags."""
    frame, pause = whole_reply(process, limit), 2e-5
    while not _is_asleep(process.monitor.pid) and process.monitor.subject.usage().is_busy:
        time.sleep(pause := min(2 * pause, 0.01))
        process.monitor.look(pause)
    return frame


def _is_asleep(pid: int) -> bool:
    """Quick, and true only of a single thread."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        fields = file.read(1000).rpartition(b")")[2].split()
    return (fields[0], fields[17]) == (b"S", b"1")


def _cpu_clock(pid: int) -> Callable[[], float]:
    """The id is what clock_getcpuclockid gives."""

    def read() -> float:
        try:
            return time.clock_gettime((~pid << 3) | 2)
        except OSError as error:
            raise HarnessError(f"This host cannot read a process's CPU time: {error}") from error

    return read


@contextmanager
def _counter(pid: int) -> Iterator[Callable[[], float]]:
    flags = INHERIT | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR
    event = struct.pack("=IIQ24xQ16x", INSTRUCTIONS[0], 64, INSTRUCTIONS[1], flags)
    libc = ctypes.CDLL(None, use_errno=True)
    number = PERF_EVENT_OPEN.get(platform.machine(), -1)
    if (
        descriptor := libc.syscall(
            ctypes.c_long(number), event, *map(ctypes.c_long, (pid, -1, -1, 0))
        )
    ) < 0:
        raise OSError(ctypes.get_errno(), "perf_event_open failed")
    try:
        yield lambda: int.from_bytes(os.read(descriptor, 8), sys.byteorder)
    finally:
        os.close(descriptor)


@cache
def _has_fine_clock() -> bool:
    """gVisor's moves in steps of 10 ms."""
    return len({time.process_time_ns() for _ in range(100)}) > 10


@cache
def _has_counters() -> bool:
    """A virtual machine may offer one that never moves."""
    try:
        with _counter(0) as read:
            return read() < read()
    except OSError:
        return False


def count_with_valgrind(
    sandbox: Sandbox, policy: Policy, job: Mapping[str, Any], seconds: float
) -> Reading:
    """The whole process is counted, so no mark in it can be moved. A dry run is then taken off."""
    python, tools = sandbox.config.python, policy_for([VALGRIND], ())
    policy = replace(
        python.runnable_under(tools),
        readable=(*python.runnable_under(policy).readable, *tools.readable),
        memory_bytes=policy.memory_bytes + (1 << 30),
        cpu_seconds=VALGRIND_START_SECONDS + VALGRIND_SLOWDOWN * seconds,
        output_bytes=MAX_RESULT_BYTES,
        may_fork=False,
    )
    options = "--tool=cachegrind", "--cache-sim=no", "--vgdb=no", "--cachegrind-out-file=/dev/null"
    stdin, counts = pickle.dumps({**job, "import_path": python.import_path}), []
    for mode in ("dry", "wet"):
        argv = [VALGRIND.path, *options, python.executable, "-SB", "-c", COUNTED, mode]
        ended = sandbox.run(Command(argv, _runner_files(), stdin), policy)
        found = re.findall(rb"(?m)^==\d+== I +refs: +([\d,]+)$", ended.stderr)
        if mode == "dry" and (ended.problem or not found):
            said = ended.stopped or ended.stderr.decode(errors="replace")[-300:].strip()
            raise HarnessError(f"valgrind does not work in the sandbox ({said}).")
        if ended.problem or len(found) != 1:
            return Reading(0, 0, failure=Failure.of(ended.problem or garbled(), ", under valgrind"))
        counts.append(int(found[0].replace(b",", b"")))
    return Reading(max(1, counts[1] - counts[0]), 0, ended.stdout)


@cache
def _runner_files() -> dict[str, bytes]:
    """A command cannot read our package, so it gets a copy of the confined code that it imports."""
    files, pending = {"evalharness/__init__.py": b""}, [metered.__name__]
    while pending:
        path = pending.pop().replace(".", "/") + ".py"
        if path not in files and (source := PACKAGE.parent / path).is_file():
            files[path] = source.read_bytes()
            for module, name in re.findall(
                r"from ((?:evalharness|\.)\S*) import (\w*)", source.read_text()
            ):
                full = resolve_name(module, os.path.dirname(path).replace("/", "."))
                pending += [full, f"{full}.{name}"]
    return files
