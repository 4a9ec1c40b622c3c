"""Each test's status in a log of pytest, unittest or SymPy's runner, by the name that it prints.

SWE-bench's lists hold those names as its own parsers spell them, with their accidents.
"""

import re
from collections.abc import Iterator, Mapping

from evalharness.core.verdict import FAIL, PASS, SKIPPED
from evalharness.suites import reports

PYTEST = {"PASSED": PASS, "XFAIL": PASS, "FAILED": FAIL, "ERROR": FAIL, "SKIPPED": SKIPPED}
SYMPY = {"ok": PASS, "F": FAIL, "E": FAIL}
UNITTEST = {"ok": PASS, "OK": PASS, "FAIL": FAIL, "ERROR": FAIL}
# Python 3.11 prints these of Matplotlib's by their values, and its lists come from there.
BUTTONS = {"MouseButton.LEFT": "1", "MouseButton.RIGHT": "3"}

Statuses = Mapping[str, str]


def read_log(log: str, with_spellings: bool = True) -> Statuses:
    """A test that is reported twice has its later status."""
    lines = re.sub(r"\x1b\[[\d;]*m", "", log).replace("\r\n", "\n").split("\n")
    statuses = dict([*_unittest(lines), *_sympy(lines)])
    for name, status in _pytest(lines):
        statuses |= dict.fromkeys(_spellings(name) if with_spellings else [name], status)
    if not statuses and (report := reports.read_output(reports.plain_text(log.encode()), {})):
        return {outcome.name: outcome.status for outcome in report.outcomes}
    return statuses


def status_of(name: str, statuses: Statuses) -> str | None:
    """A name that was cut short inside its brackets stands for all that begin so, if they agree."""
    if name in statuses or name.count("[") <= name.count("]"):
        return statuses.get(name)
    found = [status for whole, status in statuses.items() if whole.startswith(name)]
    return found[0] if len({status == PASS for status in found}) == 1 else None


def _pytest(lines: list[str]) -> Iterator[tuple[str, str]]:
    for words in map(str.split, lines):
        if len(words) < 2:
            continue
        if words[0] in PYTEST and not (words[0] == "SKIPPED" and words[1].startswith("[")):
            name = " ".join(words[1:])
            yield name if words[0] == "PASSED" else name.partition(" - ")[0], PYTEST[words[0]]
        elif "::" in words[0] and words[-1] in PYTEST:  # with -v, in old versions
            yield " ".join(words[:-1]), PYTEST[words[-1]]
        elif "::" in words[0] and words[1] == "PASSED":
            yield words[0], PASS


def _spellings(name: str) -> list[str]:
    first = name.partition(" ")[0]
    by_value = first
    for button, value in BUTTONS.items():
        by_value = by_value.replace(button, value)
    test, _, rest = first.partition("[")
    parameter = rest.rpartition("]")[0]
    if parameter.startswith("/") and not parameter.startswith("//") and "*" not in parameter:
        parameter = "/" + parameter.rpartition("/")[2]  # a path, which differs between machines
    return [name, first, by_value, f"{test}[{parameter}]" if "]" in rest else first]


def _unittest(lines: list[str]) -> Iterator[tuple[str, str]]:
    """A test's own output may stand between its name and its result."""
    running = None
    for line in map(str.strip, lines):
        name, dots, result = line.rpartition(" ... ")
        if dots:
            running = line.partition(" ... ")[0]
        if " ... skipped" in line:
            yield line.partition(" ... skipped")[0], SKIPPED
        elif dots and result.strip() in UNITTEST:
            yield name, UNITTEST[result.strip()]
        elif line.startswith("ok") and running:
            yield running, PASS
        elif line.startswith(("FAIL: ", "ERROR: ")) and running:
            yield line.split()[1], FAIL


def _sympy(lines: list[str]) -> Iterator[tuple[str, str]]:
    for words in map(str.split, lines):
        if (
            len(words) > 1
            and words[0].startswith("test_")
            and words[-1] in SYMPY
            and "..." not in words
        ):
            yield words[0], SYMPY[words[-1]]
        elif len(words) == 3 and ".py:" in words[1] and {*words[0], *words[2]} == {"_"}:
            yield words[1], FAIL


def last_exception(log: str) -> str:
    """The line that names it, or "". Where no test has run, it tells why."""
    found = re.findall(r"(?m)^(?:E +)?([\w.]{0,99}(?:Error|Exception): .{0,300})", log)
    return found[-1] if found else ""
