"""One model on several benchmarks, in one command."""

import json

import pytest

from evalharness.languages.language import find_language
from evalharness.languages.toolchain import MissingToolchain
from tests.conftest import need_toolchain
from tests.core.scripted_decoder import asked
from tests.core.test_turns import CARD, PROMPT
from tests.generating import CHAT_MODEL, codegen, need_transformers
from tests.judging import run, write_samples

SCRIPTED = ["--model", "m", "--backend", "scripted", "--limit", 1]


def test_each_benchmark_has_its_file_and_its_token_limit(scripted, tmp_path):
    card = tmp_path / "a,b.toml"
    card.write_text(f'name = "other"\n{CARD}[prompting]\nmax_new_tokens = 99\n')
    write_samples(tmp_path / "rows.jsonl", [{"prompt": PROMPT, "inputs": [[3]]}])
    result = codegen(tmp_path, "--dataset", "starter,", "--dataset", card, *SCRIPTED)
    files = [tmp_path / name / "m_scripted_temp_0.0.jsonl" for name in ("starter", "other")]
    assert result.stdout.splitlines() == list(map(str, files)), result.stderr
    records = [json.loads(file.with_suffix(".run.json").read_text()) for file in files]
    assert [record["settings"]["max_new_tokens"] for record in records] == [768, 99]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["starter,nope"], "Unknown dataset"),
        (["starter,STARTER"], "both named"),
        ([","], "names no dataset"),
    ],
)
def test_a_bad_list_costs_no_answer(scripted, tmp_path, words, said):
    result = run("evaluate", *SCRIPTED, "--root", tmp_path, "--dataset", *words)
    assert (result.exit_code, asked) == (2, [])
    assert said in result.stderr


def test_a_later_toolchain_is_checked_first(scripted, shared, tmp_path, monkeypatch):
    def missing(self):
        raise MissingToolchain("no node here")

    monkeypatch.setattr(type(find_language("js")), "versions", property(missing))
    datasets = "starter,multiple-humaneval-js"
    result = run("evaluate", *SCRIPTED, "--root", tmp_path, "--dataset", datasets)
    assert "no node here" in result.stderr
    assert not asked


@pytest.mark.long
def test_json_is_all_of_standard_output(scripted, tmp_path):
    result = run("evaluate", *SCRIPTED, "--root", tmp_path, "--dataset", "starter", "--json")
    scores = json.loads(result.stdout)["starter"]
    assert (scores["pass_at_k"]["plus"], scores["partial"]) == ({"pass@1": 0}, True)
    assert "PARTIAL SCORE" in result.stderr


@pytest.mark.slow
def test_a_real_model_loads_once_for_four_benchmarks(shared, tmp_path, monkeypatch):
    need_transformers()
    need_toolchain("js")
    from transformers import AutoModelForCausalLM

    loads, load = [], AutoModelForCausalLM.from_pretrained
    monkeypatch.setattr(
        AutoModelForCausalLM, "from_pretrained", lambda *a, **k: loads.append(a) or load(*a, **k)
    )
    names = ["starter", "humaneval-original", "cruxeval-output", "multiple-humaneval-js"]
    model = ["--model", CHAT_MODEL, "--backend", "hf", "--limit", 2, "--max-new-tokens", 4]
    model += ["--dtype", "float32"]
    result = run("evaluate", *model, "--root", tmp_path, "--dataset", ",".join(names))
    assert (result.exit_code, len(loads)) == (0, 1), result.stderr
    head, _, row, end, *notes = result.stdout.splitlines()
    assert [cell.strip() for cell in head.split("|")[2:-1]] == [names[0], "starter+", *names[1:]]
    assert (row.split()[1], row.count(" to "), end) == (CHAT_MODEL, 5, "")
    assert "partial score, over 2 tasks" in " ".join(notes)


def test_a_family_runs_the_languages_that_are_here_and_averages_them(
    shared, scripted, tmp_path, monkeypatch
):
    for language in ("js", "lua"):
        need_toolchain(language)
    monkeypatch.setattr("evalharness_datasets.multiple.LANGUAGES", ("js", "lua", "pl"))
    body = "```\nfunction strlen(string) { return string.length; }\n```"
    model = "--model", "m", "--backend", "talking", "--engine-arg", f"turns={json.dumps([body])}"
    done = run(
        "evaluate", "--dataset", "multiple-humaneval", "--tasks", 23, "--root", tmp_path, *model
    )
    assert done.stdout.endswith("the partial average over js, lua (without pl): 0.500\n")
    assert "multiple-humaneval-pl is left out" in done.stderr
