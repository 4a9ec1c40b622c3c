"""Samples from an agent, which works on each task in a workspace and submits a patch."""

import logging
import os
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from multiprocessing.pool import ThreadPool
from typing import Any

from evalharness.core.sample import Sample
from evalharness.generation.answer import LENGTH, STOP
from evalharness.generation.answer_files import Key, Row, RowFile, open_answers, raw_path
from evalharness.generation.budget import CapReached, longest_answer
from evalharness.generation.mini_swe_agent import agent_name, make_agent, make_model
from evalharness.generation.remote import RemoteDecoder
from evalharness.generation.request import EVALPLUS
from evalharness.generation.resuming import have_changed
from evalharness.generation.run import GenerationRun
from evalharness.generation.run_record import RunRecord, read_record, without_secrets
from evalharness.generation.server_replies import TOO_LONG
from evalharness.judge.workspace import Workspace, has_workspace, open_workspace
from evalharness.support.errors import HarnessError, InputError, require_extra

logger = logging.getLogger(__name__)

# LiteLLM's name for each back end.
PROVIDERS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google": "gemini",
    "bedrock": "bedrock",
    "ollama": "ollama_chat",
}
AT_ONCE = 16
WATCHED, ASKED_AGAIN = 8, 3


class AgentRun:
    def __init__(self, job: GenerationRun) -> None:
        require_extra("agent", "minisweagent")
        self._job, settings = job, job.settings
        if not (provider := PROVIDERS.get(settings.backend)):
            raise InputError(
                "An agent needs a served model: give --base-url, or one of the "
                f"back ends {', '.join(PROVIDERS)}."
            )
        if job.is_multi_turn or settings.prompt.system_prompt or settings.model.tokenizer:
            raise InputError(
                "An agent has its own prompts and turns, so it takes no "
                "--max-turns, --system-prompt or --tokenizer."
            )
        if not all(has_workspace(job.benchmark.tasks[task_id]) for task_id in job.task_ids):
            raise InputError(
                "An agent needs repository tasks or a folder of tasks, which "
                f"{job.benchmark.name} is not."
            )
        values = {**vars(settings.sampling), "seed": settings.seed}
        self._sampling = {
            name: value for name, value in values.items() if name not in settings.unset
        }
        if settings.budget and not settings.max_new_tokens:
            raise InputError("With an agent, --max-cost needs --max-new-tokens to bound a reply.")
        if settings.max_new_tokens:
            self._sampling["max_tokens"] = settings.max_new_tokens
        if "temperature" in settings.unset:  # the agent leaves it to the server
            job.plan = replace(job.plan, dropped=job.plan.dropped | {"temperature"})
        decoder = job.decoder_class
        assert issubclass(decoder, RemoteDecoder)
        self._key = next(
            filter(None, (os.environ.get(n, "").strip() for n in decoder.key_variables)), ""
        )
        url = decoder.find_base_url(settings.model)
        given = {
            "api_base": url,
            "api_key": self._key or (url and "none"),
            "extra_body": dict(settings.model.extra_inputs),
        }
        self._arguments = {
            **self._sampling,
            "timeout": settings.model.timeout,
            "max_retries": 0,
            **{k: v for k, v in given.items() if v},
        }
        self._model_name = f"{provider}/{settings.model.model}"
        os.environ["MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT"] = str(settings.model.max_retries + 1)
        self._open: set[Workspace] = set()
        self._is_over = threading.Event()

    def samples(self) -> Generator[Sample, None, None]:
        """Those already stored, and then each new one as it is stored."""
        job = self._job
        while objection := self._objection():
            logger.warning("%s stays as it is, since %s.", job.path, objection)
            job.number += 1
        with open_answers(job.path) as (raw, extracted):
            stored = [key for key in job.keys if key in raw.rows and job.settings.resume]
            missing = [key for key in job.keys if key not in raw.rows or not job.settings.resume]
            if stored:
                logger.info(
                    "Reusing %d of %d samples from %s", len(stored), len(job.keys), job.path
                )
            job.progress.count(raw.rows[key] for key in stored)
            if budget := job.settings.budget:
                budget.add_stored(raw.rows[key] for key in stored)
            try:
                yield from (Sample.from_row(_program(raw.rows[key])) for key in stored)
                with closing(self._new_rows(missing)) as rows:
                    for row in job.progress.shown(rows):
                        if "transcript" in row:  # or the task has no workspace
                            self._store(raw, row)
                        yield Sample.from_row(_program(row))
            finally:
                extracted.rows.update((key, _program(row)) for key, row in raw.rows.items())
                for file in (raw, extracted):
                    file.tidy(job.benchmark.tasks)
                self._record().write(raw.rows.values())

    def _store(self, raw: RowFile, row: Row) -> None:
        if (key := (row["task_id"], row["index"])) in raw.rows:
            raw.forget([key])
            raw.tidy(self._job.benchmark.tasks)
        elif not raw.rows:
            self._record().write([])
        raw.append(row)

    def _record(self) -> RunRecord:
        job = self._job
        settings = {
            "dataset": job.benchmark.name,
            "task_prompts": job.benchmark.digest,
            "model": job.settings.model.model,
            **job.decoder_class.identify(job.settings.model),
            "backend": job.settings.backend,
            "agent": agent_name(),
            "mode": "api",
            "temperature": None,
            **self._sampling,
            "extra_inputs": job.settings.model.extra_inputs,
        }
        versions = {name: version(name) for name in ("evalharness", "mini-swe-agent", "litellm")}
        choice = f"The model was driven by {agent_name()}, with its own prompts and limits."
        is_capped = bool(job.settings.budget)
        return RunRecord(
            job.path, without_secrets(settings), versions, choice=choice, is_capped=is_capped
        )

    def _objection(self) -> str | None:
        """Why the stored run at the job's path cannot be continued, if it cannot."""
        path = self._job.path
        if not (rows := RowFile(raw_path(path)).rows or RowFile(path).rows):
            return None
        record, stored = self._record(), read_record(path) or {"settings": {}}
        if differences := record.differences(stored):
            return f"it has other settings ({'; '.join(differences.values())})"
        first = {
            key: row["transcript"][:3]
            for key, row in islice(rows.items(), ASKED_AGAIN)
            if "transcript" in row
        }
        before = {
            key: _words(turns[2])
            for key, turns in first.items()
            if turns[2:] and turns[2]["role"] == "assistant"
        }

        def ask(keys: Sequence[Key], again: bool) -> dict[Key, list[str]]:
            return {key: self._reply_to(first[key][:2]) for key in keys}

        is_finished = rows.keys() >= {*self._job.keys}
        is_spared = record.goes_on_under_cap(stored) and not is_finished
        if not is_spared and have_changed(before, ask, is_finished):
            return "the server now answers differently, so its model has changed"
        return None

    def _reply_to(self, messages: Sequence[Row]) -> list[str]:
        model = self._model()
        try:
            return _words(_message(model.query(list(messages))))
        except Exception as error:
            if said := getattr(error, "messages", None):  # it was no call of the tool
                return _words(next(_transcript(said)))
            raise self._failure(error) from None

    def _new_rows(self, keys: Sequence[Key]) -> Generator[Row, None, None]:
        """The first are held back until some agent has run a command."""
        held: list[Row] | None = []
        is_watched = self._job.settings.prompt.protocol != EVALPLUS
        self._model()  # which imports it, on one thread
        with ThreadPool(self._job.settings.model.batch_size or AT_ONCE) as threads:
            try:
                for row in threads.imap_unordered(self._attempt, keys):
                    if held is None or "transcript" not in row:
                        yield row
                    elif row["commands"]:
                        yield from (*held, row)
                        held = None
                    elif len(held := [*held, row]) == WATCHED and is_watched:
                        raise HarnessError(
                            "The run is stopped, with no score: in its first "
                            f"{WATCHED} tasks, the model never called its tool. "
                            "The server may need a parser for tool calls. To "
                            "score it anyway, give --protocol evalplus."
                        )
                yield from held or ()
            finally:
                self._is_over.set()
                for workspace in [*self._open]:
                    workspace.close()

    def _attempt(self, key: Key) -> Row:
        row: Row = {"task_id": key[0], "index": key[1], "solution": ""}
        try:
            workspace = open_workspace(self._job.benchmark, key[0])
        except InputError as error:
            logger.warning("%s", error)
            return row
        agent = make_agent(self._model(), workspace)
        self._open.add(workspace)
        with workspace:
            try:
                if not self._is_over.is_set():
                    agent.run(self._job.benchmark.tasks[key[0]].statement)
            except HarnessError:
                raise
            except Exception as error:  # a fault of the server's must not count against the model
                is_full = type(error).__name__ == "ContextWindowExceededError"  # LiteLLM's
                if not (is_full or TOO_LONG.search(str(error))):
                    raise self._failure(error) from None
                row["finish_reason"] = LENGTH
            finally:
                self._open.discard(workspace)
        ending = agent.messages[-1]["extra"] if agent.messages else {}
        return {
            "finish_reason": STOP,
            **row,
            "solution": ending.get("submission") or "",
            "exit_status": ending.get("exit_status"),
            "commands": agent.env.commands,
            **_usage([*map(_response, agent.messages)]),
            "transcript": list(_transcript(agent.messages[:-1])),
        }

    def _model(self) -> Any:
        settings = self._job.settings
        model = make_model(self._model_name, self._arguments, settings.prices)
        if budget := settings.budget:
            limit = longest_answer(settings.max_new_tokens or 0, settings.model.extra_inputs)
            send = model._query  # one request, below its retries
            model._query = lambda messages, **more: budget.spend(
                messages, limit, lambda: send(messages, **more), _counts_in
            )
            model.abort_exceptions.append(CapReached)
        return model

    def _failure(self, error: Exception) -> HarnessError:
        said = str(error).replace(self._key, "[secret]") if self._key else str(error)
        return HarnessError(
            f"The agent could not go on: {said[:500]}\n"
            "Finished tasks are kept, and the same command resumes."
        )


def _program(row: Row) -> Row:
    program = {key: row[key] for key in ("task_id", "index", "solution")}
    if not row["solution"].strip():
        program["extraction_problem"] = f"the agent submitted no patch ({row.get('exit_status')})"
    return program | {"cut_off": True} if row.get("finish_reason") == LENGTH else program


def _response(message: Row) -> Mapping[str, Any]:
    response = message.get("extra", {}).get("response")
    return response if isinstance(response, Mapping) else {}


def _message(message: Mapping[str, Any]) -> Row:
    calls = [
        {"id": call["id"], "type": "function", "function": call["function"]}
        for call in message.get("tool_calls") or ()
    ]
    more = {"tool_calls": calls, "tool_call_id": message.get("tool_call_id")}
    return {
        "role": message["role"],
        "content": message.get("content") or "",
        **{k: v for k, v in more.items() if v},
    }


def _transcript(messages: Sequence[Row]) -> Iterator[Row]:
    """With the replies that called no tool, which the agent keeps only inside its complaint."""
    for message in messages:
        if message["role"] != "assistant" and (response := _response(message)):
            yield _message(response["choices"][0]["message"])
        yield _message(message)


def _counts_in(response: Any) -> dict[str, int]:
    counts = _usage([response.model_dump()])
    return counts if counts["prompt_tokens"] else {}  # LiteLLM gives zeros for missing counts


def _usage(responses: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    usages = [usage for response in responses if (usage := response.get("usage"))]

    def total(name: str, part: str = "") -> int:
        return sum(((usage.get(part) or {}) if part else usage).get(name) or 0 for usage in usages)

    return {
        "prompt_tokens": total("prompt_tokens"),
        "completion_tokens": total("completion_tokens"),
        "cached_tokens": total("cached_tokens", "prompt_tokens_details"),
        "reasoning_tokens": total("reasoning_tokens", "completion_tokens_details"),
    }


def _words(message: Row) -> list[str]:
    calls = (call["function"]["arguments"] for call in message.get("tool_calls", ()))
    return " ".join([message["content"], *calls]).split()
