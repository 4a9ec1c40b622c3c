"""Faults, kills, full disks and damaged caches: nothing is lost, and no verdict is made up."""

import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

from evalharness import Sample, judge_samples
from evalharness.benchmarks.loading import load_benchmark
from evalharness.core.config import JudgeConfig
from evalharness.core.task import BASE
from evalharness.judge.cache import Cache
from evalharness.judge.judge import Judge, run_suite
from evalharness.judge.pool import LocalWorker, Pool
from evalharness.sandbox.policy import Fault
from evalharness.suites.calls import Calls
from evalharness.support.errors import HarnessError
from tests.judging import pool_for, read_results, run, submit, write_samples
from tests.tasks import make_task

pytestmark = pytest.mark.long

TASKS = list(load_benchmark("starter").tasks.values())
ROWS = [
    {"task_id": task.task_id, "solution": source}
    for task in TASKS[:4]
    for source in (task.reference, task.prompt, task.reference)
]
TASK = make_task("Test/0", "", "f", "def f(x): return x", {BASE: Calls([[1]])})
SLOW = "import time\ndef f(x):\n  while time.process_time() < 0.6: pass\n  return x"


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALHARNESS_CACHE", str(tmp_path / "cache"))
    return write_samples(tmp_path / "s.jsonl", ROWS)


@pytest.fixture
def trials(monkeypatch):
    """The programs that were really run, apart from the self-check's."""
    sources, real = [], LocalWorker.run

    def counted(self, job, shared):
        if job.func is run_suite and shared[0].value.task.task_id.startswith("Starter"):
            sources.append(job.args[0])
        return real(self, job, shared)

    monkeypatch.setattr(LocalWorker, "run", counted)
    monkeypatch.setattr("evalharness.api.evaluation.picked_metric", lambda *_: None)  # it runs more
    return sources


def evaluate(samples, *options):
    result = run("evaluate", "--dataset", "starter", "--samples", samples, *options)
    assert result.exit_code == 0, result.stderr
    return {key: value for key, value in read_results(samples).items() if key != "date"}


def start(samples, *flags, **options):
    command = [sys.executable, "-m", "evalharness", "evaluate", "--dataset", "starter"]
    return psutil.Popen([*command, "--samples", samples, *flags], stderr=subprocess.PIPE, **options)


def wait_for(find):
    deadline = time.monotonic() + 60
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def busy_fork(parent, seconds, among=lambda process: True):
    def find():
        for process in parent.children(recursive=True):
            try:
                is_fork = process.parents()[2:3] == [parent] and among(process)  # worker, server
                if is_fork and sum(process.cpu_times()[:2]) > seconds:
                    return process
            except psutil.NoSuchProcess:
                continue

    return wait_for(find)


@pytest.mark.parametrize("victim", ["the program", "its server", "its worker"])
def test_a_process_killed_from_outside_is_tried_again(pool, victim):
    others = set(psutil.Process().children(recursive=True))
    with pool_for(pool.config) as single:
        verdict = submit(Judge(single, JudgeConfig()), TASK, SLOW)
        fork = busy_fork(psutil.Process(), 0.1, among=lambda process: process not in others)
        {"the program": fork, "its server": fork.parent(), "its worker": fork.parents()[1]}[
            victim
        ].kill()
        assert not verdict.result().failure


def test_a_lasting_fault_is_an_error_with_no_score(samples, monkeypatch):
    real, attempts = LocalWorker.run, []

    def faulty(self, job, shared):
        if job.args[0] == TASKS[2].prompt and BASE in shared[0].value.task.suites:
            attempts.append(self)
            raise Fault("no more processes")
        return real(self, job, shared)

    monkeypatch.setattr(LocalWorker, "run", faulty)
    result = run("evaluate", "--dataset", "starter", "--samples", samples)
    assert (result.exit_code, result.stdout, len(attempts)) == (1, "", 3)
    assert "no more processes" in result.stderr
    assert not samples.with_suffix(".eval_results.json").exists()


def test_a_closed_pool_fails_its_jobs_rather_than_hang(pool):
    single = Pool(pool.config, 1)
    judge = Judge(single, JudgeConfig())
    verdicts = [submit(judge, TASK, f"while {n}: pass") for n in (1, 2)]
    single.close()
    for verdict in verdicts:
        with pytest.raises(HarnessError):
            verdict.result(timeout=60)


def test_no_work_is_done_twice_and_no_stale_verdict_is_used(samples, trials):
    first = evaluate(samples)
    assert len(trials) == 16  # 8 distinct programs, 2 suites
    assert (evaluate(samples), len(trials)) == (first, 16)
    assert (evaluate(samples, "--no-cache"), len(trials)) == (first, 32)
    assert evaluate(samples, "--min-time-limit", 5)["fingerprint"] != first["fingerprint"]
    assert len(trials) == 48
    write_samples(samples, [{**ROWS[0], "solution": "changed"}, *ROWS[1:]])
    changed = evaluate(samples)
    assert trials[48:] == ["changed"] * 2
    assert changed["eval"]["Starter/0"][0]["base_status"] == "fail"
    assert changed["fingerprint"] != first["fingerprint"]


def test_workers_and_order_change_no_verdict(samples):
    first = evaluate(samples, "--parallel", 1)
    write_samples(samples, ROWS[::-1])
    second = evaluate(samples, "--parallel", 5, "--no-cache")
    assert {task: rows[::-1] for task, rows in second["eval"].items()} == first["eval"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) * 3 // 4],
        lambda data: data.replace(b'"fail"', b'"pass"')[:-1] + b"\xff",
    ],
    ids=["emptied", "cut", "altered"],
)
@pytest.mark.sampled(every=3)
def test_a_damaged_cache_is_rebuilt(samples, trials, damage):
    clean = evaluate(samples)
    for file in samples.parent.glob("cache/judge/*/*"):
        file.write_bytes(damage(file.read_bytes()))
    assert evaluate(samples) == clean
    count = len(trials)
    assert count > 16
    assert (evaluate(samples), len(trials)) == (clean, count)


def test_a_cache_that_cannot_be_written_is_only_a_warning(samples):
    (samples.parent / "cache").write_text("a file in the way")
    result = run("evaluate", "--dataset", "starter", "--samples", samples)
    assert result.exit_code == 0
    assert "cache cannot be written" in result.stderr


def test_two_runs_share_one_cache(samples, trials):
    twin = write_samples(samples.with_name("twin.jsonl"), ROWS)
    with start(samples) as one, start(twin) as other:
        assert (one.wait(), other.wait()) == (0, 0)
    assert evaluate(samples)["eval"] == read_results(twin)["eval"]
    assert trials == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.sampled(every=3)
def test_a_killed_run_leaves_no_process_and_the_next_does_only_the_rest(samples, trials, how):
    slow = f"import time\nwhile time.process_time() < 1: pass\n{TASKS[0].reference}"
    write_samples(samples, [*ROWS, {"task_id": "Starter/0", "solution": slow}])
    # With one worker, the slow program's second suite is still to come when its first has ended.
    with start(
        samples, "--parallel=1", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        wait_for(lambda: list(samples.parent.glob("cache/judge/*/*.verdicts")))
        busy_fork(process, 0.5)
        family = process.children(recursive=True)
        process.send_signal(how)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() != 0
    wait_for(lambda: not any(map(lives, family)))
    assert sorted(os.listdir(samples.parent)) == ["cache", "s.jsonl"]
    resumed = evaluate(samples)
    assert slow in trials
    assert len(trials) < 18
    assert resumed == evaluate(samples, "--no-cache")


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_full_disk_keeps_the_old_results_whole(samples):
    write_samples(samples, ROWS * 20)
    before = evaluate(samples)

    def shrink():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))

    with start(samples, preexec_fn=shrink) as process:
        assert b"Error: Cannot write" in process.stderr.read()
        assert process.wait() == 1
    assert read_results(samples)["eval"] == before["eval"]
    assert sorted(os.listdir(samples.parent)) == ["cache", "s.eval_results.json", "s.jsonl"]


@pytest.mark.long
def test_no_verdict_outlives_a_library_that_changes_in_place(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "v"], check=True)
    [site] = tmp_path.glob("v/lib/python*/site-packages")
    (site / "installed.py").write_text("K = 2")
    (site / "project.pth").write_text(f"{tmp_path / 'src'}\n")
    (tmp_path / "src/editable").mkdir(parents=True)
    (tmp_path / "src/editable/__init__.py").write_text("K = 2")
    (tmp_path / "src/.env").write_text("secret")
    write_samples(tmp_path / "rows.jsonl", [{"t": "assert f() == 2"}])
    (card := tmp_path / "c.toml").write_text(
        "source.path='rows.jsonl'\ntask.question='?'\ntests.code='t'"
    )
    programs = [f"from {name} import K\ndef f(): return K" for name in ("installed", "editable")]
    programs.append(f"def f(): return open({str(tmp_path / 'src/.env')!r}) and 2")

    def passed():
        samples = [Sample("c/0", program) for program in programs]
        results = judge_samples(load_benchmark(card), samples, python=str(tmp_path / "v"))
        return [result.passed for result in results]

    assert passed() == [True, True, False]
    (site / "installed.py").write_text("K = 3")
    assert passed() == [False, True, False]
    (tmp_path / "src/editable/__init__.py").write_text("K = 3")
    assert passed() == [False, False, False]


def test_old_cache_folders_are_cleared_away(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALHARNESS_CACHE", str(tmp_path))
    for days in (1, 2, 3, 4, 40):
        (folder := tmp_path / "judge" / f"{days:032}").mkdir(parents=True)
        os.utime(folder, (time.time() - days * 86400,) * 2)
    own = Cache(pool.config).folder.name
    assert {*os.listdir(tmp_path / "judge")} == {own, *(f"{days:032}" for days in (1, 2, 3))}
