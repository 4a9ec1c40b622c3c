"""From a model's raw answer to the program that it meant."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from evalharness.answers.formats import BARE_FENCE, looks_raw
from evalharness.answers.reasoning import split_reasoning
from evalharness.core.benchmark import Benchmark
from evalharness.core.sample import Sample
from evalharness.core.task import PYTHON, Task
from evalharness.languages.language import find_language
from evalharness.support.quiet import no_warnings

logger = logging.getLogger(__name__)

# Samples files store these words, under "extraction_problem".
HAS_NO_CODE = "the answer has no code"
ONLY_REASONED = "the answer was cut off in its reasoning"
MOST_EXAMINED = 200
RAW_SHARE = 0.05  # below it, only the samples that show it themselves are taken for raw


@dataclass(frozen=True)
class Extraction:
    program: str
    problem: str | None = None
    """Why there is no program. Wrong or broken code is a program: that is the judge's matter."""


def extract_program(
    answer: str, task: Task, earlier: Sequence[str] = (), began_inside: bool = False
) -> Extraction:
    """Read a chat answer, a prompt with its completion, or a bare function body. Runs nothing.

    `earlier` holds the programs of a conversation's turns so far, which edits apply to.
    `began_inside` is whether the prompt has opened a thought.
    """
    if not began_inside and task.answer_format.is_answer(answer, task):
        return Extraction(answer)
    answer = answer.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    reply, _, is_cut_off = split_reasoning(answer, began_inside)
    with no_warnings():
        program = task.answer_format.extract(reply, task, is_cut_off, earlier)
    if not program:
        return Extraction("", ONLY_REASONED if is_cut_off else HAS_NO_CODE)
    return Extraction(program)


def extract_sample(task: Task, sample: Sample) -> Sample:
    if sample.problem or sample.is_files:  # it has been through this before
        return sample
    if last := task.answer_format.last_answer(sample):
        return last
    answer = sample.solution
    if sample.completion is not None and task.answer_format.stands_alone(sample.completion, task):
        answer = sample.completion
    extraction = extract_program(answer, task)
    extra = dict(sample.extra)
    if extraction.problem:
        # Tokens that left no text were reasoning, which the server has hidden.
        spent = any(
            extra.get(key) for key in ("reasoning", "reasoning_tokens", "completion_tokens")
        )
        only_reasoned = sample.is_cut_off and spent and not answer.strip()
        extra["extraction_problem"] = ONLY_REASONED if only_reasoned else extraction.problem
    is_files = task.answer_format.takes_files and not extraction.problem
    return Sample(sample.task_id, extraction.program, extra, is_files=is_files)


def extract_if_known(pair: tuple[Task | None, Sample]) -> Sample:
    task, sample = pair
    return extract_sample(task, sample) if task else sample


def extract_if_raw(task: Task | None, sample: Sample) -> Sample:
    """For a file of programs, which may hold a few raw answers."""
    if task and _is_marked_raw(sample, task) and _is_broken(sample, task):
        found = extract_sample(task, sample)
        return sample if found.problem else found
    return sample


def are_raw(samples: Sequence[Sample], benchmark: Benchmark, given: bool | None) -> bool:
    """Whether the samples, as a whole, are a model's replies. `given` is the user's word on it."""
    if given is not None:
        return given
    spread = samples[:: max(1, len(samples) // MOST_EXAMINED)]
    pairs = [(s, task) for s in spread if (task := benchmark.tasks.get(s.task_id))]
    broken = [pair for pair in pairs if _is_broken(*pair)]
    marked = sum(_is_marked_raw(*pair) for pair in broken)
    # A base model's raw answers have no fence, but run on until the limit breaks their syntax.
    is_raw = marked >= max(1, RAW_SHARE * len(pairs)) or len(broken) > max(10, len(pairs) / 2)
    if is_raw:
        logger.info("These samples are raw answers, so their programs are extracted first.")
    return is_raw


def _is_broken(sample: Sample, task: Task) -> bool:
    form, text = task.answer_format, sample.solution
    return not (sample.is_files or form.is_answer(text, task) or form.is_well_formed(text, task))


def _is_marked_raw(sample: Sample, task: Task) -> bool:
    return looks_raw(sample.solution, task.language) or "[ANSWER]" in sample.solution


def source_files(sample: Sample, language: str) -> dict[str, str]:
    """Its code in that language, by path. A single program has no path."""
    if not sample.is_files:
        return {"": sample.solution}
    ending = find_language(language).file_ending
    return {p: text for p, text in sample.answer_keys["files"].items() if p.endswith(ending)}


def syntax_problem(source: str, language: str) -> str | None:
    """Runs nothing, not even another language's compiler, so it finds no type errors."""
    if language != PYTHON and (fence := BARE_FENCE.search(source)):
        line = source.count("\n", 0, fence.start()) + 1
        return f"line {line}: a Markdown fence"
    return find_language(language).syntax_problem(source)
