"""Which stored run a job continues. A run under other settings gets a file of its own."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import islice, product
from pathlib import Path
from typing import Any

from evalharness.generation.answer import LENGTH, Answer
from evalharness.generation.answer_files import Key, Row, RowFile, open_progress, raw_path
from evalharness.generation.answer_rows import answer_row, with_reasoning_apart
from evalharness.generation.decoder import finish_answer
from evalharness.generation.model_kind import Kind
from evalharness.generation.plan import Plan
from evalharness.generation.request import EVALPLUS, REASONING, Mode, Request
from evalharness.generation.run import GenerationRun
from evalharness.generation.run_record import read_record
from evalharness.generation.trial import REASONS, TRIAL_TASKS, Trial, shows_thought
from evalharness.support.errors import HarnessError

logger = logging.getLogger(__name__)

Words = Mapping[Key, list[str]]
Ask = Callable[[Sequence[Key], bool], Words]

RUN_NUMBER = re.compile(r"\+run(\d{1,9})_")
MOST_COMPARED_WORDS = 500  # at an answer's end, where its code is
CLEARLY_CLOSER = 0.2  # in the share of words that two answers have in common


@dataclass(frozen=True)
class StoredRun:
    path: Path
    number: int
    record: Mapping[str, Any] | None
    rows: Mapping[Key, Row]


def settle(job: GenerationRun, trial: Trial) -> set[Key]:
    """Gives the job its plan and its file. Returns the stored answers that a limit now outdates."""
    if not job.is_served and job.plan.protocol == EVALPLUS:
        job.check_plan()  # before the model is loaded
    objections: dict[Path, str] = {}
    for stored in sorted(_stored_runs(job), key=lambda run: -run.number):
        resumed = job.under(_plan_from(job, stored), stored.number)
        if resumed.path != stored.path:
            continue
        outdated = _outdated(resumed, stored)
        if objection := _objection(resumed, stored, outdated is not None, trial):
            objections[stored.path] = objection
            continue
        job.plan, job.number = resumed.plan, stored.number
        job.check_plan()
        return outdated or set()
    job.plan = trial.find_plan()
    job.check_plan()
    usual = job.path
    while _rows_at(job.path):
        job.number += 1
    if job.number > 1:
        why = objections.get(usual, "it was generated with other settings")
        logger.warning("%s stays as it is, since %s. This run goes to %s.", usual, why, job.path)
    return set()


def _stored_runs(job: GenerationRun) -> Iterator[StoredRun]:
    temperatures = {None, job.plan.sampling.temperature}
    if _may_reason(job):
        temperatures.add(job.plan_for(REASONS).sampling.temperature)
    folder = job.path.parent
    numbers = {1, *(int(n[1]) for f in folder.glob("*+run*") if (n := RUN_NUMBER.search(f.name)))}
    for number, temperature in product(numbers, temperatures):
        path = job.path_at(temperature, number)
        if rows := _rows_at(path):
            yield StoredRun(path, number, read_record(path), rows)


def _rows_at(path: Path) -> Mapping[Key, Row]:
    """Its raw answers, or else its programs or its unfinished conversations."""
    return RowFile(raw_path(path)).rows or RowFile(path).rows or open_progress(path).rows


def _may_reason(job: GenerationRun) -> bool:
    return bool(job.plan.finding and not job.plan.finding.is_final)


def _plan_from(job: GenerationRun, stored: StoredRun) -> Plan:
    """The job's plan, with what the stored run has learned and the user has left open."""
    if not stored.record:
        return job.plan
    plan, settings = job.plan, stored.record["settings"]
    is_known = stored.record.get("model_kind") == Kind.REASONING.name.lower()
    has_thoughts = is_known or any(map(shows_thought, islice(stored.rows.values(), 16)))
    if _may_reason(job) and has_thoughts:
        plan = job.plan_for(REASONS)
    if not plan.finding and plan.protocol == REASONING:
        finding = REASONS if has_thoughts and plan.prompter.mode is Mode.API else None
        plan = replace(plan, finding=finding, thinking=settings.get("thinking") or {})
    if "dtype" in job.settings.unset and settings.get("dtype") is None:
        plan = replace(plan, dtype=None)
    if job.is_served:
        refusable = job.settings.unset | {"stop", "system"}
        refused = refusable.intersection(stored.record.get("dropped", ()))
        plan = replace(plan, dropped=plan.dropped | refused)
    return plan


def _outdated(job: GenerationRun, stored: StoredRun) -> set[Key] | None:
    """The answers that a lower token limit cut off. None unless the limit has risen, and may.

    An answer that ended by itself would be the same under a higher limit.
    """
    limit = stored.record and stored.record["settings"].get("max_new_tokens")
    if not (isinstance(limit, int) and limit < job.plan.max_new_tokens) or job.is_multi_turn:
        return None  # a conversation's row does not say how its earlier turns ended
    endings = {key: row.get("finish_reason") for key, row in stored.rows.items()}
    cut_off = {key for key, ending in endings.items() if ending == LENGTH}
    # A file must not mix two limits.
    return cut_off if all(endings.values()) and cut_off <= set(job.keys) else None


def _objection(
    job: GenerationRun, stored: StoredRun, limit_may_rise: bool, trial: Trial
) -> str | None:
    """Why the job cannot go on with this run, if it cannot."""
    if stored.record is None:
        if job.plan.finding and not job.plan.is_evalplus:
            return "it has no run record, and this model is not asked as EvalPlus asks it"
        logger.warning("%s has no run record, so its settings cannot be checked.", stored.path)
        return None
    differences = (record := job.record()).differences(stored.record)
    if limit_may_rise:
        del differences["max_new_tokens"]
    if differences:
        return f"it has other settings ({'; '.join(differences.values())})"
    is_spared = record.goes_on_under_cap(stored.record) and not stored.rows.keys() >= set(job.keys)
    if job.is_served and not is_spared and _has_other_weights(job, stored, limit_may_rise, trial):
        return "the server now answers differently, so its model has changed"
    return None


def _has_other_weights(
    job: GenerationRun, stored: StoredRun, limit_has_risen: bool, trial: Trial
) -> bool:
    """Asks a few stored requests again."""
    keys = (
        key
        for key, row in stored.rows.items()
        if key[0] in job.benchmark.tasks
        and not (limit_has_risen and row.get("finish_reason") == LENGTH)
    )
    requests = job.requests(sorted(islice(keys, 400), key=lambda key: key[1])[:TRIAL_TASKS])

    by_key = {(request.task_id, request.index): request for request in requests}

    def ask(keys: Sequence[Key], again: bool) -> dict[Key, list[str]]:
        answers = {(a.task_id, a.index): a for a in trial.ask([by_key[k] for k in keys], again)}
        return {key: _new_words(job, by_key[key], answer) for key, answer in answers.items()}

    before = {key: _words(job, stored.rows[key]) for key in by_key}
    return have_changed(before, ask, is_finished=stored.rows.keys() >= set(job.keys))


def have_changed(before: Words, ask: Ask, is_finished: bool) -> bool:
    """Whether a model's answers are no longer those. A finished run does not need its server."""
    try:
        return _differ(before, ask)
    except HarnessError as error:
        if not is_finished:
            raise
        logger.warning("The stored answers are used without a check of the model. %s", error)
        return False


def _differ(before: Words, ask: Ask) -> bool:
    """Where an answer differs, a second try tells whether the server merely does not repeat
    itself: a changed model is closer to itself.
    """
    now = ask([*before], False)
    differing = [key for key in now if now[key] != before[key]]
    if not differing or 2 * len(differing) < len(now):
        return False
    changed = sum(
        words == now[key]
        or _likeness(words, now[key]) - CLEARLY_CLOSER
        > max(_likeness(words, before[key]), _likeness(now[key], before[key]))
        for key, words in ask(differing, True).items()
    )
    return 2 * changed >= len(now)


def _new_words(job: GenerationRun, request: Request, answer: Answer) -> list[str]:
    answer = finish_answer(answer, request)
    if not job.is_conversation:
        return _words(job, answer_row(job, request, answer))
    text = with_reasoning_apart(job, request, answer).text
    is_begun = job.prompter.begins_answer(job.benchmark.tasks[answer.task_id], job.tools)
    return (job.prompter.whole_answer(text) if is_begun else text or "...").split()


def _words(job: GenerationRun, row: Row) -> list[str]:
    """Of a conversation, those of the model's first turn."""
    if "transcript" in row:
        opening = job.prompter.messages(job.benchmark.tasks[row["task_id"]], tools=job.tools)
        examples = sum(message["role"] == "assistant" for message in opening)
        turns = iter(
            [m["content"] for m in row["transcript"] if m["role"] == "assistant"][examples:]
        )
        return str(next(turns, "") or "...").split()
    return f"{row.get('reasoning') or ''} {row.get('solution', '')}".split()


def _likeness(a: list[str], b: list[str]) -> float:
    return SequenceMatcher(None, a[-MOST_COMPARED_WORDS:], b[-MOST_COMPARED_WORDS:], False).ratio()
