"""A worker: a process of ours that owns a sandbox, and does one job at a time."""

import gc
import os
import pickle
import select
import signal
import sys
import threading
import time
import traceback
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any

import evalharness.judge.judge  # noqa: F401 (nearly every job needs it, and none may have come yet)
from evalharness.sandbox.policy import Fault
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support.errors import HarnessError

LARGE_REQUEST = 1 << 20
SECONDS_TO_LEAVE = 3


def main(descriptor: int) -> None:
    connection = Connection(descriptor)
    with suppress(EOFError, OSError), ExitStack() as stack:
        sys.path[:] = connection.recv()  # where a plug-in's jobs are found
        sandbox = stack.enter_context(closing(Sandbox(connection.recv())))
        threading.Thread(target=_end_with_owner, args=[descriptor, sandbox], daemon=True).start()
        kept: dict[str, Any] = {}
        while True:
            connection.send_bytes(_do(connection.recv_bytes(), kept, sandbox))
    os._exit(0)  # its owner is waiting, and Python's own ending is slow


def _do(request: bytes, kept: dict[str, Any], sandbox: Sandbox) -> bytes:
    """Gives the pickled result and error, one of which is None."""
    try:
        job, keys, new, dropped = pickle.loads(request)
        for key in dropped:
            del kept[key]
        if len(request) > LARGE_REQUEST:  # cycles hold earlier tests, and few objects are made here
            gc.collect()
        kept.update((key, pickle.loads(data)) for key, data in new.items())
        return pickle.dumps((job(*map(kept.__getitem__, keys), sandbox), None))
    except HarnessError as error:
        return pickle.dumps((None, error))
    except (Fault, OSError) as fault:
        return pickle.dumps((None, Fault(str(fault))))
    except Exception:
        return pickle.dumps((None, Fault(traceback.format_exc().strip())))


def _end_with_owner(descriptor: int, sandbox: Sandbox) -> None:
    """Whether it closed the connection or was killed, and even in the middle of a job."""
    poller = select.poll()
    poller.register(descriptor, select.POLLHUP)
    poller.poll()
    sandbox.interrupt()
    time.sleep(SECONDS_TO_LEAVE)
    os.killpg(0, signal.SIGKILL)  # it is preparing a toolchain's cache, outside the sandbox
