"""From a model's answer to its row in the file of raw answers."""

from dataclasses import asdict, replace

from evalharness.answers.reasoning import opens_reasoning, split_reasoning
from evalharness.core.task import Task
from evalharness.generation.answer import LENGTH, STOP, Answer
from evalharness.generation.answer_files import Row
from evalharness.generation.model_kind import Kind
from evalharness.generation.request import (
    REASONING,
    Message,
    Mode,
    Request,
    with_system_in_question,
)
from evalharness.generation.run import GenerationRun
from evalharness.generation.run_record import OPTIONAL_COUNTS


def answer_row(job: GenerationRun, request: Request, answer: Answer) -> Row:
    row = asdict(with_reasoning_apart(job, request, answer))
    del row["replay"], row["tool_calls"]
    row = {k: v for k, v in row.items() if v is not None or k not in OPTIONAL_COUNTS}
    task, text = job.benchmark.tasks[answer.task_id], row.pop("text")
    if job.prompter.mode is Mode.DIRECT:
        text, is_ended = task.answer_format.direct_reply(text, task)
        if is_ended:
            row["finish_reason"] = STOP
    return {**row, "solution": text, "prompt": _as_chat(job, request, task)}


def _as_chat(job: GenerationRun, request: Request, task: Task) -> list[Message]:
    """What was sent. It ends with the model's own turn, if that was begun for it."""
    prompter = job.prompter
    if prompter.mode is Mode.DIRECT:
        return [{"role": "user", "content": request.text}]
    messages = request.messages or prompter.messages(task)
    if "system" in job.plan.dropped:
        messages = with_system_in_question(messages)
    if not prompter.begins_answer(task, job.tools):
        return [*messages]
    opening = prompter.whole_answer("").removesuffix("\n```\n")
    return [*messages, {"role": "assistant", "content": opening}]


def with_reasoning_apart(job: GenerationRun, request: Request, answer: Answer) -> Answer:
    if job.plan.protocol != REASONING or answer.reasoning:  # the server may have done it
        return answer
    began_inside = opens_reasoning(request.text or "")
    if job.prompter.mode is Mode.API and answer.finish_reason == LENGTH:
        # The server's template may have opened the thought, and then nothing marks it.
        began_inside = _is_known_to_think(job) and not answer.reasoning_tokens
    parts = split_reasoning(answer.text, began_inside)
    if not parts.reasoning:
        return answer
    return replace(answer, text=parts.reply, reasoning=parts.reasoning)


def _is_known_to_think(job: GenerationRun) -> bool:
    return bool(job.plan.finding and job.plan.finding.kind is Kind.REASONING)
