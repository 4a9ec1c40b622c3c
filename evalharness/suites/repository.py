"""A patch over a repository, judged by named tests. docs/repositories.md describes it."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from evalharness.answers.files import TEST_SETTINGS, file_bytes
from evalharness.answers.patch import patched_paths
from evalharness.core.config import JudgeConfig
from evalharness.core.failure_kinds import (
    COMPILE_ERROR,
    CRASH,
    EXCEPTION,
    FAILED_EDIT,
    FORBIDDEN_FILE,
    SYNTAX_ERROR,
    WRONG_ANSWER,
)
from evalharness.core.task import Program, Suite
from evalharness.core.verdict import (
    FAIL,
    NOT_RUN,
    PASS,
    SKIPPED,
    Baseline,
    BuildError,
    Failure,
    SuiteVerdict,
    TestOutcome,
    UnusableTests,
)
from evalharness.languages.language import shortened
from evalharness.sandbox.policy import Exit
from evalharness.sandbox.sandbox import Sandbox
from evalharness.suites.checkouts import Installed, installed
from evalharness.suites.logs import Statuses, last_exception, read_log, status_of
from evalharness.suites.swe_bench_pins import official_command
from evalharness.support.errors import InputError

SECONDS = 1800  # the official harness's, for a task's test command
STEP_SECONDS = 120
LOG_CHARACTERS = 2000
GUARDED = (*TEST_SETTINGS, "*.dist-info", "*.egg-info")
COMPILED = re.compile(r"\.(?:pyx|pxd|pxi|tp|c|cc|cpp|h|hpp|f|f90|rs|in)$|(?:^|/)setup\w*\.py$")
IN_GIT_FOLDER = re.compile(r"""(?im)^(?:---|\+\+\+|\*\*\*|Index:) .{0,500}[ /"]\.git/""")
# The official harness's four tries. It then lists the files that are new, changed or gone.
APPLY = r"""
cat >"$HOME/answer.diff"
for try in "git apply -v" "git apply --3way" "git apply --reject" \
        "patch --batch --forward --fuzz=5 -p1 -i"; do
    [ -e "$HOME/said" ] && git reset -q --hard && git clean -fdq
    $try "$HOME/answer.diff" >>"$HOME/said" 2>&1 && applied=yes && break
done
[ "$applied" ] || git apply --check --reverse "$HOME/answer.diff" 2>/dev/null \
    || { cat "$HOME/said"; exit 1; }
rm "$HOME/answer.diff" "$HOME/said"
find . -path ./.git -prune -o ! -type d -newer STAMP -printf '%P\0'
git ls-files -z --deleted
"""
RESTORE = r"""
cat >"$HOME/paths"
export GIT_LITERAL_PATHSPECS=1
xargs -0r rm -rf -- <"$HOME/paths"
xargs -0r git ls-tree -rz --name-only HEAD -- <"$HOME/paths" | xargs -0r git checkout -q HEAD --
"""


@dataclass(frozen=True)
class RepositoryTests(Suite):
    """Its inputs are the names of the tests that must pass. Any others may fail."""

    fail_to_pass: int
    """How many of them, from the first on, must start to pass. The rest may also be skipped."""
    test_patch: str
    command: str
    """In which `{tests}` stands for the test patch's files of tests. "" is SWE-bench's own."""

    @property
    def is_cheatable(self) -> bool:
        return True

    def prepare(self, sandbox: Sandbox, rules: JudgeConfig) -> Baseline:
        """The reference must resolve the task here, and the untouched repository must not."""
        seconds, patient = 0.0, max(SECONDS, rules.limits.min_test_seconds)
        if self.task.reference:
            verdict = self._verdict(sandbox, self.task.reference, rules, patient)
            if failure := verdict.failure:
                last = shortened((failure.log or "").strip().rpartition("\n")[2])
                said = f"; its log ends: {last}" if last else ""
                return Baseline(why_unusable=f"the reference fails here ({failure}{said})")
            seconds = verdict.seconds
        # The bug may be an endless loop.
        limit = STEP_SECONDS + 10 * seconds if seconds else patient
        if not self._verdict(sandbox, "", rules, limit).failure:
            return Baseline(why_unusable="its tests pass without any patch")
        return Baseline(seconds)

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        return self._verdict(
            sandbox, program.answer, rules, rules.limits.for_test(baseline.seconds)
        )

    def run_command(self, sandbox: Sandbox, patch: str, rules: JudgeConfig, seconds: float) -> Exit:
        """The test command, after the patch and the hidden tests. Raises BuildError."""
        try:
            tree, command = self._installed(), self.test_command()
        except InputError as error:
            raise UnusableTests(self.task.task_id, str(error)) from error
        policy = tree.policy(rules.limits)

        def step(kind: str, script: str, stdin: str = "", limit: float = STEP_SECONDS) -> str:
            ended = tree.run(sandbox, policy, script, limit, file_bytes(stdin))
            said = ended.stdout.decode(errors="surrogateescape")
            if ended.problem:
                log = file_bytes(
                    said[:LOG_CHARACTERS] if kind == FAILED_EDIT else said[-LOG_CHARACTERS:]
                )
                failure = _step_failure(kind, log.decode(errors="replace"), ended)
                if kind == FAILED_EDIT and not stdin.endswith("\n"):
                    remark = "the patch does not end in a newline"
                    failure = replace(failure, message=f"{failure.message} ({remark})")
                raise BuildError(failure)
            return said

        if IN_GIT_FOLDER.search(patch):
            raise BuildError(Failure(FORBIDDEN_FILE, "the patch writes into .git"))
        with sandbox.keeping_files(policy):
            apply = APPLY.replace("STAMP", shlex.quote(tree.stamp))
            changed = step(FAILED_EDIT, apply, patch).split("\0")[:-1] if patch else []
            undone = [*self._guarded(changed, tree, command), *patched_paths(self.test_patch)]
            step(FORBIDDEN_FILE, RESTORE, "".join(f"{path}\0" for path in undone))
            if self.test_patch.strip():
                step(FORBIDDEN_FILE, "git apply --whitespace=nowarn", self.test_patch)
            if tree.build and any(map(COMPILED.search, changed)):
                step(COMPILE_ERROR, tree.build, limit=seconds)
            return tree.run(sandbox, policy, command, seconds)

    def visible_tests(self, shown: str) -> "RepositoryTests":
        """Between a model's turns, its patch is only applied."""
        return RepositoryTests([], 0, "", "true")

    def _verdict(
        self, sandbox: Sandbox, patch: str, rules: JudgeConfig, limit: float
    ) -> SuiteVerdict:
        count = len(self.inputs)
        try:
            ended = self.run_command(sandbox, patch, rules, limit)
        except BuildError as error:
            return SuiteVerdict(FAIL, failure=error.failure, tests=count)
        log = ended.stdout.decode(errors="replace")
        statuses = read_log(log)
        outcomes = [TestOutcome(n, status_of(n, statuses) or NOT_RUN, None) for n in self.inputs]
        failed = [
            place
            for place, (_, status, _) in enumerate(outcomes)
            if status != PASS and (status != SKIPPED or place < self.fail_to_pass)
        ]
        failure = self._failure(ended, statuses, [outcomes[place] for place in failed], failed)
        # A share of the tests is earned only by a patch that breaks nothing.
        is_sound = failure is None or (
            failed and failed[-1] < self.fail_to_pass and not ended.stopped
        )
        return SuiteVerdict(
            FAIL if failure else PASS,
            tuple(failed),
            failure and replace(failure, log=log[-LOG_CHARACTERS:]),
            count,
            count,
            ended.charged_seconds,
            (self.fail_to_pass - len(failed) if is_sound else 0, self.fail_to_pass),
            min(1, ended.charged_seconds / limit),
            named=outcomes,
        )

    def _failure(
        self, ended: Exit, statuses: Statuses, failed: Sequence[TestOutcome], places: Sequence[int]
    ) -> Failure | None:
        if ended.stopped:
            return Failure.of(ended.stopped)
        has_none_run = sum(test.status == NOT_RUN for test in failed) == len(self.inputs)
        if (
            failed
            and has_none_run
            and (error := last_exception(ended.stdout.decode(errors="replace")))
        ):
            kind = SYNTAX_ERROR if error.startswith(("Syntax", "Indentation")) else EXCEPTION
            return Failure(kind, f"{shortened(error)}, so none of the tests ran")
        if failed:
            new = sum(place < self.fail_to_pass for place in places)
            counts = {
                f"{new} of the {self.fail_to_pass} tests that must start to pass did not": new,
                f"{len(places) - new} tests that passed before no longer do": len(places) - new,
            }
            message = ", and ".join(text for text, count in counts.items() if count)
            first = next((test for test in failed if test.status == FAIL), failed[0])
            if not statuses:
                return Failure(CRASH, "the test command reported no test", first.name)
            return Failure(WRONG_ANSWER, message, first.name)
        if ended.returncode and FAIL not in statuses.values():  # so the log may be forged
            return Failure(
                CRASH, f"its log shows no failure, but it exited with {ended.returncode}"
            )
        return None

    def _guarded(self, changed: Sequence[str], tree: Installed, command: str) -> list[str]:
        """The changed files that hold the tests, or set up, start or stand in for their tool."""
        words = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", command)}
        words |= {name.partition("::")[0] for name in self.inputs}
        modules = {*tree.modules, *sys.stdlib_module_names}

        def is_guarded(path: str) -> bool:
            parts = path.lower().split("/")
            if path in words or any(fnmatchcase(p, pattern) for p in parts for pattern in GUARDED):
                return True
            new = Path(tree.folder, path)
            while not os.path.lexists(new.parent):
                new = new.parent
            is_top_level = not (os.path.lexists(new) or (new.parent / "__init__.py").exists())
            return is_top_level and new.name.partition(".")[0] in modules

        allowed = set(patched_paths(self.task.reference))
        return [path for path in changed if path not in allowed and is_guarded(path)]

    def _installed(self) -> Installed:
        assert self.task.environment.checkout
        return installed(self.task.environment.checkout)

    def test_command(self) -> str:
        assert self.task.environment.checkout
        paths = re.findall(r"(?m)^diff --git a/.* b/(.*)", self.test_patch)
        if not self.command:
            return official_command(self.task.environment.checkout, paths)
        written = re.findall(r"(?m)^\+\+\+ b/([^\t\n]*)", self.test_patch)
        return self.command.replace("{tests}", shlex.join(filter(is_test_module, written)))


def is_test_module(path: str) -> bool:
    return bool(
        re.search(r"(?:^|/)(?:test_?[^/]*|[^/]*[._](?:tests?|spec))\.(?:py|[cm]?[jt]s)$", path)
    )


def _step_failure(kind: str, said: str, ended: Exit) -> Failure:
    if ended.stopped:
        return Failure.of(ended.stopped)
    if kind == FAILED_EDIT:  # git quotes the hunk that it could not place, and then names its file
        first = said[max(0, said.find("error: ")) :]
        place = re.search(r"(?m)^error: (?!while searching)(.*)", first)
        return Failure(kind, shortened(place[1] if place else first), log=first)
    what = (
        "it does not compile"
        if kind == COMPILE_ERROR
        else "the hidden tests cannot be put in place"
    )
    return Failure(kind, what, log=said)
