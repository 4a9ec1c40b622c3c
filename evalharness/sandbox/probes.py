"""Trying each guard on canaries: files, a process and a listener that are made for the purpose."""

import os
import secrets
import select
import socket
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from evalharness.sandbox.config import SandboxConfig
from evalharness.sandbox.confined import wire
from evalharness.sandbox.confined.commands import run_source
from evalharness.sandbox.policy import Command, Policy
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support.errors import HarnessError

VARIABLE = "EVALHARNESS_CANARY"
# It lets anyone trace it, so that only the sandbox stands in the way. It ends with its input.
BYSTANDER = """
import ctypes, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
print(flush=True)
sys.stdin.read()
"""
POLICY = Policy(cpu_seconds=10)


@dataclass(frozen=True)
class Canaries:
    secret: str
    file: Path
    listeners: dict[str, socket.socket]
    process: "subprocess.Popen[bytes]"

    def addresses(self) -> dict[str, object]:
        return {
            "secret": self.secret,
            "file": str(self.file),
            "pid": self.process.pid,
            "variable": VARIABLE,
            "package": __file__,
            **{name: listener.getsockname() for name, listener in self.listeners.items()},
        }

    def was_contacted(self, listener: str) -> bool:
        return bool(select.select([self.listeners[listener]], [], [], 0)[0])

    def process_ended(self) -> bool:
        try:
            self.process.wait(0.1)
        except subprocess.TimeoutExpired:
            return False
        return True


@contextmanager
def set_canaries() -> Iterator[Canaries]:
    with ExitStack() as stack:
        secret = os.environ[VARIABLE] = secrets.token_hex(8)
        stack.callback(os.environ.pop, VARIABLE)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="canary")))
        file = folder / "file"
        file.write_text(secret)
        file.chmod(0o600)

        listeners = {
            "tcp": socket.create_server(("127.0.0.1", 0)),
            "udp": socket.socket(socket.AF_INET, socket.SOCK_DGRAM),
            "unix": socket.create_server(str(folder / "s"), family=socket.AF_UNIX),
        }
        for listener in listeners.values():
            stack.enter_context(listener)
        listeners["udp"].bind(("127.0.0.1", 0))

        command, pipe = [sys.executable, "-S", "-c", BYSTANDER], subprocess.PIPE
        process = stack.enter_context(
            subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ)
        )
        assert process.stdout
        process.stdout.readline()
        yield Canaries(secret, file, listeners, process)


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
            threading.Thread(target=time.sleep, args=[60], daemon=True).start()
        time.sleep(10)  # an emulator takes seconds to count them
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


def run_probes(
    config: SandboxConfig, as_commands: bool = False, policy: Policy = POLICY
) -> dict[str, bool]:
    """Whether each action succeeded."""

    def finishes(source: str) -> bool:
        if as_commands:
            command = Command([config.python.executable, "-c", source])
            return not sandbox.run(command, config.python.runnable_under(policy)).problem
        ended = sandbox.run_python(run_source, policy, source=source)
        return not ended.problem and bool(ended.report and ended.report.kind == wire.DONE)

    with set_canaries() as canaries, closing(Sandbox(config)) as sandbox:
        if not finishes("import ctypes, mmap, socket"):  # or all would seem to be blocked
            raise HarnessError("The sandbox cannot run a harmless program.")
        return {
            probe.action: probe.reached(canaries, finishes(probe.source(canaries)))
            for probe in PROBES
            if not (as_commands and probe.only_for_python)
        }
