"""The fork server: a warm, clean interpreter that forks confined processes, and reaps them.

It never reads a job. Each fork reads its own, so nothing of one job is left for the next.
"""

import gc
import importlib
import os
import pickle
import site
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from typing import NoReturn

from . import commands, reaping, wire  # noqa: F401 (a fork could no longer import `commands`)
from .confinement import Confinement, Plan

SECONDS_TO_DIE = 2.0


class _EditableModules:
    def __init__(self, paths: dict[str, str]) -> None:
        self.paths = paths

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if (path := self.paths.get(name)) is None:
            return None
        return spec_from_file_location(name, f"{path}/__init__.py" if os.path.isdir(path) else path)


def main(control_descriptor: int) -> None:
    control = socket.socket(fileno=control_descriptor)
    with control.makefile("rb") as stream:
        import_path, editable, plan, job_modules, imports = pickle.load(stream)
    sys.path[:] = import_path
    sys.meta_path.append(_EditableModules(editable))
    sys.dont_write_bytecode = True
    site.setquit()
    os.environ.pop("LD_LIBRARY_PATH", None)  # the loader has read it, and it is the user's
    for module in map(importlib.import_module, job_modules):
        getattr(module, "warm_up", int)()
    confinement = Confinement(Plan(*plan))
    null = os.open(os.devnull, os.O_RDWR)  # only now, so that its mode cannot be changed by it
    channel = wire.Channel(*os.pipe())  # each fork puts its own pipes in the place of this one
    work = partial(_work, control_descriptor, channel, confinement, null)
    forks: set[int] = set()
    try:
        _preload(imports, confinement, null)
        gc.freeze()  # or a fork's first collection would copy every page
        control.sendall(os.fsencode(confinement.scratch) + b"\0")
        with suppress(ConnectionError):
            while _obey(control, confinement, forks, work):
                pass
    finally:
        while forks:
            reaping.reap(forks.pop(), 0, confinement, forks)
        confinement.close()


def _preload(modules: list[str], confinement: Confinement, null: int) -> None:
    """Now, so that whatever they cache goes to the scratch folder and not to the user's home."""
    complaints = os.dup(2)
    os.dup2(null, 2)  # nobody reads that pipe until the end
    for name in modules:
        with suppress(Exception):  # a program that needs it fails to import it too
            importlib.import_module(name)
    os.dup2(complaints, 2)
    os.close(complaints)
    confinement.renew_scratch()


def _obey(
    control: socket.socket, confinement: Confinement, forks: set[int], work: Callable[..., NoReturn]
) -> bool:
    """Returns False once our owner has gone, whether it closed or was killed."""
    message, descriptors, _, _ = socket.recv_fds(control, wire.ORDER.size, 4 * wire.MOST_FORKS)
    if len(message) < wire.ORDER.size:
        return False
    order, number, is_last = wire.ORDER.unpack(message)
    reply = b""
    if order == wire.FORK:
        confinement.provide_folder()
        # Each page that we touch between two forks is copied again, so this loop is bare.
        shares = [descriptors[place::number] for place in range(number)]
        pids = [os.fork() or work(own, descriptors) for own in shares]
        forks.update(pids)
        for pid in pids if confinement.has_descendants else ():
            os.setpgid(pid, pid)  # before it has a job, and so before it can start anything
        for descriptor in descriptors:
            os.close(descriptor)
        reply = b"".join(map(wire.PID.pack, pids))
    elif order != wire.TIDY:
        forks.remove(number)
        patience = SECONDS_TO_DIE if order == wire.AWAIT else 0
        reply = reaping.reap(number, patience, confinement, forks)
    if is_last:  # before the reply, after which a waiting fork may get its job
        confinement.renew_scratch()
    control.sendall(reply)
    return True


def _work(
    control: int,
    channel: wire.Channel,
    confinement: Confinement,
    null: int,
    own: list[int],
    received: list[int],
) -> NoReturn:
    """A fork pays for each page of code and data that it touches, so this is written barely."""
    try:
        os.dup2(own[0], channel.descriptors[0], False)
        os.dup2(own[1], channel.descriptors[1], False)
        os.dup2(null, 0)
        os.dup2(own[2] if len(own) > 2 else null, 1)
        os.dup2(own[3] if len(own) > 3 else null, 2)
        os.close(control)
        for descriptor in received:
            os.close(descriptor)
        job, memory, seconds, arguments = channel.request()
        confinement.confine_fork(memory, seconds)
        job(channel, **arguments)
    except BaseException as error:
        channel.reply(wire.FAULT, wire.pack_texts(repr(error)))
    finally:
        os._exit(0)
