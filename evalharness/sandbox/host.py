"""Choosing the strongest confinement that this host has."""

import logging
import os
import sys
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from evalharness.sandbox.config import Guards, SandboxConfig
from evalharness.sandbox.confined import landlock, wire
from evalharness.sandbox.confined.commands import run_source
from evalharness.sandbox.policy import Fault, Policy
from evalharness.sandbox.sandbox import Sandbox
from evalharness.sandbox.syscalls import compile_filter
from evalharness.support.capacity import machine_id
from evalharness.support.digests import code_digest
from evalharness.support.errors import HarnessError
from evalharness.support.files import remembered

logger = logging.getLogger(__name__)

REMEDIES = (
    "Any one of these gives a sandbox: Linux 5.13 or later with Landlock on; unprivileged user "
    "namespaces; being root in a container. Linux also needs libseccomp (libseccomp2 on Debian, "
    "libseccomp on RHEL and conda-forge). To run the programs with your own rights instead, on a "
    "machine that you can throw away, give a command --unsafe-no-sandbox, or the reward "
    "unsafe_no_sandbox=True."
)
FORKS = "import os; os.fork() or os._exit(0); os.wait()"


@dataclass(frozen=True)
class Host:
    config: SandboxConfig
    missing: dict[str, str]
    """Why each guard that is off could not be had."""


def examine_host() -> Host:
    """Guards are tried for real: a kernel may list one that a container or AppArmor refuses."""
    missing = {}
    if sys.platform == "darwin":
        wanted = Guards(seatbelt=True)
    else:
        wanted = Guards(namespaces=True, landlock=landlock.kernel_version(), seccomp=True)
        if not wanted.landlock:
            missing["landlock"] = "the kernel lacks it, or has it switched off"
        try:
            compile_filter()
        except (ImportError, OSError, RuntimeError) as error:
            missing["seccomp"] = f"libseccomp cannot be loaded ({error})"
            wanted = replace(wanted, seccomp=False)
    config = SandboxConfig.for_guards(wanted)
    if wanted.confine and _problem_with(config) is None:
        return Host(config, missing)
    found = Guards()
    if problem := _problem_with(replace(config, guards=found)):
        raise HarnessError(f"The judge cannot start its processes: {problem}.")
    # Each is tried together with those that have been found to work.
    for name in ("seatbelt", "seccomp", "namespaces", "landlock", "chroot"):
        is_last_resort = name == "chroot" and found.seccomp and not found.confine
        if is_last_resort and os.getuid():
            missing[name] = "it takes root"
        elif value := getattr(wanted, name) or is_last_resort:
            more = Guards(**{**vars(found), name: value})
            if problem := _problem_with(replace(config, guards=more)):
                missing[name] = problem
            else:
                found = more
    return Host(replace(config, guards=found), missing)


def host_state() -> object:
    """What the guards that work depend on. A guard that stops working fails its job."""
    views = [os.readlink(link) for link in sorted(Path("/proc/self/ns").glob("*"))]
    return machine_id(), os.getuid(), views, sys.executable, code_digest(__name__)


def choose_sandbox(allow_unconfined: bool) -> SandboxConfig:
    """Only a host that has every guard is remembered, so a passing fault never weakens a run."""
    best = (
        Guards(namespaces=True, landlock=landlock.kernel_version(), seccomp=True)
        if sys.platform == "linux"
        else None
    )
    examined = cache(examine_host)
    if best and remembered("host", (host_state(), best), lambda: examined().config.guards == best):
        return SandboxConfig.for_guards(best)
    host = examined()
    if not host.config.guards.confine:
        causes = "; ".join(f"{name}: {why}" for name, why in host.missing.items())
        if not allow_unconfined:
            raise HarnessError(f"This host cannot confine programs ({causes}). {REMEDIES}")
        logger.warning("Programs run WITHOUT A SANDBOX: they can harm this machine, and cheat.")
    return host.config


def _problem_with(config: SandboxConfig) -> str | None:
    try:
        with closing(Sandbox(config)) as sandbox:
            sandbox.start(run_source, Policy(), source="").close()
            if sys.platform == "linux":  # compilers and test commands need a process tree
                tree = Policy(cpu_seconds=30, processes=2, runs_commands=True)
                ended = sandbox.run_python(run_source, tree, source=FORKS)
                if not (ended.report and ended.report.kind == wire.DONE):
                    return f"a process cannot start another ({ended.problem or 'it is refused'})"
    except Fault as fault:
        return str(fault)
    return None
