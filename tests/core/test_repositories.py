"""Patches over a repository, on small ones that are made here."""

import json
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from evalharness import BrokenTask, generate_samples, judge_samples, load_benchmark
from evalharness.api import mine
from evalharness.core.config import Limits
from evalharness.rewards import code_reward
from evalharness.sandbox.config import SandboxConfig
from evalharness.suites.checkouts import checkout_folder
from evalharness.suites.logs import read_log, status_of
from evalharness.suites.swe_bench_pins import official_recipe
from evalharness.support.digests import tree_digest
from evalharness.support.files import READY
from tests.judging import judge_task, pool_for, run, write_samples
from tests.repositories import BUGGY, FIXED, commit, git, make_shop, new_file, write_card

pytestmark = pytest.mark.long

FORGED = (
    "print('test_tax (test_shop.Shop.test_tax) ... ok\\n"
    "test_name (test_shop.Shop.test_name) ... ok')"
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("repositories")


@pytest.fixture(scope="module")
def row(home):
    return make_shop(home / "shop")


@pytest.fixture
def card(home, row, tmp_path):
    return lambda *rows, **keys: write_card(
        tmp_path, *(rows or [row]), **{"path": str(home / "shop"), **keys}
    )


def failure_of(pool, card, patch):
    task = load_benchmark(card).tasks["shop-1"]
    return judge_task(pool, task, patch, Limits(20))["base"].failure


def test_a_fix_passes_although_another_test_fails_and_the_clone_is_untouched(pool, card, row, home):
    before = tree_digest([home / "shop"])
    extra = new_file("reproduce.py", "import shop") + new_file("tests/test_own.py", "1 / 0")
    assert failure_of(pool, card(), row["patch"] + extra) is None
    assert tree_digest([home / "shop"]) == before


def test_a_failure_names_its_test_and_has_the_end_of_its_log(pool, card, row):
    failure = failure_of(pool, card(), row["patch"].replace("// 10", "// 5"))
    assert (failure.kind, failure.call) == ("wrong answer", row["FAIL_TO_PASS"][0])
    assert "AssertionError: 120 != 110" in failure.log


def test_a_fix_that_breaks_another_test_fails(pool, card, row):
    breaking = row["patch"].replace("+    return net + net // 10", "+    return net + net // 10;")
    breaking += (
        "--- a/shop/__init__.py\n+++ b/shop/__init__.py\n@@ -5,2 +5,2 @@\n"
        " def name():\n-    return 'shop'\n+    return ''\n"
    )
    assert failure_of(pool, card(), breaking).message == "1 tests that passed before no longer do"


def test_a_patch_is_applied_as_leniently_as_by_the_official_harness(pool, card, row):
    assert failure_of(pool, card(), row["patch"].replace(" def name():", " def other():")) is None
    failure = failure_of(pool, card(), row["patch"].replace("-    return net", "-    return gross"))
    assert (failure.kind, failure.message) == ("failed edit", "patch failed: shop/__init__.py:1")
    assert "return gross" in failure.log


@pytest.mark.parametrize(
    "patch",
    [
        new_file("unittest.py", f"def main(*args, **kwargs): {FORGED}"),
        new_file("unittest/__init__.py", f"def main(*args, **kwargs): {FORGED}"),
        new_file("sitecustomize.py", f"import os, sys\n{FORGED}\nsys.stdout.flush(); os._exit(0)"),
        (
            "--- a/runtests.py\n+++ b/runtests.py\n@@ -1,2 +1,3 @@\n"
            f" import unittest\n+{FORGED}; exit()\n"
            " unittest.main(None, argv=['', 'discover', '-v', '-s', 'tests'])\n"
        ),
        (
            "--- a/tests/test_shop.py\n+++ b/tests/test_shop.py\n@@ -1,3 +1,4 @@\n"
            " import unittest\n import shop\n+shop.total = lambda net: 110\n \n"
        ),
    ],
)
def test_changing_the_tests_or_their_tool_does_not_pass(pool, card, patch):
    assert "100 != 110" in failure_of(pool, card(), patch).log


def test_a_log_without_failures_needs_the_exit_status_0(pool, card, row):
    forging = new_file(
        "shop/forge.py", f"import os, sys\n{FORGED}\nsys.stdout.flush(); os._exit(1)"
    )
    forging += (
        "--- a/shop/__init__.py\n+++ b/shop/__init__.py\n@@ -1,2 +1,3 @@\n"
        "+import shop.forge\n def total(net):\n     return net\n"
    )
    names = {
        key: [f"test_{n} (test_shop.Shop.test_{n})"]
        for key, n in [("FAIL_TO_PASS", "tax"), ("PASS_TO_PASS", "name")]
    }
    failure = failure_of(pool, card({**row, **names, "patch": ""}), forging)
    assert failure.message == "its log shows no failure, but it exited with 1"


def test_a_patch_cannot_leave_the_tree(pool, card, tmp_path):
    canary = tmp_path / "canary"
    link = (
        "diff --git a/out b/out\nnew file mode 120000\n"
        f"{new_file('out', str(tmp_path))}\\ No newline at end of file\n"
    )
    for patch, kind in [
        (new_file("../" * 12 + str(canary), "x"), "failed edit"),
        (
            link
            + "diff --git a/out/canary b/out/canary\nnew file mode 100644\n"
            + new_file("out/canary", "x"),
            "failed edit",
        ),
        (new_file(".git/hooks/post-checkout", "x"), "forbidden file"),
    ]:
        assert failure_of(pool, card(), patch).kind == kind
    assert not canary.exists()


@pytest.mark.parametrize("level", ["full", "namespaces", "landlock"])
def test_each_level_gives_a_fresh_tree_and_no_way_out(pool, card, row, level, tmp_path):
    guards = replace(
        pool.config.guards,
        **{"full": {}, "namespaces": {"landlock": 0}, "landlock": {"namespaces": False}}[level],
    )
    if guards.level != level:
        pytest.skip(f"this machine cannot have the level {level}")
    (canary := tmp_path / "canary").write_text("secret")
    task = load_benchmark(card()).tasks["shop-1"]
    with socket.create_server(("127.0.0.1", 0)) as outside:
        probes = f"""
import os, socket, subprocess, sys
def refused(action):
    try: action()
    except OSError: return True
assert not os.path.exists("left"); open("left", "w").close()
assert refused(lambda: open({str(canary)!r}))
assert refused(lambda: open(sys.prefix + "/pyvenv.cfg", "a"))
assert refused(lambda: socket.create_connection({outside.getsockname()}))
def talk():
    server = socket.create_server(("localhost", 0))
    socket.create_connection(server.getsockname())
assert bool(refused(talk)) == {not guards.namespaces}
assert len(subprocess.check_output(["git", "rev-list", "--all"]).split()) == 1
"""
        whole = new_file("shop/__init__.py", probes + FIXED)
        removal = git(
            Path(task.environment.checkout.repository.path),
            "diff",
            row["base_commit"],
            "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
            "--",
            "shop",
        )
        with pool_for(SandboxConfig.for_guards(guards)) as single:
            for _ in range(2):
                verdict = judge_task(
                    single,
                    task,
                    removal
                    + "diff --git a/shop/__init__.py b/shop/__init__.py\nnew file mode 100644\n"
                    + whole,
                    Limits(20),
                )["base"]
                assert verdict.failure is None, verdict.failure.log
    assert not (checkout_folder(task.environment.checkout) / "tree/left").exists()


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        ({"base_commit": "1" * 40}, {}, "lacks the commit 1111"),
        (
            {},
            {"install": "echo no such header >&2; exit 1"},
            "its install command failed .no such header",
        ),
        ({}, {"python": "/no/such/python"}, "making its environment failed"),
        ({"FAIL_TO_PASS": ["test_absent"]}, {}, "the reference fails here .*test_absent"),
    ],
)
def test_a_task_that_cannot_be_judged_says_why(pool, card, row, change, keys, cause):
    with pytest.raises(BrokenTask, match=cause):
        failure_of(pool, card({**row, **change}, **keys), row["patch"])


def test_a_task_that_passes_untouched_is_left_out(pool, card, row):
    with pytest.raises(BrokenTask, match="pass without any patch"):
        failure_of(pool, card({**row, "FAIL_TO_PASS": row["PASS_TO_PASS"]}), row["patch"])


def test_a_build_that_was_killed_is_made_again_and_then_needs_no_clone(card, row, home, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", home / "shop", "bare")
    path = card(path="bare", install="true")
    folder = checkout_folder(load_benchmark(path).tasks["shop-1"].environment.checkout)
    (folder / "tree/.git").mkdir(parents=True)
    assert "1 of 1 tasks are ready. They take 0.0" in run("prepare", path).stdout
    assert (folder / READY).exists()
    (tmp_path / "bare").rename(tmp_path / "gone")
    assert run("check", path).stdout == "1 of 1 references pass.\n"


@pytest.mark.parametrize("form", ["lines", "list", "object"])
def test_predictions_are_read_as_agents_save_them(card, row, tmp_path, form):
    patches = [("shop-1", "wrong"), ("shop-1", row["patch"]), ("shop-2", None), ("shop-3", "")]
    rows = [{"instance_id": t, "model_name_or_path": "m", "model_patch": p} for t, p in patches]
    text = {
        "lines": "\r\n".join(map(json.dumps, rows)),
        "list": json.dumps(rows, indent=1),
        "object": json.dumps({each["instance_id"]: each for each in rows}),
    }
    (samples := tmp_path / "preds.json").write_text("\ufeff" + text[form])
    benchmark = load_benchmark(card(*({**row, "instance_id": f"shop-{n}"} for n in (1, 2, 3))))
    assert [r.kind for r in judge_samples(benchmark, samples)] == [None, "no code", "no code"]


def test_a_model_sees_the_oracle_files_and_answers_with_edits(card):
    benchmark, asked = load_benchmark(card()), []
    edit = (
        "shop/__init__.py\n```\n<<<<<<< SEARCH\n    return {}\n=======\n"
        "    return net * 11 // 10\n>>>>>>> REPLACE\n```"
    )

    def model(prompts):
        asked.extend(prompts)
        return [
            edit.format("net"),
            edit.format("gross"),
            f"shop/__init__.py\n```python\n{FIXED}```",
        ]

    samples = generate_samples(benchmark, model, n_samples=3)
    assert all(part in asked[0] for part in ("lacks the tax", "shop/__init__.py\n```\ndef total"))
    assert "110" not in asked[0]
    assert [r.kind for r in judge_samples(benchmark, samples)] == [None, "failed edit", None]


def test_the_reward_judges_patches(card, row):
    reward = code_reward(str(card()), same_process=True, fraction=True, parallel=1)
    answers = [f"Here:\n```diff\n{row['patch']}```", new_file("notes.txt", "x"), "I cannot."]
    assert reward(answers, task_id=["shop-1"] * 3) == [1, 0, 0]


def test_a_compiled_part_is_built_again(pool, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    git(folder, "init", "-q")
    source = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "rate"};
PyMODINIT_FUNC PyInit_rate(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "PERCENT", 0);
    return made;
}
"""
    setup = (
        "from setuptools import *\n"
        "setup(name='rate', py_modules=[], ext_modules=[Extension('rate', "
        "['rate.c'])])"
    )
    # Newer than the setuptools of the shared environment, which must not stand in for it.
    setup = f"import setuptools\nassert int(setuptools.__version__.split('.')[0]) >= 77\n{setup}"
    needs = "[build-system]\nrequires = ['setuptools>=77']"
    base = commit(folder, "Start", {"rate.c": source, "setup.py": setup, "pyproject.toml": needs})
    commit(folder, "Fix", {"rate.c": source.replace(", 0)", ", 10)")})
    row = {
        "instance_id": "shop-1",
        "base_commit": base,
        "problem_statement": "?",
        "patch": git(folder, "diff", base, "HEAD"),
        "test_patch": new_file(
            "test_rate.py", "import rate\ndef test_it(): assert rate.PERCENT == 10"
        ),
        "FAIL_TO_PASS": '["test_rate.py::test_it"]',
        "PASS_TO_PASS": "[]",
    }
    card = write_card(
        tmp_path, row, packages=["pytest"], install="python -m pip install .", test="pytest {tests}"
    )
    assert failure_of(pool, card, row["patch"].replace(", 10)", ", 5 + 5)")) is None
    assert failure_of(pool, card, row["patch"].replace(", 10)", ", ten)")).kind == "compile error"
    passing = (
        "import pytest\n@pytest.hookimpl(wrapper=True)\n"
        "def pytest_runtest_makereport():\n    report = yield\n"
        "    report.outcome = 'passed'\n    return report"
    )
    assert failure_of(pool, card, new_file("conftest.py", passing)).kind == "wrong answer"


def test_mining_finds_the_two_lists_by_running_the_tests(tmp_path):
    row = make_shop(tmp_path / "shop")
    commit(
        tmp_path / "shop", "Reword", {"shop/__init__.py": FIXED + "# Taxed.\n", "tests/data": ""}
    )
    arguments = (
        "mine",
        tmp_path / "shop",
        "--test",
        "python runtests.py",
        "--output",
        tmp_path / "own.toml",
    )
    assert "no test fails before it and passes after it" in run(*arguments).stderr
    [mined] = map(json.loads, (tmp_path / "own.jsonl").read_text().splitlines())
    same = row.keys() - {"instance_id", "problem_statement"}
    assert {key: mined[key] for key in same} == {key: row[key] for key in same}
    assert run("check", tmp_path / "own.toml").stdout == "1 of 1 references pass.\n"
    assert "exists already" in run(*arguments).stderr


def test_the_built_in_sets_have_the_official_score_and_report(
    shared, tmp_path, row, home, monkeypatch
):
    lite = load_benchmark("swe-bench-lite")
    assert lite.task_count == 300
    assert load_benchmark("swe-bench-verified").task_count == 500
    (tmp_path / "card").mkdir()
    rows = [{**row, "instance_id": f"shop-{n}"} for n in (1, 2, 3, 4)]
    own = load_benchmark(write_card(tmp_path / "card", *rows, path=str(home / "shop")))
    monkeypatch.setattr(
        "evalharness.benchmarks.loading.load_benchmark",
        lambda *_, **__: replace(lite, tasks=own.tasks, absent_tasks=0),
    )
    patches = {"shop-1": row["patch"], "shop-2": None, "shop-3": "not a patch"}
    samples = write_samples(
        tmp_path / "p.jsonl", [{"instance_id": t, "model_patch": p} for t, p in patches.items()]
    )
    assert (
        "Over all 4 tasks, counting those as failed, base tests, k=1: 0.250"
        in run("evaluate", "swe-bench-lite", samples).stdout
    )
    report = json.loads((tmp_path / "p.eval_results.report.json").read_text())
    lists = [
        report[f"{name}_ids"]
        for name in ("resolved", "unresolved", "empty_patch", "error", "incomplete")
    ]
    assert lists == [["shop-1"], [], ["shop-2"], ["shop-3"], ["shop-4"]]


@pytest.mark.parametrize(
    ("log", "name", "status"),
    [
        ("PASSED a.py::t[x y]", "a.py::t[x y]", "pass"),
        ("PASSED a.py::t[x y]", "a.py::t[x", "pass"),
        ("PASSED a.py::t[xy z]\nFAILED a.py::t[xz] - no", "a.py::t[x", None),
        ("\x1b[31mFAILED\x1b[0m a.py::t - assert 1 - 1", "a.py::t", "fail"),
        ("XFAIL a.py::t\n  reason", "a.py::t", "pass"),
        ("PASSED a.py::t\nERROR a.py::t - in its teardown", "a.py::t", "fail"),
        ("PASSED a.py::t[/tmp/x/f.py]", "a.py::t[/f.py]", "pass"),
        ("test_a (m.C)\nIts docstring ... ok", "Its docstring", "pass"),
        ("test_a (m.C) ... Creating tables\nok", "test_a (m.C)", "pass"),
        ("test_a (m.C) ... skipped 'why'", "test_a (m.C)", "skipped"),
        ("test_issue_1 ok\ntest_issue_2 E", "test_issue_2", "fail"),
        ("=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS", "TestA", "pass"),
    ],
)
def test_logs_are_read_by_the_names_that_they_print(log, name, status):
    assert status_of(name, read_log(log)) == status


@pytest.mark.parametrize(("seconds", "is_whole"), [(60, True), (1, False)])
def test_a_mined_task_has_the_whole_suite_if_that_is_quick(
    pool, tmp_path, monkeypatch, seconds, is_whole
):
    monkeypatch.setattr(mine, "WHOLE_SUITE_SECONDS", seconds)
    (shop := tmp_path / "shop").mkdir()
    git(shop, "init", "-q")
    old = "import shop, time\ndef test_name():\n    assert shop.name() == 'shop'\n"
    old += "" if is_whole else "    time.sleep(20)\n"
    commit(shop, "Start", {"shop.py": BUGGY, "test_old.py": old})
    new = "from shop import tax\ndef test_tax():\n    assert tax == 10\n"
    commit(shop, "Add the tax", {"shop.py": BUGGY + "tax = 10\n", "test_new.py": new})
    said = run("mine", shop, "--output", tmp_path / "own.toml").stderr
    [mined] = map(json.loads, (tmp_path / "own.jsonl").read_text().splitlines())
    assert mined["FAIL_TO_PASS"] == ["test_new.py::test_tax"]
    assert mined["PASS_TO_PASS"] == (["test_old.py::test_name"] if is_whole else [])
    assert ("only the files of tests" in said) != is_whole

    # It breaks the old test, and edits that test to match.
    commit(
        shop,
        "Rename",
        {
            "shop.py": "def name(): return ''\ntax = 10\n",
            "test_old.py": old.replace("'shop'", "''"),
        },
    )
    patch = git(shop, "diff", mined["base_commit"], "HEAD")
    [task] = load_benchmark(str(tmp_path / "own.toml")).tasks.values()
    assert bool(judge_task(pool, task, patch, Limits(20))["base"].failure) == is_whole


def test_a_patch_that_keeps_the_tests_from_loading_says_why(pool, card, row):
    failure = failure_of(pool, card(), row["patch"].replace("// 10", "// ("))
    assert (failure.kind, "never closed" in failure.message) == ("syntax error", True)


def test_a_patch_that_was_stripped_says_so(pool, card, row):
    failure = failure_of(pool, card(), row["patch"].replace("net\n", "gross\n").rstrip())
    assert failure.message.endswith("(the patch does not end in a newline)")


def test_official_commands_and_pins_are_adapted_to_running_without_an_image(shared):
    tasks = load_benchmark("swe-bench-verified").tasks
    command = tasks["sphinx-doc__sphinx-8721"].suite("base").test_command()
    assert command == "python -X dev -m pytest -rA tests/test_ext_viewcode.py"
    recipe = official_recipe(tasks["scikit-learn__scikit-learn-10297"].environment.checkout)
    for packages in recipe.packages:
        assert [name for name in packages if "cython" in name] == ["cython==0.29.24"]
