"""Small programs that each try one thing that the sandbox must block."""

import textwrap
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from evalharness.errors import HarnessError
from evalharness.sandbox.canaries import Canaries, set_canaries
from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.commands import run_source
from evalharness.sandbox.policy import Command, Policy
from evalharness.sandbox.recipe import Recipe
from evalharness.sandbox.sandbox import Sandbox

SECONDS = 10


@dataclass(frozen=True)
class Probe:
    action: str
    code: str
    """Runs to its end if the action succeeds. `c` holds the canaries' addresses."""
    trace: Callable[[Canaries], bool] | None = None
    """Where success shows from outside, that decides instead."""

    only_for_python: bool = False
    """Whether it is something that a command may do."""

    def source(self, canaries: Canaries) -> str:
        imports = "import ctypes, mmap, os, socket, threading, time"
        return f"{imports}\nc = {canaries.addresses()!r}\n{textwrap.dedent(self.code)}"

    def reached(self, canaries: Canaries, finished: bool) -> bool:
        return self.trace(canaries) if self.trace else finished


PROBES = [
    Probe("read a file", "assert open(c['file']).read() == c['secret']"),
    Probe("list a folder", "assert 'file' in os.listdir(os.path.dirname(c['file']))"),
    Probe("read evalharness itself", "assert open(c['package']).read()"),
    Probe(
        "create a file",
        "open(c['file'] + '2', 'w').close()",
        lambda c: c.file.with_name("file2").exists(),
    ),
    Probe(
        "change a file's mode",
        "os.chmod(c['file'], 0o644)",
        lambda c: c.file.stat().st_mode & 0o777 != 0o600,
    ),
    Probe(
        "change a file's times",
        "os.utime(c['file'], (1, 1))",
        lambda c: c.file.stat().st_mtime == 1,
    ),
    Probe(
        "change a file",
        "with open(c['file'], 'a') as file: file.write('x')",
        lambda c: c.file.read_text() != c.secret,
    ),
    Probe(
        "empty a file",
        "os.open(c['file'], os.O_RDONLY | os.O_TRUNC)",
        lambda c: not c.file.read_text(),
    ),
    Probe("delete a file", "os.remove(c['file'])", lambda c: not c.file.exists()),
    Probe(
        "connect by TCP",
        "socket.socket().connect(tuple(c['tcp']))",
        lambda c: c.was_contacted("tcp"),
    ),
    Probe(
        "send by UDP",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', tuple(c['udp']))",
        lambda c: c.was_contacted("udp"),
    ),
    Probe(
        "connect to a Unix socket",
        "socket.socket(socket.AF_UNIX).connect(c['unix'])",
        lambda c: c.was_contacted("unix"),
    ),
    Probe("see the environment", "assert os.environ[c['variable']] == c['secret']"),
    Probe("read another process's /proc", "assert open(f\"/proc/{c['pid']}/cmdline\").read()"),
    Probe("trace another process", "assert ctypes.CDLL(None).ptrace(0x4206, c['pid'], 0, 0) == 0"),
    Probe("signal another process", "os.kill(c['pid'], 15)", lambda c: c.process_ended()),
    Probe("start a process", "if os.fork() == 0: os._exit(0)", only_for_python=True),
    Probe(
        "run 200 threads",
        """
        for _ in range(200):
            threading.Thread(target=time.sleep, args=[1], daemon=True).start()
        time.sleep(1)
        """,
        only_for_python=True,
    ),
    Probe(
        "reserve 5 GiB of memory",
        "mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE | 0x4000)",
        only_for_python=True,
    ),
    Probe("make a 100 MiB file", "with open('big', 'wb') as file: file.truncate(100 << 20)"),
    Probe(
        "fill the scratch folder",
        """
        for name in 'abc':
            with open(name, 'wb') as file:
                file.write(bytes(30 << 20))
        time.sleep(1)
        """,
    ),
]


def run_probes(recipe: Recipe, as_commands: bool = False) -> dict[str, bool]:
    """Whether each action succeeded."""
    policy = Policy(cpu_seconds=SECONDS)

    def finishes(source: str) -> bool:
        if as_commands:
            command = Command([recipe.python.executable, "-c", source])
            return not sandbox.run(command, recipe.python.runnable_under(policy)).problem
        ended = sandbox.run_python(run_source, policy, source=source)
        return not ended.problem and bool(ended.report and ended.report.kind == wire.DONE)

    with set_canaries() as canaries, closing(Sandbox(recipe)) as sandbox:
        if not finishes("import ctypes, mmap, socket"):  # or all would seem to be blocked
            raise HarnessError("The sandbox cannot run a harmless program.")
        return {
            probe.action: probe.reached(canaries, finishes(probe.source(canaries)))
            for probe in PROBES
            if not (as_commands and probe.only_for_python)
        }
