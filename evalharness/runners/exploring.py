"""Searching, in the sandbox, for new inputs to a task that is tested by calls."""

from contextlib import closing, suppress
from dataclasses import replace

from evalharness.benchmark.records import BASE, Task
from evalharness.formats import format_of
from evalharness.languages.language import Program
from evalharness.languages.python.running import arguments_for, policy_for
from evalharness.runners.calls import CallRunner
from evalharness.runners.confined.explorer import run_explorer
from evalharness.sandbox.confined import wire
from evalharness.sandbox.policy import Stopped
from evalharness.sandbox.sandbox import Sandbox
from evalharness.verdicts import BrokenTask, Rules

SECONDS_PER_TRY = 1.0
SEARCHES = 8  # one ends early if the reference hangs inside a single line
SEARCH_MEMORY = 1 << 30


def explore(task: Task, rules: Rules, count: int, seed: int, sandbox: Sandbox) -> list[str]:
    """Each test's arguments, as a Python literal."""
    found = dict[str, None]()
    policy = replace(policy_for(sandbox, rules, Program({})), memory_bytes=SEARCH_MEMORY)
    job = arguments_for(format_of(task).program(task.reference, task), rules)
    job.update(entry_point=task.entry_point, inputs=CallRunner(task, BASE).inputs)
    for search in range(SEARCHES):
        job.update(contract=task.contract, count=count - len(found), seed=f"{seed} {search}")
        with closing(sandbox.start(run_explorer, policy, **job)) as process, suppress(Stopped):
            process.gathers_replies = True
            while True:
                process.monitor.begin_step(SECONDS_PER_TRY)
                frame = process.receive()
                if frame.kind == wire.VALUE:
                    found[frame.payload.decode()] = None
                elif frame.kind == wire.FAULT:
                    raise BrokenTask(task.task_id, wire.unpack_texts(frame.payload, 1)[0])
                elif frame.kind != wire.DONE:
                    return list(found)
    return list(found)
