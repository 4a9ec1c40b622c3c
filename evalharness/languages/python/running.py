"""Starting Python programs in the sandbox, with the libraries that they may use."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import Distribution
from itertools import islice
from typing import Any

from evalharness.core.config import JudgeConfig
from evalharness.core.failure_kinds import (
    COMPILE_ERROR,
    FAILED_EDIT,
    FAILURE_KINDS,
    FORBIDDEN_FILE,
    NO_CODE,
    TIME,
    UNCONFIRMED,
)
from evalharness.core.task import Program
from evalharness.core.verdict import Failure
from evalharness.languages.language import Run
from evalharness.languages.python.confined import contest, reruns, script
from evalharness.languages.python.confined.contest import CONTEST_MODULES, CONTEST_PREAMBLE
from evalharness.languages.python.confined.script import FILE
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Frame, Policy, Stopped, garbled
from evalharness.sandbox.sandbox import Sandbox

SHOWN_CHARACTERS = 2000
RERUN_SECONDS = 0.2  # beside a longer run, a fresh process costs little
PROCESSES = 32
STARTS_PROCESSES = re.compile(
    r"multiprocessing|ProcessPool|subprocess|joblib|n_jobs|\b(?:fork|popen|system|spawn\w+)\("
)
SYSTEM_PROGRAMS = ("/bin", "/usr/bin")
# Those that a program may report itself.
PROGRAM_FAILURES = {*FAILURE_KINDS} - {
    TIME,
    NO_CODE,
    COMPILE_ERROR,
    FAILED_EDIT,
    FORBIDDEN_FILE,
    UNCONFIRMED,
}


def policy_for(sandbox: Sandbox, rules: JudgeConfig, program: Program, tests: str = "") -> Policy:
    """A lone process is quicker to start and to watch, and serves nearly all programs."""
    code = "\n".join([*program.files.values(), tests])
    imports = rules.environment.common_imports or _slow_imports(program.preamble, code, rules)
    policy = Policy(
        rules.environment.readable,
        memory_bytes=rules.limits.memory_bytes,
        imports=imports,
        job_modules=(contest.__name__,) if CONTEST_PREAMBLE in program.preamble else (),
    )
    wants_more = sys.platform == "linux" and STARTS_PROCESSES.search(code)
    if (processes := rules.environment.processes or (PROCESSES if wants_more else 1)) == 1:
        return policy
    policy = replace(policy, processes=processes, runnable=SYSTEM_PROGRAMS)
    return sandbox.config.python.runnable_under(policy)


def _slow_imports(preamble: str, code: str, rules: JudgeConfig) -> tuple[str, ...]:
    """A fork server of its own holds these, since every process would pay for them again."""
    imports = CONTEST_MODULES if CONTEST_PREAMBLE in preamble else ()
    used = [n for n in ("numpy", "pandas") if n in code and n in (rules.environment.libraries or n)]
    if "pandas" in used or (imports and used):
        return (*imports, "numpy.random", *used)
    return imports


def arguments_for(program: Program, rules: JudgeConfig) -> dict[str, Any]:
    """What every job that loads a program takes."""
    source = program.files[FILE]
    return {
        "source": source,
        "preamble": program.preamble,
        "libraries": rules.environment.libraries,
    }


def failure_in(frame: Frame) -> Failure:
    kind, message, line = wire.unpack_texts(frame.payload, 3)
    if frame.kind != wire.FAILED or kind not in PROGRAM_FAILURES:
        raise garbled()
    return Failure(kind, message, line=int(line) if line.isdecimal() and len(line) < 9 else None)


def run_script(sandbox: Sandbox, policy: Policy, job: Mapping[str, Any], stdin: str | None) -> Run:
    ended = sandbox.run_python(script.run_script, policy, stdin=stdin, **job)
    failure = Failure.of(ended.problem) if ended.problem else None
    only_exited = ended.returncode > 0 and not ended.stopped
    if not failure and (report := ended.report) and report.kind != wire.DONE:
        only_exited = report.kind == script.EXITED
        try:
            failure = failure_in(report._replace(kind=wire.FAILED) if only_exited else report)
        except Stopped as stop:
            failure = Failure.of(stop)
    return Run(ended.stdout.decode(errors="replace"), ended.charged_seconds, failure, only_exited)


def reruns_of(
    sandbox: Sandbox, program: Program, rules: JudgeConfig, inputs: Iterable[str], seconds: float
) -> Iterator[Run]:
    policy = policy_for(sandbox, rules, program)
    has_file = "__file__" in program.files[FILE]  # which a run could change
    if policy.is_tree or has_file or not sandbox.config.guards.seccomp:
        return
    job = {"memory": policy.memory_bytes, **arguments_for(program, rules)}
    policy = replace(policy, cpu_seconds=seconds, processes=2)
    with closing(sandbox.start(reruns.rerun_script, policy, **job)) as process, suppress(Stopped):
        for batch in _batches(inputs):
            process.send(batch)
            process.gathers_replies = len(batch) > 1
            for _ in batch:
                process.monitor.begin_step(min(RERUN_SECONDS, rules.limits.min_test_seconds / 4))
                if (frame := process.receive()).kind != wire.VALUE:
                    return
                yield Run(frame.payload.decode(errors="replace"), frame.finished)


def _batches(inputs: Iterable[str]) -> Iterator[list[bytes]]:
    """They grow, since a wrong program usually fails early."""
    encoded, size = (text.encode(errors="surrogatepass") for text in inputs), 1
    while batch := list(islice(encoded, size)):
        yield batch
        size = 32 if sum(map(len, batch)) < 1 << 16 else 1


def run_snippet(source: str, rules: JudgeConfig, sandbox: Sandbox) -> str:
    """For a model's own code: the two ends of what it prints, followed by any failure."""
    program = Program({FILE: source}, "import sys; sys.stderr = sys.stdout; del sys")
    policy = replace(policy_for(sandbox, rules, program), cpu_seconds=rules.limits.min_test_seconds)
    ran = run_script(sandbox, policy, arguments_for(program, rules), "")
    output, half = ran.output, SHOWN_CHARACTERS // 2
    if len(output) > SHOWN_CHARACTERS:
        output = f"{output[:half]}\n[...]\n{output[-half:]}"
    parts = [output.rstrip(), str(ran.failure or "")]
    return "\n".join(filter(None, parts)) or "(it printed nothing)"


@cache
def modules_of(libraries: tuple[str, ...], import_path: tuple[str, ...]) -> tuple[str, ...]:
    """With those of what they require. A name that pip does not know is a module's."""
    modules: set[str] = set()
    pending, seen = [*libraries], set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        modules.add(name)
        if found := next(iter(Distribution.discover(name=name, path=[*import_path])), None):
            modules.update(_top_level(found))
            # One that is only for another system is not installed, or is there for no harm.
            always = (line for line in found.requires or () if not re.search(r"\bextra\b", line))
            pending += (re.split(r"[^\w.-]", line)[0] for line in always)
    return tuple(sorted(filter(str.isidentifier, modules)))


def _top_level(distribution: Distribution) -> Iterator[str]:
    yield from (distribution.read_text("top_level.txt") or "").split()
    yield from re.findall(r"(?m)^(\w+)[./]", distribution.read_text("RECORD") or "")
