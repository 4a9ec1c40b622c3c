"""Starting Python programs in the sandbox, and reading why they failed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from evalharness.benchmark.contests import CONTEST_MODULES, CONTEST_PREAMBLE
from evalharness.failure_kinds import (
    COMPILE_ERROR,
    FAILED_EDIT,
    FAILURE_KINDS,
    FORBIDDEN_FILE,
    NO_CODE,
    TIME,
)
from evalharness.languages.language import Program, Run
from evalharness.languages.python.confined import reruns, script
from evalharness.languages.python.language import Python
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Frame, Policy, Stopped, garbled
from evalharness.sandbox.sandbox import Sandbox
from evalharness.verdicts import Failure, Rules

SHOWN_CHARACTERS = 2000
RERUN_SECONDS = 0.2  # beside a longer run, a fresh process costs little
SYSTEM_PROGRAMS = ("/bin", "/usr/bin")
# Those that a program may report itself.
PROGRAM_FAILURES = {*FAILURE_KINDS} - {TIME, NO_CODE, COMPILE_ERROR, FAILED_EDIT, FORBIDDEN_FILE}


def policy_for(sandbox: Sandbox, rules: Rules, program: Program) -> Policy:
    imports = rules.common_imports or _slow_imports(program, rules)
    policy = Policy(memory_bytes=rules.limits.memory_bytes, imports=imports)
    if rules.processes == 1:
        return policy
    policy = replace(policy, processes=rules.processes, runnable=SYSTEM_PROGRAMS)
    return sandbox.recipe.python.runnable_under(policy)


def _slow_imports(program: Program, rules: Rules) -> tuple[str, ...]:
    """A fork server of its own holds these, since a script would pay for them on every input."""
    imports = CONTEST_MODULES if CONTEST_PREAMBLE in program.preamble else ()
    may_have_numpy = rules.libraries is None or "numpy" in rules.libraries
    uses_numpy = imports and may_have_numpy and "numpy" in "".join(program.files.values())
    return (*imports, "numpy", "numpy.random") if uses_numpy else imports


def arguments_for(program: Program, rules: Rules) -> dict[str, Any]:
    """What every job that loads a program takes."""
    source = program.files[Python.file_name]
    return {"source": source, "preamble": program.preamble, "libraries": rules.libraries}


def failure_in(frame: Frame) -> Failure:
    kind, message, line = wire.unpack_texts(frame.payload, 3)
    if frame.kind != wire.FAILED or kind not in PROGRAM_FAILURES:
        raise garbled()
    return Failure(kind, message, line=int(line) if line.isdecimal() and len(line) < 9 else None)


def run_script(sandbox: Sandbox, policy: Policy, job: Mapping[str, Any], stdin: str | None) -> Run:
    ended = sandbox.run_python(script.run_script, policy, stdin=stdin, **job)
    failure = Failure.of(ended.problem) if ended.problem else None
    if not failure and ended.report and ended.report.kind != wire.DONE:
        try:
            failure = failure_in(ended.report)
        except Stopped as stop:
            failure = Failure.of(stop)
    return Run(ended.stdout.decode(errors="replace"), ended.charged_seconds, failure)


def reruns_of(
    sandbox: Sandbox, program: Program, rules: Rules, inputs: Iterable[str], seconds: float
) -> Iterator[Run]:
    policy = replace(policy_for(sandbox, rules, program), cpu_seconds=seconds)
    job, spent = arguments_for(program, rules), 0.0
    with closing(sandbox.start(reruns.rerun_script, policy, **job)) as process, suppress(Stopped):
        for stdin in inputs:
            process.monitor.begin_step(min(RERUN_SECONDS, rules.limits.min_test_seconds / 4))
            process.send(stdin.encode(errors="surrogatepass"))
            if (frame := process.receive()).kind != wire.VALUE:  # or it printed over a megabyte
                return
            before, spent = spent, process.monitor.used()
            yield Run(frame.payload.decode(errors="replace"), spent - before)


def run_snippet(source: str, rules: Rules, sandbox: Sandbox) -> str:
    """For a model's own code: the two ends of what it prints, followed by any failure."""
    program = Program({Python.file_name: source}, "import sys; sys.stderr = sys.stdout; del sys")
    policy = replace(policy_for(sandbox, rules, program), cpu_seconds=rules.limits.min_test_seconds)
    ran = run_script(sandbox, policy, arguments_for(program, rules), "")
    output, half = ran.output, SHOWN_CHARACTERS // 2
    if len(output) > SHOWN_CHARACTERS:
        output = f"{output[:half]}\n[...]\n{output[-half:]}"
    parts = [output.rstrip(), str(ran.failure or "")]
    return "\n".join(filter(None, parts)) or "(it printed nothing)"
