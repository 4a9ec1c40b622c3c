"""Running one piece of test code, in whichever process it belongs."""

import sys
from typing import Any

from evalharness.failure_kinds import WRONG_ANSWER
from evalharness.sandbox.confined import wire

FILENAME = "<test>"


def run_test(source: str, scope: dict[str, Any], candidate: Any) -> None:
    """Raises unless it passes: its statements, then a `check` or unittest cases that it defines."""
    before = dict(scope)
    exec(compile(source, FILENAME, "exec", dont_inherit=True), scope)
    defined = {name: value for name, value in scope.items() if before.get(name) is not value}
    check = defined.get("check")
    if callable(check) and candidate is not None and "\ncheck(" not in source:
        check(candidate)
    if unittest := sys.modules.get("unittest"):
        cases = [
            value
            for value in defined.values()
            if isinstance(value, type) and issubclass(value, unittest.TestCase)
        ]
        _run_cases(unittest, cases)


def _run_cases(unittest: Any, cases: list[type]) -> None:
    errors: list[BaseException] = []
    result = unittest.TestResult()
    result.failfast = True

    def note(test: Any, *details: Any) -> None:
        if details[-1]:  # a subtest that passed has no error
            errors.append(details[-1][1])
            result.stop()

    def note_skip(test: Any, why: str) -> None:
        # A program could raise SkipTest; the benchmark's own decorators mark the method instead.
        if not _is_marked(test):
            errors.append(AssertionError(f"it skipped the test ({why})"))

    result.addError = result.addFailure = result.addSubTest = note
    result.addSkip = note_skip
    unittest.TestSuite(map(unittest.TestLoader().loadTestsFromTestCase, cases)).run(result)
    if errors:
        raise errors[0]


def _is_marked(test: Any) -> bool:
    method = getattr(test, getattr(test, "_testMethodName", ""), None)
    return any(getattr(part, "__unittest_skip__", False) for part in (test, method))


def failing_line(error: BaseException, source: str) -> str:
    number, trace = 0, error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == FILENAME:
            number = trace.tb_lineno
        trace = trace.tb_next
    return "".join(source.splitlines()[number - 1 : number]).strip()


def describe_miss(error: BaseException, source: str, remark: str = "") -> bytes:
    """The payload of a FAILED frame, for a test that the program's results did not satisfy."""
    said = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
    message = "; ".join(filter(None, [remark, said])) or "the test failed"
    return wire.pack_texts(WRONG_ANSWER, message, "", failing_line(error, source))
