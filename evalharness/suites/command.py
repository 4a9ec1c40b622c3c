"""A task's folder of tests, run by its card's command. docs/tests.md describes it."""

import json
import re
import secrets
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evalharness.answers.files import (
    file_bytes,
    is_test_file,
    known_files,
    module_names,
    obvious_file,
    reference_files,
    starting_files,
)
from evalharness.core.config import JudgeConfig
from evalharness.core.failure_kinds import (
    COMPILE_ERROR,
    CRASH,
    FORBIDDEN_FILE,
    MEMORY,
    WRONG_ANSWER,
)
from evalharness.core.task import PYTHON, SOLUTION, Program, Suite
from evalharness.core.verdict import (
    FAIL,
    PASS,
    Baseline,
    BrokenTask,
    Failure,
    SuiteVerdict,
    UnusableTests,
)
from evalharness.languages.language import (
    OUT_OF_MEMORY,
    Language,
    find_language,
    first_line,
    shortened,
)
from evalharness.languages.packages import SHIMS, Packages
from evalharness.sandbox.policy import Exit, Fault
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites import reports
from evalharness.suites.pytest_folder import refuse_if_start_passes

PROCESSES = 128
BASELINE_SECONDS = 300.0
LONGEST_LOG = 40_000
DURATION = re.compile(r"\bin \d+\.\d+s\b| \(\d+ ms\)|(?m:^(?:Time: |Test run finished after ).*\n)")
COMPILER_ERROR = r":\d+(?::\d+)?: .*error: "
PYTEST_REPORT = f"{SHIMS}/report.xml"
OTHER_TEST_FILE = re.compile(r"_test\.go$|[._-]test\.[cm]?[jt]s$")
# These are sure to report, once there is a program that builds.
REPORTING_TOOL = re.compile(r"\b(?:(?:go|cargo) +test|junit|catch2|jest)\b")
RUN_SCRIPT = re.compile(r"(?:\b(?:sh|bash|node|python3?) +|(?<![\w.])(?=\./))([\w./-]+)")
MISSING_PACKAGE = re.compile(
    r"(?:no matching package named|searched package name:) `([\w-]+)`"
    r"|(?:no required module provides|missing go.sum entry for module providing) package ([\w./-]+)"
    r"|cannot find (?:module providing )?package \"?([\w-]+\.[\w./-]+)"
    r"|([\w./-]+)@\S+: (?:module lookup disabled|missing go.sum entry)"
    r"|Cannot find (?:module|package) '([\w@][\w./-]*)'"
    r"|error: package ((?:org|com|io)\.[\w.]+) does not exist"
    r"|No module named '?(\w+)"
)


@dataclass(frozen=True)
class _Outcome:
    ended: Exit
    output: str
    report: reports.Report | None

    @property
    def count(self) -> int:
        """Of the tests that passed, as far as every right program passes as many."""
        return self.report.passed - self.report.subtests if self.report else 0

    @property
    def log(self) -> str:
        """Without durations, so that it repeats."""
        text, half = DURATION.sub("", self.output).strip(), LONGEST_LOG // 2
        return text if len(text) <= LONGEST_LOG else f"{text[:half]}\n...\n{text[-half:]}"

    @property
    def last_words(self) -> str:
        return shortened(self.output.strip().rpartition("\n")[2]) or "nothing"


@dataclass(frozen=True)
class CommandTests(Suite):
    """A task's `tests/`, which a command runs. The command is the only input."""

    inputs: Sequence[str]
    files: Mapping[str, bytes]
    """By their paths from the task's folder."""
    report: str = ""
    """The JUnit XML file that the command writes, if its output is not its report."""

    may_pass_untouched: bool = False
    """Whether its task counts even if its starting files pass, as one of refactoring does."""

    def provide(self) -> str:
        return self._packages.problem

    @property
    def is_cheatable(self) -> bool:
        return True

    def may_use_libraries(self) -> bool:
        return True

    def prepare(self, sandbox: Sandbox, rules: JudgeConfig) -> Baseline:
        """Without a reference, the untouched start shows whether the command can judge at all."""
        task, line = self.task, self.inputs[0]
        outcome = self._test(sandbox, Program(known_files(task)), rules, BASELINE_SECONDS)
        failure, report = self._failure(outcome, 1), outcome.report
        problem = self._packages.problem
        if failure and (package := self._missing_package(outcome.output)):
            why = f"it needs the package {package}, which is not here"
            raise UnusableTests(task.task_id, f"{why} ({problem})" if problem else why)
        if failure and problem and task.reference:
            why = (
                f"its packages could not be fetched ({problem}), and the reference "
                "fails on those here"
            )
            raise UnusableTests(task.task_id, f"{why} ({failure})")
        did_not_run = outcome.ended.stopped or (failure and failure.kind == COMPILE_ERROR)
        if not (report or (did_not_run and (task.reference or REPORTING_TOOL.search(line)))):
            lack = (
                "printed no report of a known test tool, and tests.report names no JUnit XML file"
            )
            if self.report:
                lack = f"wrote no JUnit XML to {self.report}"
            why = f"its test command {lack} (it last said: {outcome.last_words})"
            raise UnusableTests(task.task_id, why)
        if task.reference and failure:
            raise BrokenTask(task.task_id, str(failure))
        if report and not (report.passed or report.failures or report.last_test or did_not_run):
            raise UnusableTests(task.task_id, "its test command ran no test")
        baseline = Baseline(skipped=(*report.skipped,) if report else ())
        if task.reference and report:
            counts = json.dumps([outcome.count, report.passed, not problem]).encode()
            baseline = replace(baseline, seconds=outcome.ended.charged_seconds, data=counts)
        if not self.may_pass_untouched:
            refuse_if_start_passes(self, sandbox, baseline, rules)
        return baseline

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        language, limits = self._language, rules.limits
        if not self.inputs:  # between turns, since all the tests are hidden
            failure = self._compile_error(sandbox, program, rules)
            return SuiteVerdict(FAIL if failure else PASS, failure=failure)
        if why := self._stands_in_for_a_tool(sandbox, program):
            return SuiteVerdict(FAIL, (0,), Failure(FORBIDDEN_FILE, why), 1, 1)
        seconds = limits.for_test(baseline.seconds) if baseline.data else limits.for_suite(0)
        seconds += language.build_seconds
        needed, total, had_packages = json.loads(baseline.data or "[1, 1, false]")
        if had_packages and self._packages.problem:  # on another node of a cluster
            raise Fault(f"the task's packages could not be fetched ({self._packages.problem})")
        outcome = self._test(sandbox, program, rules, seconds)
        failure, report = self._failure(outcome, needed), outcome.report or reports.Report()
        own = [name for name in report.skipped if name not in baseline.skipped]
        if own and baseline.data and not failure:  # only a reference shows all that is skipped
            failure = Failure(WRONG_ANSWER, "the program caused it to be skipped", own[0])
        if failure:
            failure = replace(failure, log=outcome.log)
            total = max(total, report.passed + max(1, len(report.failures)))
        share = report.passed, total if failure else report.passed
        status, failed = (FAIL, (0,)) if failure else (PASS, ())
        used = outcome.ended.charged_seconds
        return SuiteVerdict(
            status,
            failed,
            failure,
            1,
            1,
            used,
            share,
            min(1, used / seconds),
            named=report.outcomes,
        )

    def _stands_in_for_a_tool(self, sandbox: Sandbox, program: Program) -> str | None:
        task, python = self.task, sandbox.config.python
        known, theirs = known_files(task), reference_files(task)
        scripts = {path.removeprefix("./") for path in RUN_SCRIPT.findall(self.inputs[0])}
        modules = module_names(task) - {"pytest", "unittest"}
        for path, text in program.files.items():
            if text in (starting_files(task).get(path), theirs.get(path)):
                continue
            if path in scripts and path in known and path not in (*theirs, obvious_file(task)):
                return f"{path!r} runs the tests"
            top = path.removeprefix("src/").partition("/")[0].partition(".")[0]
            is_module = self._language.name == PYTHON and path.endswith((".py", ".so"))
            if is_module and top not in modules and python.has(top):
                return f"{path!r} would take the place of the installed module {top}"
        return None

    def _failure(self, outcome: _Outcome, needed: int) -> Failure | None:
        ended, output, report = outcome.ended, outcome.output, outcome.report or reports.Report()
        if ended.stopped:
            return replace(Failure.of(ended.stopped), call=report.last_test)
        if (ended.problem or not outcome.count) and (failure := reports.build_failure(output)):
            return failure
        if report.failures:
            return report.failures[0]
        if ended.problem:
            if line := first_line(OUT_OF_MEMORY.pattern, output):
                return Failure(MEMORY, line, report.last_test)
            if not outcome.report and (line := first_line(COMPILER_ERROR, output)):
                return Failure(COMPILE_ERROR, line)
            said = first_line(self._language.error, output) or outcome.last_words
            return replace(Failure.of(ended.problem, f": {said}"), call=report.last_test)
        if not (outcome.report and report.is_whole):
            return Failure(CRASH, "it exited before its tests had ended", report.last_test)
        if outcome.count < max(1, needed):
            why = f"only {outcome.count} of the reference's {needed} tests ran"
            return Failure(CRASH, why if outcome.count else "no test ran")
        return None

    def _compile_error(
        self, sandbox: Sandbox, program: Program, rules: JudgeConfig
    ) -> Failure | None:
        language = self._language
        if not language.folder_build:
            return None
        files = self._files(program)
        ended = self._execute(sandbox, language.folder_build, files, rules, language.build_seconds)
        said = first_line(language.error, reports.plain_text(ended.stdout))
        return Failure(COMPILE_ERROR, said) if ended.problem and said else None

    def _test(
        self, sandbox: Sandbox, program: Program, rules: JudgeConfig, seconds: float
    ) -> _Outcome:
        path, marker = self.report or PYTEST_REPORT, secrets.token_hex(12)
        files = {**self._files(program), **self._hidden}
        # The sandbox brings back no file of a command that failed, so the report is printed.
        line, report_file = self.inputs[0].replace("\r\n", "\n"), shlex.quote(path)
        script = f"rm -f -- {report_file}; (\n{line}\n); status=$?\n"
        script += f"echo {marker}$HOME; cat -- {report_file} 2>/dev/null; exit $status"
        ended = self._execute(sandbox, script, files, rules, seconds)
        printed, _, written = ended.stdout.partition(marker.encode())
        home, _, written = written.partition(b"\n")
        if home:  # it is another in every run
            printed = printed.replace(home + b"/", b"")
        output, report = reports.plain_text(printed), reports.read_junit(written)
        if not (report or self.report):
            report = reports.read_output(output, self._hidden)
        return _Outcome(ended, output, report)

    def _execute(
        self,
        sandbox: Sandbox,
        script: str,
        files: dict[str, bytes],
        rules: JudgeConfig,
        seconds: float,
    ) -> Exit:
        packages, toolchain = self._packages, self._language.toolchain
        files = {**files, **{path: text.encode() for path, text in packages.files.items()}}
        command = self._language.shell_command(f"exec 2>&1\n{script}", files)
        path = f"$HOME/{SHIMS}:$HOME/node_modules/.bin:{command.environment['PATH']}"
        command = replace(
            command,
            environment={**command.environment, **packages.settings, "PATH": path},
            links={**command.links, **packages.links},
        )
        policy = replace(
            toolchain,
            runnable=(*toolchain.runnable, *packages.readable),
            cpu_seconds=seconds,
            memory_bytes=rules.limits.memory_bytes,
            processes=max(PROCESSES, rules.environment.processes or 1),
        )
        if self._language.name == PYTHON:
            python = sandbox.config.python
            policy, start = python.runnable_under(policy), shlex.quote(python.executable)
            shims = {"python": start, "python3": start, "pytest": f"{start} -m pytest"}
            scripts = {
                f"{SHIMS}/{name}": f'#!/bin/sh\nexec {words} "$@"\n'.encode()
                for name, words in shims.items()
            }
            settings = {
                "PYTEST_ADDOPTS": f"--junitxml=$HOME/{PYTEST_REPORT}",
                "PYTHONHASHSEED": "0",
                "PYTHONPATH": "$HOME:$HOME/src",  # before any installed release of the same code
            }
            environment = {**command.environment, **settings}
            command = replace(command, files={**command.files, **scripts}, environment=environment)
        return sandbox.run(command, policy)

    def _files(self, program: Program) -> dict[str, bytes]:
        """Without tests that it has added, which would be counted, or what is in the tests' way."""
        hidden = self._hidden
        folders = {path[: cut.start()] for path in hidden for cut in re.finditer("/", path)}
        return {
            path: file_bytes(text)
            for path, text in program.files.items()
            if path in starting_files(self.task)
            or not (is_test_file(path) or OTHER_TEST_FILE.search(path))
            if path not in folders and not any(path.startswith(f"{test}/") for test in hidden)
        }

    def _missing_package(self, output: str) -> str | None:
        """Not one of the task's own, which the start may still lack."""
        known = known_files(self.task)
        module = re.search(r"(?m)^module +(\S+)", known.get("go.mod", ""))
        named = "\n".join([*known, self.task.question, f"{SOLUTION}.py"])
        for found in MISSING_PACKAGE.finditer(output):
            name = found[found.lastindex or 0]
            is_own = module and f"{name}/".startswith(f"{module[1]}/")
            if not (is_own or re.search(rf"(?<![\w./]){re.escape(name)}(?:\.py|/\w+\.py)", named)):
                return name
        return None

    @property
    def _language(self) -> Language:
        return find_language(self.task.language)

    @cached_property
    def _packages(self) -> Packages:
        tests = {path: text.decode(errors="surrogateescape") for path, text in self._hidden.items()}
        trees = starting_files(self.task), {**known_files(self.task), **tests}
        return self._language.packages("".join(self.inputs), trees)

    @cached_property
    def _hidden(self) -> Mapping[str, bytes]:
        return self._language.placed_tests(self.files, known_files(self.task))
