"""What a language must tell us. The defaults serve one that is built and run by commands."""

import os
import re
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from evalharness.core.config import JudgeConfig
from evalharness.core.failure_kinds import COMPILE_ERROR, CRASH, EXCEPTION, MEMORY, WRONG_ANSWER
from evalharness.core.task import Program, Task
from evalharness.core.verdict import BuildError, Failure
from evalharness.languages.packages import Packages, Tree
from evalharness.languages.toolchain import Tool, policy_for
from evalharness.sandbox.policy import Command, Exit, Policy
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support import plugins
from evalharness.support.errors import InputError
from evalharness.support.fences import split_blocks

BUILD_PROCESSES = 32
LONGEST_MESSAGE = 300
SEARCHED_BYTES = 1 << 16  # of an output, for the line that says what went wrong
LOOKS_LIKE_CODE = re.compile(r"[;{}][ \t]*$|^[ \t]+\S", re.MULTILINE)
READS_INPUT = re.compile(r"(?i)stdin|\bcin\b|scan|getchar|\bread|System\.in\b|\bgets\b")
OUT_OF_MEMORY = re.compile(
    r"bad_alloc|OutOfMemoryError|out of memory|memory allocation of|cannot allocate", re.IGNORECASE
)


@dataclass(frozen=True)
class Steps:
    """How one program is built and run. A command may begin with a tool's name."""

    files: Mapping[str, str]
    build: Sequence[str]
    built: Sequence[str]
    """Glob patterns of what the run needs, once the build has made it."""
    run: Sequence[str]


@dataclass(frozen=True)
class Example:
    """For the self-check. The program is right with `{}` replaced by 2, and wrong with 3."""

    program: str
    tests: str


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    failure: Failure | None = None
    only_exited: bool = False
    """Whether its whole failure is that it chose to end with another status than 0."""


Executable = Callable[[str | None, float], Run]
"""Runs a built program on a standard input, for at most so many CPU seconds.
Given None, it only finds out whether the program can be run."""


class Language:
    name: str
    file_name: str
    """Its ending is another name for the language."""
    fence_names: Collection[str] = ()
    """What else Markdown and data sets call it."""
    tools: Sequence[Tool] = ()
    build_command: Sequence[str] = ()
    built_files: Sequence[str] = ()
    run_command: Sequence[str] = ()
    build_seconds = 30.0
    processes = 1
    """How many a program may have at once."""
    print_statement = ""
    """Prints `{}`. It follows test code, to show that the tests reached their end."""
    has_parser = False
    no_checks = ""
    """Test code that checks nothing."""
    folder_build = ""
    """A shell command that compiles a folder of sources, without its tests."""
    example: Example | None = None
    failed_check = r"[Aa]ssert"
    """A pattern for the line that a failed test prints."""
    error = r"\b[Ee]rror\b|Exception"
    """Likewise for a compile error, or an uncaught exception."""
    tests_print_errors = False
    """Whether its usual test framework catches an exception, and prints it to standard output."""

    @property
    def title(self) -> str:
        return type(self).__name__

    @property
    def file_ending(self) -> str:
        """Of its source files, with the dot."""
        return os.path.splitext(self.file_name)[1]

    @property
    def names(self) -> set[str]:
        return {self.name, self.title.lower(), self.file_ending[1:], *self.fence_names}

    @property
    def versions(self) -> dict[str, str]:
        """Raises MissingToolchain."""
        return {tool.name: tool.version for tool in self.tools}

    @cached_property
    def toolchain(self) -> Policy:
        """What its commands may read and run."""
        return policy_for(self.tools, self.libraries())

    def libraries(self) -> Sequence[str | Path]:
        """Files and folders that its programs need, outside its tools' own."""
        return ()

    def installed_libraries(self) -> Sequence[str | Path]:
        """When a file in these changes, no cached verdict holds."""
        return self.libraries()

    def may_use_libraries(self, source: str) -> bool:
        return True

    def missing_libraries(self, source: str) -> list[str]:
        """Those that a task's own code needs, as far as that shows without running it."""
        return []

    def command(self, argv: Sequence[str], files: Mapping[str, bytes]) -> Command:
        tools = {tool.name: tool.path for tool in self.tools}
        folders = dict.fromkeys([*map(os.path.dirname, tools.values()), "/usr/bin", "/bin"])
        environment = {"PATH": os.pathsep.join(folders), "LANG": "C.UTF-8"}
        return Command([tools.get(argv[0], argv[0]), *argv[1:]], files, environment=environment)

    def shell_command(self, script: str, files: Mapping[str, bytes]) -> Command:
        """For a card's test command. It tells the language's test tool to report in full."""
        return self.command(["/bin/sh", "-c", script], files)

    def packages(self, script: str, trees: Sequence[Tree]) -> Packages:
        """For that test command. `trees` are the task's files without and with the reference's.

        Raises MissingToolchain if the command's test tool is neither declared nor installed.
        """
        return Packages()

    def placed_tests(
        self, tests: Mapping[str, bytes], sources: Mapping[str, str]
    ) -> Mapping[str, bytes]:
        """The files of a task's `tests/`, by the paths at which the test tool expects them."""
        return tests

    def with_tests(self, program: Program, tests: str, marker: str) -> str:
        """One source, which prints the marker once the tests have run to their end.

        Raises ValueError if these tests would never run.
        """
        source = program.preamble + program.files[self.file_name]
        return f"{source}\n{tests}\n{self.print_statement.replace('{}', marker)}\n"

    def steps(self, program: Program) -> Steps:
        source = program.preamble + program.files[self.file_name]
        files = {**program.files, self.file_name: source}
        return Steps(files, self.build_command, self.built_files, self.run_command)

    def build(self, sandbox: Sandbox, program: Program, rules: JudgeConfig) -> Executable:
        """This, or the executable, raises BuildError for source that is not a program."""
        return self.carry_out(self.steps(program), sandbox, rules)

    def quick_runs(
        self,
        sandbox: Sandbox,
        program: Program,
        rules: JudgeConfig,
        inputs: Iterable[str],
        seconds: float,
    ) -> Generator[Run, None, None]:
        """On as many of the inputs as it can, in a cheaper way than `build`'s and within so many
        seconds in all. It stops before any run that does not end well.
        """
        yield from ()

    def carry_out(
        self,
        steps: Steps,
        sandbox: Sandbox,
        rules: JudgeConfig,
        made: Mapping[str, bytes] | None = None,
    ) -> Executable:
        """Builds in the sandbox, unless `made` already holds what the build would make."""
        files = made or {path: text.encode(errors="replace") for path, text in steps.files.items()}
        readable = *self.toolchain.readable, *rules.environment.readable
        policy = replace(self.toolchain, readable=readable, memory_bytes=rules.limits.memory_bytes)
        if steps.build and not made:
            built = sandbox.run(
                replace(self.command(steps.build, files), keep=steps.built),
                replace(
                    policy,
                    cpu_seconds=self.build_seconds,
                    processes=BUILD_PROCESSES,
                    is_measured=False,
                ),
            )
            if built.stopped:
                raise BuildError(Failure.of(built.stopped, ", while compiling"))
            if built.returncode:
                said = (built.stderr + built.stdout)[:SEARCHED_BYTES].decode(errors="replace")
                message = first_line(self.error, said) or said[:LONGEST_MESSAGE]
                raise BuildError(Failure(COMPILE_ERROR, message))
            files = dict(built.files) if steps.built else files
        processes = max(policy.processes, self.processes, rules.environment.processes or 1)
        command = replace(self.command(steps.run, files), links={})

        def run(stdin: str | None, seconds: float) -> Run:
            if stdin is None:
                return Run("", 0)
            given = replace(command, stdin=stdin.encode(errors="surrogatepass"))
            ended = sandbox.run(given, replace(policy, cpu_seconds=seconds, processes=processes))
            output = ended.stdout.decode(errors="replace")
            failure = self.failure_in(ended)
            only_exited = bool(failure and failure.kind == CRASH and ended.returncode > 0)
            return Run(output, ended.charged_seconds, failure, only_exited and not ended.stopped)

        return run

    def failure_in(self, ended: Exit) -> Failure | None:
        if ended.stopped or not ended.problem:
            return Failure.of(ended.stopped) if ended.stopped else None
        errors = ended.stderr[:SEARCHED_BYTES].decode(errors="replace")
        said = f"{errors}\n{ended.stdout[-SEARCHED_BYTES:].decode(errors='replace')}"
        if line := first_line(OUT_OF_MEMORY.pattern, errors):
            return Failure(MEMORY, line)
        if line := first_line(self.failed_check, said):
            return Failure(WRONG_ANSWER, line)
        if line := first_line(self.error, said if self.tests_print_errors else errors):
            return Failure(EXCEPTION, line)
        return Failure.of(ended.problem, f": {first_line('', errors)}".removesuffix(": "))

    def code_blocks(self, reply: str) -> list[str]:
        """Those in this language, or in none. A reply may begin inside one, or have no fence."""
        first, *rest = blocks = [*split_blocks(reply)]
        fences = [block.fence for block in rest if block.fence]
        # It began inside if its first fence is bare, and is not needed to open a block.
        is_open = not (fences and (fences[0].tag or (rest[0].is_closed and not blocks[-1].fence)))
        if is_open and LOOKS_LIKE_CODE.search(first.text):
            blocks = [*split_blocks(reply, begins_inside=True)]
        tagged = [(b.fence.tag, b.code) for b in blocks if b.fence and b.text.strip()]
        own = [code for tag, code in tagged if not tag or tag in self.names]
        return own or [code for _, code in tagged]

    def find_script(self, reply: str, task: Task) -> str:
        """The whole program in a model's reply, or "" if it has none."""
        blocks = self.code_blocks(reply)
        whole = [block for block in blocks if re.search(r"\b(?:main|void Main) *\(", block)]
        reading = [block for block in whole or blocks if READS_INPUT.search(block)]
        return (reading or whole or blocks or [""])[-1]

    def find_function(self, reply: str, task: Task, is_cut_off: bool) -> str:
        """The task's function with all that it needs, or ""."""
        blocks = self.code_blocks(reply)
        header = re.search(rf"(?m)^\w.*\b{re.escape(task.entry_point)}\b", task.prompt)
        defining = [block for block in blocks if (header[0] if header else "") in block]
        return defining[-1] if defining else "".join(task.prompt + b for b in blocks[-1:])

    def closed(self, source: str) -> str:
        """With the closing braces that a completion may leave to its tests."""
        return source

    def syntax_problem(self, source: str) -> str | None:
        """As far as that shows without its toolchain."""
        return None

    def end_of_function(self, source: str, start: int) -> int | None:
        """The first place after `start` at which all braces are closed."""
        return None

    def imported_libraries(self, source: str) -> set[str]:
        """The Python modules that this source seems to import."""
        return set()

    def may_run_away(self, source: str, task: Task) -> bool:
        """A guess. Such a program starts early, since left for last it would keep one core busy."""
        return False


@cache
def find_language(name: str) -> Language:
    """By any of its names, or as a contest site spells it: "GNU C++17", "PyPy 3"."""
    points = plugins.installed(plugins.LANGUAGES)
    if name in points:
        language: Language = points[name].load()()
        return language
    word = re.sub(r"^(?:gnu|ms) +|[ \d.()-]*$", "", name.strip().lower())
    for known in points:
        if word in find_language(known).names:
            return find_language(known)
    raise InputError(f"Unknown language {name!r}. Choose from: {', '.join(points)}.")


def first_line(pattern: str, text: str) -> str:
    """The first line that has it, shortened."""
    found = re.search(rf"(?m)^(?=.*\S).*?(?:{pattern}).*", re.sub(r"(?m)^(.{500}).+", r"\1", text))
    return shortened(found[0]) if found else ""


def shortened(message: str) -> str:
    return " ".join(message.split())[:LONGEST_MESSAGE]
