"""All that it takes to start a sandbox on this host."""

import os
import tempfile
from dataclasses import dataclass

from evalharness.sandbox import visibility
from evalharness.sandbox.confined.confinement import Plan
from evalharness.sandbox.interpreter import Interpreter
from evalharness.sandbox.mirror import ROOT, mirror
from evalharness.sandbox.policy import Fault, Policy
from evalharness.sandbox.syscalls import compile_filter

SCOPES_SIGNALS = 6  # the version of Landlock


@dataclass(frozen=True)
class Guards:
    namespaces: bool = False
    landlock: int = 0
    """Its version."""
    seccomp: bool = False
    seatbelt: bool = False
    chroot: bool = False
    """Another root folder and another user, which only root can give."""

    @property
    def confine(self) -> bool:
        return self.seatbelt or (
            self.seccomp and (self.namespaces or self.landlock > 0 or self.chroot)
        )

    @property
    def level(self) -> str:
        if not self.confine:
            return "none"
        if self.namespaces:
            return "full" if self.landlock else "namespaces"
        return "landlock" if self.landlock else "chroot" if self.chroot else "macos"


@dataclass(frozen=True)
class SandboxConfig:
    guards: Guards
    python: Interpreter
    libraries: list[str]
    """What every job may read."""
    secrets: list[str]
    """What no job may read, wherever it lies."""
    temporary_folder: str
    job_modules: tuple[str, ...] = ()
    """They hold the Python jobs, and are imported while our own files can still be read.
    A function `warm_up` in one is called then."""
    forks_ahead: bool = False
    """Whether processes wait for their jobs, which gains a tenth where all jobs are tiny."""

    @classmethod
    def for_guards(cls, guards: Guards, python: Interpreter | None = None) -> "SandboxConfig":
        python = python or Interpreter.own()
        importable = [*python.import_path, *python.editable.values()]
        libraries = visibility.readable_paths(importable, python.prefix)
        secrets = visibility.secret_paths(python.import_path)
        return cls(guards, python, libraries, secrets, tempfile.gettempdir())

    def plan(self, policy: Policy) -> Plan:
        guards = self.guards
        runnable = visibility.present([*policy.runnable, *visibility.LOADERS * policy.is_tree])
        # Our own libraries may include a later release of the project in that folder.
        libraries = (
            [*visibility.SYSTEM_PATHS.split(), policy.folder] if policy.folder else self.libraries
        )
        readable = [*visibility.present([*libraries, *policy.readable]), *runnable]
        signals_stay_inside = guards.namespaces or guards.landlock >= SCOPES_SIGNALS
        rights = policy.is_tree, signals_stay_inside, guards.namespaces
        rules = compile_filter(*rights, may_fork=policy.may_fork) if guards.seccomp else b""
        has_loopback = policy.loopback and guards.namespaces and guards.seccomp
        hidden, groups = visibility.inside(self.secrets, readable), []
        if guards.chroot:  # a job gets a copy of the policy's folder, and no other job sees that
            try:
                groups = mirror([path for path in readable if path != policy.folder], hidden)
            except OSError as error:
                raise Fault(f"the jobs' root folder cannot be made ({error})") from error
        return Plan(
            readable=readable,
            runnable=runnable,
            hidden=hidden,
            is_tree=policy.is_tree,
            runs_commands=policy.runs_commands,
            scratch_bytes=policy.scratch_bytes,
            temporary_folder=str(ROOT / "jobs") if guards.chroot else self.temporary_folder,
            root=str(ROOT) if guards.chroot else "",
            groups=groups,
            namespaces=guards.namespaces,
            landlock=guards.landlock,
            syscall_filter=rules,
            seatbelt=guards.seatbelt,
            folder=policy.folder and os.path.realpath(policy.folder),
            loopback_filter=compile_filter(*rights, has_own_network=True) if has_loopback else b"",
        )
