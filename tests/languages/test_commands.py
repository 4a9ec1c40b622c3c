"""Folders of tasks whose card gives a test command, by the real tools."""

import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from evalharness.benchmarks.folders import FolderSettings, load_folder
from evalharness.core.config import JudgeConfig
from evalharness.core.task import BASE, Program
from evalharness.core.verdict import Baseline, BrokenTask, UnusableTests
from evalharness.judge.startup import sandbox_here
from evalharness.languages import rust
from evalharness.languages.language import find_language
from evalharness.languages.toolchain import MissingToolchain, Tool
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.appended import AppendedTests
from tests.conftest import need_toolchain, skip_outside_ci
from tests.tasks import make_task

pytestmark = pytest.mark.long

EARLY = "crash: it exited before its tests had ended"
GO = "package calc\n{}\nfunc Double(x int) int {{ return {} }}\n"
GO_TESTS = """package calc
import "testing"
func TestDouble(t *testing.T) {
    t.Run("two", func(t *testing.T) { if Double(2) != 4 { t.Error("not 4") } })
    t.Run("three", func(t *testing.T) { if Double(3) != 6 { t.Error("not 6") } })
}
"""
MANIFEST = '[package]\nname = "calc"\nversion = "1.0.0"\nedition = "2021"\n'
RUST = "pub fn double(x: i32) -> i32 {{ {} }}\n"
RUST_TESTS = """#[test] fn a_two() { assert_eq!(calc::double(2), 4); }
#[test] fn three() { assert_eq!(calc::double(3), 6); }
"""
NODE_TESTS = """const {describe, it} = require("node:test"), {equal} = require("assert");
const double = require("../calc");
describe("double", () => {
  it("two", () => equal(double(2), 4));
  it("three", () => equal(double(3), 6));
});
"""
PYTHON = {
    "reference/calc.py": "double = lambda x: 2 * x",
    "tests/test_calc.py": "from calc import double\n"
    "def test_two(): assert double(2) == 4\ndef test_three(): assert double(3) == 6\n",
}


@pytest.fixture(scope="module")
def sandbox(cache):
    with pytest.MonkeyPatch.context() as patch, closing(Sandbox(sandbox_here())) as sandbox:
        patch.setenv("EVALHARNESS_CACHE", str(cache))
        yield sandbox


@pytest.fixture
def judge_for(sandbox, tmp_path_factory):
    def prepare(language, command, files, report="", is_between_turns=False):
        need_toolchain(language)
        folder = tmp_path_factory.mktemp("task")
        for path, text in {"task.md": "Write calc.py, or its like.", **files}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        [task] = load_folder(folder, FolderSettings(language, command, report)).tasks.values()
        if is_between_turns:
            task = replace(task, suites={BASE: task.suite(BASE).visible_tests("")})
        runner = task.suite(BASE)
        baseline = runner.prepare(sandbox, JudgeConfig()) if runner.needs_baseline else Baseline()

        def judge(answer):
            program = Program({**task.answer_format.start, **answer})
            verdict = runner.run(sandbox, program, baseline, JudgeConfig())
            return "{}/{} {}".format(*verdict.share, verdict.failure or verdict.status)

        return judge

    return prepare


@pytest.mark.parametrize(
    ("command", "sources", "tests"),
    [("go test ./...", "", ""), ("go test -json ./...", "calc/", "calc/")],
)
@pytest.mark.sampled(every=2)
def test_go(judge_for, command, sources, tests):
    path = f"{sources}calc.go"
    files = {f"start/{path}": "package calc", f"tests/{tests}calc_test.go": GO_TESTS}
    judge = judge_for("go", command, files)
    assert judge({path: GO.format("", "2 * x")}) == "2/2 pass"
    hiding = {f"{sources}a_test.go": 'package calc\nimport "testing"\nfunc TestMain(*testing.M) {}'}
    wrong = "1/2 wrong answer: calc_test.go:5: not 6, in TestDouble/three"
    assert judge({path: GO.format("", "4"), **hiding}) == wrong
    assert EARLY in judge({path: GO.format('import "os"\nfunc init() { os.Exit(0) }', "0")})
    assert re.match(r"0/1 compile error: .*undefined: y$", judge({path: GO.format("", "y")}))


def test_go_tests_find_their_package():
    place, sources = find_language("go").placed_tests, {"a.go": "package a", "x/b.go": "package b"}
    tests = {"tests/a_test.go": b"package a_test", "tests/b_test.go": b"\xef\xbb\xbfpackage b\r\n"}
    assert [*place(tests, sources)] == ["a_test.go", "x/b_test.go"]
    assert [*place({"tests/c_test.go": b"package tests"}, sources)] == ["tests/c_test.go"]


@pytest.mark.parametrize(("options", "tests"), [("", "tests"), (" -q", "tests/tests")])
def test_cargo(judge_for, options, tests):
    files = {"start/Cargo.toml": MANIFEST, f"{tests}/calc.rs": RUST_TESTS}
    files["reference/src/lib.rs"] = RUST.format("2 * x") + "#[test] fn own() {}"
    judge = judge_for("rust", f"cargo test{options} -- --include-ignored", files)
    assert judge({"src/lib.rs": RUST.format("x + x")}) == "2/2 pass"
    if options:
        return
    wrong = judge({"src/lib.rs": RUST.format("4"), "tests/calc.rs": "#[test] fn easy() {}"})
    assert re.match(r"1/2 wrong answer: .* left: 4 right: 6, in three$", wrong)
    assert judge({"src/lib.rs": RUST.format("std::process::exit(0)")}) == f"0/2 {EARLY}, in a_two"
    assert "0/2 compile error: error[E0425]" in judge({"src/lib.rs": RUST.format("y")})
    own = {"src/lib.rs": "#[test] fn own() {}", "Cargo.toml": MANIFEST + "autotests = false"}
    assert judge(own) == "0/2 crash: no test ran"


def test_a_missing_cargo_is_an_error(monkeypatch, tmp_path):
    rustc = Tool("sh", "", locate=lambda _: tmp_path / "rustc")
    monkeypatch.setattr(rust, "RUSTC", rustc)
    with pytest.raises(MissingToolchain, match="cargo was not found"):
        rust.Rust().shell_command("cargo test", {"Cargo.toml": b""})


def test_node(judge_for):
    files = {"tests/calc.test.js": NODE_TESTS, "reference/calc.js": "module.exports = x => 2 * x"}
    judge = judge_for("javascript", "node --test", files)
    assert judge({"calc.js": "module.exports = x => x + x"}) == "2/2 pass"
    assert judge({"calc.js": "module.exports = x => 4"}) == "1/2 wrong answer: '4 == 6', in three"
    assert judge({"calc.js": "process.exit(0)"}) == f"0/2 {EARLY}"
    assert judge({"calc.js": "function ("}).startswith("0/2 compile error: SyntaxError")


def test_pytest(judge_for):
    judge = judge_for("python", "pytest", PYTHON)
    assert judge({"calc.py": "double = lambda x: x + x"}) == "2/2 pass"
    wrong = judge({"calc.py": "double = lambda x: 4"})
    assert re.match(r"1/2 wrong answer: assert 4 == 6.*test_calc.test_three$", wrong)
    assert judge({"calc.py": "def double("}).startswith("0/2 compile error: SyntaxError")
    skipping = "import pytest\ndouble = lambda x: 4 if x == 2 else pytest.skip()"
    assert judge({"calc.py": skipping}) == "1/2 crash: only 1 of the reference's 2 tests ran"


def test_a_named_report_must_be_the_commands_own(judge_for):
    judge = judge_for("python", "python -m pytest --junitxml=out.xml || true", PYTHON, "out.xml")
    assert judge({"calc.py": "double = lambda x: 4"}).startswith("1/2 wrong answer")
    forged = '<testsuite><testcase name="a"/><testcase name="b"/></testsuite>'
    assert judge({"calc.py": "import os; os._exit(0)", "out.xml": forged}) == f"0/2 {EARLY}"


@pytest.mark.parametrize(
    ("language", "command", "files", "why"),
    [
        ("bash", "true", {}, "printed no report"),
        ("bash", "nothing-here", {"reference/a.sh": ":"}, "printed no report.*not found"),
        ("go", "go test ./...", {"start/a.go": "package a"}, "ran no test"),
        ("javascript", "node --test", {"tests/a.test.js": "require('no-pad')"}, "package no-pad"),
        ("python", "pytest", {"tests/test_a.py": "import no_such"}, "package no_such"),
        (
            "go",
            "go test ./...",
            {"tests/a_test.go": 'package a\nimport _ "example.com/absent"'},
            "package example.com/absent",
        ),
        (
            "rust",
            "cargo test",
            {"start/Cargo.toml": MANIFEST + '[dependencies]\nabsent = "1"', "start/src/lib.rs": ""},
            "package absent",
        ),
    ],
)
def test_unusable_tasks(judge_for, language, command, files, why):
    with pytest.raises(UnusableTests, match=why):
        judge_for(language, command, {"tests/data.txt": "", **files})


def test_tap_needs_its_whole_plan(judge_for):
    files = {"tests/t.sh": 'echo 1..2; echo ok 1; . ./a.sh; echo "$said 2 - b"'}
    judge = judge_for("bash", "bash tests/t.sh", files)
    assert judge({"a.sh": "said=ok"}) == "2/2 pass"
    assert judge({"a.sh": "said='not ok'"}) == "1/2 wrong answer: it failed, in b"
    assert judge({"a.sh": "exit 0"}) == f"1/2 {EARLY}"
    with pytest.raises(BrokenTask, match="reference solution"):
        judge_for("bash", "bash tests/t.sh", {**files, "reference/a.sh": "exit 0"})


def test_between_turns_it_only_compiles(judge_for):
    files = {"tests/calc_test.go": GO_TESTS}
    judge = judge_for("go", "go test ./...", files, is_between_turns=True)
    assert judge({"calc.go": GO.format("", "0")}) == "0/0 pass"
    assert "compile error" in judge({"calc.go": GO.format("", "y")})


def appended(sandbox, language, source, tests):
    need_toolchain(language)
    task = make_task("Test/0", "", "f", "", {BASE: AppendedTests([tests])}, language=language)
    program = task.program(source)
    return str(task.suite(BASE).run(sandbox, program, Baseline(), JudgeConfig()).failure)


@pytest.mark.parametrize("name", ["c", "go"])
def test_tests_that_check_nothing_pass_a_wrong_program(sandbox, name):
    language = find_language(name)
    wrong = language.example.program.replace("{}", "3")
    assert appended(sandbox, name, wrong, language.no_checks) == "None"


def test_messages_of_appended_tests(sandbox):
    assert appended(sandbox, "bash", 'f() { echo "2; }', "f").startswith("compile error")
    said = appended(sandbox, "javascript", "", 'require("assert").deepEqual([1], [2]);')
    assert said.endswith("[ 1 ] should loosely deep-equal [ 2 ]")


JEST_TESTS = """const double = require("../calc");
describe("double", () => {
  test("two", () => expect(double(2)).toBe(4));
  test("three", () => expect(double(3)).toBe(6));
});
"""
JUNIT_TESTS = """import org.junit.jupiter.api.*;
class CalcTest {
    @Test void two() { Assertions.assertEquals(4, Calc.twice(2)); }
    @Test void three() { Assertions.assertEquals(6, Calc.twice(3)); }
}
"""
CATCH_TESTS = """#include <catch2/catch.hpp>
int twice(int x);
TEST_CASE("two") { REQUIRE(twice(2) == 4); }
TEST_CASE("three") { REQUIRE(twice(3) == 6); }
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["jest", "npx jest", "npm test"])
def test_jest_comes_from_the_tasks_manifest(judge_for, command):
    manifest = '{"scripts": {"test": "jest"}, "devDependencies": {"jest": "29.7.0"}}'
    files = {"start/package.json": manifest, "tests/calc.test.js": JEST_TESTS}
    judge = judge_for("javascript", command, files)
    assert judge({"calc.js": "module.exports = x => 2 * x"}) == "2/2 pass"
    wrong = judge({"calc.js": "module.exports = x => 4"})
    assert re.fullmatch(r"1/2 wrong answer: .*Expected: 6 Received: 4, in double . three", wrong)
    assert EARLY in judge({"calc.js": "process.exit(0)"})
    assert "compile error" in judge({"calc.js": "module.exports = x =>"})


def test_junit(judge_for):
    source = "class Calc {{ static int twice(int x) {{ {} }} }}".format
    files = {"reference/Calc.java": source("return 2 * x;"), "tests/CalcTest.java": JUNIT_TESTS}
    judge = judge_for("java", "junit", files)
    wrong = judge({"Calc.java": source("return 4;")})
    assert re.fullmatch(r"1/2 wrong answer: .*<6> but was: <4>, in CalcTest:three\(\)", wrong)
    assert EARLY in judge({"Calc.java": source("System.exit(0); return 0;")})


@pytest.mark.parametrize(
    "command", ["catch2", "g++ -DCATCH_CONFIG_MAIN calc.cpp tests/*.cpp -o t && ./t"]
)
@pytest.mark.sampled(every=2)
def test_catch(judge_for, command):
    source = "#include <cstdlib>\nint twice(int x) {{ {} }}".format
    files = {"reference/calc.cpp": source("return 2 * x;"), "tests/calc_test.cpp": CATCH_TESTS}
    judge = judge_for("cpp", command, files)
    wrong = "1/2 wrong answer: REQUIRE( twice(3) == 6 ) with expansion: 4 == 6, in three"
    assert judge({"calc.cpp": source("return 4;")}) == wrong
    assert EARLY in judge({"calc.cpp": source("exit(0);")})


def test_a_crate_is_fetched_from_the_users_registry(judge_for, tmp_path, monkeypatch):
    """Debian's crates stand in for the registry, as a company's mirror would."""
    if not any(rust.SYSTEM_CRATES.glob("anyhow-*")):
        skip_outside_ci("needs librust-anyhow-dev")
    need_toolchain("rust")
    (tmp_path / "config.toml").write_text(
        f'[source]\ncrates-io.replace-with = "own"\nown.directory = "{rust.SYSTEM_CRATES}"\n'
    )
    monkeypatch.setenv("CARGO_HOME", str(tmp_path))
    monkeypatch.setattr(rust, "SYSTEM_CRATES", tmp_path / "none")
    files = {
        "start/Cargo.toml": MANIFEST + '[dependencies]\nanyhow = "1"\n',
        "tests/calc.rs": RUST_TESTS,
    }
    judge = judge_for("rust", "cargo test", files)
    assert judge({"src/lib.rs": RUST.format("anyhow::Ok(2 * x).unwrap()")}) == "2/2 pass"


@pytest.mark.slow
def test_a_jar_is_fetched_by_maven(judge_for, tmp_path, monkeypatch):
    """Debian's Maven repository stands in for the central one."""
    if not Path("/usr/share/maven-repo/org/apache/maven/plugins/maven-dependency-plugin").is_dir():
        pytest.skip("needs maven and libmaven-dependency-plugin-java")
    (tmp_path / ".m2").mkdir()
    (tmp_path / ".m2/settings.xml").write_text(
        "<settings><mirrors><mirror><id>debian</id><mirrorOf>*</mirrorOf>"
        "<url>file:///usr/share/maven-repo</url></mirror></mirrors></settings>"
    )
    monkeypatch.setenv("MAVEN_OPTS", f"-Duser.home={tmp_path}")
    files = {
        "start/build.gradle": "implementation 'org.apache.commons:commons-lang3:debian'\n",
        "tests/CalcTest.java": JUNIT_TESTS,
    }
    body = "return org.apache.commons.lang3.math.NumberUtils.INTEGER_TWO * x;"
    answer = {"Calc.java": f"class Calc {{ static int twice(int x) {{ {body} }} }}"}
    assert (
        not find_language("java")
        .packages("junit", [{"build.gradle": files["start/build.gradle"]}])
        .problem
    )
    assert judge_for("java", "junit", files)(answer) == "2/2 pass"
