"""The way in: run a command or a Python job under a policy."""

import os
import sys
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace

from evalharness.sandbox.config import SandboxConfig
from evalharness.sandbox.confined import commands, wire
from evalharness.sandbox.fork_server import ForkServer
from evalharness.sandbox.mirror import refresh
from evalharness.sandbox.policy import BLOCKED, SPARE_OUTPUT, Command, Exit, Fault, Policy, Stopped
from evalharness.sandbox.process import START_SECONDS, Process, SandboxFunction, run_to_end, start
from evalharness.sandbox.visibility import LOADERS, inside
from evalharness.support.errors import HarnessError

MOST_SERVERS = 16  # each task may have a folder of its own, which takes a server of its own


class Sandbox:
    """For one thread. Fork servers are started when first needed, and again after `close`."""

    def __init__(self, config: SandboxConfig) -> None:
        self.config = config
        self._servers: dict[object, ForkServer] = {}
        self._residents: dict[tuple[SandboxFunction, str], Process] = {}
        self._interrupted = False
        self._lock = threading.Lock()

    def run(self, command: Command, policy: Policy) -> Exit:
        """Raises Fault if the program cannot be started."""
        server = self._server(policy := _for_commands(policy))
        arguments = {k: v for k, v in vars(command).items() if k != "keep"}
        arguments["spare_output"] = SPARE_OUTPUT
        with server.keeping_scratch():
            ended = run_to_end(server, commands.execute, policy, arguments)
            if ended.report:  # it would have lost that pipe by becoming the program
                problem = wire.unpack_texts(ended.report.payload, 1)[0]
                raise Fault(f"{command.argv[0]} cannot be run: {problem}")
            if ended.problem or not command.keep:
                return ended
            try:
                return replace(ended, files=self._fetch(command, policy))
            except Stopped:
                return replace(ended, stopped=Stopped(BLOCKED, "its files cannot be read back"))

    def keeping_files(self, policy: Policy) -> AbstractContextManager[None]:
        """Meanwhile, each command under that policy finds the files that the last one left."""
        return self._server(_for_commands(policy)).keeping_scratch()

    def run_python(self, job: SandboxFunction, policy: Policy, **arguments: object) -> Exit:
        return run_to_end(self._server(policy), job, policy, arguments)

    def start(self, job: SandboxFunction, policy: Policy, **arguments: object) -> Process:
        """A Python job to talk to, which the caller closes."""
        return start(self._server(policy), job, policy, arguments)

    def start_pair(
        self, policy: Policy, *jobs: tuple[SandboxFunction, Mapping[str, object]]
    ) -> tuple[Process, Process]:
        """Two Python jobs that talk to each other by a socket, which is their standard output.

        While the first is waited for, both are watched. The caller closes them.
        """
        server = self._server(policy)
        first, second = processes = [Process(server, policy, fork) for fork in server.fork_pair()]
        with ExitStack() as started:
            for process in processes:
                started.callback(process.close)
            for process, job in zip(processes, jobs, strict=True):
                process.give(*job)
            for process in processes:
                process.await_start()
            first.partner = second
            first.monitor.partner, second.monitor.partner = second.monitor, first.monitor
            second.monitor.is_served = True
            started.pop_all()
        return first, second

    def resident(
        self, job: SandboxFunction, policy: Policy, name: str = "", /, **arguments: object
    ) -> Process:
        """A Python job that stays between calls, and shares no files with any other."""
        if (key := (job, name)) not in self._residents:
            policy = replace(policy, is_measured=False)
            self._residents[key] = start(self._server(policy, key), job, policy, arguments)
        return self._residents[key]

    def dismiss(self, job: SandboxFunction, name: str = "") -> None:
        if process := self._residents.pop((job, name), None):
            process.close()

    def take_peak_memory(self) -> int:
        """The most that one process has used, of the jobs that have ended since the last call."""
        peak = max((server.peak_memory for server in self._servers.values()), default=0)
        for server in self._servers.values():
            server.peak_memory = 0
        return peak

    def interrupt(self) -> None:
        """End whatever is running, for good. Any thread may call this."""
        with self._lock:
            self._interrupted = True
            for server in self._servers.values():
                server.interrupt()

    def close(self) -> None:
        for key in [*self._residents]:
            with suppress(Fault):  # its server is gone, and so is it
                self.dismiss(*key)
        with self._lock:
            while self._servers:
                self._servers.popitem()[1].close()

    def _server(self, policy: Policy, owner: object = None) -> ForkServer:
        access = (
            policy.readable,
            policy.runnable,
            policy.is_tree,
            policy.scratch_bytes,
            policy.runs_commands,
            policy.folder,
            policy.loopback,
            policy.may_fork,
        )
        if self.config.guards.chroot:
            refresh(inside(policy.readable, self.config.secrets))
        with self._lock:
            if self._interrupted:
                raise Fault("the sandbox was closed")
            if (key := (*access, policy.imports, policy.job_modules, owner)) not in self._servers:
                if policy.is_tree and sys.platform != "linux":
                    raise HarnessError("Only on Linux can the sandbox confine other processes.")
                idle = [known for known, server in self._servers.items() if not server.users]
                if len(idle) >= MOST_SERVERS:
                    self._servers.pop(idle[0]).close()
                self._servers[key] = ForkServer(self.config, policy)
            self._servers[key] = self._servers.pop(key)  # the last used comes last
            return self._servers[key]

    def _fetch(self, command: Command, policy: Policy) -> dict[str, bytes]:
        """By a confined job, since what the command left may be links to anywhere."""
        files: dict[str, bytes] = {}
        policy = replace(policy, cpu_seconds=START_SECONDS)
        with closing(self.start(commands.send_files, policy, patterns=command.keep)) as reader:
            room = policy.scratch_bytes
            while (name := reader.receive()).kind == wire.VALUE:
                parts = [reader.receive()]
                while (room := room - len(parts[-1].payload)) >= 0 and parts[-1].kind == wire.PART:
                    parts.append(reader.receive())
                if room < 0 or parts[-1].kind != wire.VALUE:
                    break
                files[os.fsdecode(name.payload)] = b"".join(part.payload for part in parts)
            if name.kind != wire.DONE:
                raise Stopped(BLOCKED, "unreadable")
        return files


def _for_commands(policy: Policy) -> Policy:
    return replace(policy, runnable=(*policy.runnable, *LOADERS), runs_commands=True)
