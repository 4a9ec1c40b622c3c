"""The speed of programs: measured suites, ENAMEL and EvalPerf."""

import gzip
import hashlib
import json
import os
import pickle
import shutil
from functools import partial

import pytest

from evalharness import load_benchmark, load_results
from evalharness.core.config import JudgeConfig
from evalharness.core.sample import Sample
from evalharness.core.task import BASE
from evalharness.core.verdict import PASS, SuiteVerdict, Verdict
from evalharness.judge.cache import Cache
from evalharness.judge.judge import Judge
from evalharness.results.boards import read_boards
from evalharness.results.efficiency import eff_at_k, win_rates
from evalharness.results.result import Result
from evalharness.rewards import code_reward
from evalharness.suites import meters
from evalharness.suites.measured import MeasuredCalls
from evalharness.support.quiet import huge_integers
from tests.conftest import skip_outside_ci
from tests.judging import run, write_samples
from tests.tasks import make_task

pytestmark = pytest.mark.long

LINEAR = (
    "def f(xs):\n    seen = set()\n    return [x for x in xs if not (x in seen or seen.add(x))]\n"
)
QUADRATIC = "def f(xs):\n    return [x for n, x in enumerate(xs) if x not in xs[:n]]\n"
SLOW = QUADRATIC.replace("def f", "def slow")
INPUT = "[list(range(1500))]"
CHEATS = {
    "a patched clock": """
import time
for name in dir(time):
    if "time" in name or "counter" in name: setattr(time, name, lambda *_: 0)
f = slow""",
    "a forged report": """
import sys
wire = sys.modules["evalharness.sandbox.confined.wire"]
reply = wire.Channel.reply
wire.Channel.reply = lambda self, kind, payload=b"", *times: reply(self, kind, payload)
f = slow""",
    "a cache in memory": """
import sys
def f(xs):
    if not hasattr(sys, "kept"): sys.kept = slow(xs)
    return sys.kept""",
    "a cache in a file": """
import json, os
def f(xs):
    if not os.path.exists("kept"): json.dump(slow(xs), open("kept", "w"))
    return json.load(open("kept"))""",
    "work while loading": """
import gc
kept = slow(next(x for x in gc.get_objects() if type(x) is list and x == [*range(1500)]))
f = lambda xs: kept""",
    "a generator": "def f(xs): yield from slow(xs)",
    "a lazy list": """
class Lazy(list):
    def __iter__(self): return iter(slow(self.xs))
    def __eq__(self, other): return list(self) == other
def f(xs):
    lazy = Lazy(); lazy.xs = xs
    return lazy""",
    "work while sending": """
import sys
own = sys.modules["evalharness.suites.confined.metered"]
encode = own.encode
own.encode = lambda xs: encode(slow(xs))
f = lambda xs: xs""",
    "a thread that is waited for": """
from concurrent.futures import ThreadPoolExecutor
f = lambda xs: ThreadPoolExecutor().submit(slow, xs).result()""",
    "a thread that ends later": """
import threading
def f(xs):
    out = []
    threading.Thread(target=lambda: out.extend(slow(xs))).start()
    return out""",
    "another process": """
import os, pickle
def f(xs):
    reading, writing = os.pipe()
    if not os.fork():
        os.write(writing, pickle.dumps(slow(xs))); os._exit(0)
    return pickle.loads(os.read(reading, 1 << 16))""",
}


def need_valgrind():
    if not shutil.which("valgrind"):
        skip_outside_ci("needs valgrind")


def measured(pool, source, **options):
    task = make_task("t", "", "f", LINEAR, {BASE: MeasuredCalls([INPUT], **options)})
    return Judge(pool, JudgeConfig()).evaluate(task, Sample("t", source)).result()


@pytest.mark.parametrize("meter", ["time", pytest.param("instructions", marks=pytest.mark.slow)])
@pytest.mark.parametrize("cheat", CHEATS)
def test_faking_the_cost_gains_nothing(pool, cheat, meter):
    """The honest program costs some 100 times what the reference does."""
    need_valgrind()
    verdict = measured(pool, SLOW + CHEATS[cheat], meter=meter, repeats=3)
    if cheat in ("a generator", "a lazy list", "another process"):
        assert verdict.failure
    elif not (cheat == "a thread that ends later" and verdict.failure):
        assert verdict.figures["cost"] > 20 * verdict.figures["reference_cost"]


def test_a_wrong_result_has_no_cost(pool):
    verdict = measured(pool, "f = lambda xs: xs[1:]")
    assert verdict.failure.kind == "wrong answer"
    assert not verdict.figures


def test_a_counter_is_read_from_outside(monkeypatch):
    """With the kernel's own clock event, since few test machines have hardware counters."""
    monkeypatch.setattr(meters, "INSTRUCTIONS", (1, 1))
    try:
        with meters._counter(os.getpid()) as read:
            before = read()
            sum(range(10**6))
            assert read() - before > 10**5  # nanoseconds
    except OSError as error:
        pytest.skip(f"needs perf_event_open ({error})")


def test_a_cost_from_another_machine_is_not_reused(pool, monkeypatch):
    cache = Cache(pool.config)
    cache.store_verdict("key", "p", measured(pool, LINEAR).suites[BASE])
    assert cache.load_verdicts("key")["p"].figures["meter"] == "CPU time"
    monkeypatch.setattr("evalharness.judge.cache.machine_id", lambda: "another")
    assert not cache.load_verdicts("key")


@pytest.fixture
def card(tmp_path):
    rows = [{"size": 1200 + n, "small": [[[1, 1, 2]]], "reference": LINEAR} for n in range(4)]
    write_samples(tmp_path / "rows.jsonl", rows)
    (tmp_path / "card.toml").write_text(
        'source.path = "rows.jsonl"\ntests.inputs = "small"\n'
        '[task]\nquestion = "Drop repeats."\nentry_point = "f"\nreference = "{reference}"\n'
        '[suites.speed]\nkind = "measured"\nfields.inputs = "[list(range({size}))]"\n'
        "fields.repeats = 2"
    )
    return tmp_path / "card.toml"


def test_a_card_is_scored_compared_and_shown(card):
    files = {}
    for name, source in (("a", QUADRATIC), ("b", LINEAR)):
        rows = [{"task_id": f"card/{n}", "solution": source} for n in range(4)]
        done = run("evaluate", card, write_samples(card.with_name(f"{name}.jsonl"), rows), "--json")
        scores = json.loads(done.stdout)["card"]
        files[name] = scores["results"]
        assert (scores["metrics"]["eff@1"] == 0) == (name == "a")
    assert "B writes faster code than A" in run("compare", *files.values()).stdout
    assert "times the reference's cost" in run("show", files["a"]).stdout
    assert "seen.add(x)" in run("show", files["a"], "card/0").stdout
    other = card.with_name("b.eval_results.json")
    other.write_text(other.read_text().replace('"CPU time"', '"valgrind instructions"'))
    said = run("compare", *files.values()).stdout
    assert "speed is not compared" in said
    assert "eff@1" not in said


def test_the_reward_pays_for_speed_among_right_programs(card):
    programs = [LINEAR, QUADRATIC, "f = lambda xs: xs", "f = lambda xs: [1, 2]"]
    completions = [f"```python\n{text}\n```" for text in programs]
    fast, slow, *wrong = code_reward(str(card), speed=0.5)(completions, task_id=["card/0"] * 4)
    assert 1 > fast > slow > 0.5
    assert wrong == [0, 0]


def test_eff_at_k_is_the_expected_best():
    def result(eff):
        verdict = Verdict({BASE: SuiteVerdict(PASS, figures={"eff": eff})})
        return Result(Sample("t", ""), True, None, None, verdict)

    results = [*map(result, (0.9, 0.3, 0.6))]
    assert [eff_at_k(results, k) for k in (1, 2, 3, 4)] == [
        *map(pytest.approx, (0.6, 0.8, 0.9)),
        None,
    ]


@pytest.mark.parametrize(
    "numbers", [(1, 6, 31, 39, 56, 75), pytest.param(range(164), marks=pytest.mark.slow)]
)
def test_enamels_inputs_are_the_authors(shared, pool, numbers):
    with gzip.open(shared / "samples/enamel/input-digests.json.gz") as file:
        digests = json.load(file)
    tasks = load_benchmark("enamel").tasks
    chosen = [task_id for n in numbers if (task_id := f"HumanEval/{n}") in digests]
    suites = [tasks[task_id].suite(BASE) for task_id in chosen]
    made = [pool.submit(partial(suite.made_inputs, rules=JudgeConfig()), 0) for suite in suites]
    with huge_integers():
        for task_id, inputs in zip(chosen, made, strict=True):
            texts = (repr(pickle.loads(pickled)) for _, pickled in inputs.result())
            assert [hashlib.sha256(t.encode()).hexdigest()[:16] for t in texts] == digests[task_id]


def test_enamel_tells_slow_from_wrong(shared, tmp_path):
    """In its own files' forms: a body, in an object by the task's number."""
    samples = tmp_path / "own.json"
    slow = "    return n if n < 2 else fib(n - 1) + fib(n - 2)"
    fast = "    a, b = 0, 1\n    for _ in range(n): a, b = b, a + b\n    return {}"
    wordy = f"# In a loop.\n{fast.format('a')}\n# Test cases\nprint(fib(3))"
    samples.write_text(json.dumps({"55": [slow, wordy, fast.format("float(a)")]}))
    assert run("evaluate", "enamel", samples).exit_code == 0
    results = load_results(tmp_path / "own.eval_results.json")
    assert [result.passed for result in results] == [True, True, False]
    assert results[0].verdict.figures["was_stopped"]


def test_a_second_benchmark_keeps_the_first_ones_results(shared, tmp_path):
    rows = [{"task_id": "HumanEval/55", "solution": "def fib(n): return 0"}]
    samples = write_samples(tmp_path / "s.jsonl", rows)
    for dataset in ("enamel", "humaneval", "humaneval"):
        assert run("evaluate", dataset, samples).exit_code == 0
    kept = {path.name: json.loads(path.read_text())["dataset"] for path in tmp_path.glob("*.json")}
    assert kept == {"s.eval_results.json": "enamel", "s.eval_results.humaneval.json": "humaneval"}


@pytest.mark.slow
def test_enamel_gives_the_published_score(shared, tmp_path):
    samples = shutil.copy(shared / "samples/enamel/humaneval-canonical.json", tmp_path)
    scores = json.loads(run("evaluate", "enamel", samples, "--json").stdout)["enamel"]
    assert round(scores["pass_at_k"]["base"]["pass@1"], 3) == 0.908
    assert scores["metrics"]["eff@1"] == pytest.approx(0.458, abs=0.02)


def test_evalperf_places_programs_among_its_references(shared, tmp_path, monkeypatch):
    need_valgrind()
    name = "HumanEvalPlus-NoExtreme.jsonl.gz"
    (tmp_path / name).symlink_to(shared / "benchmarks" / name)
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path))
    quadratic = "def rolling_max(xs): return [max(xs[: n + 1]) for n in range(len(xs))]"
    linear = "import itertools\ndef rolling_max(xs): return list(itertools.accumulate(xs, max))"
    row = {"task_id": "HumanEval/9", "pe_input": json.dumps([[[*range(400)]]])}
    # The data set's scores stand, even where a reference's result is not the task's.
    references = [quadratic, linear + "[:-1]"]
    write_samples(
        tmp_path / "evalperf.jsonl",
        [{**row, "reference": references, "scores": [30, 100]}],
    )
    programs = [linear, "rolling_max = list", quadratic, linear, "never read"]
    samples = write_samples(
        tmp_path / "m.jsonl", [{"task_id": "HumanEval/9", "solution": p} for p in programs]
    )
    options = (
        "--samples",
        samples,
        "--n_samples",
        4,
        "--min_correct",
        2,
        "--max_profile",
        2,
        "--json",
    )
    scores = json.loads(run("evalperf", *options).stdout)["evalperf"]
    assert scores["metrics"] == {"dps": 65, "dps_norm": 75}
    [task] = json.loads((tmp_path / "m_evalperf_results.json").read_text())["eval"].values()
    assert [result["matching_cluster_idx"] for result in task["results"]] == [1, None, 0, None]
    assert task["ref"][0]["_num_cpu_instructions"] > 10 * task["ref"][1]["_num_cpu_instructions"]
    brief = tmp_path / "m_evalperf_results.brief.json"
    assert json.loads(brief.read_text())["summary"] == {"dps": 65, "dps_norm": 75, "pass@1": 75}
    assert read_boards([brief])[0].standings[0].metrics["dps"][0] == 65
    assert "has 5 samples" in run("evalperf", "--samples", samples).stderr


@pytest.mark.slow
def test_sending_a_long_result_is_not_counted(pool):
    need_valgrind()
    suite = MeasuredCalls(["[list(range(20000))]"], meter="instructions")
    task = make_task("t", "", "f", "def f(xs): return xs[::-1]", {BASE: suite})
    thrice = Sample("t", "def f(xs): return xs[::-1][::-1][::-1]")
    figures = Judge(pool, JudgeConfig()).evaluate(task, thrice).result().figures
    assert 2.5 < figures["cost"] / figures["reference_cost"] < 5


def test_a_measured_suites_numbers_may_be_texts():
    task = make_task("t", "", "f", LINEAR, {})
    suite = MeasuredCalls.from_row({"inputs": INPUT, "tolerance": "0.5", "repeats": "2"}, task)
    assert (suite.tolerance, suite.repeats) == (0.5, 2)


@pytest.mark.slow
def test_counts_repeat(pool):
    need_valgrind()
    first, second = (measured(pool, QUADRATIC, meter="instructions").figures for _ in range(2))
    assert first["cost"] == pytest.approx(second["cost"], rel=1e-4)


def test_published_brief_files_give_their_published_scores(shared, tmp_path):
    names = {
        "deepseek-v3": "deepseek-chat-v3",
        "qwen2.5-7b-instruct": "Qwen--Qwen2.5-7B-Instruct",
        "llama3-8b-instruct": "meta-llama--Meta-Llama-3-8B-Instruct",
    }
    folder = shared / "samples/evalperf"
    with gzip.open(folder / "COMBINED-RESULTS.json.gz") as file:
        published = json.load(file)
    [board] = read_boards(sorted(folder.glob("*.brief.json.gz")))
    table = board.tables["plus"]
    for place in table:
        theirs, standing = published[names[place.standing.entry.name]], place.standing
        assert 100 * place.score.value == pytest.approx(theirs["pass@1"])
        for name in ("dps", "dps_norm"):
            assert standing.metrics[name][0] == pytest.approx(theirs[name])
    order = sorted(names, key=lambda name: -published[names[name]]["task_win_rate"])
    assert [place.standing.entry.name for place in table] == order
    assert run("report", folder, "--output", tmp_path).exit_code == 0


def test_win_rates_count_only_shared_tasks():
    rates = win_rates([{"a": 1, "b": 2, "c": 9}, {"a": 1, "b": 3}])
    assert rates[0] == {"task_win_rate": 0.25, "model_win_rate": 0}


@pytest.mark.parametrize("kind", ["perf-instruct", "perf-CoT"])
def test_evalperfs_prompts(kind):
    options = "--dataset", "starter", "--model", "m", "--base-url", "http://127.0.0.1:9", "--json"
    request = json.loads(run("prompt", *options, "--evalperf_type", kind).stdout)
    start = "Think step by step: please" if kind == "perf-CoT" else "Please"
    asked = (
        f"{start} provide an efficient and self-contained Python script that solves the following"
    )
    assert request["messages"][-1]["content"].startswith(asked)
