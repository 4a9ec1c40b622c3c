"""Child processes that end with their parent, and take their own children along.

An engine's processes would otherwise outlive a killed run, and keep the GPU.
"""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalharness.support.errors import InputError


def start_child(
    module: str, *arguments: str, environment: Mapping[str, str], **streams: Any
) -> "subprocess.Popen[bytes]":
    """The module must call `end_with_parent`."""
    return subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        env={**os.environ, **environment},
        stdin=subprocess.PIPE,
        start_new_session=True,
        **streams,
    )


def stop_child(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


def end_with_parent() -> None:
    def wait() -> None:
        os.read(0, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


LONGEST_SECONDS = 3600


def run_tool(
    what: str,
    *command: str | Path,
    folder: Path | None = None,
    settings: Mapping[str, str] | None = None,
) -> str:
    """Outside the sandbox, so never for a model's code."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
    try:
        done = subprocess.run(
            command,
            cwd=folder or os.sep,
            env={**inherited, **(settings or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=LONGEST_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{what} failed ({error})") from error
    if done.returncode:
        errors, output = (re.sub(r"\x1b\[\d*m", "", text) for text in (done.stderr, done.stdout))
        cause = (errors.strip() or output).partition(" -> [Help")[0]  # Maven adds general advice
        said = " ".join(cause.split())[-300:]
        raise InputError(f"{what} failed ({re.sub(r'//[^/ @]+@', '//', said)})")  # no passwords
    return done.stdout.strip()
