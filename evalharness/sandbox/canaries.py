"""Harmless things for a probe to aim at: all set up here, and gone afterwards."""

import os
import secrets
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

VARIABLE = "EVALHARNESS_CANARY"
# It lets anyone trace it, so that only the sandbox stands in the way. It ends with its input.
BYSTANDER = """
import ctypes, sys
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1), 0, 0, 0)
print(flush=True)
sys.stdin.read()
"""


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
