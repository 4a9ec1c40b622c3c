"""From a run to a samples file: decode, extract, store."""

import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from itertools import chain, islice

from evalharness.answers.extraction import extract_sample
from evalharness.core.failure_kinds import FILTERED, REFUSED
from evalharness.core.sample import Sample
from evalharness.generation.answer import LENGTH
from evalharness.generation.answer_files import Key, Row, RowFile, open_answers, open_progress
from evalharness.generation.answer_rows import answer_row
from evalharness.generation.decoder import answer_all
from evalharness.generation.lost_answers import LostAnswers, adds_nothing
from evalharness.generation.request import EVALPLUS, REASONING, Mode, Request
from evalharness.generation.resuming import settle
from evalharness.generation.run import Engines, GenerationRun
from evalharness.generation.run_record import read_record, record_path, usage_lines, with_tokens_of
from evalharness.generation.samples import write_folder
from evalharness.generation.trial import Trial
from evalharness.generation.turns import Conversations, Feedback
from evalharness.judge.settings import open_judge
from evalharness.support.digests import digest
from evalharness.support.errors import HarnessError, InputError
from evalharness.support.spooled import SpooledList

logger = logging.getLogger(__name__)

WATCHED_TASKS = 8


class FirstAnswers:
    """One usable answer ends the watch, whichever task it is for. The watched ones are fixed
    beforehand, since an engine finishes the empty answers first.
    """

    def __init__(self, job: GenerationRun) -> None:
        self._job = job
        is_on = job.settings.prompt.protocol != EVALPLUS
        self.keys: list[Key] = [(t, 0) for t in job.task_ids[:WATCHED_TASKS]] if is_on else []

    def is_usable(self, row: Row) -> bool:
        if row.get("finish_reason") == LENGTH:
            return bool(self._job.settings.max_new_tokens)  # the user's limit is their choice
        task = self._job.benchmark.tasks.get(row["task_id"])
        if "solution" not in row or not task or row.get("transcript", [{}])[-1].get("tool_calls"):
            return True
        code = task.prompt + (task.answer_format.suffix or "")
        known = code if self._job.prompter.mode is Mode.DIRECT else ""
        return not adds_nothing(row["solution"], known)

    def watch(self, rows: Iterable[Row]) -> Iterator[Row]:
        waiting, seen = set(self.keys), []
        for row in rows:
            yield row
            if waiting and self.is_usable(row):
                waiting.clear()
            elif waiting and (key := (row["task_id"], row["index"])) in waiting:
                waiting.remove(key)
                seen.append(row)
                if not waiting:
                    raise HarnessError(f"The run is stopped, with no score. {self._cause(seen)}")

    def _cause(self, rows: list[Row]) -> str:
        plan, first = self._job.plan, f"The first answers ({len(rows)} of them)"
        endings = {row.get("finish_reason") for row in rows}
        if LENGTH in endings:
            used = max(row.get("completion_tokens") or 0 for row in rows)
            how = "all" if len(endings) == 1 else "empty, or were"
            remedy = "give a higher --max-new-tokens"
            if used and used < plan.max_new_tokens and not plan.total_tokens:
                remedy = "it needs a longer context"
            return (
                f"{first} were {how} cut off, at {used or plan.max_new_tokens} tokens. "
                f"Unless the model is looping, {remedy}. To score them as they are, give "
                f"--max-new-tokens {plan.max_new_tokens}."
            )
        if endings <= {FILTERED, REFUSED}:
            cause = "The provider withheld them, or the model declined to answer."
        elif any(row.get("reasoning") for row in rows):
            cause = (
                "The whole reply is in the reasoning field, so the server's reasoning parser "
                "probably does not fit the model. Start the server with another, or with none."
            )
        elif plan.prompter.mode is Mode.DIRECT:
            cause = "The model may expect a chat template, which --chat-template gives it."
        elif plan.protocol == REASONING or plan.prompter.mode is Mode.CHAT:
            cause = "The chat template may not suit the model: `evalharness prompt` shows it."
        else:
            cause = "The server's chat template may not suit the model."
        return f"{first} are all empty. {cause} To score them anyway, give --protocol evalplus."


def check_jobs(jobs: Sequence[GenerationRun], will_judge: bool) -> None:
    """Finds what would stop a later job, before the model loads for the first."""
    for job in jobs if will_judge else ():
        with open_judge(job.benchmark, job.settings.judging, job.task_ids):
            pass  # opening it checks the sandbox and the toolchains
    for job in jobs:
        _check_folder(job)
        job.longest_request()  # which builds every prompt
        if not job.is_served:
            job.check_plan()


def _check_folder(job: GenerationRun) -> None:
    tasks = job.benchmark.tasks.values()
    if job.settings.also_folder and any(task.answer_format.takes_files for task in tasks):
        raise InputError("--also-folder cannot store answers that are files.")


def generate_only(job: GenerationRun, engines: Engines | None = None) -> Sequence[Sample]:
    """Without a score. Only a job of several turns starts the judge."""
    with ExitStack() as stack:
        feedback = None
        if job.is_multi_turn:
            judge = stack.enter_context(
                open_judge(job.benchmark, job.settings.judging, job.task_ids)
            )
            feedback = Feedback(judge)
        with job.progress:
            samples = SpooledList(generate_samples(job, feedback, engines))
    record, prices = read_record(job.path), job.settings.prices
    for line in usage_lines(with_tokens_of(job.keys, record, job.path), prices):
        logger.info("%s", line)
    if cut_off := sum(sample.is_cut_off for sample in samples):
        logger.warning("The token limit cut off %d of %d answers.", cut_off, len(samples))
    for remark in LostAnswers.among(samples, job.benchmark).remarks(record):
        logger.warning("%s", remark)
    return samples


def generate_samples(
    job: GenerationRun, feedback: Feedback | None = None, engines: Engines | None = None
) -> Generator[Sample, None, None]:
    """Yield the job's samples: those already stored, then each new one as it is stored.

    The file may also hold samples of other tasks or indices, from earlier runs. A job of several
    turns needs `feedback`. Jobs that share `engines` load their model once. `job.path` is final
    from the first sample on.
    """
    if job.settings.agent:
        from evalharness.generation.agent_run import AgentRun  # late, since it is slow to import

        yield from AgentRun(job).samples()
        return
    with ExitStack() as stack:
        engines = engines or stack.enter_context(closing(Engines()))
        _check_folder(job)
        job.longest_request()  # a prompt that cannot be built must not cost a model's start
        trial = Trial(job, engines)
        outdated = settle(job, trial)
        logger.info("%s", job.plan)
        if idle := job.idle_flags:
            logger.warning("At temperature 0, these have no effect: %s.", ", ".join(idle))
        with open_answers(job.path) as (raw, extracted):
            yield from _fill_files(job, raw, extracted, outdated, feedback, engines, trial)
            if job.settings.also_folder:
                for file in (raw, extracted):
                    samples = SpooledList(map(Sample.from_row, file.rows.values()))
                    write_folder(file.path.with_suffix(""), samples, job.benchmark)
        _warn_of_oddities(job, raw.rows)


def _fill_files(
    job: GenerationRun,
    raw: RowFile,
    extracted: RowFile,
    outdated: set[Key],
    feedback: Feedback | None,
    engines: Engines,
    trial: Trial,
) -> Iterator[Sample]:
    tasks, first = job.benchmark.tasks, FirstAnswers(job)
    progress, record = open_progress(job.path), job.record()
    if outdated:
        logger.info("Generating again the %d answers that a lower limit cut off.", len(outdated))
    own = [key for key in job.keys if key in raw.rows]
    # A run that was stopped for its first answers tries them again.
    is_hopeless = first.keys and not any(first.is_usable(raw.rows[key]) for key in own)
    if is_hopeless or not job.settings.resume:
        outdated = outdated | set(own)
    if not job.settings.resume:
        progress.forget(job.keys)
    stored = [key for key in own if key not in outdated]
    missing = [key for key in job.keys if key not in raw.rows or key in outdated]
    for key, row in raw.rows.items():
        if key not in extracted.rows and row["task_id"] in tasks:
            extracted.rows[key] = _extract(job, row)
    for file in (extracted, raw, progress):
        file.tidy(tasks)
    job.progress.count(raw.rows[key] for key in stored)
    if budget := job.settings.budget:
        budget.add_stored(raw.rows[key] for key in stored)
        budget.add_stored(progress.rows[key] for key in missing if key in progress.rows)
    if stored:
        logger.info("Reusing %d of %d samples from %s", len(stored), len(job.keys), job.path)
    yield from (Sample.from_row(extracted.rows[key]) for key in stored)
    if missing:
        watched = first.keys if is_hopeless else []
        ordered = sorted(missing, key=lambda key: key not in watched)
        with closing(_new_rows(job, ordered, watched, feedback, progress, engines, trial)) as rows:
            # The outdated answers stay until the model has been seen to give new ones.
            earliest = list(islice(rows, 1)) if outdated else []
            for file in (extracted, raw) if outdated else ():
                file.forget(outdated)
                file.tidy(tasks)
            record.write(raw.rows.values())
            new: Iterable[Row] = chain(earliest, rows)
            yield from _store(job, first.watch(new) if watched else new, raw, extracted)
        if progress.rows.keys() <= raw.rows.keys():
            progress.path.unlink(missing_ok=True)
        raw.tidy(tasks)
        extracted.tidy(tasks)
    if missing or record_path(job.path).exists():
        record.write(raw.rows.values())


def _new_rows(
    job: GenerationRun,
    keys: Sequence[Key],
    watched: Sequence[Key],
    feedback: Feedback | None,
    progress: RowFile,
    engines: Engines,
    trial: Trial,
) -> Generator[Row, None, None]:
    decoder, _ = engines.get(job)
    if "temperature" not in job.plan.dropped:  # the file's name now promises it
        decoder.may_drop -= {"temperature"}
    requests = job.requests(keys)
    _warn_of_prompts(job, requests)
    if job.is_conversation:
        yield from Conversations(job, decoder, trial, feedback, progress).run(keys)
        return
    if not trial.has_whole_answer(requests):
        decoder.first_round = sum(not trial.has_answered(r) for r in requests[: len(watched)])
    asked = {request.task_id: request for request in requests}
    with closing(answer_all(trial, requests)) as answers:
        for answer in answers:
            yield answer_row(job, asked[answer.task_id], answer)


def _warn_of_prompts(job: GenerationRun, requests: Sequence[Request]) -> None:
    prompter, limit = job.prompter, job.plan.max_new_tokens
    task = job.benchmark.tasks[job.task_ids[0]]
    has_own_prompt = prompter.base_prompt or task.answer_format.direct_prompt(task) != task.question
    is_question = not (job.benchmark.protocol.raw or has_own_prompt)
    if prompter.mode is Mode.DIRECT and prompter.system_prompt and is_question:
        logger.warning("Without a chat template, the benchmark's system message is not sent.")
    tight = {request.task_id for request in requests if request.max_new_tokens < limit}
    if tight and not job.plan.total_tokens:
        logger.warning(
            "The model's context leaves fewer than %d new tokens for %d of the tasks.",
            limit,
            len(tight),
        )


def _warn_of_oddities(job: GenerationRun, rows: Mapping[Key, Row]) -> None:
    keys = job.keys
    distinct = {(key[0], digest(Sample.from_row(rows[key]).solution)) for key in keys}
    if len(distinct) == len(job.task_ids) < len(keys):
        logger.warning("Every task's samples are all the same. Does the back end really sample?")


def _store(
    job: GenerationRun, rows: Iterable[Row], raw: RowFile, extracted: RowFile
) -> Iterator[Sample]:
    for row in job.progress.shown(rows):
        raw.append({**row, "mode": job.prompter.mode.value})
        program = _extract(job, row)
        extracted.append(program)
        yield Sample.from_row(program)


def _extract(job: GenerationRun, raw: Row) -> Row:
    sample = extract_sample(job.benchmark.tasks[raw["task_id"]], Sample.from_row(raw))
    row = {"task_id": sample.task_id, "index": raw["index"], **sample.answer_keys}
    row |= {
        key: raw[key] for key in ("max_turns", "turn_solutions", "malformed_replies") if key in raw
    }
    if sample.is_cut_off:
        row["cut_off"] = True
        if raw.get("reasoning_tokens"):
            row["reasoning_tokens"] = raw["reasoning_tokens"]
    elif sample.ending:
        row["finish_reason"] = sample.ending
    if sample.problem:
        row["extraction_problem"] = sample.problem
    return row
