"""A task's folder of pytest files, on a Python program of any number of files."""

import marshal
import re
import sys
from dataclasses import replace
from functools import cached_property

from evalharness.benchmark.folders import CONFTEST, TESTS, is_test_file
from evalharness.benchmark.records import PYTHON, SOLUTION, FolderTests
from evalharness.failure_kinds import SYNTAX_ERROR
from evalharness.formats import format_of
from evalharness.formats.file_rules import file_bytes, named_paths, own_sources
from evalharness.languages.language import Program
from evalharness.runners.confined.folder import jobs
from evalharness.runners.confined.folder.session import Folder
from evalharness.runners.confined.testcode.instrumenting import compile_test
from evalharness.runners.confined.testcode.session import Plan, Text
from evalharness.runners.confined.testcode.tester import Division
from evalharness.runners.runner import Baseline, Runner
from evalharness.runners.test_code import REFERENCE_LIMITS, SAME_PROCESS
from evalharness.runners.test_run import Jobs, TestRun
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support.quiet import no_warnings
from evalharness.verdicts import FAIL, PASS, BrokenTask, Failure, Rules, SuiteVerdict, UnusableTests

NOT_WRITTEN = (CONFTEST, f"{TESTS}/{CONFTEST}", "__init__.py")  # pytest would import them
UNCOMPILABLE = (MemoryError, RecursionError, SyntaxError, ValueError)


class FolderRunner(Runner[FolderTests]):
    languages = frozenset([PYTHON])

    @property
    def needs_baseline(self) -> bool:
        return bool(self.task.reference and self.tests.inputs)

    def baseline(self, sandbox: Sandbox, rules: Rules) -> Baseline:
        task, shares = self.task, self.tests.same_process
        limits = replace(REFERENCE_LIMITS, memory_bytes=rules.limits.memory_bytes)
        rules = replace(rules, limits=limits, every_test=False)
        reference = format_of(task).program(task.reference, task)
        verdict = self._run(sandbox, reference, rules, shares).verdict()
        if failure := verdict.failure:
            if not (shares or self._run(sandbox, reference, rules, True).verdict().failure):
                why = f"its reference passes only in the tests' process ({failure})"
                raise UnusableTests(task.task_id, f"{why}, which {SAME_PROCESS}")
            raise BrokenTask(task.task_id, str(failure))
        return Baseline(verdict.seconds)

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: Rules
    ) -> SuiteVerdict:
        if not self.tests.inputs:  # between turns, since all the tests are hidden
            failure = self._syntax_error(program)
            return SuiteVerdict(FAIL if failure else PASS, failure=failure)
        run = self._run(sandbox, program, rules, self.tests.same_process)
        run.reference_seconds = [baseline.seconds]
        return run.verdict()

    def _run(self, sandbox: Sandbox, program: Program, rules: Rules, shares: bool) -> TestRun:
        plan = Plan([Text(0, "\n".join(self.tests.sources), None)], "", (), False, True)
        run = _FolderRun(self.task.task_id, sandbox, program, rules, plan)
        run.division, run.folder = None if shares else self._division, self._folder
        if sandbox.recipe.python.version != sys.version:
            code = {path: text._replace(code=None) for path, text in run.folder.code.items()}
            run.folder = run.folder._replace(code=code)
        return run

    def _syntax_error(self, program: Program) -> Failure | None:
        """Compiling runs nothing."""
        for path, source in program.files.items():
            try:
                if path.endswith(".py") and source != self.task.files.get(path):
                    with no_warnings():
                        compile(source, path, "exec", dont_inherit=True)
            except UNCOMPILABLE as error:
                return Failure(SYNTAX_ERROR, str(error))
        return None

    @cached_property
    def _folder(self) -> Folder:
        files, code, can_fail = self.tests.files, {}, False
        paths = [path for path in files if path.endswith(".py")]
        for number, (path, source) in enumerate(zip(paths, self.tests.sources, strict=True)):
            code[path] = Text(number, source.replace("\r\n", "\n"), None)
            try:
                with no_warnings():
                    compiled = compile_test(source, number, False, False)
            except UNCOMPILABLE as error:
                if is_test_file(path) or path.endswith(CONFTEST):  # any other may be data
                    why = f"{path} is not Python ({error})"
                    raise UnusableTests(self.task.task_id, why) from error
                continue
            code[path] = code[path]._replace(code=marshal.dumps(compiled.code))
            can_fail |= compiled.can_fail
        if not can_fail:
            why = "its tests check nothing, so any program would pass"
            raise UnusableTests(self.task.task_id, why)
        # The task fixes them, so that an answer cannot put its own module in a library's place.
        named = named_paths(self.task)
        tops = (path.removeprefix("src/").partition("/")[0] for path in named if path[-3:] == ".py")
        own = {path.rpartition("/")[2] for path in paths} | {TESTS, CONFTEST, "__init__.py"}
        modules = {top.removesuffix(".py") for top in tops if top not in own}
        modules |= {SOLUTION} | {"src" for path in named if path.startswith("src/")}
        return Folder(files, code, [*filter(is_test_file, paths)], sorted(modules))

    @cached_property
    def _division(self) -> Division:
        """A name is a class's if the task's own code says so, or else if it is spelled as one."""
        known = own_sources(self.task)
        classes, functions = (
            set(re.findall(rf"(?m)^\s*{word} (\w+)", known)) for word in ("class", "def")
        )
        words = set(re.findall(r"\w+", "\n".join(self.tests.sources)))
        classes |= {word for word in words - functions if word[0].isupper()}
        return Division([], [], [], sorted(classes & words), [], {})


class _FolderRun(TestRun):
    uses_pytest = True
    folder: Folder

    def _jobs(self, plan: Plan) -> Jobs:
        given = {path: text for path, text in self.program.files.items() if path not in NOT_WRITTEN}
        files = {path: file_bytes(text) for path, text in given.items()}
        code = "\n".join(text for path, text in given.items() if path.endswith(".py"))
        program = {"source": code, "libraries": self.rules.libraries}
        tests = {"plan": plan, "folder": self.folder, "files": files}
        if self.division is None:
            return [(jobs.run_shared, tests | program)]
        return [
            (jobs.run_tester, {**tests, "division": self.division}),
            (jobs.run_callee, {**program, "modules": self.folder.modules}),
        ]

    def _place(self, name: str, line: str) -> str | None:
        return ": ".join(filter(None, [name, line]))[:300] or None
