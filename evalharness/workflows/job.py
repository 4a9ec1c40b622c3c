"""A generation job: its settings, and the requests and the record that follow from them."""

import hashlib
import logging
import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from pathlib import Path
from typing import Any

from evalharness.benchmark.records import INFILL, Benchmark, Task
from evalharness.benchmark.subset import Subset
from evalharness.decoding.decoder import Decoder
from evalharness.decoding.records import ModelSettings
from evalharness.errors import InputError
from evalharness.formats import format_of
from evalharness.prompting.prompts import Prompter, has_own_wording
from evalharness.prompting.records import (
    NEW_TOKENS,
    REASONING,
    RUN_PYTHON,
    Message,
    Mode,
    PromptSettings,
    Request,
    Sampling,
)
from evalharness.prompting.requests import build_requests, sample_seed
from evalharness.prompting.tokenizer import TEMPLATE_DATE
from evalharness.scoring.usage import Prices
from evalharness.storage.answers import Key, samples_path
from evalharness.storage.run_record import RunRecord, read_record, without_secrets
from evalharness.support import plugins
from evalharness.support.declaration import Changes, declared
from evalharness.support.options import OPTIONS, BackendOptions
from evalharness.support.settings import option_values
from evalharness.workflows.lost_answers import HEALING_ADVICE

logger = logging.getLogger(__name__)

PROBED_PROMPTS = 20
REASONING_WARNING = (
    "This looks like a reasoning model, and the default protocol gives it no room to reason. "
    "For its real score, add --protocol reasoning."
)


@dataclass(frozen=True)
class CodegenSettings:
    backend: str
    model: ModelSettings
    sampling: Sampling = field(default_factory=Sampling)
    prompt: PromptSettings = field(default_factory=PromptSettings)
    n_samples: int = OPTIONS["n_samples"].default
    seed: int = OPTIONS["seed"].default
    max_new_tokens: int | None = OPTIONS["max_new_tokens"].default
    """None is the protocol's."""
    subset: Subset = field(default_factory=Subset)
    root: Path = OPTIONS["root"].default
    name: str | None = OPTIONS["name"].default
    resume: bool = OPTIONS["resume"].default
    also_folder: bool = OPTIONS["also_folder"].default
    run_python: bool = OPTIONS["run_python"].default
    prices: Prices = field(default_factory=Prices)
    may_drop: frozenset[str] = frozenset()
    """The sampling values that the user did not set, so a server that refuses one goes without."""


class Job:
    """Making one checks the settings, and loads nothing."""

    def __init__(
        self, benchmark: Benchmark, settings: CodegenSettings, decoder: Decoder | None = None
    ) -> None:
        """`decoder` is one that the caller has made, in place of an installed back end."""
        self._given = decoder
        self.decoder_class: type[Decoder]
        self._providers: list[str] = []
        if decoder:
            self._backend = settings.backend
            self.decoder_class = type(decoder)
        else:
            point = plugins.find(plugins.DECODERS, settings.backend, "back end")
            self._backend, self._providers = point.name, [point.dist.name] if point.dist else []
            self.decoder_class = point.load()
        _check_settings(settings, self.decoder_class)
        self.asks_server = self.decoder_class.refused_settings is not Decoder.refused_settings
        self.benchmark = benchmark
        self.settings = settings
        protocol = settings.prompt.protocol
        own_limit = None if protocol == REASONING else benchmark.protocol.max_new_tokens
        self.max_new_tokens = settings.max_new_tokens or own_limit or NEW_TOKENS[protocol]
        self.task_ids = settings.subset.of(benchmark)
        self.keys = [(t, index) for t in self.task_ids for index in range(settings.n_samples)]
        self.tools = [RUN_PYTHON] if settings.run_python else []
        self.is_multi_turn = settings.model.max_turns > 1
        nulled = {name for name, value in settings.model.extra_inputs.items() if value is None}
        self.dropped = nulled & {*vars(settings.sampling), "seed", "stop"}
        if decoder and "temperature" not in decoder.sampling_values:  # it samples in its own way
            self.dropped.add("temperature")
        self.path = self.path_at(settings.sampling.temperature)
        if "temperature" in self.dropped or not (
            self.asks_server and "temperature" in settings.may_drop
        ):
            self.leave_out(())  # no server's reply can change the temperature

    def path_at(self, temperature: float | None) -> Path:
        settings = self.settings
        turns = f"{settings.model.max_turns}-turns" if self.is_multi_turn else ""
        tools = "run-python" if settings.run_python else ""
        parts = filter(None, [settings.model.model, settings.model.adapter, turns, tools])
        name = settings.name or "+".join(part.strip("./") for part in parts)
        return samples_path(settings.root, self.benchmark.name, name, self._backend, temperature)

    def leave_out(self, names: Iterable[str]) -> None:
        """Note the values that are not sent. Without a temperature, the job has another file."""
        self.dropped.update(names)
        if "temperature" in self.dropped:
            # The last release kept the usual name, and a run that it began is continued there.
            earlier = (read_record(self.path) or {}).get("settings", {})
            if "temperature" not in (earlier.get("extra_inputs") or {}):
                self.path = self.path_at(None)
        elif self.settings.n_samples > 1 and self.settings.sampling.temperature == 0:
            raise InputError(
                f"At temperature 0 all {self.settings.n_samples} samples would be the same. "
                "Give a --temperature above 0, or ask for one sample."
            )

    @cached_property
    def merges_prompt_end(self) -> bool:
        tasks = (self.benchmark.tasks[task_id] for task_id in self.task_ids[:PROBED_PROMPTS])
        return any(map(self.prompter.merges_end_of, tasks))

    @cached_property
    def prompter(self) -> Prompter:
        decoder, model = self.decoder_class, self.settings.model
        if self._given and decoder.takes == "either":
            model = self._given.settings
        takes_text = decoder.takes == "text" or (decoder.takes == "either" and model.tokenizer)
        tokenizer = None
        if takes_text:
            tokenizer = self._given.tokenizer if self._given else decoder.load_tokenizer(model)
        prompter = Prompter(self.benchmark, self.settings.prompt, tokenizer, decoder.api_style)
        if self.is_multi_turn and prompter.mode is Mode.DIRECT:
            remedy = " Add --force-chat." if self.benchmark.protocol.raw or prompter.infills else ""
            raise InputError(f"--max-turns needs chat, and so a chat template.{remedy}")
        return prompter

    def make_decoder(self) -> Decoder:
        decoder = self.decoder_class(self.settings.model)
        decoder.may_drop = self.settings.may_drop
        if self.prompter.tokenizer:
            decoder.tokenizer = self.prompter.tokenizer
        return decoder

    def requests(self, keys: Sequence[Key]) -> list[Request]:
        prompter, settings = self.prompter, self.settings
        if prompter.suppresses_reasoning:
            logger.warning(REASONING_WARNING)
        if (
            prompter.mode is Mode.DIRECT
            and prompter.system_prompt
            and not self.benchmark.protocol.raw
            and not self.benchmark.tasks[self.task_ids[0]].context  # its own prompt for such models
        ):
            logger.warning("Without a chat template, the benchmark's system message is not sent.")
        if self.merges_prompt_end:
            logger.warning(
                "This tokenizer merges the prompt's ending with what follows, so the model may "
                "add nothing, and score too low. %s.",
                HEALING_ADVICE,
            )
        requests: list[Request] = []
        for task_id, samples in groupby(keys, key=lambda key: key[0]):
            requests += build_requests(
                prompter.prompt(self.benchmark.tasks[task_id], tools=self.tools),
                [index for _, index in samples],
                settings.sampling,
                settings.seed,
                self.max_new_tokens,
                prompter.tokenizer,
            )
        if tight := {r.task_id for r in requests if r.max_new_tokens < self.max_new_tokens}:
            logger.warning(
                "The model's context leaves fewer than %d new tokens for %d of the tasks.",
                self.max_new_tokens,
                len(tight),
            )
        return requests

    def longest_request(self) -> int:
        """In tokens, with its answer."""
        firsts = (self.next_request((task_id, 0), []) for task_id in self.task_ids)
        return max(len(request.token_ids) + request.max_new_tokens for request in firsts)

    def next_request(self, key: Key, later: Sequence[Message]) -> Request:
        """For a conversation, whose messages after the opening are `later`."""
        prompt = self.prompter.prompt(self.benchmark.tasks[key[0]], later, self.tools)
        seed = sample_seed(self.settings.seed, "message", len(later))
        sampling, tokenizer = self.settings.sampling, self.prompter.tokenizer
        return build_requests(prompt, [key[1]], sampling, seed, self.max_new_tokens, tokenizer)[0]

    def record(self) -> RunRecord:
        settings, model, prompter = self.settings, self.settings.model, self.prompter
        template = prompter.template if prompter.mode is Mode.CHAT else None
        neutral = self.decoder_class.neutral_engine_args
        # The variants of a benchmark differ only in their tests, and share a samples file.
        prompts = [_wording(task) for task in self.benchmark.tasks.values()]
        chosen = {
            option.record_key or option.field: value
            for option, value in option_values(settings)
            if option.changes is Changes.ANSWERS
        }
        del chosen["base_url"]  # it may hold a password, so `identify` names the server
        del chosen["fim_template"]  # only infilling has one
        described: dict[str, Any] = {
            "dataset": self.benchmark.name,
            "task_prompts": _digest(ascii(prompts)),
            "model": model.model,
            **({} if self._given else self.decoder_class.identify(model)),
            **chosen,
            **dict.fromkeys(chosen.keys() & self.dropped),
            # These are recorded as they turned out, not as they were given.
            "backend": self._backend,
            "mode": prompter.mode.value,
            "chat_template": template and _digest(template),
            "chat_template_date": template and f"{TEMPLATE_DATE:%Y-%m-%d}",
            "max_new_tokens": self.max_new_tokens,
            "engine_args": {k: v for k, v in model.engine_args.items() if k not in neutral},
        }
        if prompter.fim and prompter.mode is Mode.DIRECT:
            described["fim_template"] = prompter.fim.template
        if wording := self.benchmark.protocol.wording(self.benchmark.direct_stops):
            described["benchmark_wording"] = wording
        return RunRecord(
            self.path,
            without_secrets(described),
            self._versions(),
            self.dropped,
            self.merges_prompt_end,
        )

    def _versions(self) -> dict[str, str]:
        tokenizers = ["transformers"] if self.prompter.tokenizer else []
        versions = {"python": platform.python_version()}
        for name in ["evalharness", *self._providers, *tokenizers, *self.decoder_class.extra[1:]]:
            with suppress(PackageNotFoundError):
                versions[name] = version(name)
        return versions


def _wording(task: Task) -> tuple[str, ...]:
    """All of a task that shapes its stored answers. Released records hold only the first two."""
    usual = (task.task_id, task.question or task.prompt)
    if task.answer_format == INFILL:
        return (*usual, format_of(task).question(task), task.prompt, task.suffix)
    if has_own_wording(task) or task.context or task.closing:
        return (*usual, format_of(task).question(task), task.context, task.closing)
    return usual


def _digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:16]


def _check_settings(settings: CodegenSettings, decoder: type[Decoder]) -> None:
    if settings.run_python and settings.model.max_turns == 1:
        raise InputError("--run-python needs --max-turns 2 or more, to answer after a call.")
    for name, flag in (("temperature", "--temperature"), ("n", "--n-samples")):
        if (
            settings.model.extra_inputs.get(name) is not None
        ):  # the file's name and rows would be untrue
            raise InputError(f"Set {name} with {flag}, not with --extra-input.")
    if flags := ", ".join(_refused_flags(settings, decoder)):
        raise InputError(f"The {settings.backend} back end does not take {flags}.")


def _refused_flags(settings: CodegenSettings, decoder: type[Decoder]) -> Iterator[str]:
    taken = decoder.sampling_values | decoder.model_settings
    if decoder.takes != "messages":  # shared code loads it
        taken |= {"tokenizer"}
    up_to_backend = declared(BackendOptions)
    for option, value in sorted(option_values(settings), key=lambda pair: pair[0].field):
        is_changed = value != option.value_in({})
        if is_changed and option.name in up_to_backend and option.field not in taken:
            yield option.negative_flag if value is False else option.flag
