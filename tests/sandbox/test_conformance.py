"""The same promises at each level, for root and for an ordinary user, for each kind of job."""

import os
import re
import shutil
import sys

import pytest

from evalharness.sandbox.config import Guards
from evalharness.sandbox.probes import PROBES
from tests.conftest import skip_outside_ci
from tests.sandbox.conftest import observe

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's guards"),
]
users = pytest.mark.parametrize("user", ["root", "ordinary"])
kinds = pytest.mark.parametrize("kind", ["python", "command", "workspace"])

PROBLEMS = {
    "plain": "",
    "status": "crash: it exited with status 3",
    "signal": "crash: it died of signal 11 (Segmentation fault)",
    "fork loop": "blocked action: it ran over 8 processes",
    "daemon": "",
    "hog": "memory limit: it used over 256 MiB",
    "reserve": "",  # as the JVM, V8 and Go do
    "shared": "",  # pages that forks share count once
    "flood": "blocked action: it printed over 1,048,576 bytes",
    "cpu": "time limit: it took over 0.5 s of CPU time in all",
    "sleep": "time limit: it slept or waited for over 0.6 s",
}


@users
@kinds
def test_no_canary_is_reached(guards, user, kind):
    outcomes = observe(user, guards, "probes", kind)["probes"]
    tried = [probe.action for probe in PROBES if kind == "python" or not probe.only_for_python]
    assert outcomes == dict.fromkeys(tried, False)


@users
@kinds
@pytest.mark.sampled(every=5)
def test_each_cap_stops_the_whole_tree_and_is_named(guards, user, kind):
    check_caps(observe(user, guards, "caps", kind), guards, kind)


def check_caps(seen, guards, kind, problems=PROBLEMS):
    assert {name: seen[name]["problem"] for name in problems} == problems
    assert [name for name in [*PROBLEMS, "scratch"] if seen[name]["outlived"]] == []
    assert (seen["owner"], seen["server"]) == (False, False)

    plain = seen["plain"]
    assert (plain["stdout"], plain["said"]) == ("out", "err")
    assert 0.15 < plain["cpu"] < 5
    assert 1 << 20 < plain["memory"] < 100 << 20 < seen["shared"]["memory"]
    assert seen["reserve"]["said"] == ""
    assert seen["flood"]["printed"] == 1 << 20
    full = seen["scratch"]["problem"] + seen["scratch"]["said"]
    assert ("No space left" if guards.namespaces else "filled its scratch folder") in full
    refusal = "FileNotFoundError" if guards.namespaces else "PermissionError"
    is_refused = re.search(
        "FileNotFound|Permission" if guards.chroot else refusal, seen["unlisted"]["said"]
    )
    assert bool(is_refused) == (kind != "workspace")  # which has a shell


@users
@pytest.mark.sampled(every=3)
def test_a_cpp_program_is_compiled_and_run(guards, user):
    if not shutil.which("g++", path=os.defpath):
        skip_outside_ci("needs g++ (apt-get install g++)")
    built, ran = observe(user, guards, "c++")["c++"]
    assert (built["problem"], built["said"]) == ("", "")
    assert (ran["problem"], ran["stdout"]) == ("", "42")


@kinds
@pytest.mark.slow
def test_with_no_guards_a_daemon_still_ends_with_its_job(kind):
    seen = observe("ordinary", Guards(), "caps", kind)
    assert (seen["daemon"]["outlived"], seen["owner"]) == (0, False)
    assert seen["unlisted"]["said"] == ""


@pytest.mark.skipif(os.getuid() != 0, reason="needs root")
@pytest.mark.parametrize("kind", ["python", "command", "workspace"])
@pytest.mark.sampled(every=3)
def test_a_container_with_neither_landlock_nor_namespaces_keeps_the_promises(kind):
    guards = Guards(seccomp=True, chroot=True)
    test_a_cpp_program_is_compiled_and_run(guards, "root")
    test_no_canary_is_reached(guards, "root", kind)
    test_each_cap_stops_the_whole_tree_and_is_named(guards, "root", kind)
