"""What a language must tell us. The defaults serve one that is built and run by commands."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from evalharness.benchmark.records import Task
from evalharness.failure_kinds import SYNTAX_ERROR
from evalharness.sandbox.policy import Command, Exit, Policy
from evalharness.support import plugins
from evalharness.verdicts import Failure, Rules

if TYPE_CHECKING:  # prompting and extraction work on Windows too, where there is no sandbox
    from evalharness.sandbox.sandbox import Sandbox

BUILD_SECONDS = 60
BUILD_PROCESSES = 32
LONGEST_MESSAGE = 500
_FENCED = re.compile(r"^[ \t]*```[ \t]*([\w+#-]*).*\n((?:(?![ \t]*```).*\n?)*)(?:[ \t]*```)?", re.M)


@dataclass(frozen=True)
class Program:
    files: Mapping[str, str]
    """By path. The language's `file_name` is the one to start from."""
    preamble: str = ""
    """Code that comes before that file's own."""


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    failure: Failure | None = None


Executable = Callable[[str | None, float], Run]
"""Runs a built program on a standard input, for at most so many CPU seconds.
Given None, it only finds out whether the program can be run."""


class BuildError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(str(failure))
        self.failure = failure


class Language:
    name: str
    file_name: str
    fence_names: Collection[str] = ()
    """What a Markdown fence may call it, beside its name."""
    build_command: Sequence[str] = ()
    built_files: Sequence[str] = ()
    """Glob patterns of what the build makes."""
    run_command: Sequence[str] = ()
    toolchain = Policy()
    """What those commands may read and run."""

    def build(self, sandbox: "Sandbox", program: Program, rules: Rules) -> Executable:
        """This, or the executable, raises BuildError for source that is not a program."""
        texts = {**program.files, self.file_name: program.preamble + program.files[self.file_name]}
        files = {path: text.encode(errors="replace") for path, text in texts.items()}
        policy = replace(self.toolchain, memory_bytes=rules.limits.memory_bytes)
        if self.build_command:
            built = sandbox.run(
                Command(self.build_command, files, keep=self.built_files),
                replace(policy, cpu_seconds=BUILD_SECONDS, processes=BUILD_PROCESSES),
            )
            if built.stopped:
                raise BuildError(Failure.of(built.stopped, ", while building"))
            if built.returncode:
                raise BuildError(Failure(SYNTAX_ERROR, _complaint(built)))
            files |= built.files
        policy = replace(policy, processes=max(policy.processes, rules.processes))

        def run(stdin: str | None, seconds: float) -> Run:
            if stdin is None:
                return Run("", 0)
            command = Command(self.run_command, files, stdin.encode(errors="surrogatepass"))
            ended = sandbox.run(command, replace(policy, cpu_seconds=seconds))
            remark = f": {_complaint(ended)}" if ended.stderr and not ended.stopped else ""
            failure = Failure.of(ended.problem, remark) if ended.problem else None
            return Run(ended.stdout.decode(errors="replace"), ended.charged_seconds, failure)

        return run

    def find_script(self, reply: str, task: Task) -> str:
        """The whole program in a model's reply, or "" if it has none."""
        names = {"", self.name, *self.fence_names}
        blocks = [code for name, code in _FENCED.findall(reply) if name.lower() in names]
        return next((code for code in reversed(blocks) if code.strip()), "")

    def find_function(self, reply: str, task: Task, is_cut_off: bool) -> str:
        """The task's function with all that it needs, or ""."""
        return self.find_script(reply, task)

    def imported_libraries(self, source: str) -> set[str]:
        """Those that must be installed for this source to run."""
        return set()

    def syntax_key(self, source: str) -> str | None:
        """Equal for programs that are sure to do the same."""
        return None

    def may_run_away(self, source: str, task: Task) -> bool:
        """A guess. Such a program starts early, since left for last it would keep one core busy."""
        return False


@cache
def find_language(name: str) -> Language:
    language: Language = plugins.find(plugins.LANGUAGES, name, "language").load()()
    return language


def _complaint(ended: Exit) -> str:
    return (ended.stderr or ended.stdout)[:LONGEST_MESSAGE].decode(errors="replace").strip()
