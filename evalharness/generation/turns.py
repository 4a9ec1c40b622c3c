"""Conversations of several turns, and what the model is told between them."""

import json
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from tqdm import tqdm

from evalharness.answers.aider import AiderFiles
from evalharness.answers.extraction import extract_program
from evalharness.core.sample import Sample
from evalharness.core.task import Task, with_visible_tests
from evalharness.core.verdict import BrokenTask
from evalharness.generation.answer import LENGTH, Answer, ToolCall
from evalharness.generation.answer_files import Key, Row, RowFile
from evalharness.generation.answer_rows import with_reasoning_apart
from evalharness.generation.decoder import Decoder, Engine, answer_all
from evalharness.generation.request import REASONING, RUN_PYTHON, Message, Mode, NoRoom, Request
from evalharness.generation.run import GenerationRun
from evalharness.generation.run_record import OPTIONAL_COUNTS
from evalharness.generation.tool_calls import Parser, choose_parser, with_calls
from evalharness.judge.judge import Judge, why_unusable
from evalharness.languages.python.running import run_snippet
from evalharness.support.errors import InputError

Replies = Callable[[], list[Message]]
"""Waits for them. None at all means that the conversation is over."""
MOST_CALLS = 8
MALFORMED = "Your tool call could not be read. It needs a tool's name, and arguments in valid JSON."
PROBE_TOKENS = 16
MOST_RETRIES = 3  # of a bad edit, within one turn
PASSING_KEYS = ("has_program", "is_malformed", "is_spent", "objection", "retries")


class Feedback:
    def __init__(self, judge: Judge) -> None:
        self._of_hidden_tests = judge
        rules = replace(judge.rules, suites=None, every_test=False, needs_tests=False)
        self._judge = Judge(judge.pool, rules, judge.cache)
        self._visible: dict[str, Task] = {}

    def on_program(self, task: Task, program: str, shows_output: bool = False) -> Replies:
        if not program:
            return lambda: [_from_user(task.answer_format.complaint(None))]
        if why_unusable(task):  # the model could do nothing about it
            return list
        sample = Sample(task.task_id, program)
        if shows_output:
            verdict = self._of_hidden_tests.evaluate(task, sample)
        else:
            if task.task_id not in self._visible:
                self._visible[task.task_id] = with_visible_tests(task)
            verdict = self._judge.evaluate(self._visible[task.task_id], sample)

        def replies() -> list[Message]:
            with suppress(BrokenTask):  # the score will say so
                if failure := verdict.result().failure:
                    failure = failure if shows_output else replace(failure, log=None)
                    told, log = task.answer_format.complaint(failure), failure.log or ""
                    is_told = isinstance(task.answer_format, AiderFiles) or not log
                    return [_from_user(told if is_told else f"{log}\n\n{told}")]
            return []

        return replies

    def on_malformed_call(self) -> Replies:
        return lambda: [_from_user(MALFORMED)]

    def on_calls(self, task: Task, calls: Sequence[ToolCall]) -> Replies:
        results = [self._run(task, call, number) for number, call in enumerate(calls)]
        return lambda: [
            {"role": "tool", "tool_call_id": call.id, "name": call.name, "content": result()}
            for call, result in zip(calls, results, strict=True)
        ]

    def _run(self, task: Task, call: ToolCall, number: int) -> Callable[[], str]:
        name, code = RUN_PYTHON["function"]["name"], json.loads(call.arguments).get("code")
        if call.name != name:
            return lambda: f"Error: there is no such tool, only {name}."
        if not isinstance(code, str):
            return lambda: f'Error: {name} takes one argument, "code", which is a string.'
        if number >= MOST_CALLS:
            return lambda: f"Error: only {MOST_CALLS} calls of a turn are run."
        job = partial(run_snippet, code, self._judge.rules_for(task))
        return self._judge.pool.submit(job, urgency=1).result


def is_well_formed(call: ToolCall) -> bool:
    with suppress(RecursionError, ValueError):
        return bool(call.name) and isinstance(json.loads(call.arguments), dict)
    return False


def _from_user(text: str) -> Message:
    return {"role": "user", "content": text}


class Conversations:
    """`progress` holds each as it stood after its last answer, so a kill loses no answer."""

    def __init__(
        self,
        job: GenerationRun,
        decoder: Decoder,
        engine: Engine,
        feedback: Feedback | None,
        progress: RowFile,
    ) -> None:
        self._job = job
        self._engine = engine
        self._feedback = feedback
        self._progress = progress
        self._parser = _check_tools(job, decoder, engine) if job.tools else None

    def run(self, keys: Sequence[Key]) -> Generator[Row, None, None]:
        """Yields each one's row when it is over."""
        rows = self._progress.rows
        waiting = {key: self._replies(rows[key]) for key in keys if key in rows}
        asking = self._job.requests([key for key in keys if key not in rows])
        later: dict[Key, list[Message]] = {}
        while asking or waiting:
            for key, replies in waiting.items():
                if request := self._next_request(key, later, replies()):
                    asking.append(request)
                else:
                    yield self._finished(rows[key])
            waiting = {}
            for key in self._ask(asking, later):
                if self._is_over(rows[key]):
                    yield self._finished(rows[key])
                else:
                    waiting[key] = self._replies(rows[key])
            asking = []

    def _ask(self, requests: Sequence[Request], later: dict[Key, list[Message]]) -> Iterator[Key]:
        if not requests:
            return
        asked = {(request.task_id, request.index): request for request in requests}
        with closing(answer_all(self._engine, requests)) as answers:
            for answer in tqdm(answers, "This turn", len(requests), leave=False, disable=None):
                key = answer.task_id, answer.index
                answer = with_reasoning_apart(self._job, asked[key], answer)
                answer = with_calls(answer, self._parser) if self._job.tools else answer
                self._progress.append(self._advanced(answer, later.pop(key, [])))
                yield key

    def _next_request(
        self, key: Key, later: dict[Key, list[Message]], replies: list[Message]
    ) -> Request | None:
        row = self._progress.rows[key]
        later[key] = [*row["transcript"], *replies]
        try:
            return self._job.next_request(key, later[key]) if replies else None
        except NoRoom:
            self._progress.rows[key] = {**row, "finish_reason": LENGTH}
            return None

    def _advanced(self, answer: Answer, messages: list[Message]) -> Row:
        job, task = self._job, self._job.benchmark.tasks[answer.task_id]
        before = self._progress.rows.get((answer.task_id, answer.index), {})
        programs = before.get("turn_solutions", [])
        message = _as_message(answer, len(programs))
        if job.prompter.begins_answer(task, job.tools):
            message["content"] = job.prompter.whole_answer(answer.text)
        edits: Row = {}
        if job.prompter.edit_format:
            program, edits = self._edited(answer, task, before)
            programs = programs[:-1] if before.get("objection") else programs  # the same try
            message |= {"is_cut_off": True} if answer.finish_reason == LENGTH else {}
        else:
            program = extract_program(answer.text, task, programs).program
        is_spent = answer.finish_reason == LENGTH and not (answer.text or answer.tool_calls)
        stands = program or (programs[-1] if programs else "")
        return {
            "task_id": answer.task_id,
            "index": answer.index,
            # A turn without code leaves the last program standing.
            "solution": answer.text if program or not stands else before["solution"],
            "reasoning": answer.reasoning,
            "finish_reason": answer.finish_reason,
            "prompt_tokens": before.get("prompt_tokens", 0) + (answer.prompt_tokens or 0),
            "completion_tokens": before.get("completion_tokens", 0)
            + (answer.completion_tokens or 0),
            **{
                name: before.get(name, 0) + (getattr(answer, name) or 0)
                for name in OPTIONAL_COUNTS
                if name in before or getattr(answer, name) is not None
            },
            "turn_solutions": [*programs, stands],
            "transcript": [*messages, message],
            **edits,
            "has_program": bool(program),
            "is_malformed": not all(map(is_well_formed, answer.tool_calls)),
            "is_spent": is_spent and not edits,  # Aider gives the second try all the same
        }

    def _edited(self, answer: Answer, task: Task, before: Row) -> tuple[str, Row]:
        """By Aider's rules, under which a reply that was cut off changes nothing."""
        assert isinstance(task.answer_format, AiderFiles)
        assert self._job.prompter.edit_format
        written = json.loads(before.get("turn_solutions", ["{}"])[-1])
        reply = "" if answer.finish_reason == LENGTH else answer.text
        reading = task.answer_format.read(reply, task, written, self._job.prompter.edit_format)
        retries = before["retries"] + 1 if before.get("objection") else 0
        return json.dumps(reading.files), {
            "objection": reading.objection if retries < MOST_RETRIES else "",
            "retries": retries,
            "malformed_replies": before.get("malformed_replies", 0) + reading.is_malformed,
        }

    def _is_over(self, row: Row) -> bool:
        is_last = len(row["turn_solutions"]) == self._job.settings.model.max_turns
        return bool(row["is_spent"] or (is_last and not row.get("objection")))

    def _replies(self, row: Row) -> Replies:
        if self._is_over(row):
            return list
        if objection := row.get("objection"):
            return lambda: [_from_user(objection)]
        assert self._feedback
        if row["is_malformed"]:
            return self._feedback.on_malformed_call()
        task = self._job.benchmark.tasks[row["task_id"]]
        if calls := row["transcript"][-1].get("tool_calls"):
            return self._feedback.on_calls(
                task, [ToolCall(c["id"], **c["function"]) for c in calls]
            )
        program = row["turn_solutions"][-1] if row["has_program"] else ""
        return self._feedback.on_program(
            task, program, self._job.benchmark.protocol.show_test_output
        )

    def _finished(self, row: Row) -> Row:
        job = self._job
        opening = job.prompter.messages(job.benchmark.tasks[row["task_id"]], tools=job.tools)
        messages = [
            {k: v for k, v in m.items() if k not in ("replay", "is_cut_off")}
            for m in row["transcript"]
        ]
        kept = {k: v for k, v in row.items() if k not in PASSING_KEYS}
        turns = job.settings.model.max_turns
        return {**kept, "max_turns": turns, "transcript": [*opening, *messages]}


def _as_message(answer: Answer, turn: int) -> Row:
    if not all(map(is_well_formed, answer.tool_calls)):  # no server would take it back as a call
        attempts = (f"{call.name} {call.arguments}".strip() for call in answer.tool_calls)
        return {
            "role": "assistant",
            "content": "\n".join([answer.text, *attempts]).strip() or "...",
        }
    if not answer.tool_calls:
        return {"role": "assistant", "content": answer.text or "..."}  # some APIs refuse ""
    # Mistral's templates insist on nine letters and digits.
    calls = [
        replace(call, id=call.id or f"call{turn % 100:02}{number % 1000:03}").as_message_part()
        for number, call in enumerate(answer.tool_calls)
    ]
    replay = {"replay": answer.replay} if answer.replay else {}
    return {"role": "assistant", "content": answer.text, "tool_calls": calls, **replay}


def _check_tools(job: GenerationRun, decoder: Decoder, engine: Engine) -> Parser | None:
    """Refuses a model or a server that cannot use them. Gives the parser, if one is needed."""
    if job.prompter.mode is not Mode.API:
        return choose_parser(decoder.tool_parsers(), job.prompter, job.tools[0])
    [offering] = job.requests(job.keys[:1])
    if job.plan.protocol != REASONING:  # whose budget for thinking must fit
        offering = replace(offering, max_new_tokens=PROBE_TOKENS)
    [plain] = answer_all(engine, [replace(offering, tools=())])
    try:
        [offered] = answer_all(engine, [offering])
    except InputError as error:
        raise InputError(f"This server refuses tools. {error}") from error
    if plain.prompt_tokens and plain.prompt_tokens == offered.prompt_tokens:
        raise InputError(
            "The server leaves the tools out of the prompt. Give it a chat template that has them."
        )
    return None
