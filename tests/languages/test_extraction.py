"""What is kept of a chat answer in a language other than Python."""

import pytest

from evalharness.benchmark.records import Task
from evalharness.extraction.extract import extract_program

BASH = 'f() {\n  for (( i=0; i<${#1}; i++ )); do echo "${1:$i:1}"; done\n}\n'
SPECIALIZED = "template <> struct std::hash<P> { int operator()(P p) const { return 1; } };"
FILLED = "static int unused = []() { table[0] = 1; return 0; }();"


@pytest.mark.parametrize(
    ("language", "kept", "dropped"),
    [
        ("bash", [BASH], "f abc"),
        ("javascript", ["function f() { let n = 1; return n; }"], "const n = f();"),
        (
            "go",
            ["var n int", "func init() { n = 1 }", "func f() int { return n }"],
            "func main(){}",
        ),
        (
            "cpp",
            ["struct P {};", SPECIALIZED, "int table[1];", FILLED, "int f(P) { return table[0]; }"],
            "int main() { f(P()); }",
        ),
    ],
)
def test_only_the_demo_is_dropped(language, kept, dropped):
    task = Task("t", "", "f", "", {}, language=language)
    program = extract_program("\n".join([f"```{language}", *kept, dropped, "```"]), task).program
    assert program.removeprefix("package main").split() == " ".join(kept).split()
