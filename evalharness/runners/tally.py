"""Building a suite's verdict, test by test."""

from collections.abc import Callable
from dataclasses import replace

from evalharness.verdicts import FAIL, PASS, TIMEOUT, Failure, SuiteVerdict


class Tally:
    def __init__(self, tests: int, every_test: bool, describe: Callable[[int], str]) -> None:
        self.tests = tests
        self.every_test = every_test
        self.describe = describe
        self.next_test = 0
        self.seconds = self.time_share = 0.0
        self.status = PASS
        self.failed_tests: list[int] = []
        self.first_failure: Failure | None = None

    @property
    def goes_on(self) -> bool:
        is_wanted = self.status == PASS or (self.every_test and self.status != TIMEOUT)
        return self.next_test < self.tests and is_wanted

    def record(self, failure: Failure | None) -> None:
        """The next test's outcome."""
        if failure:
            self.failed_tests.append(self.next_test)
            self.fail_suite(self.first_failure or self._with_call(failure), FAIL)
        self.next_test += 1

    def charge(self, seconds: float, test_limit: float, suite_limit: float) -> None:
        self.seconds += seconds
        self.time_share = max(self.time_share, seconds / test_limit, self.seconds / suite_limit)

    def time_out(self, failure: Failure) -> None:
        """The suite's time ran out in the next test, which so has no outcome."""
        self.fail_suite(self._with_call(failure), TIMEOUT)

    def fail_suite(self, failure: Failure, status: str) -> None:
        self.first_failure = self.first_failure or failure
        self.status = status

    def verdict(self) -> SuiteVerdict:
        failed, failure = tuple(self.failed_tests), self.first_failure
        counts = self.next_test, self.tests
        return SuiteVerdict(
            self.status, failed, failure, *counts, self.seconds, (), self.time_share
        )

    def _with_call(self, failure: Failure) -> Failure:
        return replace(failure, call=failure.call or self.describe(self.next_test))
