"""What a job may do, and what became of it."""

import math
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

# Why a job was stopped.
TIME = "time limit"
MEMORY = "memory limit"
CRASH = "crash"
BLOCKED = "blocked action"

SPARE_OUTPUT = 99  # a command's standard output again, for when it has redirected the first
SLEEP_FACTOR = 2  # a job may sleep for this many times its CPU limit


@dataclass(frozen=True)
class Policy:
    """Every job may read Python's and the system's libraries, and write to its scratch folder.

    The caps are for the job and all its descendants together.
    """

    readable: tuple[str, ...] = ()
    runnable: tuple[str, ...] = ()
    """Programs, or folders of them. With any, what is in the scratch folder may be run too."""
    cpu_seconds: float = math.inf
    memory_bytes: int = 4 << 30
    """Real memory for a process tree, and address space for a lone Python job."""
    processes: int = 1
    output_bytes: int = 64 << 20
    scratch_bytes: int = 64 << 20
    runs_commands: bool = False
    """Whether its jobs become other programs, and do not stay forks of our interpreter."""
    imports: tuple[str, ...] = ()
    """Slow modules that the fork server imports once, for all its Python jobs."""
    job_modules: tuple[str, ...] = ()
    """Beside the config's, for jobs whose code would make every other fork slower."""
    sleep_factor: float = SLEEP_FACTOR
    folder: str = ""
    """One that its commands may change, though only for themselves. They find it at the path in
    `EVALHARNESS_FOLDER`. They see none of our own Python's libraries."""
    loopback: bool = False
    """Whether its processes may talk over sockets, where they can have a network of their own."""
    may_fork: bool = True
    """If not, a command may become other programs, but stays one process."""
    is_measured: bool = True
    """Whether its memory counts as the program's. A compiler's does not."""

    @property
    def is_tree(self) -> bool:
        """Whether the job may become, or start, another process."""
        return self.processes > 1 or bool(self.runnable)


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    """The first is the program's path."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Written to the scratch folder, where it starts. All are executable."""
    stdin: bytes = b""
    environment: Mapping[str, str] = field(default_factory=dict)
    """In a value, `$HOME` stands for the scratch folder."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Symbolic links to make there, and where they lead."""
    keep: Sequence[str] = ()
    """Glob patterns of the files to bring back, if it succeeds."""


class Frame(NamedTuple):
    """A message from a Python job."""

    kind: bytes
    payload: bytes
    started: float
    finished: float


class Stopped(Exception):
    """A job ended, or had to be ended, by its own doing."""

    def __init__(self, cause: str, message: str, whole_job: bool = False) -> None:
        super().__init__(f"{cause}: {message}")
        self.cause = cause
        self.message = message
        self.whole_job = whole_job
        """Whether it was the whole job's limit that it passed, and not one step's."""


class Fault(Exception):
    """Something went wrong that the job did not bring about."""


@dataclass(frozen=True)
class Exit:
    returncode: int
    """As in `subprocess`: its exit status, or minus the signal that it died of."""
    stopped: Stopped | None
    """The cap that it passed, if any."""
    stdout: bytes
    stderr: bytes
    cpu_seconds: float
    waited_seconds: float
    """Asleep, and not waiting for a core."""
    peak_memory_bytes: int
    report: Frame | None = None
    """What a Python job replied."""
    files: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def charged_seconds(self) -> float:
        """How much of a time limit it used up."""
        return max(self.cpu_seconds, self.waited_seconds / SLEEP_FACTOR)

    @property
    def problem(self) -> Stopped | None:
        """None if it ended by itself, with status 0."""
        return self.stopped or (crash(self.returncode) if self.returncode else None)


def crash(returncode: int) -> Stopped:
    if returncode >= 0:
        return Stopped(CRASH, f"it exited with status {returncode}")
    return Stopped(CRASH, f"it died of signal {-returncode} ({signal.strsignal(-returncode)})")


def garbled() -> Stopped:
    return Stopped(CRASH, "it garbled its reply")


def out_of_time(limit: float, whole_job: bool) -> Stopped:
    return Stopped(
        TIME, f"it took over {limit:.3g} s of CPU time{' in all' * whole_job}", whole_job
    )


def out_of_memory(limit: int) -> Stopped:
    return Stopped(MEMORY, f"it used over {limit >> 20} MiB")
