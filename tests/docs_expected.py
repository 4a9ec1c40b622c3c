"""What each of the manual's commands and examples must print or write.

A command's key is its line without the comment, and a Python example's key is its last line.
The user's samples are the first three HumanEval references, and `other.jsonl` spoils the first.
"""

import ast
import csv
import json
import re
import sys

from evalharness import load_benchmark
from tests.generating import CHAT_MODEL, raw_rows, rows

HF = f"--model {CHAT_MODEL} --backend hf"
STEM = CHAT_MODEL.replace("/", "--")
THREE = ["HumanEval/0", "HumanEval/1", "HumanEval/2"]
TWO_STARTERS = ["Starter/0", "Starter/1"]  # so easy that the small model solves both

EXPECTED = {}


def expect(key, check):
    EXPECTED[key] = check


def checks(*keys):
    """Makes the function the check of these commands. It gets the `Done` of test_docs.py."""
    return lambda check: EXPECTED.update(dict.fromkeys(keys, check))


def prints(*lines):
    def check(done):
        assert done.stdout.splitlines() == list(lines)

    return check


def statuses(path, suite):
    found = json.loads(path.read_text())["eval"]
    return {task: [row[f"{suite}_status"] for row in samples] for task, samples in found.items()}


def scores(dataset, results, passed, failed=()):
    """The printed scores and the results file, for one sample of each task."""

    def check(done):
        score = f"pass@1:\t{len(passed) / (len(passed) + len(failed)):.3f}"
        heads = [f"{dataset} (base tests)", score, f"{dataset}+ (base + extra tests)", score]
        assert done.stdout.splitlines()[-4:] == heads
        assert f"PARTIAL SCORE: {len(passed) + len(failed)} of " in done.stdout
        wanted = {task: ["pass"] for task in passed} | {task: ["fail"] for task in failed}
        for suite in ("base", "plus"):
            assert statuses(done.folder / results, suite) == wanted

    return check


def table(site):
    with (site / "leaderboard.csv").open(newline="", encoding="utf-8-sig") as file:
        columns = ("name", "dataset", "suite", "tasks", "pass_at_k")
        return sorted(tuple(row[name] for name in columns) for row in csv.DictReader(file))


def check_site(site):
    runs = [(CHAT_MODEL, "starter"), ("theirs", "humaneval")]
    assert table(site) == [(*run, suite, "2", "1.0") for run in runs for suite in ("base", "plus")]
    assert "<title>Small models</title>" in (site / "index.html").read_text()


@checks("pip install .", 'pip install ".[hf]"')
def _(done):
    assert re.search(r"^Would install .*\bevalharness-\d", done.stdout, re.MULTILINE)


@checks("scripts/demo")
def _(done):
    path = done.checkout / re.search(r"^Results: (.*)", done.stderr, re.MULTILINE)[1]
    printed = re.findall(r"^pass@1:\t(.*)", done.stdout, re.MULTILINE)
    for suite, score in zip(("base", "plus"), printed, strict=True):
        found = statuses(path, suite)
        passed = [task for task in found if found[task] == ["pass"]]
        assert set(found) == set(load_benchmark("starter").tasks)
        assert score == f"{len(passed) / 20:.3f}"
        # The harder tasks' answers may differ with the CPU's rounding.
        assert set(TWO_STARTERS) <= set(passed) < set(found)


@checks("scripts/test", "scripts/test --quick")
def _(done):
    for linted in ("All checks passed!", "already formatted", "no issues found", " 0 broken"):
        assert linted in done.stdout
    assert re.search(r"\d+/\d+ tests collected", done.stdout)
    assert "test_links_lead_somewhere" in done.stdout
    assert ("test_the_commands_give" in done.stdout) == ("--quick" not in done.text)


@checks('eval "$(_EVALHARNESS_COMPLETE=bash_source evalharness)"')
def _(done):
    press_tab = "COMP_WORDS=(evalharness sani); COMP_CWORD=1; _evalharness_completion evalharness"
    shown = 'echo "${COMPREPLY[@]}"; complete -p evalharness'
    offered, bound = done.then("bash", "-ec", f"{done.text}\n{press_tab}; {shown}").splitlines()
    assert offered == "sanitize"
    assert bound.endswith("-F _evalharness_completion evalharness")


@checks("yield Answer(request.task_id, request.index, text, finish_reason=reason)")
def _(done):
    """It only defines a class, whose answers tests/decoders/test_third_party.py checks."""
    shown = "print(issubclass(MyDecoder, Decoder), MyDecoder.takes)"
    assert done.then(sys.executable, "-c", f"{done.text}\n{shown}") == "True text\n"


expect(
    "evalharness check contest.toml",
    prints(
        "Contest/echo: has no reference",
        "Contest/echo: passes with a constant answer: it has only one test",
        "0 of 1 references pass.",
        "has no reference: 1",
        "passes with a constant answer: 1",
    ),
)


@checks(f"evalharness evaluate --dataset contest.toml {HF} --max-new-tokens 64")
def _(done):
    samples = done.folder / f"evalplus_results/contest/{STEM}_hf_temp_0.0.jsonl"
    [answer] = raw_rows(samples)
    assert 0 < answer["completion_tokens"] <= 64
    assert done.stdout.splitlines()[-2:] == ["contest (base tests)", "pass@1:\t0.000"]
    assert statuses(samples.with_suffix(".eval_results.json"), "base") == {"Contest/echo": ["fail"]}


@checks("evalharness inputgen humaneval --limit 3 --output more.toml")
def _(done):
    found = rows(done.folder / "more.inputs.jsonl")
    assert done.stdout == "more.toml\n"
    assert [row["task_id"] for row in found] == THREE
    assert f"{sum(len(row['inputs']) for row in found)} inputs, for 3 of 164" in done.stderr
    for row, arity in zip(found, (2, 1, 1), strict=True):
        assert len(set(row["inputs"])) == len(row["inputs"]) > 50
        assert {len(ast.literal_eval(text)) for text in row["inputs"]} == {arity}


@checks("evalharness inputgen humaneval --limit 3 --output few.toml --reduce-with samples.jsonl")
def _(done):
    assert done.stdout == "few.toml\n"
    # The samples are all right, so no input is needed to catch one.
    assert rows(done.folder / "few.inputs.jsonl") == [{"task_id": t, "inputs": []} for t in THREE]


expect(
    "evalharness evaluate --dataset more.toml --samples samples.jsonl",
    scores("more", "samples.eval_results.json", THREE),
)
expect(
    "evalharness evaluate --dataset humaneval --samples samples.jsonl",
    scores("humaneval", "samples.eval_results.json", THREE),
)
expect(
    "evalharness evaluate --dataset humaneval --samples samples.jsonl --output-file a.json",
    scores("humaneval", "a.json", THREE),
)
expect(
    "evalharness evaluate --dataset humaneval --samples other.jsonl --output-file b.json",
    scores("humaneval", "b.json", THREE[1:], failed=THREE[:1]),
)
expect(
    "evalharness compare a.json b.json",
    prints(
        "humaneval, plus tests, pass@1 over 3 tasks",
        "  A 1.000  a.json",
        "  B 0.667  b.json",
        "  PARTIAL: only some of the benchmark's tasks",
        "  B won 0",
        "  B lost 1",
        "    missing function in B: 1",
        "      HumanEval/0: A 1/1, B 0/1",
        "        B: missing function: the program defines no function named has_close_elements",
        "B - A: -0.333, 95% interval -0.856 to +0.456, p = 1 (exact McNemar test, 3 tasks)",
        "These tasks show no clear difference between A and B.",
    ),
)
expect(  # the model rounds the number, where it should take its fraction
    f'evalharness evaluate humaneval {HF} --greedy True --id_range "[2,3]"',
    scores(
        "humaneval",
        f"evalplus_results/humaneval/{STEM}_hf_temp_0.0.eval_results.json",
        passed=[],
        failed=["HumanEval/2"],
    ),
)


@checks(
    f"evalharness codegen --model {CHAT_MODEL} --dataset starter --backend hf --limit 1"
    " --n-samples 2 --temperature 0.8"
)
def _(done):
    name = f"evalplus_results/starter/{STEM}_hf_temp_0.8.jsonl"
    assert done.stdout == f"{name}\n"
    answers = raw_rows(done.folder / name)
    assert [(row["task_id"], row["index"]) for row in answers] == [("Starter/0", i) for i in (0, 1)]
    assert ["def double(" in row["solution"] for row in rows(done.folder / name)] == [True, True]


@checks("evalharness show samples.eval_results.json HumanEval/0")
def _(done):
    head, *listing = done.stdout.strip().splitlines()
    assert head == "HumanEval/0 sample 0: base pass, plus pass"
    program = "\n".join(line.partition(" | ")[2] for line in listing)
    assert program.strip() == rows(done.folder / "samples.jsonl")[0]["solution"].strip()


@checks("evalharness sanitize --samples raw.jsonl")
def _(done):
    def programs(name):
        found = rows(done.folder / name)
        return [(row["task_id"], ast.dump(ast.parse(row["solution"]))) for row in found]

    assert done.stdout == f"{done.folder / 'raw-sanitized.jsonl'}\n"
    assert programs("raw-sanitized.jsonl") == programs("samples.jsonl")


expect(
    "evalharness syncheck --samples samples.jsonl",
    prints(
        "161 tasks have fewer than 1 samples: HumanEval/3, HumanEval/4, HumanEval/5 and 158 more",
        "3 of 3 samples compile.",
    ),
)
expect(
    "evalharness leaderboard board.toml --dry-run",
    prints(
        f"{CHAT_MODEL} on hf",
        f"  to do  {CHAT_MODEL} on starter",
        "samples of theirs",
        "  to do  theirs on humaneval",
    ),
)


@checks("evalharness leaderboard board.toml")
def _(done):
    assert done.stdout == f"{done.folder / 'leaderboard/site/index.html'}\n"
    check_site(done.folder / "leaderboard/site")


@checks('evalharness report leaderboard/runs --output site --title "Small models"')
def _(done):
    assert done.stdout == "site/index.html\n"
    check_site(done.folder / "site")


@checks(f"evalharness prompt --dataset humaneval {HF} HumanEval/23")
def _(done):
    recorded = rows(done.shared / "samples/smollm2-135m-instruct.prompts-and-answers.jsonl")
    [evalpluss] = [row["prompt"] for row in recorded if row["task_id"] == "HumanEval/23"]
    head, prompt = done.stdout.split("--- prompt\n")
    assert head.startswith("Task: HumanEval/23\nMode: chat")
    assert prompt.rstrip("\n") == evalpluss.rstrip("\n")


expect(
    "print(evalharness.score_results(benchmark, results).pass_at_k)",
    prints("Starter/0 True None", "Starter/1 True None", "{'base': {'pass@1': 1.0}}"),
)
expect(
    'print(change["won"], change["lost"])',
    prints("{'no code': 2}", "['Starter/0', 'Starter/1'] []"),
)


@checks('print([(log["step"], log[KEY]) for log in trainer.state.log_history if KEY in log])')
def _(done):
    assert done.stdout.splitlines()[-1] == "[(1, 1.0), (2, 1.0)]"


expect(
    'print(reward(completions=["def f(x): return 2 * x"], test_list=[["assert f(2) == 4"]]))',
    prints("[1.0]"),
)


@checks("scripts/train-grpo --steps 1 --max-new-tokens 32")
def _(done):
    [step] = map(ast.literal_eval, re.findall(r"\{'loss'.*\}", done.stdout))
    shares = [float(value) for name, value in step.items() if name.startswith("code_reward/")]
    assert sum(shares) == 1  # each of the four answers was judged, and had one outcome
    assert float(step["code_reward/error"]) == 0
    assert 0 < float(step["completions/max_length"]) <= 32
    assert (done.folder / "grpo-output/model.safetensors").stat().st_size > 2 * 134_000_000


@checks(f"evalharness evaluate --dataset starter --limit 2 {HF} --max-turns 3 --max-new-tokens 128")
def _(done):
    results = f"evalplus_results/starter/{STEM}+3-turns_hf_temp_0.0.eval_results.json"
    scores("starter", results, TWO_STARTERS)(done)
    assert "MULTI-TURN SCORE: up to 3 turns" in done.stdout
    assert re.findall(r"After turn (\d): base 1.000", done.stdout) == ["1", "2", "3"]


def table_row(markdown):
    """The one model's cells, by their columns' names."""
    head, _, row = (line.strip("|").split("|") for line in markdown.splitlines()[:3])
    return {name.strip(): cell.split()[0] for name, cell in zip(head, row, strict=True)}


expect('print(reward([answer], tests=[{"inputs": ["20 22"], "outputs": ["42"]}]))', prints("[1.0]"))


@checks("return super().with_tests(program, tests, marker)")
def _(done):
    """It only defines a class, whose verdicts tests/languages/test_adding.py checks."""
    shown = "print(Perl().versions['perl'])"
    assert done.then(sys.executable, "-c", f"{done.text}\n{shown}").startswith("perl v5.")


def writes(command, text):
    """A command that ends in `> FILE`, and a text that the file must then hold."""

    def check(done):
        assert text in (done.folder / command.rpartition(" > ")[2]).read_text()

    expect(command, check)


@checks("mkdir -p tasks/invoice/start tasks/invoice/tests tasks/invoice/reference")
def _(done):
    made = {path.name for path in (done.folder / "tasks/invoice").iterdir()}
    assert made == {"start", "tests", "reference"}


writes("echo 'Make total(net) in invoice.py add a tax of 10%.' > tasks/invoice/task.md", "of 10%")
writes("echo 'def total(net): return net' > tasks/invoice/start/invoice.py", "return net\n")
writes(
    "echo 'def total(net): return net + net // 10' > tasks/invoice/reference/invoice.py", "// 10\n"
)
writes(
    r"printf 'from invoice import total\ndef test_total(): assert (total(100), total(0))"
    r" == (110, 0)\n' > tasks/invoice/tests/test_invoice.py",
    "\ndef test_total",
)
writes(
    """echo '{"task_id": "invoice", "files": {"invoice.py": "def total(net): return net + 1"}}'"""
    " > answers.jsonl",
    '"task_id": "invoice"',
)
expect("evalharness check --dataset tasks", prints("1 of 1 references pass."))


@checks("evalharness evaluate --dataset tasks --samples answers.jsonl")
def _(done):
    assert "Failed: 1 of 1 samples (1 wrong answer)" in done.stdout
    assert "Can be cheated" not in done.stdout


@checks("evalharness show answers.eval_results.json invoice")
def _(done):
    assert "\n+def total(net): return net + 1\n" in done.stdout
    assert "wrong answer: (101, 1) == (110, 0) is false" in done.stdout
    assert "test_invoice.py::test_total" in done.stdout


def prints_as_in_the_tutorial(start):
    """The output must hold the tutorial's block of text that begins in this way."""

    def check(done):
        page = (done.checkout / "docs/tutorial.md").read_text()
        [shown] = re.findall(rf"```text\n({re.escape(start)}.*?)```", page, re.DOTALL)
        assert shown in done.stdout

    return check


expect(
    f"evalharness evaluate --dataset starter --limit 3 {HF} --dtype float32 --max-new-tokens 128"
    " --output-file model.json",
    prints_as_in_the_tutorial("95% interval"),
)
expect("evalharness show model.json", prints_as_in_the_tutorial("Starter/2"))
expect("evalharness compare model.json references.json", prints_as_in_the_tutorial("B - A"))
expect(
    "evalharness evaluate --dataset starter --samples references.jsonl"
    " --output-file references.json",
    scores("starter", "references.json", [*TWO_STARTERS, "Starter/2"]),
)


@checks("evalharness show model.json Starter/2 --raw")
def _(done):
    assert "call:     minutes_to_seconds(2)" in done.stdout
    assert done.stdout.count("def minutes_to_seconds(") == 2  # the program, and the raw answer


@checks('print(json.dumps({"task_id": task.task_id, "solution": task.reference}), file=file)')
def _(done):
    found = rows(done.folder / "references.jsonl")
    assert [row["task_id"] for row in found] == [*TWO_STARTERS, "Starter/2"]


def check_card(markdown):
    """No answer fits in 32 tokens."""
    zeros = dict.fromkeys(["humaneval", "humaneval+", "mbpp", "mbpp+"], "0.0")
    assert table_row(markdown) == {"Model": "my-model", **zeros}
    assert "partial score" in markdown


expect(
    f"evalharness evaluate --model {CHAT_MODEL} --name my-model --backend hf --dataset humaneval"
    " --dataset mbpp --limit 1 --max-new-tokens 32",
    lambda done: check_card(done.stdout),
)


@checks("evalharness report evalplus_results --output card")
def _(done):
    assert done.stdout == "card/index.html\n"
    check_card((done.folder / "card/summary.md").read_text())
    assert r"\begin{tabular}" in (done.folder / "card/summary.tex").read_text()


@checks("evalharness show evalplus_results/humaneval/my-model_hf_temp_0.0.eval_results.json")
def _(done):
    assert re.match(r"HumanEval/0 \(base\).*cut off", done.stdout)


@checks('pathlib.Path("queries.json").write_text(json.dumps(samples))')
def _(done):
    assert (done.folder / "database/shop/shop.sqlite").is_file()


@checks("evalharness evaluate --dataset spider.toml --samples queries.json")
def _(done):
    assert statuses(done.folder / "queries.eval_results.json", "base") == {
        "spider/0": ["pass", "fail"]
    }


@checks("return min(lengths, default=None)")
def _(done):
    (done.folder / "my_metrics.py").write_text(done.text)
    assert not done.stderr


@checks(
    "evalharness evaluate --dataset humaneval --samples samples.jsonl --metric my_metrics.py:lines"
)
def _(done):
    tasks = load_benchmark("humaneval").tasks
    mean = sum(len(tasks[task].reference.splitlines()) for task in THREE) / 3
    assert f"lines:\t{mean:.4g} (95% interval" in done.stdout


@checks('yield ran.failure or (None if is_brief else Failure("wrong answer", "it is not brief"))')
def _(done):
    info = done.folder / "brief-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: brief\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[evalharness.suites]\nbrief = brief:Brief\n")
    (done.folder / "brief.py").write_text(done.text)
    (done.folder / "rows.jsonl").write_text('{"texts": ["a", "b"]}')
    (done.folder / "brief.toml").write_text(
        'source.path = "rows.jsonl"\ntask.question = "?"\n'
        'tests = { kind = "brief", fields = { inputs = "{texts}", most = 40 } }'
    )
    answers = [{"task_id": 0, "solution": f"print(input() * {n})"} for n in (39, 40)]
    (done.folder / "brief.json").write_text(json.dumps(answers))
    done.then(sys.executable, "-m", "evalharness", "evaluate", "brief.toml", "brief.json")
    found = statuses(done.folder / "brief.eval_results.json", "base")
    assert found == {"brief/0": ["pass", "fail"]}


@checks(
    "git init -q shop && git -C shop config user.name Me"
    " && git -C shop config user.email me@localhost"
)
def _(done):
    assert (done.folder / "shop/.git").is_dir()


@checks(
    "git -C shop add . && git -C shop commit -qm 'Start'",
    "git -C shop add . && git -C shop commit -qm 'Add a tax of 10% to the total'",
)
def _(done):
    assert done.then("git", "-C", "shop", "log", "-1", "--format=%s").strip() in done.text


writes("echo 'def total(net): return net' > shop/shop.py", "return net\n")
writes("echo 'def total(net): return net + net // 10' > shop/shop.py", "// 10\n")
writes(
    r"printf 'from shop import total\ndef test_total(): assert total(100) == 110\n'"
    " > shop/test_shop.py",
    "\ndef test_total",
)


@checks("evalharness mine shop")
def _(done):
    [row] = rows(done.folder / "shop-commits.jsonl")
    assert row["FAIL_TO_PASS"] == ["test_shop.py::test_total"]


expect("evalharness check --dataset shop-commits.toml", prints("1 of 1 references pass."))
expect("print(ran.returncode, ran.output.strip(), result.passed)", prints("0 RATE = 10 True"))


@checks("evalharness prepare shop-commits.toml")
def _(done):
    assert done.stdout.startswith("1 of 1 tasks are ready. They take 0.")


@checks("evalharness export samples.eval_results.json --format sft --output chats.jsonl")
def _(done):
    assert [row["task_id"] for row in rows(done.folder / "chats.jsonl")] == THREE


@checks("evalharness evaluate --dataset enamel --samples samples.jsonl --limit 1")
def _(done):
    assert "pass@1:\t1.000\neff@1:\t0." in done.stdout
