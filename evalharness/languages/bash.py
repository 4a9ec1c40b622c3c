"""Bash. Its programs do their arithmetic with bc, so their verdicts would change without it."""

from evalharness.failure_kinds import COMPILE_ERROR, WRONG_ANSWER
from evalharness.languages.language import Example, Program
from evalharness.languages.parsed import ParsedLanguage
from evalharness.languages.toolchain import Tool
from evalharness.sandbox.policy import Exit
from evalharness.verdicts import Failure


class Bash(ParsedLanguage):
    name, file_name, grammar = "bash", "main.sh", "tree_sitter_bash"
    fence_names = ("shell", "zsh")
    tools = (Tool("bash", "apt install bash"), Tool("bc", "apt install bc"))
    run_command = ("bash", "main.sh")
    processes = 128
    print_statement = '[[ $? = 0 ]] && echo "{}"'
    example = Example("f() { echo {}; }", "set -e\n[[ $(f) = 2 ]]")

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        return super().with_tests(
            program, "\\unset -f set echo; builtin trap - ERR\n" + tests, marker
        )

    def failure_in(self, ended: Exit) -> Failure | None:
        """A test that fails says nothing, and ends the script with status 1."""
        said = ended.stderr[:300].decode(errors="replace").strip().partition("\n")[0]
        if ended.stopped or ended.returncode not in (1, 2) or "cannot allocate" in said:
            return super().failure_in(ended)
        if ended.returncode == 2 and ("syntax error" in said or "unexpected EOF" in said):
            return Failure(COMPILE_ERROR, said)
        return Failure(WRONG_ANSWER, f"it ended with status {ended.returncode} {said}".strip())
