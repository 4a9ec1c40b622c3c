"""The reward, in the forms that TRL and verl call, and a tool for the policy."""

import asyncio
import logging
import math
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any, Literal

from evalharness.answers.reasoning import closes_unopened_thought, opens_reasoning
from evalharness.core.failure_kinds import FAILURE_KINDS
from evalharness.languages.language import find_language
from evalharness.rewards.grades import (
    Grade,
    Grader,
    Item,
    RewardConfig,
    bad_row,
    grade_the_rest,
    read_item,
)
from evalharness.rewards.rollouts import Rollout
from evalharness.support.errors import HarnessError, InputError, require_posix
from evalharness.support.options import Count
from evalharness.support.validation import checked

logger = logging.getLogger(__name__)

FIRST_COMPLETIONS = 32
FAULTY_CALLS_IN_A_ROW = 3
BAD_ROWS_AT_THE_START = 100  # so many, and no good one, mean a wrong column or option
ENOUGH_TO_WARN = 4
TIME_LIMIT = "time_limit"
NOT_A_COMPLETION = "a completion must be text, or a list of messages"
Completion = str | Sequence[Mapping[str, Any]]
_building = threading.Lock()  # verl's first calls come at once, each on a thread of its own


class Thinking:
    """A prompt that is text shows it. Otherwise the first completions settle it, for good."""

    def __init__(self, is_opened: bool | None) -> None:
        self._is_given = is_opened is not None
        self._is_opened = is_opened
        self._seen = 0

    def opened_by(
        self, prompts: Sequence[object], completions: Sequence[str | Sequence[str]]
    ) -> list[bool]:
        if not self._is_given and len(prompts) == len(completions):
            texts = [prompt for prompt in prompts if isinstance(prompt, str)]
            if len(texts) == len(prompts):
                return [*map(opens_reasoning, texts)]
        if self._is_opened is None:
            self._learn([c if isinstance(c, str) else "".join(c[:1]) for c in completions])
        return [bool(self._is_opened)] * len(completions)

    def _learn(self, completions: Sequence[str]) -> None:
        self._seen += len(completions)
        # In a large batch, one stray marker says nothing of the template.
        if FIRST_COMPLETIONS * sum(map(closes_unopened_thought, completions)) >= self._seen > 0:
            self._is_opened = True
            logger.warning(
                "The first completions close a thought that their prompt opened, so one that "
                "never closes it earns nothing. If that is wrong, pass thinking=False."
            )
        elif self._seen >= FIRST_COMPLETIONS:
            self._is_opened = False
            logger.info(
                "The first %d completions show no thought that their prompt opened. If the chat "
                "template does open one, pass thinking=True.",
                self._seen,
            )


class RewardSettings(RewardConfig):
    """The keyword arguments of `code_reward`, which docs/training.md describes."""

    tests_column: str | None = None
    setup_column: str | None = None
    entry_point_column: str | None = None
    prompt_column: str | None = None
    task_id_column: str | None = None
    language_column: str | None = None
    time_limit_column: str | None = None
    thinking: bool | None = None
    on_error: Literal["raise", "skip", "zero"] = "raise"
    parallel: Count | None = None
    python: str | None = None
    unsafe_no_sandbox: bool = False
    url: str | None = None


class _Reward:
    __name__ = "code_reward"  # TRL logs it by this
    _among_peers = False

    def __init__(self, dataset: str | None, options: Mapping[str, Any]) -> None:
        self._settings = checked(RewardSettings, {"dataset": dataset, **options}, "code_reward")
        given = self._settings.model_dump(exclude_unset=True)
        if bool(dataset) == ("tests_column" in given):
            raise InputError("code_reward needs either a benchmark's name or tests_column.")
        unused = {"task_id_column", "base_only", "speed"}
        if dataset:
            unused = {"setup_column", "entry_point_column", "prompt_column", "tolerance", "checker"}
            unused |= {"language", "language_column"}
        unused |= {"fraction"} if self._settings.speed else set()
        unused |= {"parallel", "python", "unsafe_no_sandbox"} if "url" in given else set()
        if idle := sorted(unused & given.keys()):
            raise InputError(f"code_reward: {idle[0]} has no effect with these other arguments.")
        self._columns = {"task_id": "task_id"} if dataset else {}
        self._columns |= {
            k[: -len("_column")]: v for k, v in given.items() if k.endswith("_column")
        }
        self._thinking = Thinking(self._settings.thinking)
        self._faulty_calls = 0
        self._has_judged = False
        self._is_first_call = True
        self._first_bad_rows: set[int] = set()
        self._grader  # noqa: B018 (so that a wrong name is found now, not at the first step)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_grader"}

    @cached_property
    def _grader(self) -> Grader:
        if url := self._settings.url:
            from evalharness.rewards.client import RemoteGrader

            return RemoteGrader(url)
        require_posix()
        from evalharness.rewards.grading import LocalGrader
        from evalharness.sandbox.host import choose_sandbox

        settings, is_unsafe = self._settings, self._settings.unsafe_no_sandbox
        if not is_unsafe:
            choose_sandbox(allow_unconfined=False)  # a host with none is refused before training
        grader = LocalGrader(settings.parallel, settings.python, self._among_peers, is_unsafe)
        find_language(self._settings.language)
        if self._settings.dataset:
            tasks = grader.benchmark(self._settings.dataset)[0].tasks
            cheatable = [task_id for task_id, task in tasks.items() if task.is_cheatable]
            if cheatable and not self._settings.same_process:
                message = f"tests can be cheated, so they need same_process=True ({cheatable[0]})."
                if len(cheatable) == len(tasks):
                    raise InputError(f"This benchmark's {message}")
                logger.warning("%d of this benchmark's tasks' %s", len(cheatable), message)
        return grader

    def _reward(self, completions: Sequence[Completion], columns: Mapping[str, Any]) -> list[Any]:
        items = self._items(completions, columns)
        grades = grade_the_rest(items, partial(self._grader.grade, self._settings))
        if grades:
            self._apply_error_policy(items, grades)
            self._warn_if_none_earns(grades)
            _log(grades, columns)
        instead = None if self._settings.on_error == "skip" else 0.0
        return [instead if grade.error else grade.reward for grade in grades]

    def _items(
        self, completions: Sequence[Completion], columns: Mapping[str, Any]
    ) -> list[Item | Grade]:
        if isinstance(completions, str):
            raise InputError("completions must be a list.")
        for column in self._columns.values():
            if column not in columns:
                raise InputError(f"The reward needs the column {column!r}, and got {[*columns]}.")
            if isinstance(columns[column], str) or len(columns[column]) != len(completions):
                raise InputError(f"{column} must be a list with one value for each completion.")
        named = {
            "time_limit": TIME_LIMIT,
            **self._columns,
        }  # a row's own counts without being asked
        given = {key: columns[name] for key, name in named.items() if _is_column(columns.get(name))}
        turns = [*map(_turns, completions)]
        prompts = columns["prompts"] if _is_column(columns.get("prompts")) else ()
        thinking = self._thinking.opened_by(prompts, [t or "" for t in turns])
        rollouts = columns["environments"] if _is_column(columns.get("environments")) else ()
        for number, rollout in enumerate(rollouts):
            if isinstance(rollout, Rollout) and rollout.workspace:  # its words then do not count
                turns[number], thinking[number] = rollout.workspace.patch(), False
        items = []
        for number, completion in enumerate(turns):
            cells = {key: column[number] for key, column in given.items() if number < len(column)}
            cells = {key: cell for key, cell in cells.items() if not _is_missing(cell)}
            if _is_column(setup := cells.get("setup", "")) and all(
                isinstance(x, str) for x in setup
            ):
                cells["setup"] = "\n".join(setup)
            cells |= {"completion": completion, "is_thinking": thinking[number]}
            items.append(bad_row(NOT_A_COMPLETION) if completion is None else read_item(cells))
        return items

    def _warn_if_none_earns(self, grades: Sequence[Grade]) -> None:
        """Only at the first call, since a wrong column can fail every program in a usable row."""
        judged = [grade for grade in grades if not grade.error]
        if (
            self._is_first_call
            and len(judged) >= ENOUGH_TO_WARN
            and not any(g.reward for g in judged)
        ):
            logger.warning(
                "None of the first %d completions earned a reward. If some are right, check the "
                "columns that you named. The first failed with: %r",
                len(judged),
                judged[0].reason,
            )
        self._is_first_call = False

    def _apply_error_policy(self, items: Sequence[Item | Grade], grades: Sequence[Grade]) -> None:
        errors = [grade for grade in grades if grade.error]
        faults = [grade for grade in errors if grade.error == "judge"]
        if len(errors) < len(grades):
            self._has_judged = True
        if faults:
            self._faulty_calls += 1
        elif len(errors) < len(grades):  # bad rows alone say nothing about the judge
            self._faulty_calls = 0
        if not errors:
            return
        message = f"{len(errors)} of {len(grades)} completions could not be judged"
        first = (faults or errors)[0]
        reason = f"{first.reason} (at index {grades.index(first)})"
        if faults and self._faulty_calls >= FAULTY_CALLS_IN_A_ROW:
            raise HarnessError(
                f"{message}, and {self._faulty_calls} calls in a row had faults: {reason}"
            )
        if self._settings.on_error == "raise":
            raise (HarnessError if faults else InputError)(f"{message}: {reason}")
        if not (self._has_judged or faults):
            self._first_bad_rows.update(hash(i.row_key()) for i in items if isinstance(i, Item))
            if (count := len(self._first_bad_rows)) >= BAD_ROWS_AT_THE_START:
                raise InputError(f"None of the first {count} rows is usable: {reason}")
        logger.warning("%s: %s", message, reason)


class CodeReward(_Reward):
    def __call__(self, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
        return self._reward(completions, columns)


class AsyncCodeReward(_Reward):
    async def __call__(
        self, completions: Sequence[Completion], **columns: Any
    ) -> list[float | None]:
        return await asyncio.to_thread(self._reward, completions, columns)


def code_reward(dataset: str | None = None, **options: Any) -> CodeReward:
    """A reward by a benchmark's tests, or by those in `tests_column`.

    Call it with `completions` and the dataset's columns. It gives a number from 0 to 1 for each,
    or None where `on_error="skip"` applies.
    """
    return CodeReward(dataset, options)


def async_code_reward(dataset: str | None = None, **options: Any) -> AsyncCodeReward:
    """Like `code_reward`, but its calls are awaited."""
    return AsyncCodeReward(dataset, options)


def _turns(completion: Completion) -> str | list[str] | None:
    """Only what the model wrote: a tool's output is never taken for its program."""
    if isinstance(completion, str):
        return completion
    with suppress(AttributeError, TypeError):
        return [_text_of(m) for m in completion if m.get("role", "assistant") == "assistant"]
    return None


def _text_of(message: Mapping[str, Any]) -> str:
    """A thought that the trainer has parsed out still shows that it was closed."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(p.get("text", "") for p in content)
    return f"<think></think>{text}" if message.get("reasoning_content") else text


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | Mapping)


def _is_missing(cell: Any) -> bool:
    """pandas has NaN or NA for an empty cell."""
    is_nan = isinstance(cell, float) and math.isnan(cell)
    return cell is None or is_nan or type(cell).__name__ == "NAType"


def _log(grades: Sequence[Grade], columns: Mapping[str, Any]) -> None:
    """Every kind is logged at every step, or TRL would average it over the steps that had it."""
    counts = Counter("error" if grade.error else grade.kind or "passed" for grade in grades)
    if log_metric := columns.get("log_metric"):
        for kind in ("passed", *FAILURE_KINDS, "error"):
            log_metric(f"code_reward/{kind.replace(' ', '_')}", counts[kind] / len(grades))
    if log_extra := columns.get("log_extra"):
        log_extra("code_reward_reason", [grade.reason or "" for grade in grades])


class _VerlReward(CodeReward):
    _among_peers = True  # verl starts several reward processes, and does not tell them how many


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: Any,
    extra_info: dict[str, Any] | None = None,
    **options: Any,
) -> float:
    """`ground_truth` holds the tests or, with the option `dataset`, the task's id.

    The options are `code_reward`'s, and those that name columns name keys of `extra_info`.
    """
    # verl adds arguments of its own where a reward model is served.
    ours = {name: value for name, value in options.items() if not name.startswith("reward_")}
    columns = {**(extra_info or {}), "ground_truth": ground_truth}
    named = [name for key, name in ours.items() if key.endswith("_column") and name in columns]
    row = {
        name: [columns[name]] for name in ["ground_truth", *named, *columns.keys() & {TIME_LIMIT}]
    }
    with _building:
        reward = _reward(**ours)
    return reward([solution_str], **row)[0] or 0.0


@lru_cache
def _reward(dataset: str | None = None, **options: Any) -> CodeReward:
    if options.get("on_error") == "skip":
        raise InputError('verl cannot skip a sample, so on_error must be "raise" or "zero".')
    options.setdefault("task_id_column" if dataset else "tests_column", "ground_truth")
    return _VerlReward(dataset, options)


def run_python(code: str) -> str:
    """Run a Python script in a sandbox, and return what it prints, followed by any error.

    Args:
        code: The whole script. Nothing is kept from earlier calls.

    Returns:
        What the script printed.
    """
    from evalharness.core.config import JudgeConfig, Limits
    from evalharness.judge.startup import fit_to_memory
    from evalharness.languages.python.running import run_snippet
    from evalharness.rewards.pools import POOLS

    if not isinstance(code, str):
        raise TypeError("code must be a string")
    job = partial(run_snippet, code, JudgeConfig(fit_to_memory(Limits())))
    return str(POOLS.get(None, None).submit(job, urgency=1).result())
