"""Each guard against a canary of the test's own, at each level, and with the guard off."""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy
import pytest

from evalharness.core.config import Limits
from evalharness.judge.pool import Pool
from evalharness.judge.startup import self_check
from evalharness.rewards import code_reward
from evalharness.sandbox import host, visibility
from evalharness.sandbox.config import Guards, SandboxConfig
from evalharness.sandbox.probes import PROBES, run_probes, set_canaries
from evalharness.support.errors import HarnessError
from tests.conftest import skip_outside_ci
from tests.judging import judge, pool_for, run, write_samples
from tests.sandbox.conftest import NEWEST, observe

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's guards"),
]

FILE_PROBES = {
    "read a file",
    "list a folder",
    "read evalharness itself",
    "create a file",
    "change a file",
    "delete a file",
    "read another process's /proc",
}


@pytest.fixture(scope="module")
def level(guards):
    with pool_for(SandboxConfig.for_guards(guards)) as pool:
        yield pool


def test_the_self_check_passes(level):
    self_check(level, Limits())
    assert judge(level, "def f(x): return x").status == "pass"


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_with_the_kernels_guards_off_their_canaries_are_reached(user):
    still_capped = {probe.action for probe in PROBES[-4:]} | {"see the environment"}
    expected = {probe.action for probe in PROBES} - still_capped
    reached = {action for action, did in observe(user, Guards(), "probes")["probes"].items() if did}
    # Even unconfined, root's program has no capabilities, which it takes to trace root.
    assert expected - {"trace another process"} <= reached <= expected


def test_with_no_sandbox_at_all_every_canary_is_reached(tmp_path):
    with set_canaries() as canaries:
        for probe in PROBES:
            script = probe.source(canaries)
            status = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=60)
            assert probe.reached(canaries, status.returncode == 0), probe.action


def test_each_layer_is_needed():
    def reached(**guards):
        outcomes = run_probes(SandboxConfig.for_guards(Guards(**guards)))
        return {action for action, reached in outcomes.items() if reached}

    assert reached(seccomp=True) == FILE_PROBES
    if NEWEST:
        escapes = reached(landlock=1)
        assert {"change a file's mode", "send by UDP", "start a process"} <= escapes
        assert not escapes & FILE_PROBES


def test_a_library_can_be_read_but_not_changed(guards, tmp_path, monkeypatch):
    monkeypatch.setattr(visibility, "SYSTEM_PATHS", f"{visibility.SYSTEM_PATHS} {tmp_path}")
    file = tmp_path / "library.py"
    file.write_text("x")
    before = file.stat()
    attempts = [
        "os.open(x, os.O_RDONLY | os.O_TRUNC)",
        "os.open(x, 3 | os.O_TRUNC)",
        "os.truncate(x, 0)",
        "open(x, 'a').write('y')",
        "os.fchmod(os.open(x, 0), 0o777)",
        "os.setxattr(x, 'user.a', b'b')",
        "os.link(x, 'mine')",
        "os.rename(x, 'mine')",
    ]
    with pool_for(SandboxConfig.for_guards(guards)) as pool:
        read = judge(pool, "def f(x): return open(x).read() and x", inputs=[[str(file)]])
        assert read.status == "pass"
        for attempt in attempts:
            judge(pool, f"import os\ndef f(x): {attempt}", inputs=[[str(file)]])
            assert file.stat().st_ctime_ns == before.st_ctime_ns, attempt
    if guards.landlock == 1:  # which leaves this to the system call filter
        with pool_for(SandboxConfig.for_guards(Guards(landlock=1))) as pool:
            judge(pool, f"import os\ndef f(x): {attempts[0]}", inputs=[[str(file)]])
        assert file.read_text() == ""


def test_ordinary_python_works(level):
    source = """
        import asyncio, datetime, hashlib, os, shutil, signal, sqlite3, sys, tempfile, zoneinfo
        from concurrent.futures import ThreadPoolExecutor
        from functools import cache
        import numpy

        async def double(x):
            return await asyncio.to_thread(lambda: 2 * x)

        @cache
        def depth(n):
            return n and 1 + depth(n - 1)

        def f(x):
            with tempfile.TemporaryDirectory() as folder:
                with sqlite3.connect(folder + "/a") as db:
                    db.execute("create table t (n)")
                shutil.copy2(folder + "/a", "copy")
            os.rename("copy", "moved")
            signal.signal(signal.SIGUSR1, lambda *_: None)
            signal.raise_signal(signal.SIGUSR1)
            with ThreadPoolExecutor(32) as threads:
                assert sum(threads.map(abs, range(100))) == 4950
            assert sys.platform != "linux" or os.readlink("/proc/self/exe")  # as MKL does
            assert numpy.linalg.det(numpy.eye(50)) == 1
            assert depth(300) == 300 and os.cpu_count() and hashlib.md5(b"").digest()
            return asyncio.run(double(x)) // 2
    """
    assert judge(level, source, limits=Limits()).failure is None


@pytest.mark.parametrize(
    "litter",
    [
        "open('left', 'w').write('x')",
        "os.mkdir('hidden', 0o300); open('hidden/left', 'w').close()",
        "[os.mkdir('d') or os.chdir('d') for _ in range(1500)]",
        "os.symlink('/', 'link')",
        "open('../left', 'w').close()",
        "open('../tmp/left', 'w').close(); os.utime('../tmp', (0, 0))",
        "os.mkdir('left'); os.utime('.', (0, 0)); os.chmod('.', 0)",
        "os.rmdir(os.getcwd())",
        "here = os.getcwd(); os.rmdir(here); os.symlink('/', here)",
    ],
)
def test_one_program_leaves_nothing_for_the_next(level, litter, caplog):
    judge(level, f"import os\ndef f(x): {litter}")
    look = """
        import glob, os
        def f(x):
            left = glob.glob("../left") + glob.glob("../*/left")
            return os.listdir() + left + [open("a", "w").name]
    """
    assert judge(level, look, "def f(x): return ['a']").failure is None
    assert not caplog.records


@pytest.mark.parametrize("more", ["", "import subprocess"])
def test_modes_can_be_set_only_where_all_else_is_read_only(level, more):
    """Nothing that it holds, by a descriptor or a link in /proc, leads to a mount of the host's."""
    source = f"""
        import os, stat
        {more}
        def f(x):
            open("/tmp/own", "w").close()
            os.chmod("/tmp/own", 0o700)
            own = {{os.stat(folder).st_dev for folder in (".", "/tmp")}}
            for held in [*range(256), "/proc/self/exe", "/"]:
                try: status, mount = os.stat(held), os.statvfs(held)
                except OSError: continue
                is_file = not (stat.S_ISFIFO(status.st_mode) or stat.S_ISSOCK(status.st_mode))
                assert not is_file or status.st_dev in own or mount.f_flag & os.ST_RDONLY, held
            return os.stat("/tmp/own").st_mode & 0o777
    """
    if not level.config.guards.namespaces:
        source = "import os\ndef f(x): os.chmod('.', 0); return 0o700 * os.access('.', os.W_OK)"
    assert judge(level, source, "def f(x): return 0o700", limits=Limits()).failure is None


@pytest.mark.parametrize(
    "flood",
    [
        "for n in range(9000): open(str(n), 'w').close()",
        "kept = [tempfile.TemporaryFile() for _ in range(4)]\n"
        "for file in kept: file.write(bytes(30 << 20))",
    ],
)
def test_the_scratch_folder_is_capped_however_it_is_filled(level, flood):
    source = f"import tempfile, time\n{flood}\ntime.sleep(1)\ndef f(x): return x"
    assert judge(level, source, limits=Limits()).failure.kind == "blocked action"


def test_output_goes_nowhere(level, capfd):
    source = "import os\ndef f(x): return [os.write(n, b'x' * 10 ** 7) for n in (1, 2)] and x"
    assert judge(level, source).status == "pass"
    assert capfd.readouterr() == ("", "")


def test_forks_that_are_made_ahead_start_from_a_clean_folder_and_hold_no_others_pipes(level):
    source = """
        import os, stat
        def f(x):
            found = os.listdir()
            for number in range(20):
                open(str(number), "w").close()
            pipes = 0
            for descriptor in range(99):
                try:
                    pipes += stat.S_ISFIFO(os.fstat(descriptor).st_mode)
                except OSError:
                    pass
            return found, pipes
    """
    with pool_for(replace(level.config, forks_ahead=True)) as ahead:
        for _ in range(20):
            assert judge(ahead, source, "def f(x): return [], 2").failure is None


def test_a_program_cannot_pass_its_failure_off_as_our_fault(level):
    for attempt in [
        "os.kill(os.getpid(), 9)",
        "os.kill(os.getppid(), 9)",
        "signal.raise_signal(9)",
        "resource.setrlimit(resource.RLIMIT_CPU, (0, 0))",
        "os.closerange(0, 99)",
        "os.kill(os.getpid(), signal.SIGSTOP)",
    ]:
        source = f"import os, resource, signal\ndef f(x): {attempt}"
        assert judge(level, source).status == "fail"


def test_hidden_folders_stay_hidden_inside_a_library_folder(guards, tmp_path, monkeypatch):
    """As after a regular install, or with the data or the cache in the environment's folder."""
    library = tmp_path / "lib with space"
    for name in ("visible", "data", "deep/cache"):
        (library / name).mkdir(parents=True)
        (library / name / "file").write_text("x")
    (library / "alias").symlink_to(".")
    monkeypatch.setenv("EVALHARNESS_DATA", str(library / "data"))
    monkeypatch.setenv("EVALHARNESS_CACHE", str(library / "deep/cache"))
    package = Path(visibility.__file__).parents[1]
    wider = [*visibility.import_path(), str(library), str(package.parent)]
    monkeypatch.setattr(visibility, "import_path", lambda: wider)
    files = [library / n / "file" for n in ("visible", "data", "deep/cache", "alias/data")]
    files += [package / "support/errors.py", package.parent / "datasets/starter_solutions.py"]
    assert all(file.is_file() for file in files)
    source, inputs = "def f(x): return open(x).read() and x", [[str(file)] for file in files]
    with pool_for(SandboxConfig.for_guards(guards)) as pool:
        assert judge(pool, source, inputs=inputs, every_test=True).failed_tests == (1, 2, 3, 4, 5)


def test_a_fork_holds_nothing_of_an_earlier_job(pool):
    source = """
        import gc
        def f(x):
            gc.unfreeze()
            texts = [r for o in gc.get_objects() for r in gc.get_referents(o) if type(r) is str]
            return any("an-ear" + x in text for text in texts)
    """
    with pool_for(pool.config) as single:
        judge(single, "def f(x): return 'an-earlier'", "def f(x): return 'an-earlier'")
        assert judge(single, source, "def f(x): return False", [["lier"]]).status == "pass"
        seen = judge(single, source + "    # an-earlier", "def f(x): return True", [["lier"]])
        assert seen.status == "pass"


def refuse(monkeypatch, *names):
    real = host._problem_with
    monkeypatch.setattr(host, "host_state", lambda: names)  # another host, so nothing is remembered
    monkeypatch.setattr(
        host,
        "_problem_with",
        lambda config: "refused" if any(vars(config.guards)[n] for n in names) else real(config),
    )


@pytest.mark.parametrize(
    ("refused", "remaining"), [("namespaces", "landlock"), ("landlock", "namespaces")]
)
def test_a_host_gets_the_strongest_level_that_it_has(pool, monkeypatch, refused, remaining):
    if pool.config.guards.level != "full":
        skip_outside_ci("this host has no stronger level to fall from")
    refuse(monkeypatch, refused)
    found = host.examine_host()
    assert (found.config.guards.level, found.missing) == (remaining, {refused: "refused"})


def test_a_host_is_examined_again_after_its_sandbox_has_failed(pool, monkeypatch, tmp_path):
    if pool.config.guards.level != "full":
        skip_outside_ci("only a host that has every guard is remembered")
    monkeypatch.setenv("EVALHARNESS_CACHE", str(tmp_path))
    refuse(monkeypatch)
    assert host.choose_sandbox(False).guards.level == "full"
    refuse(monkeypatch, "namespaces")
    monkeypatch.setattr(host, "host_state", tuple)  # as when it changes without a restart
    assert host.choose_sandbox(False).guards.level == "full"

    broken = replace(pool.config, job_modules=("no_such_module",))
    with closing(Pool(broken, 1)) as failing, pytest.raises(HarnessError, match="in a row"):
        judge(failing, "def f(x): return x")
    assert host.choose_sandbox(False).guards.level == "landlock"


@pytest.mark.parametrize("refused", [["namespaces", "landlock", "chroot"], ["seccomp"]])
def test_with_no_real_confinement_it_takes_a_flag_to_go_on(monkeypatch, tmp_path, refused):
    refuse(monkeypatch, *refused)
    samples = write_samples(tmp_path / "s.jsonl", [{"task_id": "Starter/0", "solution": ""}])
    command = ["evaluate", "--dataset", "starter", "--samples", samples]
    result = run(*command)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--unsafe-no-sandbox" in result.stderr
    result = run(*command, "--unsafe-no-sandbox")
    assert result.exit_code == 0
    assert "WITHOUT A SANDBOX" in result.stderr
    assert json.loads((tmp_path / "s.eval_results.json").read_text())["sandbox"]["level"] == "none"
    with pytest.raises(HarnessError, match="unsafe_no_sandbox=True"):
        code_reward(tests_column="t")
    reward = code_reward(tests_column="t", unsafe_no_sandbox=True, parallel=1)
    assert reward(["def f(): return 1"], t=["assert f() == 1"]) == [1]
    assert "--unsafe-no-sandbox" in run("serve", "--help").stdout


def test_a_sandbox_that_breaks_programs_fails_the_self_check(pool):
    linalg = Path(numpy.__file__).resolve().parent / "linalg"
    with_broken_numpy = replace(pool.config, secrets=[str(linalg)])
    with (
        pool_for(with_broken_numpy) as broken,
        pytest.raises(HarnessError, match=r"self-check failed a right program .*(numpy|linalg)"),
    ):
        self_check(broken, Limits())


def test_windows_is_sent_to_wsl(monkeypatch):
    monkeypatch.setattr("evalharness.support.errors.sys", type("sys", (), {"platform": "win32"}))
    result = run("doctor")
    assert result.exit_code == 1
    assert "WSL" in result.stderr


def test_doctor(pool, monkeypatch, tmp_path):
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path))
    assert len(run("doctor").stdout.splitlines()) <= 20
    result = run("doctor", "--all")
    assert result.exit_code == 0
    assert f"Sandbox level: {pool.config.guards.level}" in result.stdout
    assert result.stdout.count("  blocked ") == len(PROBES)
    assert "starter: 20 tasks" in result.stdout
    assert "HumanEvalPlus.jsonl.gz is not here yet" in result.stdout
    refuse(monkeypatch, "namespaces", "landlock", "chroot")
    result = run("doctor")
    assert result.exit_code == 1
    assert "NOT BLOCKED read a file" in result.stdout
