"""Runs the conformance suite's jobs under GUARDS (as JSON), and prints what became of them.

It is a script, so that it can be run as another user. Every job is bounded, even with no sandbox.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace

import psutil

from evalharness.core.config import Limits
from evalharness.sandbox.config import Guards, SandboxConfig
from evalharness.sandbox.confined.commands import run_source
from evalharness.sandbox.policy import Command, Fault, Policy
from evalharness.sandbox.probes import run_probes
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.checkouts import Shell

POLICY = Policy(
    cpu_seconds=20, memory_bytes=256 << 20, processes=8, output_bytes=1 << 20, scratch_bytes=8 << 20
)
FOLDER = os.path.dirname(os.path.abspath(__file__))  # a workspace changes only its view of it
MARK = f"c{os.getpid()}"  # the name of every process that a job starts
PRELUDE = f"""
import ctypes, os, sys, time
ctypes.CDLL(None).prctl(15, b"{MARK}", 0, 0, 0)
def child(work):
    if (pid := os.fork()) == 0:
        work()
        os._exit(0)
    return pid
def burn(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end: pass
def daemon():
    os.setsid()
    child(lambda: (os.closerange(0, 99), time.sleep(30)))
def hog():
    kept = b"x" * (400 << 20)
    time.sleep(30)
"""
JOBS = {
    "plain": "os.write(1, b'out'); os.write(2, b'err'); burn(0.2)",
    "status": "os._exit(3)",
    "signal": "ctypes.string_at(0)",
    "fork loop": "[child(lambda: time.sleep(30)) for _ in range(40)]; time.sleep(30)",
    "daemon": "os.waitpid(child(daemon), 0)",
    "hog": "child(lambda: (child(hog), time.sleep(30))); time.sleep(30)",
    "reserve": "import mmap; mmap.mmap(-1, 16 << 30, mmap.MAP_PRIVATE | 0x4000)",
    "shared": "kept = b'x' * (100 << 20); [child(lambda: time.sleep(0.2)) for _ in range(4)]\n"
    "os.wait()",
    "flood": "for _ in range(2000): os.write(1, bytes(1 << 16))",
    "scratch": "[open(str(n), 'wb').write(bytes(3 << 20)) for n in range(9)]; time.sleep(30)",
    "cpu": "for _ in range(50): os.waitpid(child(lambda: burn(0.1)), 0)",
    "sleep": "child(lambda: time.sleep(30)); os.wait()",
    "unlisted": "import subprocess; subprocess.run(['/bin/true'])",
}
SECONDS = {"cpu": 0.5, "sleep": 0.3}
SOURCE = b"""
#include <iostream>
#include <thread>
int main() { long a, b; std::cin >> a >> b; std::thread([&] { std::cout << a + b; }).join(); }
"""


def marked():
    found = []
    for process in psutil.process_iter(["name", "status", "ppid"]):
        if process.info["name"] == MARK and process.info["status"] != psutil.STATUS_ZOMBIE:
            found.append(process)
    return found


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return bool(holds)


def run(sandbox, kind, source, policy):
    python = sandbox.config.python
    if kind == "python":
        return sandbox.run_python(run_source, policy, source=PRELUDE + source)
    command = Command([python.executable, "-S", "-c", PRELUDE + source])
    return sandbox.run(command, python.runnable_under(policy))


def describe(ended):
    said = ended.report.payload if ended.report and ended.report.payload else ended.stderr
    return {
        "problem": str(ended.problem or ""),
        "stdout": ended.stdout[:99].decode(),
        "printed": len(ended.stdout),
        "said": said.decode()[-500:],
        "cpu": ended.cpu_seconds,
        "memory": ended.peak_memory_bytes,
        "outlived": len(marked()),
    }


def compile_and_run(sandbox):
    compiler = shutil.which("g++", path="/usr/bin")
    toolchain = Policy(readable=("/usr/include",), runnable=("/usr/bin", "/usr/libexec"))
    command = Command([compiler, "-pthread", "a.cpp"], {"a.cpp": SOURCE}, keep=["a.out"])
    built = sandbox.run(command, replace(toolchain, processes=8, cpu_seconds=60))
    ran = sandbox.run(Command(["./a.out"], built.files, b"20 22"), Policy(cpu_seconds=5))
    return [describe(built), describe(ran)]


def has_daemon():
    """The job and its daemon, without the child that stood between them."""
    found = marked()
    return len(found) == 2 and not {p.pid for p in found} & {p.info["ppid"] for p in found}


def outlives(kind, victim):
    """Whether a daemon is still there after the sandbox's owner, or its fork server, is killed."""
    owner = psutil.Popen([sys.executable, __file__, sys.argv[1], "stall", kind, MARK])
    try:
        # An emulator starts slowly.
        assert wait_until(has_daemon, 200), (victim, marked(), owner.poll())
        (owner if victim == "owner" else owner.children()[0]).kill()
        return not wait_until(lambda: not marked())
    finally:
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            owner.wait(20)


def policy_for(kind):
    if kind != "workspace":
        return POLICY
    caps = ("cpu_seconds", "processes", "output_bytes", "scratch_bytes")
    own = Shell(FOLDER, [sys.prefix, sys.base_prefix]).policy(Limits(memory_bytes=256 << 20))
    return replace(own, **{cap: getattr(POLICY, cap) for cap in caps})


def main(task, kind="python", mark=MARK):
    config = SandboxConfig.for_guards(Guards(**json.loads(sys.argv[1])))
    usual = policy_for(kind)
    if task == "probes":
        own = {"policy": usual} if kind == "workspace" else {}
        return {"probes": run_probes(config, as_commands=kind != "python", **own)}
    with closing(Sandbox(config)) as sandbox:
        if task == "stall":
            rename = f"ctypes.CDLL(None).prctl(15, b'{mark}', 0, 0, 0)\n"
            try:
                ended = run(sandbox, kind, f"{rename}{JOBS['daemon']}\ntime.sleep(30)", usual)
            except Fault as fault:  # as it should be, once the fork server has been killed
                sys.exit(str(fault))
            sys.exit(str(describe(ended)))
        if task == "c++":
            return {"c++": compile_and_run(sandbox)}
        seen = {}
        for name, source in JOBS.items():
            policy = replace(usual, cpu_seconds=SECONDS.get(name, POLICY.cpu_seconds))
            seen[name] = describe(run(sandbox, kind, source, policy))
    # With no guards, nothing is left to end a job once its fork server has been killed.
    victims = ["owner"] if config.guards == Guards() else ["owner", "server"]
    return seen | {victim: outlives(kind, victim) for victim in victims}


if __name__ == "__main__":
    print(json.dumps({"uid": os.getuid(), **main(*sys.argv[2:])}))
