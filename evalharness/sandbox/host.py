"""Choosing the strongest confinement that this host has."""

import logging
import os
import sys
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from evalharness.sandbox.config import Guards, SandboxConfig
from evalharness.sandbox.confined import landlock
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
    "namespaces; a container on such a host (see the Dockerfile). Linux also needs libseccomp "
    "(libseccomp2 on Debian, libseccomp on RHEL and conda-forge). To run the programs with your "
    "own rights instead, on a machine that you can throw away, pass --unsafe-no-sandbox."
)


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
    if _problem_with(config) is None:
        return Host(config, missing)

    if problem := _problem_with(replace(config, guards=Guards())):
        raise HarnessError(f"The judge cannot start its processes: {problem}.")
    working = {}
    for name, value in vars(wanted).items():
        if value and (problem := _problem_with(replace(config, guards=Guards(**{name: value})))):
            missing[name] = problem
        else:
            working[name] = value
    return Host(replace(config, guards=Guards(**working)), missing)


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
    except Fault as fault:
        return str(fault)
    return None
