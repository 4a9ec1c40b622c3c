"""From a sample that is a raw answer to one that is a program."""

import re

from evalharness.benchmark.records import Task
from evalharness.extraction.extract import CUT_OFF, extract_program
from evalharness.extraction.reasoning import split_reasoning
from evalharness.storage.samples import Sample
from evalharness.support.quiet import no_warnings

FENCE = re.compile(r"^[ \t]*(```|~~~)|```(python|py)?[ \t]*\r?$", re.MULTILINE | re.IGNORECASE)
INDENTED = re.compile(r"[\r\n]*(  |\t)")


def extract_sample(task: Task, sample: Sample) -> Sample:
    if sample.problem:  # it has been through this before
        return sample
    answer = sample.solution
    # A "completion" that does not go on from the prompt is a whole answer.
    if sample.completion is not None and not INDENTED.match(sample.completion):
        answer = sample.completion
    extraction = extract_program(answer, task)
    extra = dict(sample.extra)
    if extraction.problem:
        # Tokens that left no text were reasoning, which the server has hidden.
        spent = any(
            extra.get(key) for key in ("reasoning", "reasoning_tokens", "completion_tokens")
        )
        only_reasoned = sample.is_cut_off and spent and not answer.strip()
        extra["extraction_problem"] = CUT_OFF if only_reasoned else extraction.problem
    return Sample(sample.task_id, extraction.program, extra)


def extract_if_known(pair: tuple[Task | None, Sample]) -> Sample:
    task, sample = pair
    return extract_sample(task, sample) if task else sample


def looks_raw(text: str) -> bool:
    """For text that does not compile: whether prose or reasoning is the likely cause."""
    return bool(FENCE.search(text) or split_reasoning(text).reasoning)


def syntax_problem(source: str) -> str | None:
    """Compiling runs nothing."""
    try:
        with no_warnings():
            compile(source, "<solution>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return f"line {error.lineno}: {error.msg}" if error.lineno else error.msg
    except (MemoryError, RecursionError, ValueError) as error:
        return str(error) or "it is nested too deeply"
    return None
