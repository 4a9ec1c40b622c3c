"""Tests that run a program, in any language, on each standard input, and compare what it prints."""

import math
import pickle
import re
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from decimal import Decimal

from typing_extensions import Self

from evalharness.core.failure_kinds import TIME, WRONG_ANSWER
from evalharness.core.suite_run import SuiteRun
from evalharness.core.task import Program, Suite
from evalharness.core.verdict import Baseline, Failure
from evalharness.languages.language import find_language
from evalharness.sandbox.policy import Stopped
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.comparison import Comparison
from evalharness.suites.confined.preview import contrast, preview, whole
from evalharness.suites.confined.values import encode

FEWEST_TO_RUN_QUICKLY = 4
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?", re.ASCII)
_INTEGER = re.compile(r"[-+]?\d+")


class AnyOf(str):
    """An expected output, for which `others` are accepted too."""

    others: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"any of {[str(self), *self.others]}"


@dataclass(frozen=True)
class Streams(Suite):
    """A suite that runs the program as a script on each standard input, and compares its output."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    atol: float = 0.0
    checker: str | None = None
    """As for `Calls`; `args` holds the input."""
    ignores_exit: bool = False
    """Whether only the output counts, if the program gives `sys.exit` another status than 0."""

    @property
    def needs_baseline(self) -> bool:
        return False

    @property
    def runs_reference(self) -> bool:
        return False

    def run_tests(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, run: SuiteRun
    ) -> Generator[Failure | None, None, None]:
        language, limits = find_language(self.task.language), run.rules.limits
        executable = language.build(sandbox, program, run.rules)
        if not self.inputs:
            executable(None, run.test_limit)
        with closing(Comparison(sandbox, limits, 0, self.checker)) as comparison:
            if len(self.inputs) >= FEWEST_TO_RUN_QUICKLY and not (self.checker or run.next_test):
                # As far as the first input that needs the usual way, for its size, time or failure.
                runs = language.quick_runs(
                    sandbox, program, run.rules, self.inputs, run.suite_limit
                )
                with closing(runs):
                    for ran in runs:
                        run.charge(ran.seconds)
                        yield self._compare(run.next_test, ran.output, comparison)
            for test in range(run.next_test, len(self.inputs)):
                earned = (test - len(run.failed_tests)) * limits.seconds_per_passed_input
                run.suite_limit = limits.for_suite(0) + earned
                ran = executable(self.inputs[test], seconds := run.seconds_left)
                run.charge(ran.seconds)
                if ran.failure and ran.failure.kind == TIME and seconds < run.test_limit:
                    spent = f"it used up its {run.suite_limit:.3g} s, in CPU time or in waiting"
                    raise Stopped(TIME, spent, whole_job=True)
                if ran.failure and ran.failure.kind == TIME and limits.is_budget:
                    raise Stopped(TIME, ran.failure.message)
                failure = None if self.ignores_exit and ran.only_exited else ran.failure
                yield failure or self._compare(test, ran.output, comparison)

    def explain(self, baseline: Baseline, test: int, failure: Failure) -> Failure:
        wanted, call = tidy_output(self.outputs[test]), f"the run on {preview(self.inputs[test])}"
        expected = failure.expected or preview(wanted)
        return replace(failure, call=call, expected=expected, whole_expected=whole(wanted))

    def visible_tests(self, shown: str) -> Self:
        # The output too, since a short input such as "1" may stand there by chance.
        pairs = zip(self.inputs, self.outputs, strict=True)
        kept = [pair for pair in pairs if all(stands_apart(text, shown) for text in pair)]
        return replace(self, inputs=[p[0] for p in kept], outputs=[p[1] for p in kept])

    def _compare(self, test: int, output: str, comparison: Comparison) -> Failure | None:
        actual, wanted = tidy_output(output), self.outputs[test]
        accepted = [*map(tidy_output, [wanted, *getattr(wanted, "others", ())])]
        if actual in accepted:
            return None
        if self.checker:
            comparison.expect(pickle.dumps([self.inputs[test]]), encode(accepted[0]))
            return comparison.compare(encode(actual))
        if any(is_same_output(actual, each, self.atol) for each in accepted):
            return None
        shown, expected, remark = contrast(actual, accepted[0])
        return Failure(
            WRONG_ANSWER, remark, actual=shown, expected=expected, whole_actual=whole(actual)
        )


def stands_apart(text: str, shown: str) -> bool:
    if len(text) > len(shown):
        return False
    words = r"\s+".join(map(re.escape, text.split()))
    return bool(re.search(rf"(?m)(?:^|:)[ \t]*{words}[ \t\r]*$", shown))


def tidy_output(text: str) -> str:
    """Without the white space at the ends of its lines, and the blank lines at either end."""
    return "\n".join(line.rstrip() for line in text.rstrip().split("\n")).lstrip("\n")


def is_same_output(actual: str, expected: str, tolerance: float) -> bool:
    """Both are tidy. With a tolerance, only the words count, and not the lines."""
    if actual == expected:
        return True
    if len(actual) > 100 * len(expected) + 1000:
        return False
    ours, theirs = (t.split() if tolerance else re.split(r"([ \n])", t) for t in (actual, expected))
    return len(ours) == len(theirs) and all(
        a == e or _is_same_number(a, e, tolerance) for a, e in zip(ours, theirs, strict=True)
    )


def _is_same_number(actual: str, expected: str, tolerance: float) -> bool:
    if not (_is_number(actual) and _is_number(expected)):
        return False
    if tolerance and not _INTEGER.fullmatch(expected):
        ours, theirs = float(actual), float(expected)
        if math.isfinite(theirs) and math.isclose(
            ours, theirs, rel_tol=tolerance, abs_tol=tolerance
        ):
            return True
    # Digits alone may be a code or a row of bits, in which leading zeros count.
    is_code = _INTEGER.fullmatch(expected) and expected.lstrip("-") != expected.lstrip("-0")
    is_decimal = "." in actual + expected and not (is_code and expected != "0")
    return is_decimal and Decimal(actual) == Decimal(expected)


def _is_number(word: str) -> bool:
    return len(word) < 1000 and bool(_NUMBER.fullmatch(word))
