"""The ways in which the judge saves time, none of which may change a verdict."""

from functools import partial

import pytest

from evalharness import load_benchmark
from evalharness.answers.formats import Script
from evalharness.core.config import JudgeConfig
from evalharness.core.task import BASE, Program
from evalharness.languages.language import find_language
from evalharness.languages.python.confined.contest import CONTEST_PREAMBLE
from evalharness.rewards import code_reward
from evalharness.suites.stdin import Streams
from tests.judging import judge_task, read_results, run, write_samples
from tests.tasks import make_task

ECHO = "print(int(input()) + 1)"
COUNTING = Streams([f"{n}\n" for n in range(6)], [f"{n + 1}\n" for n in range(6)])


def script_task(tests):
    return make_task(
        "t", "", "", "", {BASE: tests}, preamble=CONTEST_PREAMBLE, answer_format=Script()
    )


def quick_outputs(source, sandbox):
    program = Program({"solution.py": source}, CONTEST_PREAMBLE)
    runs = find_language("python").quick_runs(sandbox, program, JudgeConfig(), COUNTING.inputs, 5)
    return [run.output for run in runs]


@pytest.mark.parametrize(
    "source",
    [
        ECHO,
        "print(int(open(0).read()) + 1); exit()",
        "import os; os.write(1, b'%d\\n' % (int(os.read(0, os.fstat(0).st_size)) + 1))",
        "sys.stdin = io.StringIO(input()); sys.setrecursionlimit(99)\n" + ECHO,
        "import threading; threading.Thread(target=lambda: print(int(input()) + 1)).start()",
        "import decimal; decimal.getcontext().prec -= 20\n" + ECHO,
    ],
)
def test_forks_of_one_process_serve_every_input_of_an_ordinary_script(pool, source):
    assert pool.submit(partial(quick_outputs, source), 0).result() == COUNTING.outputs


@pytest.mark.parametrize(
    "change",
    [
        "math.floor(0); del math.floor",
        "import builtins; builtins.print = (lambda p: lambda x: p(x + 1))(print); n -= 1",
        "open('made', 'x')",
        "assert not hasattr(Counter, 'seen'); Counter.seen = 1",
        "print(n); sys.stdout.flush(); import os; os._exit(0)",
    ],
)
def test_a_right_script_that_changes_its_surroundings_passes(pool, change):
    source = f"n = int(input()) + 1\n{change}\nprint(n)"
    assert not judge_task(pool, script_task(COUNTING), source)[BASE].failure


@pytest.mark.parametrize(
    "count",
    [
        "sys.n = n = getattr(sys, 'n', 0) + 1",
        "Counter.n = n = getattr(Counter, 'n', 0) + 1",
        "import os; os.umask(n := os.umask(0) % 18 + 1)",
        "import fractions as f; f.n = n = getattr(f, 'n', 0) + 1",
        "sys.path.append('x'); n = sys.path.count('x')",
        "f = open('n', 'a'); f.write('x'); n = f.tell()",
    ],
)
def test_a_script_cannot_pass_by_what_it_carries_over(pool, count):
    tests = Streams([""] * 5, ["1", "1", "2", "3", "1"])
    assert judge_task(pool, script_task(tests), f"{count}\nprint(n)")[BASE].failed_tests == (2,)


@pytest.mark.parametrize("tests", [COUNTING, Streams(["1"], ["2"])])
@pytest.mark.parametrize(
    "source",
    [
        "stdout.write(str(int(stdin.readline()) + len(argv)))",
        "assert __name__ == '__main__' and getrecursionlimit() == 50000\n" + ECHO,
        "class A:\n  def __del__(self, show=print, n=int(input())): show(n + 1)\na = A()",
    ],
)
def test_the_module_that_was_made_ahead_is_a_scripts_own(pool, tests, source):
    assert not judge_task(pool, script_task(tests), source)[BASE].failure


def test_a_failure_in_the_middle_is_the_one_that_a_fresh_process_gives(pool):
    source = "n = int(input())\nprint(n + 1 + 0 // (n - 3))"
    verdict = judge_task(pool, script_task(COUNTING), source, every_test=True)[BASE]
    assert (verdict.failed_tests, verdict.failure.line) == ((3,), 2)


@pytest.mark.long
def test_a_large_batch_gets_the_rewards_of_its_parts():
    rows = [
        ("def f(x): return x", "assert f(1) == 1"),
        ("def f(x): return 0", "assert f(1) == 1"),
        ("def f(x):\n  while x: x -= 1\n  return 1", "assert f(1) == 1"),
        ("No code.", "assert f(1) == 1"),
        ("def f(x): return x", "f(1)"),
        ("def f(x): return x", "assert f("),
        (ECHO, {"inputs": ["1"], "outputs": ["2"]}),
    ]
    reward = code_reward(tests_column="t", on_error="skip", parallel=2)
    completions, tests = ([*column] for column in zip(*rows * 6, strict=True))
    assert reward(completions, t=tests) == [1, 0, 1, 0, None, None, 1] * 6


@pytest.mark.long
def test_a_pass_near_its_time_limit_is_marked_and_counted(tmp_path):
    spin = "import time\nend = time.process_time() + {}\nwhile time.process_time() < end: pass\n"
    reference = load_benchmark("starter").tasks["Starter/0"].reference
    rows = [{"task_id": "Starter/0", "solution": spin.format(s) + reference} for s in (0, 0.7)]
    samples = write_samples(tmp_path / "s.jsonl", rows)
    flags = "--dataset", "starter", "--min-time-limit", 1, "--samples", samples
    assert "a busy machine may differ: 1" in run("evaluate", *flags).output
    results = read_results(samples)["eval"]["Starter/0"]
    assert [row.get("near_time_limit") for row in results] == [None, True]
