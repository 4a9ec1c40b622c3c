"""What test tools say of their own runs: Go, Cargo, Jest, JUnit, Catch, TAP and JUnit XML."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from xml.etree import ElementTree

from evalharness.core.failure_kinds import COMPILE_ERROR, EXCEPTION, WRONG_ANSWER
from evalharness.core.verdict import FAIL, PASS, SKIPPED, Failure, TestOutcome
from evalharness.languages.language import first_line, shortened

Hidden = Mapping[str, bytes]
"""The hidden tests' files, by where they were put."""

LONGEST_LINE = 1000
# Go's words, and Cargo's.
STATUSES = {
    "PASS": PASS,
    "FAIL": FAIL,
    "SKIP": SKIPPED,
    "ok": PASS,
    "FAILED": FAIL,
    "ignored": SKIPPED,
}
SYNTAX = r"\b(?:Syntax|Indentation|Tab)Error: "
# How a tool says that it could not build the tests, and how its messages look.
BUILD_FAILURES = {
    r"^FAIL\t.*\[(?:build|setup) failed\]": r"\.go:\d+:\d+: |^found packages",
    r"^error: could not compile|^error: failed to parse manifest": r"^error\b",
    rf"^# {SYNTAX}": SYNTAX,
}


@dataclass
class Report:
    passed: int = 0
    failures: list[Failure] = field(default_factory=list)
    is_whole: bool = True
    """Whether the tests ran to their end."""
    last_test: str | None = None
    """One that began and did not end."""
    subtests: int = 0
    """What Go's subtests add to `passed`. Right programs may differ in their number."""
    outcomes: list[TestOutcome] = field(default_factory=list)

    @property
    def skipped(self) -> list[str]:
        return [shortened(name) for name, status, _ in self.outcomes if status == SKIPPED]


def read_output(output: str, hidden: Hidden) -> Report | None:
    """A command may run several tools, and then all their reports count."""
    reports = [
        report
        for read in (_go, _cargo, _tap, _jest, _junit, _catch)
        if (report := read(output, hidden))
    ]
    return joined(reports)


def joined(reports: list[Report]) -> Report | None:
    if not reports:
        return None
    return Report(
        sum(report.passed for report in reports),
        [failure for report in reports for failure in report.failures],
        all(report.is_whole for report in reports),
        next((report.last_test for report in reports if report.last_test), None),
        sum(report.subtests for report in reports),
        [outcome for report in reports for outcome in report.outcomes],
    )


def plain_text(output: bytes) -> str:
    """Without colours or overlong lines, and with the text that `go test -json` wraps."""
    pieces = []
    for line in output.decode(errors="replace").split("\n"):
        piece = line.removesuffix("\r") + "\n"
        if line.startswith(('{"Time":', '{"ImportPath":')):
            with suppress(RecursionError, ValueError):
                piece = str(json.loads(line).get("Output", ""))
        half = LONGEST_LINE // 2  # a result may follow what the program left on its line
        pieces.append(piece if len(piece) <= LONGEST_LINE else piece[:half] + piece[-half:])
    return re.sub(r"\x1b\[[\d;]*m", "", "".join(pieces))


def build_failure(output: str) -> Failure | None:
    for sign, message in BUILD_FAILURES.items():
        if line := first_line(sign, output):
            return Failure(COMPILE_ERROR, (first_line(message, output) or line).removeprefix("# "))
    return None


def read_junit(text: bytes) -> Report | None:
    if b"<!ENTITY" in text:
        return None
    try:
        root = ElementTree.fromstring(text.strip())
    except (ElementTree.ParseError, LookupError, ValueError):
        return None
    if root.tag not in ("testsuite", "testsuites"):
        return None
    report = Report()
    for case in root.iter("testcase"):
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        if problems := [each for each in case if each.tag in ("failure", "error")]:
            problem, details = problems[0], problems[0].text or ""
            said = problem.get("message") or details
            kind = WRONG_ANSWER if problem.tag == "failure" else EXCEPTION
            if said == "collection failure":  # pytest's words
                said = first_line(r"^E +\w+(?:Error|Exception)\b", details)[2:] or said
                kind = COMPILE_ERROR if re.match(SYNTAX, said) else kind
            report.failures.append(Failure(kind, shortened(said), shortened(name)))
        elif not name:  # pytest leaves one, for a test in which it was told to exit
            report.is_whole = False
            continue
        status = FAIL if problems else PASS if case.find("skipped") is None else SKIPPED
        report.passed += status == PASS
        report.outcomes.append(TestOutcome(name, status, _seconds(case.get("time", ""))))
    return report


def _seconds(text: str) -> float | None:
    return float(text) if re.fullmatch(r"\d{1,9}(\.\d+)?", text) else None


def _go(output: str, hidden: Hidden) -> Report | None:
    packages = re.findall(r"(?m)^(ok  |FAIL|\?   )\t\S+", output)
    began = re.findall(r"(?m)=== RUN   (\S+)$", output)
    if not (packages or began):
        return None
    timed = re.findall(r"(?m)--- (PASS|FAIL|SKIP): (\S+) \(([\d.]+)s\)$", output)
    results = [(result, name) for result, name, _ in timed]
    ended = {name for _, name in results}
    parents = {name[: cut.start()] for name in ended for cut in re.finditer("/", name[:200])}
    passed = [name for result, name in results if result == "PASS"]
    report = Report(sum(name not in parents for name in passed))
    report.subtests = report.passed - sum("/" not in name for name in passed)
    report.outcomes = [TestOutcome(name, STATUSES[word], _seconds(s)) for word, name, s in timed]
    failed = [name for result, name in results if result == "FAIL"]
    for name in [name for name in failed if name not in parents] or failed:
        failure = Failure(WRONG_ANSWER, call=shortened(name))
        report.failures.append(failure if report.failures else _go_failure(name, output))
    report.last_test = next((name for name in reversed(began) if name not in ended), None)
    # A package is "ok" if it exits with 0, but only its tests' end prints PASS.
    ends = len(re.findall(r"(?m)PASS$", output))
    report.is_whole = not report.last_test and ends >= packages.count("ok  ")
    return report


def _go_failure(name: str, output: str) -> Failure:
    own = re.findall(
        rf"(?ms)=== (?:RUN|CONT|NAME) +{re.escape(name)}\n(.*?)(?=^=== |^ *--- |\Z)", output
    )
    if said := shortened("".join(own)):
        return Failure(WRONG_ANSWER, said, shortened(name))
    panic = first_line("^panic: ", output)
    return Failure(EXCEPTION if panic else WRONG_ANSWER, panic or "it failed", shortened(name))


def _cargo(output: str, hidden: Hidden) -> Report | None:
    # A title follows on the same line as a test that ended its process.
    _, *parts = re.split(r"   (Running (?:unittests )?\S+\.rs|Doc-tests) .*\n", output)
    hides_unit_tests = any(path.startswith("src/") for path in hidden)
    reports = []
    for title, text in zip(parts[::2], parts[1::2], strict=True):
        began = re.findall(r"(?m)^running \d+ tests?$", text)
        results = re.findall(r"(?m)^test result: \w+\. (\d+) passed; \d+ failed", text)
        report = Report(is_whole=0 < len(began) == len(results))
        # A program brings its own unit tests and examples, as many as it likes.
        if title != "Doc-tests" and (hides_unit_tests or "unittests" not in title):
            report.passed = sum(map(int, results))
            ended = re.findall(r"(?m)^test (\S+) \.\.\. (ok|FAILED|ignored)\b", text)
            report.outcomes = [TestOutcome(name, STATUSES[word], None) for name, word in ended]
        if not results:
            report.last_test = [None, *re.findall(r"(?m)^test (\S+) \.\.\.", text)][-1]
        for listed in re.findall(r"(?m)^failures:\n((?:    .+\n)+)\ntest result", text):
            for name in map(str.strip, listed.splitlines()):
                rest = "" if report.failures else text.partition(f"---- {name} stdout ----")[2]
                said = re.split(r"\n(?:----|note: |failures:)", rest)[0]
                said = re.split(r"panicked at .*\n", said)[-1]
                kind = WRONG_ANSWER if re.search("assertion|^$", said.strip()) else EXCEPTION
                report.failures.append(Failure(kind, shortened(said) or "it failed", name))
        reports.append(report)
    return joined(reports)


def _tap(output: str, hidden: Hidden) -> Report | None:
    plans = re.findall(r"(?m)^1\.\.(\d{1,9})(?: *#.*)?$", output)
    if not (plans or re.search(r"(?m)^TAP version \d", output)):
        return None
    report, outermost, last_depth = Report(), 0, 0
    point = r"(?m)^( *)(not )?ok\b(?!  \t) *\d* *-? *(.*)\n((?:\1  ---\n(?:\1  .*\n|\n)*)?)"
    for indent, is_failed, name, details in re.findall(point, output):
        is_group, last_depth = last_depth > len(indent), len(indent)
        outermost += not indent
        if re.search(r"(?i)(?<!\\)# *(?:skip|todo)\b", name):
            report.outcomes.append(TestOutcome(name.rpartition("#")[0].strip(), SKIPPED, None))
            continue
        if not is_group:
            report.outcomes.append(TestOutcome(name, FAIL if is_failed else PASS, None))
        if is_failed:
            if not (is_group and report.failures):
                report.failures.append(_tap_failure(name, details, output, not report.failures))
        elif not is_group and re.fullmatch(r"\S+\.[cm]?[jt]s", name):
            # Node says this of a file that exited with 0 and reported no test.
            texts = (text for path, text in hidden.items() if f"/{name}".endswith(f"/{path}"))
            report.is_whole &= not any(b"node:test" in text for text in texts)
        else:
            report.passed += not (is_group or "type: 'suite'" in details)
    report.is_whole &= bool(plans) and sum(map(int, plans)) == outermost
    report.is_whole &= not re.search(r"(?m)^Bail out!", output)
    return report


def _tap_failure(name: str, details: str, output: str, is_first: bool) -> Failure:
    if is_first and "exitCode:" in details:  # a whole file of Node's
        said = first_line(r"^# \w*Error\b", output)[2:] or "its process ended"
        return Failure(EXCEPTION, said, shortened(name.rpartition("/")[2]))
    found = re.search(r"(?m)^( +)(?:error|message): (?:\|-?)?(.*\n(?:\1 .*\n|\n)*)", details)
    kind = EXCEPTION if re.search(r"name: '(?!Assertion)\w*Error'", details) else WRONG_ANSWER
    return Failure(kind, shortened(found[2]) if found else "it failed", shortened(name))


def _jest(output: str, hidden: Hidden) -> Report | None:
    if not (totals := re.findall(r"(?m)^Test Suites: (.*) total\nTests: +(.*) total$", output)):
        return None
    report = Report(sum(_count("passed", tests) for _, tests in totals))
    for mark, name in re.findall(r"(?m)^ +([✓✕]|○ skipped) (.*?)(?: \([\d.]+ m?s\))?$", output):
        report.outcomes.append(TestOutcome(name, {"✓": PASS, "✕": FAIL}.get(mark, SKIPPED), None))
    if any("failed" in files + tests for files, tests in totals):
        told = re.findall(
            r"(?m)^  ● (?!Console$)(.*)\n\n((?:    (?! *(?:> *)?\d+ \||at ).*\n|\n)*)", output
        )
        for name, said in dict(told or [("", "it failed")]).items():
            kind = WRONG_ANSWER if "expect(" in said else EXCEPTION
            if name == "Test suite failed to run" and (line := first_line(SYNTAX, output)):
                kind, said, name = COMPILE_ERROR, line, ""
            report.failures.append(Failure(kind, shortened(said), shortened(name) or None))
    return report


def _junit(output: str, hidden: Hidden) -> Report | None:
    """Its console launcher's."""
    if not (
        totals := re.findall(
            r"(?m)^\[ +(\d{1,9}) tests successful +\]\n\[ +(\d+) tests failed", output
        )
    ):
        return None
    report = Report(sum(int(passed) for passed, _ in totals))
    tree = re.findall(r"(?m)^([│ ]*)[├└]─ (.*?) ([✔✘↷■])", output)
    for (indent, name, mark), following in zip(tree, [*tree[1:], [""]], strict=False):
        if indent and len(following[0]) <= len(indent):  # or it holds tests, and is none
            report.outcomes.append(
                TestOutcome(name, {"✔": PASS, "✘": FAIL}.get(mark, SKIPPED), None)
            )
    for name, said in re.findall(
        r"(?m)^  JUnit \w+:(.*)\n.*\n    => (.*\n(?:(?! {7}\S).*\n){0,12})", output
    ):
        kind = WRONG_ANSWER if "Assertion" in said.partition(":")[0] else EXCEPTION
        report.failures.append(Failure(kind, shortened(said), shortened(name)))
    if not report.failures and any(int(failed) for _, failed in totals):
        report.failures.append(Failure(WRONG_ANSWER, "a test failed"))
    return report


def _catch(output: str, hidden: Hidden) -> Report | None:
    whole = re.findall(
        r"(?m)^All tests passed \(\d+ assertions? in (\d{1,9}) test cases?\)", output
    )
    mixed = re.findall(r"(?m)^test cases: +\d+ \|(.*)", output)
    if not (whole or mixed):
        return None
    report = Report(sum(map(int, whole)) + sum(_count("passed", line) for line in mixed))
    if any(_count("failed(?! as)", line) for line in mixed):
        told = re.findall(r"(?m)^-{79}\n(.*)\n(?:.*\n){1,20}?.*: FAILED:\n((?:.+\n)*)", output)
        for name, said in dict(reversed(told or [("", "a test failed")])).items():
            kind = EXCEPTION if "due to " in said else WRONG_ANSWER
            report.failures.insert(0, Failure(kind, shortened(said), shortened(name) or None))
    return report


def _count(word: str, text: str) -> int:
    return sum(map(int, re.findall(rf"(\d{{1,9}}) {word}", text)))
