"""From a job to a samples file: decode, extract, store."""

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from evalharness.benchmark.records import FILES, INFILL
from evalharness.decoding.answering import Engine, answer_all
from evalharness.decoding.records import LENGTH, STOP, Answer
from evalharness.errors import InputError
from evalharness.extraction.reasoning import opens_reasoning, split_reasoning
from evalharness.formats.infill import joined
from evalharness.prompting.prompts import begun_code
from evalharness.prompting.records import MODE_NOTES, REASONING, Mode, Request
from evalharness.scoring.usage import OPTIONAL_COUNTS, usage_lines
from evalharness.storage.answers import Key, Row, RowFile, open_answers, open_progress, raw_path
from evalharness.storage.run_record import read_record
from evalharness.storage.samples import Sample, write_folder
from evalharness.storage.spooled import SpooledList
from evalharness.storage.tokens import with_tokens_of
from evalharness.support.digests import digest
from evalharness.support.extras import require_posix
from evalharness.workflows.engines import Engines
from evalharness.workflows.job import REASONING_WARNING, Job
from evalharness.workflows.lost_answers import LostAnswers
from evalharness.workflows.resuming import resume, settle_sampling
from evalharness.workflows.sanitize import end_of_function, extract_sample

if TYPE_CHECKING:  # generating in one turn needs no judge, and so works on Windows
    from evalharness.workflows.feedback import Feedback

logger = logging.getLogger(__name__)


def check_jobs(jobs: Sequence[Job], judge_options: Mapping[str, Any] | None) -> None:
    """Finds what would stop a later job, before the model loads for the first.

    `judge_options` is None if nothing will be judged.
    """
    for job in jobs if judge_options is not None else ():
        require_posix()
        from evalharness.workflows.judging import judge_settings, open_judging

        with open_judging(job.benchmark, judge_settings(job.benchmark, judge_options or {})):
            pass  # opening it checks the sandbox and the toolchains
    for job in jobs:
        _check_folder(job)
        job.longest_request()  # which builds every prompt
        # What a server refuses may yet change the file, and so the record to check.
        if (
            job.settings.resume
            and not job.asks_server
            and (rows := RowFile(raw_path(job.path)).rows)
        ):
            resume(job, job.record(), rows)


def _check_folder(job: Job) -> None:
    tasks = job.benchmark.tasks.values()
    if job.settings.also_folder and any(task.answer_format == FILES for task in tasks):
        raise InputError("--also-folder cannot store answers that are files.")


def generate_only(job: Job, engines: Engines | None = None) -> Sequence[Sample]:
    """Without a score. Only a job of several turns starts the judge."""
    with ExitStack() as stack:
        feedback = None
        if job.is_multi_turn:
            require_posix()
            from evalharness.workflows.evaluate import evaluating
            from evalharness.workflows.judging import judge_settings

            settings = judge_settings(job.benchmark, {})
            feedback = stack.enter_context(evaluating(job.benchmark, settings)).feedback()
        samples = SpooledList(generate_samples(job, feedback, engines))
    record, prices = read_record(job.path), job.settings.prices
    for line in usage_lines(with_tokens_of(job.keys, record, job.path), prices):
        logger.info("%s", line)
    for remark in LostAnswers.among(samples, job.benchmark).remarks(record):
        logger.warning("%s", remark)
    return samples


def generate_samples(
    job: Job, feedback: "Feedback | None" = None, engines: Engines | None = None
) -> Generator[Sample, None, None]:
    """Yield the job's samples: those already stored, then each new one as it is stored.

    The file may also hold samples of other tasks or indices, from earlier runs. A job of several
    turns needs `feedback`. Jobs that share `engines` load their model once. `job.path` is final
    from the first sample on.
    """
    with ExitStack() as stack:
        engines = engines or stack.enter_context(closing(Engines()))
        settle_sampling(job, engines)
        yield from _fill_file(job, feedback, engines)


def _fill_file(job: Job, feedback: "Feedback | None", engines: Engines) -> Iterator[Sample]:
    tasks = job.benchmark.tasks
    _check_folder(job)
    with open_answers(job.path) as (raw, extracted):
        progress = open_progress(job.path)
        if not job.settings.resume:
            job.make_decoder().close()  # bad settings must not cost the stored answers
            for file in (progress, extracted, raw):
                file.rows.clear()
        if any(key not in raw.rows for key in job.keys):
            job.decoder_class.check_installed()
        record = job.record()
        outdated = resume(job, record, raw.rows) if raw.rows or progress.rows else set()
        stored = [key for key in job.keys if key in raw.rows and key not in outdated]
        missing = [key for key in job.keys if key not in raw.rows or key in outdated]
        for key, row in raw.rows.items():
            if key not in extracted.rows and row["task_id"] in tasks:
                extracted.rows[key] = _extract(job, row)
        extracted.tidy(tasks)
        raw.tidy(tasks)
        progress.tidy(tasks)

        if stored:
            _note_reuse(job, len(stored), is_served="server" in record.settings)
        if outdated:
            logger.info(
                "Generating again the %d answers that a lower limit cut off.", len(outdated)
            )
        yield from (Sample.from_row(extracted.rows[key]) for key in stored)
        if missing:
            with ExitStack() as stack:
                decoder, engine = engines.get(job)
                if job.is_multi_turn:
                    from evalharness.workflows.turns import Conversations

                    assert feedback
                    talks = Conversations(job, decoder, engine, feedback, progress, _Tidier(job))
                    rows = talks.run(missing)
                else:
                    rows = _single_turns(job, engine, job.requests(missing))
                stack.enter_context(closing(rows))
                # The cut-off answers stay until the higher limit has been seen to work.
                first = list(islice(rows, 1)) if outdated else []
                for file in (extracted, raw) if outdated else ():
                    file.forget(outdated)
                    file.tidy(tasks)
                record.write(raw.rows.values())
                yield from _store(job, chain(first, rows), raw, extracted)
            if progress.rows.keys() <= raw.rows.keys():
                progress.path.unlink(missing_ok=True)
            raw.tidy(tasks)
            extracted.tidy(tasks)
        if missing or record.is_stored:
            record.write(raw.rows.values())
        if job.settings.also_folder:
            for file in (raw, extracted):
                samples = SpooledList(map(Sample.from_row, file.rows.values()))
                write_folder(file.path.with_suffix(""), samples, job.benchmark)

    _warn_of_oddities(job, raw.rows)


def _note_reuse(job: Job, count: int, is_served: bool) -> None:
    note = f"Reusing {count} of {len(job.keys)} samples from {job.path}"
    if is_served:  # a warning, since Python's callers see no notes
        logger.warning(
            "%s. A server does not say whether its weights have changed since. If they have, "
            "give the run another name (--name), or start it afresh (--no-resume).",
            note,
        )
    else:
        logger.info("%s", note)


def _warn_of_oddities(job: Job, rows: Mapping[Key, Row]) -> None:
    keys = job.keys
    if cut_off := sum(rows[key].get("finish_reason") == LENGTH for key in keys):
        logger.warning("The token limit cut off %d of %d answers.", cut_off, len(keys))
    distinct = {(key[0], digest(Sample.from_row(rows[key]).solution)) for key in keys}
    if len(distinct) == len(job.task_ids) < len(keys):
        logger.warning("Every task's samples are all the same. Does the back end really sample?")


def _store(job: Job, rows: Iterable[Row], raw: RowFile, extracted: RowFile) -> Iterator[Sample]:
    mode, done = job.prompter.mode, sum(key in raw.rows for key in job.keys)
    logger.info("Mode: %s", MODE_NOTES[mode])
    with tqdm(desc="Generating", unit="sample", total=len(job.keys), initial=done) as progress:
        for row in rows:
            raw.append({**row, "mode": mode.value})
            program = _extract(job, row)
            extracted.append(program)
            progress.update()
            yield Sample.from_row(program)


def _single_turns(
    job: Job, engine: Engine, requests: Sequence[Request]
) -> Generator[Row, None, None]:
    asked, tidy = {request.task_id: request for request in requests}, _Tidier(job)
    with closing(answer_all(engine, requests)) as answers:
        for answer in answers:
            request = asked[answer.task_id]
            row = asdict(tidy(answer, request))
            del row["replay"], row["tool_calls"]
            row = {k: v for k, v in row.items() if v is not None or k not in OPTIONAL_COUNTS}
            task, text = job.benchmark.tasks[answer.task_id], row.pop("text")
            if job.prompter.mode is Mode.DIRECT and task.answer_format == INFILL:
                text = joined(task, text)
            elif job.prompter.mode is Mode.DIRECT and not task.question:
                text = begun_code(task) + text + task.closing
                if task.instruction and (end := end_of_function(text, task)):
                    text, row["finish_reason"] = text[:end], STOP
            yield {**row, "solution": text}


class _Tidier:
    """Puts the reasoning apart or, under a protocol that expects none, warns of it once."""

    def __init__(self, job: Job) -> None:
        self._reasons = job.settings.prompt.protocol == REASONING
        self._tasks = job.benchmark.tasks
        self._warned = job.prompter.suppresses_reasoning or job.prompter.mode is Mode.DIRECT

    def __call__(self, answer: Answer, request: Request) -> Answer:
        if self._reasons:
            takes_files = self._tasks[answer.task_id].answer_format == FILES
            return _with_reasoning_apart(answer, request.text or "", takes_files)
        if not self._warned and (
            answer.reasoning or answer.reasoning_tokens or split_reasoning(answer.text).reasoning
        ):
            logger.warning(REASONING_WARNING)
            self._warned = True
        return answer


def _with_reasoning_apart(answer: Answer, prompt: str, keeps_wrappers: bool) -> Answer:
    if answer.reasoning:  # the server has done it
        return answer
    parts = split_reasoning(answer.text, opens_reasoning(prompt), keeps_wrappers)
    return (
        replace(answer, text=parts.reply, reasoning=parts.reasoning) if parts.reasoning else answer
    )


def _extract(job: Job, raw: Row) -> Row:
    sample = extract_sample(job.benchmark.tasks[raw["task_id"]], Sample.from_row(raw))
    row = {"task_id": sample.task_id, "index": raw["index"], **sample.answer_keys}
    row |= {key: raw[key] for key in ("max_turns", "turn_solutions") if key in raw}
    if sample.is_cut_off:
        row["cut_off"] = True
        if raw.get("reasoning_tokens"):
            row["reasoning_tokens"] = raw["reasoning_tokens"]
    elif sample.ending:
        row["finish_reason"] = sample.ending
    if sample.problem:
        row["extraction_problem"] = sample.problem
    return row
