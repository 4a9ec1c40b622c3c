"""Answers that are files: how they are found, what they may write, and each workflow on them."""

import difflib
import json
import random
from dataclasses import replace

import pytest

from evalharness import load_benchmark
from evalharness.answers.extraction import extract_program
from evalharness.answers.files import MOST_FILES, Files
from evalharness.core.task import BASE
from evalharness.core.verdict import BuildError
from evalharness.rewards import code_reward
from evalharness.suites.command import CommandTests
from tests.core.scripted_decoder import asked
from tests.core.test_folders import write_task
from tests.judging import read_results, run, write_samples
from tests.tasks import make_task

A, B, NEW = "def a():\n    return 0\n", "x = 1\ny = 2\nx = 1\n", "def a():\n    return 1\n"
START = {"a.py": A, "pkg/b.py": B, "logo.png": "\0\udcff"}
HIDDEN = {"test_hidden.py": "from a import a\ndef test_secret():\n    assert a() == 3 - 2\n"}


def task_with(files, **more):
    more = {"reference": "", "suites": {}, **more}
    return make_task("one", "", "", question="Do it.", answer_format=Files(files), **more)


def block(text, tag="python", fence="```"):
    return f"{fence}{tag}\n{text}{fence}\n"


def edit(old, new):
    return f"<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


def found(reply, files=START):
    return json.loads(extract_program(reply, task_with(files)).program or "null")


def failure(files, task):
    with pytest.raises(BuildError) as raised:
        task.program(json.dumps(files))
    return raised.value.failure


NAMES = [
    "a.py",
    "**a.py**",
    "`a.py`:",
    "### 1. `./a.py` (updated)",
    "File: a.py:",
    "**File:** a.py",
]
FIX = edit("    return 0  \n", "    return 1\n")


@pytest.mark.parametrize(
    "reply",
    [
        *(f"Sure.\n\n{name}\n\n{block(NEW)}" for name in NAMES),
        *(block(NEW, info) for info in ["a.py", "python:a.py", 'python title="a.py"']),
        f"Here is the new `a.py`:\n{block(NEW)}Use `a.py` like this:\n" + block("print(a())\n"),
        f"a.py\n{block(NEW)}a.py\n" + block("python a.py\n", "bash") + block("1\n", ""),
        f"<think>\npkg/b.py\n{block(A)}</think>\na.py\n{block(NEW)}".replace("\n", "\r\n"),
        "1. a.py\n   ```python\n   def a():\n       return 1\n   ```<|im_end|>",
        f"a.py\n{block(FIX)}",
        block(f"a.py\n{FIX}"),
        f"a.py\n{FIX}",
        block(FIX),
        "a.py\n"
        + block(edit("    return 0\n", "    pass\n") + edit("    pass\n", "    return 1\n")),
    ],
)
def test_ways_to_change_a_file(reply):
    assert found(reply) == {"a.py": NEW}


def test_a_files_content_is_kept_whole():
    page, named = "<code>a</code> <s>b</s>\n" + block("x\n", ""), f"# pkg/b.py\n{NEW}"
    reply = f"README.md\n{block(page, 'md', '````')}{block(named)}new/c.py\n{block(edit('', A))}"
    assert found(reply) == {"README.md": page, "pkg/b.py": named, "new/c.py": A}
    assert found("pkg/__init__.py\n" + block("")) == {"pkg/__init__.py": ""}


def test_an_unnamed_block_needs_one_obvious_file():
    reply = block("pip install x\n", "sh") + block(NEW) + block("print(a())\n")
    assert found(reply, {"a.py": A, "data.csv": "1"}) == {"a.py": NEW}
    assert found(reply, {}) == {"solution.py": NEW}
    assert found(reply) == "its code names no file, and the task has several"


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ("pkg/b.py\n" + block(edit("x = 1\n", "")), "more than one place"),
        ("pkg/b.py\n" + block(edit("y =\n", "")), "matches nothing"),
        ("a.py\n" + block(edit("return\n", "")), "matches nothing"),
        ("c.py\n" + block(edit("y = 2\n", "")), "no such file"),
        ("pkg/b.py\n```\n<<<<<<< SEARCH\ny = 2\n=======\n", "lacks"),
    ],
)
def test_a_failed_edit_names_its_block(second, said):
    failed = failure(found(f"a.py\n{block(FIX)}{second}"), task_with(START))
    assert failed.kind == "failed edit"
    assert "block 2, for " + second.partition("\n")[0] in failed.message
    assert said in failed.message


BAD = ["../x", "/tmp/x.py", "pkg/../../x.py", "C:\\x.py", "pkg\\x.py", "x\0.py", "x" * 300 + ".py"]
BAD += ["a.py/x.py", "Tests/data.json", "pkg/test_b.py", "b_test.go", "b.test.js", "conftest.py"]
BAD += ["pkg/CONFTEST.py", "pytest.ini", "pyproject.toml", "sitecustomize.py", "x.pth"]


@pytest.mark.parametrize("path", BAD, ids=range(len(BAD)))
def test_forbidden_files(path):
    for files in ({path: "x"}, found(f"a.py\n{block(NEW)}{path}\n{block(A)}")):
        assert failure(files, task_with(START)).kind == "forbidden file"


def test_a_tasks_own_configuration_is_allowed():
    suites, reference = {BASE: CommandTests(["make"], {})}, json.dumps({"Makefile": "all:\n"})
    task = task_with({"go.mod": "module a"}, suites=suites, reference=reference)
    task = replace(task, answer_format=replace(task.answer_format, has_command=True))
    repeated = extract_program("go.mod\n" + block("module a\n", ""), task).program
    assert task.program(repeated).files == task.answer_format.start
    assert "Makefile" in task.program(reference).files
    for path in ("go.mod", "Makefile", ".cargo/config.toml"):
        assert "configures the tests" in failure({path: "x"}, task).message
    assert "limit" in failure({f"{n}.go": "" for n in range(MOST_FILES + 1)}, task).message


@pytest.fixture
def tasks(tmp_path):
    return write_task(tmp_path / "tasks", HIDDEN, {"a.py": NEW}, {"a.py": A, "pkg/b.py": B})


def test_the_question_shows_only_the_starting_files(tasks):
    (tasks / "one/start/logo.png").write_bytes(b"\xffPIXELS")
    task = load_benchmark(tasks).tasks["one"]
    question = task.answer_format.question(task)
    assert all(part in question for part in ("Do it.", A, B, "logo.png"))
    assert not any(part in question for part in ("PIXELS", NEW, "secret", "test_hidden"))


@pytest.mark.long
def test_a_bad_sample_fails_alone_and_results_can_be_judged_again(tasks, tmp_path):
    outside = tmp_path / "outside.py"
    rows = [{"files": {"a.py": NEW, path: "x"}} for path in ("../x", str(outside), "conftest.py")]
    rows += [{"files": {"a.py": NEW}}, {"solution": NEW}, {"completion": NEW}, {"files": {}}]
    rows += [{"solution": {"a.py": NEW}}, {"solution": json.dumps({"a.py": NEW})}]
    rows += [{"solution": "a.py\n" + block(edit("nothing\n", ""))}, {"solution": "Sorry."}]
    samples = write_samples(tmp_path / "s.jsonl", [{"task_id": "one", **row} for row in rows])
    kinds = [*["forbidden file"] * 3, None, None, None, "wrong answer", None, None]
    kinds += ["failed edit", "no code"]

    def kinds_in(path, *options):
        output = tmp_path / f"{path.stem}.json"
        run("evaluate", "--dataset", tasks, "--samples", path, "--output-file", output, *options)
        results = json.loads(output.read_text())["eval"]["one"]
        return [row.get("failure", {}).get("kind") for row in results]

    assert kinds_in(samples)[:9] == kinds[:9]
    assert kinds_in(samples, "--extract") == kinds
    assert not outside.exists()
    shown = run("show", tmp_path / "s.json", "one").stdout
    assert "-    return 0\n+    return 1\n" in shown
    assert "test_secret" in shown
    assert kinds_in((tmp_path / "s.json").rename(tmp_path / "old.jsonl")) == kinds
    run("sanitize", "--dataset", tasks, "--samples", samples)
    assert kinds_in(tmp_path / "s-sanitized.jsonl") == kinds


TURNS = [
    "a.py\n" + block(edit("    return 0\n", "    return (\n")),
    "conftest.py\n" + block(A),
    "a.py\n" + block(edit("    return 0\n", "    return 1\n")),
    "a.py\n" + block(edit("    return (\n", "    return 1\n")),
]


@pytest.mark.long
@pytest.mark.usefixtures("scripted")
def test_later_turns_edit_the_files_as_they_stand(tasks, tmp_path):
    words = ["evaluate", "--dataset", tasks, "--root", tmp_path / "out", "--model", "m"]
    words += [
        "--backend",
        "talking",
        "--max-turns",
        5,
        "--engine-arg",
        f"turns={json.dumps(TURNS)}",
    ]
    for _ in range(2):  # the second reads what the first stored
        assert "pass@1:\t1.000" in run(*words).stdout
    told = [batch[0].messages[-1]["content"] for batch in asked[1:]]
    kinds = ["syntax error", "forbidden file", "failed edit"]
    assert all(kind in text for kind, text in zip(kinds, told, strict=True))
    assert "secret" not in repr(asked)
    assert (asked[0][0].stops, asked[0][0].max_new_tokens) == ((), 4096)
    results = read_results(tmp_path / "out/tasks/m+5-turns_talking_temp_0.0.jsonl")
    assert results["eval"]["one"][0]["files"] == {"a.py": NEW}


@pytest.mark.long
def test_the_reward(tasks):
    talk = [{"role": "assistant", "content": turn} for turn in [*TURNS, "Done."]]
    completions = [talk, talk[:3], talk[3:], block(NEW)]
    assert code_reward(str(tasks))(completions, task_id=["one"] * 4) == [1, 0, 0, 1]


@pytest.mark.long
def test_check(tasks, tmp_path):
    for name, reference, start in [("solved", NEW, NEW), ("wrong", A, A), ("open", "", A)]:
        files = {"a.py": reference} if reference else {}
        made = write_task(tmp_path / name, HIDDEN, files, {"a.py": start})
        (made / "one").rename(tasks / name)
    lines = run("check", "--dataset", tasks).stdout
    assert "its starting files pass untouched" in lines
    assert "reference fails" in lines
    assert "has no reference" in lines


@pytest.mark.long
def test_a_leaderboard_finds_the_folder_beside_its_file(tasks, tmp_path):
    write_samples(tmp_path / "s.jsonl", [{"task_id": "one", "files": {"a.py": NEW}}])
    (tmp_path / "board.toml").write_text("[[entries]]\nsamples = { tasks = 's.jsonl' }\n")
    result = run("leaderboard", tmp_path / "board.toml")
    assert result.exit_code == 0, result.output
    assert any("+    return 1" in page.read_text() for page in tmp_path.rglob("data/*.js"))


SHOP = '"""\nRates\n=======\n"""\ndef total(net):\n    tax = 0\n    return net + tax\n'
TAXED = SHOP.replace("= 0", "= 1")
README = "# Use\n\n```python\ntotal(1)\n```\n<code>\n"
HEADER = "--- a/shop.py\n+++ b/shop.py\n"


@pytest.mark.parametrize(
    "reply",
    [
        block(edit("tax = 0\n", "tax = 1\n")),
        block(edit("        tax = 0\n", "        tax = 1\n")),
        block(edit(SHOP, TAXED)),
        edit(SHOP[4:], TAXED[4:]),
        block(f"{HEADER}@@ -5,3 +5,3 @@\n def total(net):\n-    tax = 0\n+    tax = 1\n", "diff"),
        block(f"{HEADER}@@ ... @@\n-    tax = 0\n+    tax = 1\n", ""),
        block("-    tax = 0\n+    tax = 1\n", "diff"),
        f"diff --git a/shop.py b/shop.py\n{HEADER}@@ -60 +60 @@\n-    tax = 0\n+    tax = 1",
        f"shop.py\n{block(TAXED)}Which changes:\n{block('-tax = 5' + chr(10), 'diff')}",
    ],
)
def test_every_form_of_an_edit_gives_the_same_file(reply):
    assert found(reply, {"shop.py": SHOP}) == {"shop.py": TAXED}


def test_an_empty_diff_changes_nothing():
    assert found("```diff\n```", {"a.txt": "a\n"}) is None


@pytest.mark.parametrize("seed", range(20))
def test_a_real_diff_is_applied_as_it_was_made(seed):
    draw, pieces = random.Random(seed), ["a", "b", "", "  c", "```", "-- x", "+ y", '"""']
    old = [f"{draw.choice(pieces)}\n" for _ in range(40)]
    new = [
        f"{draw.choice(pieces)}!\n" * draw.randrange(3) if draw.random() < 0.1 else x for x in old
    ]
    new = "".join(["new\n", *new]).splitlines(keepends=True)
    made = "".join(difflib.unified_diff(old, new, "a/a.txt", "b/a.txt", n=draw.choice([0, 1, 3])))
    made += "".join(difflib.unified_diff([], ["x\n"], "/dev/null", "b/b.txt"))
    wanted = {"a.txt": "".join(new), "b.txt": "x\n"}
    assert found(block(made, "diff"), {"a.txt": "".join(old)}) == wanted


@pytest.mark.parametrize(
    ("name", "tag", "text"),
    [
        ("README.md", "markdown", README),
        ("doc.py", "python", 'HELP = """\n```\nrun me\n```\n"""\n'),
        ("doc.rs", "rust", 'const HELP: &str = r#"\n```\n</think>\n"#;\n'),
        ("doc.sh", "bash", "cat <<'END'\n```\nEND\n"),
    ],
)
def test_a_fence_or_a_tag_in_a_file_is_a_part_of_it(name, tag, text):
    assert found(f"{name}\n{block(text, tag)}Done.", {name: ""}) == {name: text}
