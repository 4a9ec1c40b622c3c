"""The judge: samples in, verdicts out, and no work twice."""

import hashlib
import math
import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, as_completed
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from tqdm import tqdm

from evalharness.benchmarks.stored_tests import StoredSide
from evalharness.core.config import Environment, JudgeConfig
from evalharness.core.failure_kinds import NO_CODE
from evalharness.core.sample import Sample
from evalharness.core.task import NO_TESTS, Suite, Task
from evalharness.core.verdict import (
    FAIL,
    SHARED,
    TIMEOUT,
    Baseline,
    BrokenTask,
    BuildError,
    Failure,
    MissingLibrary,
    SuiteVerdict,
    UnusableTests,
    Verdict,
)
from evalharness.judge.cache import Cache, Spill
from evalharness.judge.pool import RUNAWAY_SECONDS, Pool, SharedArgument
from evalharness.languages.language import find_language
from evalharness.languages.python.running import modules_of
from evalharness.sandbox.interpreter import Interpreter
from evalharness.sandbox.sandbox import Sandbox
from evalharness.support.digests import code_digest, digest
from evalharness.support.errors import InputError

T = TypeVar("T")
U = TypeVar("U")
LEAST_SECONDS = 0.1  # for a suite whose program has nearly spent its budget


def ready(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future


def failed(error: Exception) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_exception(error)
    return future


def then(first: Future[T], start: Callable[[T], Future[U]]) -> Future[U]:
    if first.done() and not first.exception():
        return start(first.result())
    outcome: Future[U] = Future()
    steps = [start]  # `first` keeps its callbacks for good, and this one may hold a program

    def finish(second: Future[U]) -> None:
        if error := second.exception():
            outcome.set_exception(error)
        else:
            outcome.set_result(second.result())

    def go_on(_: object) -> None:
        try:
            steps.pop()(first.result()).add_done_callback(finish)
        except Exception as error:
            outcome.set_exception(error)

    first.add_done_callback(go_on)
    return outcome


def once_all(futures: Sequence[Future[Any]], result: Callable[[], T]) -> Future[T]:
    """Fails as the first of them that fails."""
    if not futures:
        return ready(result())
    return then(futures[0], lambda _: once_all(futures[1:], result))


def prepare_suite(
    rules: JudgeConfig, tries_imports: bool, suite: Suite, sandbox: Sandbox
) -> Baseline:
    task = suite.task
    baseline = suite.prepare(sandbox, rules) if suite.needs_baseline else Baseline()
    has_run = task.reference and suite.runs_reference
    if tries_imports and not has_run and task.answer_format.is_source:
        # A prompt may end in a signature, which needs a body.
        stubs = [task.prompt, f"{task.prompt}\n{' ' * 12}pass"]
        for answer in [task.reference] if task.reference else stubs:
            failure = run_suite(answer, rules, suite, baseline, sandbox).failure
            if failure and failure.missing_module:
                raise BrokenTask.of(task.task_id, failure)
    return baseline


def run_suite(
    answer: str, rules: JudgeConfig, suite: Suite, baseline: Baseline, sandbox: Sandbox
) -> SuiteVerdict:
    try:
        program = suite.task.program(answer)
    except BuildError as error:
        return SuiteVerdict(FAIL, failure=error.failure, tests=len(suite.inputs))
    sandbox.take_peak_memory()
    verdict = suite.run(sandbox, program, baseline, rules)
    return replace(verdict, peak_memory_bytes=sandbox.take_peak_memory())


@dataclass
class _Work:
    """What is known of one suite."""

    suite: Suite
    rules: JudgeConfig
    argument: SharedArgument
    verdicts_key: str
    stored: dict[str, SuiteVerdict]
    """From the cache, by an answer's id, which is the digest of it and of its libraries."""
    baseline_key: str
    baseline: Future[Baseline]
    verdicts: dict[str, Future[SuiteVerdict]] = field(default_factory=dict)
    """This judge's own, likewise."""


class Judge:
    """Gives verdicts under one set of rules, and remembers them. Many judges can share a pool.

    One thread calls it. The futures may be waited on anywhere.
    """

    def __init__(
        self,
        pool: Pool,
        rules: JudgeConfig,
        cache: Cache | None = None,
        reuse_verdicts: bool = True,
    ) -> None:
        self.pool = pool
        self.rules = rules
        self.cache = cache
        # What a budget leaves for one suite depends on the others.
        self._verdict_cache = None if rules.limits.is_budget else cache
        self._reuse_verdicts = reuse_verdicts
        self._tasks: dict[str, dict[str, _Work] | BrokenTask] = {}
        self._spill = Spill()

    def under(self, **changes: Any) -> "Judge":
        """A judge that knows nothing yet and has no cache, with those changes to the rules."""
        return Judge(self.pool, replace(self.rules, **changes))

    def with_rules(self, rules: JudgeConfig) -> "Judge":
        """One that knows nothing yet, but uses the cache as this one does."""
        return Judge(self.pool, rules, self.cache, self._reuse_verdicts)

    def evaluate(self, task: Task, sample: Sample) -> Future[Verdict]:
        """It fails with BrokenTask, whatever the sample, if the task cannot be used here."""
        if task.task_id not in self._tasks:
            self._tasks[task.task_id] = why_unusable(task, self.rules.needs_tests) or self._prepare(
                task
            )
        if isinstance(suites := self._tasks[task.task_id], BrokenTask):
            return failed(suites)
        pending: dict[str, Future[SuiteVerdict]] = {}
        for name, work in suites.items():
            pending[name] = self._submit(work, sample, [*pending.values()])
        baselines, ending = [work.baseline for work in suites.values()], sample.ending

        def verdict() -> Verdict:
            known = [baseline.result() for baseline in baselines]
            causes = [b.why_cheatable for b in known if b.why_cheatable]
            return replace(
                Verdict.of({name: future.result() for name, future in pending.items()}, ending),
                why_cheatable=causes[0] if causes else SHARED if task.is_cheatable else "",
                skipped=[name for baseline in known for name in baseline.skipped],
            )

        return once_all([*baselines, *pending.values()], verdict)

    def rules_for(self, task: Task) -> JudgeConfig:
        modules = None
        if not self.rules.allows_any_library:
            modules = allowed_modules(task.environment, self.pool.config.python)
        return replace(self.rules, environment=replace(task.environment, libraries=modules))

    def _prepare(self, task: Task) -> dict[str, _Work]:
        chosen, rules = self.rules.suites, self.rules_for(task)
        names = (name for name in task.suites if chosen is None or name in chosen)
        return {name: self._work(task.suite(name), rules) for name in names}

    def _work(self, suite: Suite, rules: JudgeConfig) -> _Work:
        task = suite.task
        if suite.languages is not None and task.language not in suite.languages:
            raise InputError(
                f"The tests of {task.task_id} cannot judge a program in {task.language}."
            )
        content = hashlib.sha256(pickle.dumps(suite)).hexdigest()
        argument = SharedArgument(content, copy(suite))  # before it has cached anything
        # Without a reference, the tests are tried under the limits that programs get.
        limits = None if task.reference else rules.limits
        baseline_key = digest(content, rules.environment, limits, self._software(suite, rules))
        key = digest(baseline_key, rules.limits, rules.every_test)
        cache = self._verdict_cache if self._reuse_verdicts else None
        stored = cache.load_verdicts(key) if cache else {}
        baseline = self._baseline(suite, rules, argument, baseline_key)
        if isinstance(suite.inputs, StoredSide):
            baseline = self._spill.keeping(baseline)
        return _Work(suite, rules, argument, key, stored, baseline_key, baseline)

    def _software(self, suite: Suite, rules: JudgeConfig) -> object:
        """The toolchain, the code of plug-ins, and the libraries that the task's own code uses."""
        if not self.cache:
            return None
        language = find_language(suite.task.language)
        code = code_digest(type(language).__module__, type(suite).__module__)
        return language.versions, code, self._libraries(suite, rules, suite.own_code)

    def _libraries(self, suite: Suite, rules: JudgeConfig, source: str) -> str:
        """The state of their files, which is slow to find out, if the source may use any."""
        language = find_language(suite.task.language)
        if self.cache and (suite.may_use_libraries() or language.may_use_libraries(source)):
            return self.cache.libraries(language, rules.environment.libraries)
        return ""

    def _baseline(
        self, suite: Suite, rules: JudgeConfig, argument: SharedArgument, key: str
    ) -> Future[Baseline]:
        # Only running the task's own code tells whether an import is ever reached.
        imported = find_language(suite.task.language).imported_libraries(suite.own_code)
        python, allowed = self.pool.config.python, rules.environment.libraries
        may_lack_a_library = not all(python.has(name, allowed) for name in imported)
        if not (may_lack_a_library or suite.needs_baseline):
            return ready(Baseline())

        def usable(baseline: Baseline) -> Future[Baseline]:
            if baseline.why_unusable:
                return failed(UnusableTests(suite.task.task_id, baseline.why_unusable))
            return ready(baseline)

        stored = self.cache and self.cache.load_baseline(key)
        if stored and (self._reuse_verdicts or not stored.why_unusable):
            return usable(stored)
        keep = partial(self.cache.store_baseline, key) if self.cache else None
        job = partial(prepare_suite, rules, may_lack_a_library)
        return then(self.pool.submit(job, math.inf, [argument], keep), usable)

    def _submit(
        self, work: _Work, sample: Sample, earlier: Sequence[Future[SuiteVerdict]]
    ) -> Future[SuiteVerdict]:
        """Each suite is a job of its own, from a fresh program."""
        if sample.problem:
            return ready(SuiteVerdict(FAIL, failure=Failure(NO_CODE, sample.problem)))
        answer = sample.solution
        answer_id = digest(answer, self._libraries(work.suite, work.rules, answer))
        if answer_id not in work.verdicts:
            queue = partial(self._queue, work, answer_id, answer)
            if answer_id in work.stored:
                verdict = ready(work.stored[answer_id])
            elif earlier and self.rules.limits.is_budget:
                verdict = then(earlier[-1], partial(_continue_budget, work, queue, earlier))
            else:
                verdict = then(work.baseline, partial(queue, work.rules))
            work.verdicts[answer_id] = verdict
        return work.verdicts[answer_id]

    def _queue(
        self, work: _Work, answer_id: str, answer: str, rules: JudgeConfig, baseline: Baseline
    ) -> Future[SuiteVerdict]:
        cache, task = self._verdict_cache, work.suite.task
        keep = partial(cache.store_verdict, work.verdicts_key, answer_id) if cache else None
        risk = RUNAWAY_SECONDS if find_language(task.language).may_run_away(answer, task) else 0
        # Two runs of a reference differ in their times.
        shared = [
            work.argument,
            SharedArgument(f"{work.baseline_key} {baseline.seconds}", baseline),
        ]
        return self.pool.submit(
            partial(run_suite, answer, rules), baseline.seconds + risk, shared, keep
        )


def _continue_budget(
    work: _Work,
    queue: Callable[[JudgeConfig, Baseline], Future[SuiteVerdict]],
    earlier: Sequence[Future[SuiteVerdict]],
    last: SuiteVerdict,
) -> Future[SuiteVerdict]:
    """Under a budget, a program's suites run one after the other, and share it."""
    if last.failure and (last.status == TIMEOUT or not work.rules.every_test):
        return ready(SuiteVerdict(last.status, tests=len(work.suite.inputs)))
    limits = work.rules.limits
    left = limits.min_suite_seconds - sum(future.result().seconds for future in earlier)
    left = max(left, min(limits.min_suite_seconds, LEAST_SECONDS))
    test = min(left, limits.min_test_seconds)
    limits = replace(limits, min_test_seconds=test, min_suite_seconds=left)
    return then(work.baseline, partial(queue, replace(work.rules, limits=limits)))


def why_unusable(task: Task, needs_tests: bool = True) -> UnusableTests | None:
    """Why no program can be judged on it here, as far as that shows without running it."""
    if task.defect or (needs_tests and not any(suite.inputs for suite in task.suites.values())):
        return UnusableTests(task.task_id, task.defect or NO_TESTS)
    if task.answer_format.takes_files:  # whose tests may never build the file that imports it
        return None
    tests = (source for suite in task.suites.values() for source in suite.sources)
    own_code = "\n".join([task.preamble, task.prompt, task.reference, *tests])
    if lacking := find_language(task.language).missing_libraries(own_code):
        return MissingLibrary(task.task_id, f"a library is missing ({', '.join(lacking)})")
    return None


def allowed_modules(environment: Environment, python: Interpreter) -> tuple[str, ...] | None:
    if environment.libraries is None:
        return None
    preloaded = (name.partition(".")[0] for name in environment.common_imports)
    return modules_of((*environment.libraries, *preloaded), tuple(python.import_path))


def wait_for(futures: Iterable[Future[Any]], action: str = "Judging", unit: str = "sample") -> None:
    """Raises the first error as soon as there is one. A broken task is left to the caller."""
    shares = Counter(futures)
    with tqdm(desc=action, unit=unit, total=shares.total(), delay=0.5, disable=None) as progress:
        for future in as_completed(shares):
            if not isinstance(future.exception(), BrokenTask):
                future.result()
            progress.update(shares[future])
