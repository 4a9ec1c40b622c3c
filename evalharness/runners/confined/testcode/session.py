"""Running a suite's texts, each as a script and then as a file of tests, and reporting outcomes."""

import ast
import linecache
import marshal
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, NoReturn

from evalharness.failure_kinds import MISSING_FUNCTION, WRONG_ANSWER
from evalharness.sandbox.confined import wire

from .. import frames
from ..preview import preview
from . import with_pytest, with_unittest
from .checks import Checks
from .instrumenting import compile_test, filename

SCRIPT = ""  # the name of a text's own statements, as a test
TESTS_FILE = "test_solution.py"


class Text(NamedTuple):
    number: int
    """The setup's is -1."""
    source: str
    code: bytes | None
    """Compiled, unless this is another version of Python than the worker's."""


class Plan(NamedTuple):
    texts: Sequence[Text]
    entry_point: str
    """Or "", if the task names none."""
    names: Sequence[str]
    """All that the tests may take from the program."""
    calls_check: bool
    """Whether a function `check(candidate)` is left for us to call."""
    imports_solution: bool
    every_test: bool = False
    done: Container[tuple[int, str]] = ()
    """The tests that an earlier process has run."""

    @property
    def source(self) -> str:
        return "\n".join(text.source for text in self.texts)


class Session(ABC):
    module: ModuleType
    defers_imports: bool

    def __init__(self, channel: wire.Channel, plan: Plan) -> None:
        self.channel = channel
        self.plan = plan
        self.checks = Checks()
        self.number = 0

    @abstractmethod
    def candidate(self) -> Any: ...

    @abstractmethod
    def programs_failure(self, error: BaseException) -> bytes | None:
        """As `describe` gives it, if the program raised the error."""

    def hidden_failure(self) -> BaseException | None:
        """What the program did in the last test that fails it, although the test ended well."""
        return None

    def may_skip(self, skip: BaseException | None, uses_before: int) -> bool:
        """Not if the program could have had a say in it."""
        return self.checks.uses == uses_before and not (skip and self.programs_failure(skip))

    def run(self) -> None:
        sys.modules["__main__"], sys.argv = self.module, [TESTS_FILE]
        vars(self.module).setdefault("__file__", os.path.abspath(TESTS_FILE))
        with_unittest.take_over_runs(self)
        with_pytest.take_over_runs(self)
        for text in self.plan.texts:
            self.number = text.number
            if "inspect" in text.source:
                show_source(filename(text.number), text.source)
            self._run_text(text)
            self.channel.reply(frames.TEXT_ENDED)

    def announce(self, names: Sequence[str]) -> None:
        for name in names:
            self.channel.reply(frames.PLANNED, wire.pack_texts(name))

    def is_done(self, name: str) -> bool:
        return (self.number, name[: wire.MAX_TEXT]) in self.plan.done

    def report(self, name: str, error: BaseException | None, is_skipped: bool = False) -> None:
        has_checked, self.checks.count = self.checks.count and not is_skipped, 0
        if (error := error or self.hidden_failure()) is None:
            self.channel.reply(wire.DONE if has_checked else frames.IDLE, wire.pack_texts(name))
            return
        failure = wire.unpack_texts(self.programs_failure(error) or self._describe(error), 3)
        self.channel.reply(wire.FAILED, wire.pack_texts(*failure, name, self._failing_line(error)))
        self.checks.missed = None
        if not self.plan.every_test:
            os._exit(0)

    def end(self, kind: bytes, payload: bytes = b"") -> NoReturn:
        """At once, so that no test can catch it."""
        self.channel.reply(kind, payload)
        os._exit(0)

    def refuse(self, why: str) -> NoReturn:
        self.end(frames.UNUSABLE, wire.pack_texts(why))

    def refuse_if_own_fault(self, error: BaseException | None, uses_before: int) -> None:
        """The program has no say in what the tests can import, or in which fixtures there are."""
        if error is None or self.programs_failure(error) or self.checks.uses > uses_before:
            return
        if isinstance(error, ModuleNotFoundError) and self.defers_imports:
            self.refuse(f"a library is missing ({error.name})")
        if type(error).__name__ == "FixtureLookupError" and self.defers_imports:
            self.refuse(f"its tests need a fixture that is missing ({vars(error).get('argname')})")

    def _run_text(self, text: Text) -> None:
        scope, checks = vars(self.module), self.checks
        before, error = dict(scope), None
        checks.ended_well.clear()
        try:
            if text.code is None:
                exec(compile_test(text.source, text.number, self.defers_imports).code, scope)
            else:
                exec(marshal.loads(text.code), scope)
            is_new = scope.get("check") is not before.get("check")
            if self.plan.calls_check and is_new and _takes(1, scope["check"]):
                scope["check"](self.candidate())
        except BaseException as raised:
            is_exit = isinstance(raised, SystemExit) and not self.programs_failure(raised)
            error = None if is_exit and raised.code in (None, 0) else raised  # type: ignore[attr-defined]
        defined = {name: value for name, value in scope.items() if before.get(name) is not value}
        ran = [n for n, well in checks.ended_well.items() if well and _is_unmarked(defined.get(n))]
        failed = [name for name, well in checks.ended_well.items() if not well]
        if error and not (failed and self.plan.every_test and _takes(0, defined.get(failed[0]))):
            return self.report(failed[0] if failed else SCRIPT, error)
        # The test functions that the script has called are not run again, but for one that failed.
        checks.ended_well.update(dict.fromkeys(failed, True))
        counted = checks.count if ran or not error else 0
        for name in ran or [SCRIPT]:
            checks.count = counted
            self.report(name, None)
        self._run_tests({name: value for name, value in defined.items() if name not in ran})
        if error and checks.ended_well[failed[0]]:  # it failed only as the script called it
            self.report(SCRIPT, error)

    def _run_tests(self, defined: Mapping[str, Any]) -> None:
        cases = with_unittest.cases_in(defined)
        others = with_pytest.tests_in(defined) - cases.keys()
        others -= {name for name in others if self._is_helper(name, defined[name])}
        if others or (cases and "pytest" in self.plan.source):
            with_pytest.run(self, {*others, *cases})
        elif cases:
            with_unittest.run(self, cases)

    def _is_helper(self, name: str, function: Any) -> bool:
        """It is named like a test, but its arguments come from the tests and not from fixtures."""
        if not _is_unmarked(function) or _takes(0, function) or self.plan.source.count(name) < 2:
            return False
        nodes = (node for text in self.plan.texts for node in ast.walk(ast.parse(text.source)))
        return any(isinstance(node, ast.Name) and node.id == name for node in nodes)

    def _describe(self, error: BaseException) -> bytes:
        name = getattr(error, "name", None) if type(error) is NameError else None
        if name and name in self.plan.names:
            return wire.pack_texts(MISSING_FUNCTION, f"the program does not define {name}")
        parts = []
        try:
            if isinstance(error, AssertionError) and (missed := self.checks.missed):
                parts.append(f"{preview(missed[0])} {missed[1]} {preview(missed[2])} is false")
            else:
                parts.append(self.remark())
            is_plain = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
            parts.append(str(error) if is_plain else f"{type(error).__name__}: {error}")
        except Exception:  # it holds something of the program's that cannot be shown
            parts.append(type(error).__name__)
        message = "; ".join(part.partition("\n\n")[0] for part in parts if part)
        return wire.pack_texts(WRONG_ANSWER, message or "the test failed")

    def remark(self) -> str:
        return ""

    def _sources(self) -> dict[str, str]:
        return {filename(text.number): text.source for text in self.plan.texts}

    def _failing_line(self, error: BaseException) -> str:
        sources = self._sources()
        source, number, trace = "", 0, error.__traceback__
        while trace:
            if (name := trace.tb_frame.f_code.co_filename) in sources:
                source, number = sources[name], trace.tb_lineno
            trace = trace.tb_next
        return "".join(source.split("\n")[number - 1 : number]).strip()


def show_source(name: str, source: str) -> None:
    """To `inspect`."""
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)


def _takes(arguments: int, function: Any) -> bool:
    if type(function) is not FunctionType:
        return False
    most = function.__code__.co_argcount
    return bool(most - len(function.__defaults__ or ()) <= arguments <= most)


def _is_unmarked(function: Any) -> bool:
    return type(function) is FunctionType and not hasattr(function, "pytestmark")
