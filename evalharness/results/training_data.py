"""Judged samples as training data, in the conversational forms that TRL's trainers load."""

import json
import logging
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from evalharness.benchmarks.loading import is_named, load_benchmark
from evalharness.generation.mini_swe_agent import bash_tool
from evalharness.generation.request import RUN_PYTHON, Message, Tool, with_parsed_arguments
from evalharness.generation.sample_formats import Entry
from evalharness.results.raw_answers import RawAnswers
from evalharness.results.result import Result
from evalharness.results.results import LONGEST_PROBLEM, Results
from evalharness.support.errors import InputError, require_extra
from evalharness.support.files import replacing

logger = logging.getLogger(__name__)

Chat = list[Message]


def write_training_data(run: Results, form: str, path: Path) -> int:
    """`form` is "sft" or "dpo". Gives the number of rows."""
    forbids = run.head.forbids_training
    if forbids is None and is_named(run.dataset):  # older files and EvalPlus's do not say
        forbids = load_benchmark(run.dataset).forbids_training
    if forbids:
        raise InputError(f"The licence of {run.dataset} forbids using it as training data.")
    if path.exists() and not _is_export(path):
        raise InputError(f"--output would overwrite {path}, which is not an export.")
    count, tools = 0, _tools(run)
    with replacing(path) as file:
        for task_id, passing, failing in _chats(run):
            rows: Sequence[dict[str, Any]] = [{"messages": chat} for chat in passing]
            if form == "dpo":
                rows = [_pair(*pair) for pair in zip(passing, failing, strict=False)]
            file.writelines(
                json.dumps({**row, **tools, "task_id": task_id}).encode() + b"\n" for row in rows
            )
            count += len(rows)
        if not count:
            wanted = "passes" if form == "sft" else "passes beside one of its task that fails"
            raise InputError(f"{run.path} has no sample that {wanted}.")
    return count


def _tools(run: Results) -> dict[str, list[Tool]]:
    """The definitions that the model was sent, which TRL gives to the chat template."""
    if run.head.generation.get("agent"):
        require_extra("agent", "minisweagent")
        return {"tools": [bash_tool()]}
    return {"tools": [RUN_PYTHON]} if run.head.generation.get("run_python") else {}


def _is_export(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12).startswith((b'{"messages":', b'{"prompt": [')) or not file.tell()


def _chats(run: Results) -> Iterator[tuple[str, list[Chat], list[Chat]]]:
    """By task, the distinct ones that pass and that fail."""
    answers, unrecorded = RawAnswers(run), 0
    for task_id, results in run.tasks.items():
        chats: dict[bool, dict[str, Chat]] = {True: {}, False: {}}
        for result, answer in zip(results, answers.of(task_id), strict=True):
            if result.passed and result.sample.is_cut_off:  # it would teach a model not to stop
                continue
            if not (chat := _recorded_chat(answer)):
                unrecorded += 1
                chat = _chat_from_problem(run, result, answer)
            chats[bool(result.passed)][json.dumps(chat)] = chat
        failing = [chat for text, chat in chats[False].items() if text not in chats[True]]
        yield task_id, [*chats[True].values()], failing
    if unrecorded:
        logger.warning("%d samples have no stored prompt, so their problem is used.", unrecorded)


def _recorded_chat(answer: Entry | None) -> Chat | None:
    if not answer:
        return None
    if isinstance(transcript := answer.extra.get("transcript"), list):
        last = max((n for n, m in enumerate(transcript) if m["role"] == "assistant"), default=-1)
        return [*map(with_parsed_arguments, transcript[: last + 1])]
    if not (isinstance(prompt := answer.extra.get("prompt"), list) and prompt):
        return None
    if prompt[-1]["role"] == "assistant":  # which was begun for the model, up to its code
        code = answer.code.partition("\n```")[0]
        return [*prompt[:-1], {**prompt[-1], "content": f"{prompt[-1]['content']}{code}\n```"}]
    thought = {"reasoning_content": text} if (text := answer.extra.get("reasoning")) else {}
    return [*prompt, {"role": "assistant", "content": answer.code, **thought}]


def _chat_from_problem(run: Results, result: Result, answer: Entry | None) -> Chat:
    task_id = result.sample.task_id
    problem = (run.head.problems or {}).get(task_id, "")
    if not problem or len(problem) == LONGEST_PROBLEM:
        raise InputError(f"{run.path} holds neither the prompt nor the whole problem of {task_id}.")
    reply = answer.code if answer and not answer.follows_prompt else result.program
    return [{"role": "user", "content": problem}, {"role": "assistant", "content": reply}]


def _pair(chosen: Chat, rejected: Chat) -> dict[str, Chat]:
    same = [
        *takewhile(lambda pair: pair[0] == pair[1], zip(chosen[:-1], rejected[:-1], strict=False))
    ]
    while len(same) > 1 and same[-1][0]["role"] == "assistant":
        same.pop()
    size = len(same)
    return {"prompt": chosen[:size], "chosen": chosen[size:], "rejected": rejected[size:]}
