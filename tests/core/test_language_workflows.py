"""Other languages, from the prompt to the results file."""

import gzip
import json
import sys
from dataclasses import replace

import pytest

from evalharness import Answer, InputError, load_benchmark
from evalharness.answers.extraction import extract_sample, syntax_problem
from evalharness.answers.formats import Function, Instructed
from evalharness.core.benchmark import Benchmark
from evalharness.core.config import JudgeConfig
from evalharness.core.sample import Sample
from evalharness.core.task import BASE
from evalharness.generation.codegen import generate_only
from evalharness.generation.prompts import END_TOKENS, Prompter
from evalharness.generation.request import ApiStyle, PromptSettings
from evalharness.generation.run import GenerationRun, codegen_settings
from evalharness.generation.samples import read_samples
from evalharness.generation.tokenizer import Tokenizer
from evalharness.generation.turns import Feedback
from evalharness.judge.judge import Judge
from evalharness.languages.language import find_language
from evalharness.languages.toolchain import Tool
from tests.conftest import need_toolchain
from tests.core.scripted_decoder import ScriptedDecoder, asked
from tests.generating import build_tokenizer
from tests.judging import read_results, run, write_samples
from tests.tasks import make_task

JS, CPP = "multiple-humaneval-js", "multiple-humaneval-cpp"
HIDDEN = "98765"
TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}[assistant]"
SHAPES = {
    "js": ("function NAME(n){\n", "require('assert').equal(NAME(1), 98765);", "\nfunction "),
    "cpp": ("long NAME(long n) {\n", "}\nint main() { assert(NAME(1) == 98765); }", "\n}"),
}
BODY = f"    return {HIDDEN};"
ONE, TWO = "HumanEval_0_one", "HumanEval_1_two"
FIX = make_task(
    "T/0", "def f():\n", "f", "", {}, answer_format=Instructed("", "Fix f.", "def f(): 0\nFix.\n\n")
)


def rows_in(lang):
    prompt, tests, stop = SHAPES[lang]
    return [
        {
            "name": name,
            "language": lang,
            "prompt": "// Gives a number.\n" + prompt.replace("NAME", name[-3:]),
            "tests": tests.replace("NAME", name[-3:]),
            "stop_tokens": [stop],
        }
        for name in (ONE, TWO)
    ]


def write_zipped(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))
    return path


@pytest.fixture(autouse=True)
def small_multiple(tmp_path, monkeypatch):
    for lang in SHAPES:
        write_zipped(tmp_path / f"multipl-e/humaneval-{lang}.jsonl.gz", rows_in(lang))
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path))


@pytest.fixture
def tools():
    if sys.platform != "linux":
        pytest.skip("commands are confined only on Linux")
    need_toolchain("javascript")
    need_toolchain("cpp")


def whole(row):
    return f"{row['prompt']}{BODY}\n}}\n"


def programs_in(path, dataset=CPP):
    return [(s.task_id, s.solution) for s in read_samples(path, load_benchmark(dataset))]


def job_for(benchmark, root, **options):
    given = {"model": "m", "backend": "scripted", "root": root, **options}
    return GenerationRun(benchmark, codegen_settings(given))


@pytest.mark.long
def test_chat_has_none_of_pythons_framing():
    benchmark = load_benchmark(CPP)
    task, style = benchmark.tasks[ONE], ApiStyle("\n", common_stops=True)
    api = Prompter(benchmark, PromptSettings(), None, style)
    chat = Prompter(benchmark, PromptSettings(), Tokenizer(build_tokenizer(TEMPLATE)))
    [message] = api.prompt(task).messages
    assert message["content"].endswith(f"```cpp\n{task.prompt}```")
    assert "python" not in message["content"].lower()
    assert chat.prompt(task).text == f"[user]{message['content']}[assistant]"
    assert chat.prompt(FIX).text == "[user]Fix f.[assistant]"
    assert {p.prompt(t).stops for p in (api, chat) for t in (task, FIX)} == {()}


@pytest.mark.long
def test_a_direct_answer_joins_the_code_that_it_continued(scripted, tmp_path, monkeypatch):
    body = '\n  if (n) { return "}"; }\n}'
    texts = {ONE: f"{BODY}\n}}\nint main() {{", "T/0": f"\n{BODY}"}
    texts["JS/0"] = body + "\nfunction f(n) { return 0; }\nfunction g("

    def generate(self, requests):
        asked.extend(requests)
        for request in requests:
            text = texts[request.task_id]
            yield Answer(request.task_id, request.index, text, finish_reason="length")

    monkeypatch.setattr(ScriptedDecoder, "generate", generate)
    monkeypatch.setattr(ScriptedDecoder, "takes", "text")
    monkeypatch.setattr(ScriptedDecoder, "load_tokenizer", lambda _: Tokenizer(build_tokenizer()))
    job = job_for(load_benchmark(CPP), tmp_path, limit=1, also_folder=True, max_new_tokens=99)
    assert generate_only(job)[0].solution == f"long one(long n) {{\n{BODY}\n}}\n"
    assert (asked[0].text, asked[0].stops) == (rows_in("cpp")[0]["prompt"], ("\n}", *END_TOKENS))
    assert (job.path.with_suffix(".raw") / ONE / "0.cpp").read_text() == whole(rows_in("cpp")[0])

    [fixed] = generate_only(job_for(Benchmark("t", "", {"T/0": FIX}), tmp_path, max_new_tokens=99))
    assert (asked[1].text, asked[1].stops) == ("def f(): 0\nFix.\n\ndef f():", END_TOKENS)
    assert fixed.solution.strip() == f"def f():\n{BODY}"

    task = replace(FIX, task_id="JS/0", prompt="function f(n) {\n", language="javascript")
    [first] = generate_only(job_for(Benchmark("js", "", {"JS/0": task}), tmp_path))
    assert (first.solution, first.is_cut_off) == (f"function f(n) {{{body}\n", False)


@pytest.mark.parametrize("change", [{"instruction": "Mend f."}, {"context": "Mend."}])
def test_answers_to_another_wording_are_not_reused(scripted, tmp_path, change):
    generate_only(job_for(Benchmark("t", "", {"T/0": FIX}), tmp_path))
    other = job_for(
        Benchmark(
            "t", "", {"T/0": replace(FIX, answer_format=replace(FIX.answer_format, **change))}
        ),
        tmp_path,
    )
    generate_only(other)
    assert "+run2" in other.path.name


@pytest.mark.long
def test_every_form_of_samples_gives_the_same_programs(tmp_path):
    rows, runs_on = rows_in("cpp"), f"{BODY}\n}}\nint main() {{}}"
    expected = [(row["name"], whole(row)) for row in rows]
    completions = [{"task_id": row["name"], "completion": runs_on} for row in rows]
    assert programs_in(write_samples(tmp_path / "s.jsonl", completions)) == expected
    for row in rows:
        results = [{"program": f"{row['prompt']}{BODY}\n{row['tests']}"}]
        for folder in ("both", "results"):
            path = tmp_path / folder / f"{row['name']}.results.json.gz"
            write_zipped(path, [{**row, "results": results}])
        write_zipped(tmp_path / f"both/{row['name']}.json.gz", [{**row, "completions": [BODY]}])
        (tmp_path / "programs" / row["name"]).mkdir(parents=True)
        (tmp_path / "programs" / row["name"] / "0.CPP").write_text(whole(row))
    for folder in ("both", "results", "programs"):
        assert programs_in(tmp_path / folder) == expected
        with pytest.raises(InputError, match=r"holds programs in 'cpp', but .* is in JavaScript"):
            programs_in(tmp_path / folder, JS)
    assert programs_in(tmp_path / f"both/{TWO}.json.gz") == expected[1:]
    lists = [[row["prompt"] + BODY, whole(row)] for row in reversed(rows)]
    listed = programs_in(write_samples(tmp_path / "lists.json", [lists]))
    assert listed == [expected[1], expected[1], expected[0], expected[0]]

    assert run("sanitize", "--samples", tmp_path / "both", "--inplace").exit_code == 2
    assert run("sanitize", "--samples", tmp_path / "both").stdout.endswith("-sanitized.jsonl\n")


@pytest.mark.parametrize(
    "completion",
    [
        f"{BODY}\n}}",
        f"{BODY.strip()} }}",
        f"{BODY}\n}}\n```\nUse it so:\n```js\none(1)\n```",
        f"function one(n){{\n{BODY}\n}}\nconsole.log(one(1))",
        f"  Sure:\n```js\nfunction one(n){{\n{BODY}\n}}\n```",
    ],
)
def test_a_completion_is_a_body_or_a_whole_answer(completion):
    task = load_benchmark(JS).tasks[ONE]
    sample = extract_sample(task, Sample(ONE, task.prompt + completion, completion=completion))
    assert " ".join(sample.solution.split()) == f"function one(n){{ return {HIDDEN}; }}"


def test_syntax_is_checked_in_the_tasks_own_language(tmp_path):
    right = whole(rows_in("js")[0])
    answers = [right, f"```js\n{right}```", "\nfunction one(n){ return (; }"]
    samples = write_samples(
        tmp_path / "s.jsonl", [{"task_id": ONE, "solution": a} for a in answers]
    )
    said = run("syncheck", samples, JS).stdout
    assert "sample 1: line 1: a Markdown fence" in said
    assert "sample 2: line 2: invalid syntax" in said
    assert "1 of 3 samples look well-formed. No compiler was run.\n1 of the others look" in said
    assert syntax_problem("/// ```\n/// f();\n/// ```\nfn f() {}", "rust") is None


@pytest.mark.long
@pytest.mark.parametrize("lang", ["js", "cpp"])
def test_results_name_the_toolchain_and_the_raw_answers(tools, tmp_path, lang):
    right, dataset = whole(rows_in(lang)[0]), f"multiple-humaneval-{lang}"
    rows = [{"task_id": ONE, "solution": s} for s in (right, f"```{lang}\n{right}```")]
    samples = write_samples(tmp_path / "s.jsonl", rows)
    said, results = run("evaluate", dataset, samples, "--no-extract").stdout, read_results(samples)
    assert "pass@1:\t0.500" in said
    assert "Can be cheated" not in said
    assert (results["raw_answers"], results["coverage"]["cheatable_tasks"]) == (1, [ONE])
    [versions] = results["toolchains"].values()
    assert [*versions] == [{"js": "node", "cpp": "g++"}[lang]]


@pytest.mark.long
def test_a_missing_toolchain_is_refused_before_any_answer(scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(find_language("js"), "tools", [Tool("absent-node", "get it")])
    options = "--model", "m", "--backend", "scripted", "--root", tmp_path
    result = run("evaluate", "--dataset", JS, *options)
    assert (result.exit_code, asked) == (1, [])
    assert "absent-node was not found" in result.stderr


@pytest.mark.long
def test_feedback_tells_of_compile_errors_and_only_of_shown_tests(tools, pool):
    def replies(task, program):
        return [
            m["content"] for m in Feedback(Judge(pool, JudgeConfig())).on_program(task, program)()
        ]

    task, wrong = load_benchmark(CPP).tasks[ONE], "long one(long n) { return 0; }"
    [said] = replies(task, "long one(long n) { return m; }")
    assert "compile error" in said
    assert HIDDEN not in said
    assert replies(task, wrong) == []
    [said] = replies(
        replace(task, question=f"Pass {task.suites[BASE].inputs[0]}", answer_format=Function()),
        wrong,
    )
    assert "wrong answer" in said
