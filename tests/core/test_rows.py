"""Contest and RL rows as they ship, and scripts that behave as under plain Python."""

import gzip
import json
import subprocess
import sys

import pytest

from tests.core.test_test_code import grade, leave_no_workers  # noqa: F401

DOUBLE = "print(2 * int(input()))"


def fenced(*blocks):
    return "\nAnd:\n".join(f"```python\n{block}\n```" for block in blocks)


@pytest.mark.long
@pytest.mark.parametrize(
    "tests",
    [
        [{"input": "2\r\n", "output": "\n4 \r\n\n"}],
        "[{'input': '2', 'output': ['four', '4']}]",
        {"input": ["2"], "output": ["4"]},
        {"unit_tests": {"inputs": [["2"]], "outputs": [4]}},
    ],
)
def test_each_shape_of_standard_input(tests):
    assert [grade(program, tests)[0] for program in (DOUBLE, "print(5)")] == [1, 0]


@pytest.mark.parametrize(
    "tests",
    [
        {"fn_name": "gcd", "inputs": ["4\n6\n"], "outputs": ["2"]},
        {"fn_name": "gcd", "inputs": [[4, 6]], "outputs": [[2]]},
        [{"input": "4\n6", "output": "2", "metadata": {"func_name": "gcd"}}],
        '{"fn_name": "gcd", "inputs": [[N, N]], "outputs": [N]}'.replace("N", "7" * 5000),
    ],
    ids=range(4),
)
def test_each_shape_of_call(tests):
    method = "class Solution:\n  def gcd(self, a: List, b): return gcd(a, b)"
    assert grade(method, tests) == (1, "")
    assert grade("def gcd(a, b): return math.gcd(a, b)\nprint(gcd(input()))", tests) == (1, "")
    assert grade("def other(): return 1", tests)[1].startswith("missing function")


@pytest.mark.parametrize(
    ("result", "reward"),
    [("x / 3", 1), ("[x / 3]", 1), ("x / 3 if x < 2 else [x / 3]", 0), ("[[x / 3]]", 0)],
)
def test_outputs_are_wrapped_in_every_test_or_in_none(result, reward):
    tests = {"fn_name": "f", "inputs": [[1], [2]], "outputs": [[0.3333333], [0.6666667]]}
    assert grade(f"def f(x): return {result}", tests)[0] == reward


@pytest.mark.parametrize(
    ("printed", "expected", "tolerance", "reward"),
    [
        ("1.0 x", "1 x", 0, 1),
        ("11", "0011", 0, 0),
        ("11.0", "0011", 0, 0),
        ("0.51", "0.5", 0, 0),
        ("0.51", "0.5", 0.1, 1),
        ("1000001.0", "1000000", 0.1, 0),
        ("1e999", "2e999", 0.1, 0),
    ],
)
def test_printed_numbers(printed, expected, tolerance, reward):
    tests = {"inputs": [""], "outputs": [expected]}
    assert grade(f"print({printed!r})", tests, tolerance=tolerance)[0] == reward


@pytest.mark.parametrize(
    "script",
    [
        "out = open(1, 'w', closefd=False)\nout.write(input())",
        "import io\nclass A: out = io.BufferedWriter(io.FileIO(1, 'w', False))\nprint(1)",
        "open('/dev/stdout', 'w').write(open('/dev/stdin').read())",
        "class A:\n  def __del__(self): print(7)\na = A()",
        "import os\nprint(1, flush=True)\nprint(2)\nos._exit(0)",
        "print(len(open(__file__).read()) > 9, pow(2, 3, 5))",
        "import sys\nprint(1)\nsys.stdout.close()",
        "import concurrent.futures as f\npool = f.ThreadPoolExecutor()\npool.submit(print, 1)",
    ],
)
def test_a_script_prints_what_it_would_under_plain_python(script, tmp_path):
    (path := tmp_path / "script.py").write_text(script)
    plain = subprocess.run([sys.executable, "-E", path], input=b"3", stdout=-1, check=True).stdout
    assert plain
    assert grade(fenced(script), {"inputs": ["3"], "outputs": [plain.decode()]}) == (1, "")


@pytest.mark.parametrize(
    "answer",
    [
        fenced(f"from math import *\n{DOUBLE}\nreturn\nprint(0)"),
        fenced("n = m = 1\ndef f():\n  nonlocal n; global m\n  n = m = m + 1\nf()\nprint(n * m)"),
        fenced(f"def main():\n  {DOUBLE}", "main()"),
        fenced("def twice(n): return 2 * n\nprint(twice(int(input())))", "print(twice(5))"),
        fenced("print(int(input()))", DOUBLE, DOUBLE[:-1].removeprefix("print(")),
        fenced("n = int(input())", "m = 2 * n", "print(m)"),
    ],
)
def test_the_script_is_found_and_runs(answer):
    assert grade(answer, {"inputs": ["2"], "outputs": ["4"]}) == (1, "")


def test_a_broken_last_script_is_not_replaced_by_its_draft():
    reason = grade(fenced(DOUBLE, "n = int(input()\nprint(n)"), [{"input": "2", "output": "4"}])[1]
    assert reason.startswith("syntax error")


def test_leetcode_rows_as_they_ship(shared):
    with gzip.open(shared / "benchmarks/rl/LeetCodeDataset-v0.2.0-nodes.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    for row in rows[::4]:
        columns = {name: row[name] for name in ("entry_point", "prompt")}
        assert grade(row["completion"], row["test"], columns) == (1, "")
        stub = f"class Solution:\n  def {row['entry_point'].split('.')[1]}(*a, **k): pass"
        assert grade(stub, row["test"], columns)[0] == 0
