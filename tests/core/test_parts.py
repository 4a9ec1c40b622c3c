"""The judge's parts: what can be added from outside, and what a program finds around it."""

import operator
import subprocess
import sys

import pytest

import evalharness
from evalharness.core.config import Limits
from evalharness.judge.pool import KEPT_BYTES, SharedArgument
from evalharness.languages.python.running import modules_of
from tests.judging import judge, pool_for, read_results, run, write_samples


@pytest.fixture
def toys(tmp_path, monkeypatch):
    info = tmp_path / "site/toys-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: toys\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[evalharness.languages]\nshell = tests.core.toys:Shell\n"
        "[evalharness.suites]\nlengths = tests.core.toys:LengthRunner\n"
        "[evalharness.benchmarks]\ntoys = tests.core.toys:load\n"
    )
    monkeypatch.syspath_prepend(info.parent)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="commands are confined only on Linux")
def test_another_package_adds_a_language_and_a_runner(toys, tmp_path):
    answers = [
        ("sum", "```sh\nread a b; echo $((a + b))\n```\nRun:\n```text\n1 2\n```", None),
        ("sum", "```sh\necho 3\n```", "wrong answer: the run on '20 22\\n' returned '3', expected"),
        ("sum", "```sh\nif\n```", "compile error: main.sh"),
        ("sum", "```sh\necho 3; echo no >&2; exit 4\n```", "crash: it exited with status 4: no"),
        ("sum", "```python\nprint(3)\n```", "compile error"),  # for want of a block in its own
        ("sum", "I cannot.", "no code"),
        ("shell dashes", "```shell\nread n; printf %${n}s\n```", None),
        ("shell dashes", "```shell\nprintf x\n```", "wrong answer: 1 characters, in test 1"),
        ("python dashes", "print(end='-' * int(input()))", None),
    ]
    rows = [{"task_id": task_id, "solution": answer} for task_id, answer, _ in answers]
    samples = write_samples(tmp_path / "s.jsonl", rows)
    assert run("evaluate", "toys", samples, "--extract", "--test-details").exit_code == 0
    results = [row for rows in read_results(samples)["eval"].values() for row in rows]
    for result, (*_, reason) in zip(results, answers, strict=True):
        assert str(result.get("reason")).startswith(str(reason))
    assert results[7]["base_fail_tests"] == [3]


def test_a_verdict_has_each_tests_name_status_and_cost(pool):
    def statuses(source, **options):
        verdict = judge(pool, source, inputs=[[1], [2], [3]], **options)
        return [outcome.status for outcome in verdict.outcomes]

    source = "def f(x): return x % 2 * x"
    assert statuses(source) == ["pass", "fail", "not run"]
    assert statuses(source, every_test=True) == ["pass", "fail", "pass"]
    assert statuses("1 / 0") == ["not run"] * 3
    spinning = """
        import time
        def f(x):
            end = time.process_time() + x / 10
            while time.process_time() < end: pass
            return x
    """
    idle, busy = judge(pool, spinning, inputs=[[0], [1]]).outcomes
    assert (idle.name, busy.name) == ("0", "1")
    assert idle.seconds < 0.1 <= busy.seconds


def test_a_verdict_has_the_programs_peak_memory(pool):
    # A virtual machine can take over half a second of CPU time to provide that much fresh memory.
    large = judge(pool, "held = b'x' * (200 << 20)\ndef f(x): return x", limits=Limits(30))
    small = judge(pool, "def f(x): return x")
    assert large.failure is None
    assert 0 < small.peak_memory_bytes < 200 << 20 < large.peak_memory_bytes


@pytest.mark.parametrize("body", ["1 / 0", "while True: pass"])
def test_a_failure_keeps_its_expected_value(pool, body):
    failure = judge(pool, f"def f(x):\n    {body}", inputs=[["a"]]).failure
    assert (failure.call, failure.expected) == ("f('a')", "'a'")


def card_for(tmp_path, *keys):
    write_samples(tmp_path / "t.jsonl", [{"in": [[]], "out": [1]}])
    lines = ['source.path = "t.jsonl"', 'tests = {inputs = "in", outputs = "out"}']
    lines += ['task = {question = "?", entry_point = "f"}', *keys]
    (tmp_path / "c.toml").write_text("\n".join(lines))
    return tmp_path / "c.toml"


def evaluate(card, solutions, *options):
    rows = [{"task_id": "c/0", "solution": f"{start}\nf = lambda: 1"} for start in solutions]
    samples = write_samples(card.with_name("s.jsonl"), rows)
    result = run("evaluate", card, samples, *options)
    assert result.exit_code == 0, result.stderr
    return result.stdout, [row.get("reason") for row in read_results(samples)["eval"]["c/0"]]


@pytest.mark.long
def test_programs_see_only_the_libraries_that_are_declared(tmp_path):
    unfound = "import importlib.util; assert not importlib.util.find_spec('click')"
    solutions = ["import numpy, sqlite3", "import click", "from click.core import *", unfound]
    card = card_for(tmp_path, 'libraries = ["SciPy"]')  # which requires NumPy
    printed, reasons = evaluate(card, solutions)
    missing = "exception at line 1: ModuleNotFoundError: No module named 'click'"
    assert reasons == [None, missing, missing, None]
    assert "Failed for a missing module: 2 samples (2 click)" in printed
    assert evaluate(card, solutions[:3], "--python", sys.executable)[1] == [None] * 3
    assert evaluate(card_for(tmp_path), solutions[:3])[1] == [None] * 3


def test_a_library_is_named_as_pip_or_as_python_names_it():
    assert "typing_extensions" in modules_of(("typing-extensions",), tuple(sys.path))
    assert modules_of(("only_a_module",), tuple(sys.path)) == ("only_a_module",)
    assert "pytest" not in modules_of(("scipy",), tuple(sys.path))  # only its extra wants that


def test_the_plus_benchmarks_hide_what_extras_bring(shared):
    for name in ("humaneval", "mbpp"):
        benchmark = evalharness.load_benchmark(name)
        task = next(iter(benchmark.tasks.values()))
        starts = ["import numpy, scipy.special\n", "import pytest\n"]
        samples = [evalharness.Sample(task.task_id, start + task.reference) for start in starts]
        results = evalharness.judge_samples(benchmark, samples, base_only=True)
        assert [result.passed for result in results] == [True, False]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="processes are confined only on Linux")
def test_programs_start_processes_as_far_as_their_benchmark_allows(tmp_path):
    echo = (
        "import subprocess, sys\nassert subprocess.check_output([sys.executable, '-c', 'print(1)'])"
    )
    many = "import subprocess as s\n[p.wait() for p in [s.Popen(['sleep', '7']) for _ in range(5)]]"
    assert evaluate(card_for(tmp_path), [echo])[1] == [None]
    alone = card_for(tmp_path, "limits.processes = 1")
    assert evaluate(alone, [echo])[1][0].startswith("blocked action")
    assert evaluate(card_for(tmp_path, "limits.processes = 3"), [echo, many])[1] == [
        None,
        "blocked action: it ran over 3 processes, while loading",
    ]


@pytest.mark.long
def test_a_comment_can_name_a_library_that_the_environment_lacks(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    options = "--python", tmp_path / "env"
    assert evaluate(card_for(tmp_path), ["# no numpy.random here"], *options)[1] == [None]


class Counted:
    """Counts how often it is sent."""

    sent = 0

    def __reduce__(self):
        self.sent += 1
        return bytes, (bytes(KEPT_BYTES * 2 // 3),)


def test_a_worker_gets_an_argument_once_and_forgets_old_ones(pool):
    one, other = (SharedArgument(name, Counted()) for name in "ab")
    with pool_for(pool.config) as single:
        for argument in [one, one, one, other, one]:
            assert single.submit(operator.is_not, 0, [argument]).result()
    assert (one.value.sent, other.value.sent) == (2, 1)


def test_stored_results_keep_their_benchmarks_digests(shared):
    """Or `compare` would say that the tests of two runs differ."""
    digests = {
        "humaneval-original": "3f50b425f7d850f715c916378d22b936",
        "mbpp-original": "54f6d5277549048790bd6cb4847fd720",
        "cruxeval-input": "9240ed2e00b26053fe7d8731d5c588f5",
        "cruxeval-output": "0f7fc599d3406f422d424d4cea734ec7",
        "bigcodebench-complete": "8aa94e643c3c7901dda7a9a18d4dca32",
    }
    assert {name: evalharness.load_benchmark(name).digest for name in digests} == digests
