import gzip
import hashlib
import json
import pickle

import pytest

from evalharness.answers.formats import INSTRUCTION
from evalharness.benchmarks.download import PublishedFile
from evalharness.benchmarks.loading import load_benchmark
from evalharness.benchmarks.subset import Subset
from evalharness.core.config import Limits
from evalharness.generation.prompts import COMMON_STOPS, LEAD_IN, Prompter
from evalharness.generation.request import ApiStyle, Mode, PromptSettings
from evalharness.generation.run import GenerationRun, codegen_settings
from evalharness.generation.samples import read_samples
from evalharness.generation.tokenizer import Tokenizer
from evalharness.results.departures import departures
from evalharness.support.errors import HarnessError, InputError
from evalharness_datasets import livecodebench
from tests.datasets.test_more_benchmarks import contest_row
from tests.generating import build_tokenizer
from tests.judging import judge_task, read_results, run, write_samples

TEMPLATE = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
STARTER = "class Solution:\n    def echo(self, v):"
ECHO = {"metadata": '{"func_name": "echo"}', "starter_code": STARTER}


@pytest.fixture
def release(tmp_path, monkeypatch):
    rows = [
        contest_row("a", "2024-05-01", [("1", "1"), ("x" * 20_000, "x" * 20_000)]),
        contest_row("b", "2024-09-01", [("[[1]]", "[[1]]")], difficulty="hard", **ECHO),
        contest_row("c", "2025-01-01", []),
    ]
    (tmp_path / "livecodebench").mkdir()
    monkeypatch.setenv("EVALHARNESS_DATA", str(tmp_path))
    return write_samples(tmp_path / "livecodebench/test.jsonl", rows)


def job(dataset, root, **options):
    options = {"model": "m", "backend": "openai", "root": root, **options}
    return GenerationRun(load_benchmark(dataset), codegen_settings(options))


def card(folder, text):
    (folder / "card.toml").write_text(text)
    return folder / "card.toml"


def test_livecodebenchs_prompts_are_those_in_the_note(shared, release, tmp_path):
    note = (shared / "notes/contests.md").read_text().splitlines()
    system, user, starter, script = (
        next(line for line in note if line.startswith(start)).removeprefix(start).strip()
        for start in ("system:", "user:", "with starter: FORMAT =", "without:      FORMAT =")
    )
    benchmark = load_benchmark("livecodebench")
    prompter = Prompter(benchmark, PromptSettings(), None, ApiStyle("\n", common_stops=True))
    for task_id, request, code in [("a", script, "# YOUR CODE HERE"), ("b", starter, STARTER)]:
        text = user.replace("\\n", "\n").format(question_content="Add.", FORMAT=request, CODE=code)
        prompt = prompter.prompt(benchmark.tasks[task_id])
        assert [message["content"] for message in prompt.messages] == [system, text]
        assert not prompt.stops


@pytest.mark.long
def test_bigcodebench_instruct_begins_the_answer(shared):
    benchmark = load_benchmark("bigcodebench-hard-instruct")
    with gzip.open(shared / "benchmarks/BigCodeBench-Hard.json.gz") as file:
        row = json.load(file)["BigCodeBench/13"]
    prompter = Prompter(benchmark, PromptSettings(), Tokenizer(build_tokenizer(TEMPLATE)))
    prompt = prompter.prompt(benchmark.tasks["BigCodeBench/13"])
    question = f"{INSTRUCTION}\n{row['instruct_prompt'].strip()}\n"
    assert prompt.text == f"[user]{question}[assistant]{LEAD_IN}\n```python\n"
    assert set(prompt.stops) == {"\n```\n", *COMMON_STOPS}
    assert (len(benchmark.tasks), benchmark.protocol.max_new_tokens) == (148, 1280)


@pytest.mark.parametrize(
    ("side", "checksum"),
    [
        ("input", "953438ca5b2b7565"),
        ("output", "90e335aea5408079"),
        ("input-cot", "82e17f0e12b6a754"),
        ("output-cot", "940bc7e904960cf6"),
    ],
)
def test_cruxeval_is_sent_raw_unless_chat_is_asked_for(shared, side, checksum):
    """The checksums are of what its own prompts.py gives for the first task."""
    benchmark = load_benchmark(f"cruxeval-{side}")
    task, tokenizer = benchmark.tasks["sample_0"], Tokenizer(build_tokenizer(TEMPLATE))
    raw = Prompter(benchmark, PromptSettings(), tokenizer).prompt(task)
    assert hashlib.sha256(raw.text.encode()).hexdigest()[:16] == checksum
    assert raw.stops[0] == "[/ANSWER]"
    chat = Prompter(benchmark, PromptSettings(mode=Mode.CHAT), tokenizer).prompt(task)
    assert chat.text.startswith("[system]You are an expert at Python")


def test_flags_win_over_a_card_and_it_over_the_benchmark(release, tmp_path):
    own = card(
        tmp_path,
        'extends = "livecodebench"\nprompting = {system_prompt = "Hi", max_new_tokens = 9}',
    )
    flags = {"system_prompt": "", "max_new_tokens": 5}
    jobs = [job("livecodebench", tmp_path), job(own, tmp_path), job(own, tmp_path, **flags)]
    assert [each.plan.max_new_tokens for each in jobs] == [2000, 9, 5]
    assert [each.prompter.system_prompt for each in jobs[1:]] == ["Hi", None]
    official, changed, _ = (
        [*departures(j.benchmark, j.record().settings, "10", Limits(6))] for j in jobs
    )
    assert official == ["temperature 0 (official: 0.2)"]
    assert changed == [*official, "new tokens 9 (official: 2000)", "other prompts or stops"]


@pytest.mark.long
def test_a_run_with_the_old_wording_is_not_continued(shared, tmp_path):
    now = job("bigcodebench-hard-instruct", tmp_path).record()
    old = {name: value for name, value in now.settings.items() if name != "benchmark_wording"}
    assert [*now.differences({"settings": old})] == ["benchmark_wording"]


def test_releases_are_prefixes(shared):
    releases = [load_benchmark(f"livecodebench-v{number}") for number in range(1, 7)]
    assert [len(each.tasks) for each in releases] == [400, 511, 612, 713, 880, 1055]
    assert [*releases[0].tasks] == [*releases[5].tasks][:400]
    assert not any(each.absent_tasks for each in releases)


def test_a_release_reads_only_its_files(release):
    release.with_name("test2.jsonl").write_text("broken")
    assert len(load_benchmark("livecodebench-v1").tasks) == 3
    with pytest.raises(InputError, match=r"test2\.jsonl, line 1"):
        load_benchmark("livecodebench-v2")


@pytest.mark.long
def test_the_official_runners_file_is_scored_by_column(release, tmp_path):
    programs = {"a": "print(1)", "b": f"{STARTER} return v", "c": ""}
    samples = tmp_path / "eval_all.json"
    samples.write_text(
        json.dumps([{"question_id": q, "code_list": [p]} for q, p in programs.items()])
    )
    command = ["evaluate", "--dataset", "livecodebench-v1", "--samples", samples, "--parallel", 1]
    printed = run(*command, "--by", "Difficulty").stdout
    assert "PARTIAL SCORE: 2 of 400 tasks" in printed
    assert "; hard (1 tasks): base 1.000" in printed
    assert "samples per task 1 (official: 10)" in printed
    results = read_results(samples)
    assert results["pass_at_k"]["base"]["pass@1"] == 0.5
    assert results["pass_at_k_over_all_tasks"]["base"]["pass@1"] == pytest.approx(1 / 3)
    assert results["eval"]["a"][0]["base_fail_tests"] == ["x" * 10_000 + "..."]
    assert "no column 'level'" in run(*command, "--by", "level").stderr


def test_the_only_sets_and_a_window_are_upstreams(shared):
    whole = load_benchmark("livecodebench")
    for name, part in [("v5-only", slice(713, 880)), ("v6-only", slice(880, None))]:
        added = load_benchmark(f"livecodebench-{name}")
        assert ([*added.tasks], added.absent_tasks) == ([*whole.tasks][part], 0)
    assert len(Subset(start_date="2024-08-01", end_date="2025-02-01").of(whole)) == 329
    assert len(Subset(start_date="2024-08-01", end_date="2025-02-01T23:59").of(whole)) == 335


@pytest.mark.parametrize("is_at_hand", [True, False])
def test_a_base_model_gets_one_solved_problem(release, monkeypatch, is_at_hand):
    example = {"question": "Q", "sample_code": "S", "answer": "A"}

    def read(file):
        if not is_at_hand:
            raise HarnessError("Offline.")
        return json.dumps([example if file.name == "func.json" else {**example, "sample_code": ""}])

    monkeypatch.setattr(PublishedFile, "read", read)
    monkeypatch.setattr(livecodebench, "_examples", livecodebench._examples.__wrapped__)
    prompt = load_benchmark("livecodebench").protocol.base_prompt()
    assert prompt.is_official == is_at_hand
    assert prompt.texts["b"].endswith(f"### Starter Code\n{STARTER}\n\n### Answer\n\n")
    assert "Starter Code" not in prompt.texts["a"]
    start = "### Question\nQ\n\n### Starter Code\nS\n\n### Answer\n\nA\n\n### Question\n"
    assert prompt.texts["b"].startswith(start) == is_at_hand


def test_multipl_e_and_humanevalpack_list_their_departures(shared, tmp_path):
    for name, departure in [("multiple-humaneval-js", "a chat"), ("humanevalpack-js", "a reply")]:
        asked = job(name, tmp_path)
        found = [*departures(asked.benchmark, asked.record().settings, "1", Limits())]
        assert "temperature 0 (official: 0.2)" in found
        assert found[-1].startswith(departure)


def test_a_tasks_number_is_that_of_its_original(shared):
    javascript = load_benchmark("multiple-humaneval-js")
    assert sorted(int(t.split("_")[1]) for t in Subset(id_range=(0, 10)).of(javascript)) == [
        *range(10)
    ]
    assert Subset(tasks=["46", "HumanEval/162"]).of(javascript) == Subset(
        tasks=["HumanEval_46_fib4", "HumanEval_162_string_to_md5"]
    ).of(javascript)
    holes = Subset(id_range=(3, 4)).of(load_benchmark("humaneval-infilling-single"))
    assert {task_id.split("/")[2] for task_id in holes} == {"3"}


def test_a_date_window_includes_both_ends(release):
    benchmark = load_benchmark("livecodebench")
    assert Subset(start_date="2024-09-01", end_date="2025-01-01").of(benchmark) == ["b", "c"]
    for window, problem in [("2024-04-30", "No task"), ("May", "--end-date must be a date")]:
        with pytest.raises(InputError, match=problem):
            Subset(end_date=window).of(benchmark)


@pytest.mark.parametrize("inside", [False, True])
def test_cruxevals_generations_are_samples(shared, tmp_path, inside):
    answers = {"sample_1": ["1", "2"], "sample_0": ["3"]}
    file = tmp_path / "generations.json"
    file.write_text(json.dumps({"raw_generations": answers, "pass_at_1": 0} if inside else answers))
    samples = read_samples(file, load_benchmark("cruxeval-output"))
    assert [s.task_id[-1] + s.solution for s in samples] == ["11", "12", "03"]


def test_packed_tests_stay_in_their_file_until_they_are_sent(release):
    tests = load_benchmark("livecodebench").tasks["a"].suites["base"]
    sent = pickle.dumps(tests)
    release.write_text("")
    assert pickle.loads(sent).inputs == ["1", "x" * 20_000]
    with pytest.raises(InputError, match="has changed"):
        pickle.dumps(tests)


@pytest.mark.long
def test_large_expected_values_come_back_from_disk(pool, release):
    large = json.dumps("".join(map(str, range(50_000))))
    write_samples(release, [contest_row("b", "2024-09-01", [(large, large)], **ECHO)])
    task = load_benchmark("livecodebench").tasks["b"]
    verdicts = [judge_task(pool, task, f"{STARTER} return {v}", Limits()) for v in ("v", "v[1:]")]
    assert [verdict["base"].status for verdict in verdicts] == ["pass", "fail"]


@pytest.mark.long
def test_calls_compare_exactly_unless_a_card_gives_a_tolerance(pool, release, tmp_path):
    rows = [
        contest_row("a", "2024-09-01", [("", "0.5")]),
        contest_row("b", "2024-09-01", [("0.5", "0.5")], **ECHO),
    ]
    write_samples(release, rows)
    tolerant = card(tmp_path, 'extends = "livecodebench"\ntests.tolerance = 0.001')
    for dataset, status in [("livecodebench", "fail"), (tolerant, "pass")]:
        tasks = load_benchmark(dataset).tasks
        for task_id, program in [("a", "print(0.50000001)"), ("b", f"{STARTER} return v + 1e-8")]:
            assert judge_task(pool, tasks[task_id], program, Limits())["base"].status == status


@pytest.mark.parametrize("key", ["task.question", "tests.code", "source.path", "prompting.example"])
def test_a_key_that_extends_cannot_honour_is_refused(tmp_path, key):
    with pytest.raises(InputError, match=f"{key}: it cannot go with extends"):
        load_benchmark(card(tmp_path, f'extends = "starter"\n{key} = "x"'))


def test_a_key_that_no_row_uses_is_named(tmp_path, caplog):
    write_samples(tmp_path / "rows.jsonl", [{"test": "assert f() == 1"}])
    text = 'source.path = "rows.jsonl"\ntask.question = "?"\ntests = {code = "test", tolerance = 1}'
    load_benchmark(card(tmp_path, text))
    assert "tests.tolerance has no effect" in caplog.text
