"""A generation run: its settings, its requests and record, and the engine behind it."""

import hashlib
import logging
import platform
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from pathlib import Path
from typing import Any

from evalharness.benchmarks.subset import chosen_subset
from evalharness.core.benchmark import Benchmark
from evalharness.generation import aider_chat
from evalharness.generation.answer import ModelSettings
from evalharness.generation.answer_files import Key, samples_path
from evalharness.generation.budget import Budget
from evalharness.generation.checkpoints import identify_tokenizer
from evalharness.generation.decoder import Decoder, Engine, FunctionDecoder
from evalharness.generation.model_kind import Finding, Kind
from evalharness.generation.plan import CodegenSettings, Plan, find_kind, make_plan
from evalharness.generation.progress import Progress
from evalharness.generation.prompts import Prompter, build_requests
from evalharness.generation.remote import RemoteDecoder
from evalharness.generation.replicas import engine_for
from evalharness.generation.request import (
    AUTO,
    EVALPLUS,
    RUN_PYTHON,
    Message,
    Mode,
    PromptSettings,
    Request,
    Sampling,
    sample_seed,
)
from evalharness.generation.run_record import Prices, RunRecord, without_secrets
from evalharness.generation.tokenizer import TEMPLATE_DATE
from evalharness.judge.settings import JudgeSettings
from evalharness.support import plugins
from evalharness.support.errors import InputError
from evalharness.support.options import (
    OPTIONS,
    BackendOptions,
    Changes,
    declared,
    filled,
    option_values,
)

logger = logging.getLogger(__name__)

SERVED_BACKEND = "openai"
FEEDBACK_OPTIONS = (
    "python",
    "min_time_limit",
    "min_suite_time_limit",
    "gt_time_limit_factor",
    "max_memory_bytes",
)
ENGINES = ("vllm", "hf")  # the faster first


class GenerationRun:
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
        if not (settings.has_own_turns or settings.agent):
            turns = max(settings.model.max_turns, benchmark.protocol.max_turns)
            settings = replace(settings, model=replace(settings.model, max_turns=turns))
        _check_settings(settings, self.decoder_class)
        self.is_served = issubclass(self.decoder_class, RemoteDecoder)
        self.benchmark = benchmark
        self.settings = settings
        self.task_ids = settings.subset.of(benchmark)
        self.keys = [(t, index) for t in self.task_ids for index in range(settings.n_samples)]
        self.progress = Progress(len(self.keys), settings.prices)
        self.tools = [RUN_PYTHON] if settings.run_python else []
        self.is_multi_turn = settings.model.max_turns > 1
        self.number = 1
        """Which of the runs of its name it is. Each has other settings, or other weights."""
        may_sample = self.is_served or settings.prompt.protocol != EVALPLUS
        if not (may_sample and "temperature" in settings.unset):
            self._check_samples_differ(settings.sampling, self._nulled)

    @cached_property
    def plan(self) -> Plan:
        """From the checkpoint alone, until `settle` has asked the model or found a stored run."""
        if self.settings.prompt.protocol != AUTO:
            return self.plan_for(None)
        if isinstance(self._given, FunctionDecoder):  # whose own limit and sampling apply anyway
            return self.plan_for(Finding(Kind.INSTRUCT, "a function stands for it"))
        return self.plan_for(find_kind(self._as_given, self.is_multi_turn))

    def plan_for(self, finding: Finding | None) -> Plan:
        plan = make_plan(self.settings, self._as_given, self.decoder_class, finding)
        if self.is_multi_turn and plan.prompter.mode is Mode.DIRECT:
            can_chat = self.benchmark.protocol.raw or plan.prompter.infills
            remedy = " Add --force-chat." if can_chat else " Give --max-turns 1 for a base model."
            raise InputError(f"--max-turns needs chat, and so a chat template.{remedy}")
        plan = replace(plan, dropped=plan.dropped | self._nulled)
        return replace(plan, dtype=None) if self._given else plan

    @property
    def is_conversation(self) -> bool:
        """Aider's chat sends a bad edit back, even within a single turn."""
        return self.is_multi_turn or bool(self.prompter.edit_format)

    def under(self, plan: Plan, number: int = 1) -> "GenerationRun":
        job = copy(self)
        job.plan, job.number = plan, number
        return job

    def check_plan(self) -> None:
        self._check_samples_differ(self.plan.sampling, self.plan.dropped)

    @property
    def idle_flags(self) -> list[str]:
        """Those given that change nothing under its plan."""
        is_greedy = not (self.plan.sampling.temperature or "temperature" in self.plan.dropped)
        given = {"top_p", "top_k", "min_p"} - self.settings.unset if is_greedy else ()
        return sorted(OPTIONS[name].flag for name in given)

    def _check_samples_differ(self, sampling: Sampling, dropped: Collection[str]) -> None:
        if (
            self.settings.n_samples > 1
            and not sampling.temperature
            and "temperature" not in dropped
        ):
            raise InputError(
                f"At temperature 0 all {self.settings.n_samples} samples would be the same. "
                "Give a --temperature above 0, or ask for one sample."
            )

    @property
    def _nulled(self) -> set[str]:
        """The values that are known from the start not to be sent."""
        nulled = {name for name, value in self.settings.model.extra_inputs.items() if value is None}
        if self._given and "temperature" not in self._given.sampling_values:
            nulled.add("temperature")  # it samples in its own way
        return nulled & {*vars(self.settings.sampling), "seed", "stop"}

    @property
    def prompter(self) -> Prompter:
        return self.plan.prompter

    @cached_property
    def _as_given(self) -> Prompter:
        decoder, model = self.decoder_class, self.settings.model
        if self._given and decoder.takes == "either":
            model = self._given.settings
        takes_text = decoder.takes == "text" or (decoder.takes == "either" and model.tokenizer)
        tokenizer = None
        if takes_text:
            tokenizer = self._given.tokenizer if self._given else decoder.load_tokenizer(model)
        heals = "token_healing" in decoder.model_settings
        return Prompter(self.benchmark, self.settings.prompt, tokenizer, decoder.api_style, heals)

    @property
    def path(self) -> Path:
        plan = self.plan
        temperature = None if "temperature" in plan.dropped else plan.sampling.temperature
        return self.path_at(temperature, self.number)

    def path_at(self, temperature: float | None, number: int) -> Path:
        settings = self.settings
        turns = f"{settings.model.max_turns}-turns" if self.is_multi_turn else ""
        tools = "run-python" if settings.run_python else ""
        parts = filter(
            None, [settings.model.model, settings.model.adapter, turns, tools, settings.agent]
        )
        name = settings.name or "+".join(part.strip("./") for part in parts)
        dataset = self.benchmark.name
        path = samples_path(settings.root, dataset, name, self._backend, temperature, number)
        kind = settings.prompt.evalperf_type
        return path.with_stem(f"{path.stem}-{kind}") if kind else path

    @property
    def model_settings(self) -> ModelSettings:
        return replace(self.settings.model, dtype=self.plan.dtype)

    def make_decoder(self) -> Decoder:
        decoder = self.decoder_class(self.model_settings)
        decoder.may_drop = self.settings.unset - {"dtype"}
        if self.prompter.tokenizer:
            decoder.tokenizer = self.prompter.tokenizer
        return decoder

    def requests(self, keys: Sequence[Key]) -> list[Request]:
        requests: list[Request] = []
        for task_id, samples in groupby(keys, key=lambda key: key[0]):
            prompt = self.prompter.prompt(self.benchmark.tasks[task_id], tools=self.tools)
            requests += self._build(prompt, [index for _, index in samples], self.settings.seed)
        return requests

    def longest_request(self) -> int:
        """In tokens, with its answer."""
        firsts = self.requests([(task_id, 0) for task_id in self.task_ids])
        return max(len(request.token_ids) + request.max_new_tokens for request in firsts)

    def next_request(self, key: Key, later: Sequence[Message]) -> Request:
        """For a conversation, whose messages after the opening are `later`."""
        prompt = self.prompter.prompt(self.benchmark.tasks[key[0]], later, self.tools)
        seed = sample_seed(self.settings.seed, "message", len(later))
        return self._build(prompt, [key[1]], seed)[0]

    def _build(self, prompt: Request, indices: Sequence[int], seed: int) -> list[Request]:
        plan = self.plan
        unsent = tuple(sorted(plan.dropped - {"stop", "system"}))
        prompt = replace(prompt, server_defaults=unsent, thinking=plan.thinking)
        limits = plan.max_new_tokens, plan.prompter.tokenizer, plan.total_tokens
        return build_requests(prompt, indices, plan.sampling, seed, *limits)

    def record(self) -> RunRecord:
        plan, model, prompter = self.plan, self.model_settings, self.prompter
        settings = replace(
            self.settings, model=model, sampling=plan.sampling, prompt=prompter.settings
        )
        template = prompter.template if prompter.mode is Mode.CHAT else None
        neutral = self.decoder_class.neutral_engine_args
        # The variants of a benchmark differ only in their tests, and share a samples file.
        prompts = [
            (task.task_id, task.question or task.prompt, *task.answer_format.wording(task))
            for task in self.benchmark.tasks.values()
        ]
        chosen = {
            option.record_key or option.field: value
            for option, value in option_values(settings)
            if option.changes is Changes.ANSWERS
        }
        del chosen["base_url"]  # it may hold a password, so `identify` names the server
        del chosen["agent"]  # which keeps a record of its own
        del chosen["edit_format"]  # only Aider's chat has one
        if not chosen["evalperf_type"]:
            del chosen["evalperf_type"]
        del chosen["fim_template"]  # only infilling has one
        described: dict[str, Any] = {
            "dataset": self.benchmark.name,
            "task_prompts": None if self.benchmark.is_narrowed else _digest(ascii(prompts)),
            "model": model.model,
            **self._identity,
            **chosen,
            **dict.fromkeys(chosen.keys() & plan.dropped),
            # These are recorded as they turned out, not as they were given.
            "backend": self._backend,
            "mode": prompter.mode.value,
            "token_healing": bool(prompter.settings.token_healing),
            "chat_template": template and _digest(template),
            "chat_template_date": template and f"{TEMPLATE_DATE:%Y-%m-%d}",
            "max_new_tokens": plan.max_new_tokens,
            "engine_args": {k: v for k, v in model.engine_args.items() if k not in neutral},
        }
        if prompter.fim and prompter.mode is Mode.DIRECT:
            described["fim_template"] = prompter.fim.template
        if wording := self.benchmark.protocol.wording(self.benchmark.direct_stops):
            described["benchmark_wording"] = wording
        if prompter.base_prompt:
            described["base_prompt"] = "official" if prompter.base_prompt.is_official else "ours"
        if prompter.moves_system_prompt or "system" in plan.dropped:
            described["system_in_question"] = True
        if self.is_multi_turn and (feedback := _feedback_settings(self.settings.judging)):
            described["feedback"] = feedback
        if any(task.answer_format.shows_oracle_files for task in self.benchmark.tasks.values()):
            described["shown_files"] = "oracle"
        if prompter.edit_format:
            described["edit_format"] = prompter.edit_format
            described["aider_prompts"] = (
                aider_chat.VERSION if aider_chat.package_folder() else "ours"
            )
        if self.is_multi_turn and self.benchmark.protocol.show_test_output:
            described["show_test_output"] = True
        if plan.thinking:
            described["thinking"] = plan.thinking
        kind = plan.finding.kind.name.lower() if plan.finding else None
        return RunRecord(
            self.path,
            without_secrets(described),
            self._versions(),
            plan.dropped,
            str(plan),
            kind,
            is_capped=bool(self.settings.budget),
        )

    @cached_property
    def _identity(self) -> dict[str, Any]:
        if self._given:
            return {}
        identity = self.decoder_class.identify(self.settings.model)
        if files := identify_tokenizer(self.settings.model.tokenizer):
            identity["tokenizer_files"] = files
        return identity

    def _versions(self) -> dict[str, str]:
        tokenizers = ["transformers"] if self.prompter.tokenizer else []
        versions = {"python": platform.python_version()}
        for name in ["evalharness", *self._providers, *tokenizers, *self.decoder_class.extra[1:]]:
            with suppress(PackageNotFoundError):
                versions[name] = version(name)
        return versions


def _feedback_settings(judging: JudgeSettings) -> dict[str, Any]:
    """Those that the user has given, of what can change the failures that a model is told of."""
    return {
        option.name: value
        for option, value in option_values(judging)
        if value != option.default and option.name in FEEDBACK_OPTIONS
    }


def _digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:16]


def _check_settings(settings: CodegenSettings, decoder: type[Decoder]) -> None:
    if settings.budget and not issubclass(decoder, RemoteDecoder):
        raise InputError(f"--max-cost is for served models, and {settings.backend} runs one here.")
    if settings.run_python and settings.model.max_turns == 1:
        raise InputError("--run-python needs --max-turns 2 or more, to answer after a call.")
    takes_text = decoder.takes == "text" or (decoder.takes == "either" and settings.model.tokenizer)
    if settings.run_python and not (takes_text or decoder.takes_tools):
        raise InputError(f"The {settings.backend} back end cannot call tools.")
    for name, flag in (("temperature", "--temperature"), ("n", "--n-samples")):
        if (
            settings.model.extra_inputs.get(name) is not None
        ):  # the file's name and rows would be untrue
            raise InputError(f"Set {name} with {flag}, not with --extra-input.")
    if flags := ", ".join(refused_flags(settings, decoder)):
        raise InputError(f"The {settings.backend} back end does not take {flags}.")


def refused_flags(settings: CodegenSettings, decoder: type[Decoder]) -> Iterator[str]:
    taken = decoder.sampling_values | decoder.model_settings
    if decoder.takes != "messages":  # shared code loads it
        taken |= {"tokenizer", "token_healing"}
    up_to_backend = declared(BackendOptions)
    for option, value in sorted(option_values(settings), key=lambda pair: pair[0].field):
        is_changed = value != option.value_in({})
        if is_changed and option.name in up_to_backend and option.field not in taken:
            yield option.negative_flag if value is False else option.flag


class Engines:
    """Holds one at a time, so that two models never share the GPU."""

    def __init__(self, jobs: Sequence[GenerationRun] = ()) -> None:
        """An engine starts with room for those of `jobs` that it can serve."""
        self._jobs = jobs
        self._stack = ExitStack()
        self._held: tuple[object, Decoder, Engine] | None = None

    def get(self, job: GenerationRun) -> tuple[Decoder, Engine]:
        if not self._held or self._held[0] != _engine_key(job):
            self.close()
            decoder = self._stack.enter_context(closing(job.make_decoder()))
            decoder.settings = self._with_room(job)
            engine = self._stack.enter_context(closing(engine_for(decoder)))
            self._held = _engine_key(job), decoder, engine
        _, decoder, engine = self._held
        model = job.settings.model
        now = replace(decoder.settings, adapter=model.adapter, max_turns=model.max_turns)
        decoder.settings = engine.settings = now
        if isinstance(decoder, RemoteDecoder):
            decoder.budget = job.settings.budget
        return decoder, engine

    def close(self) -> None:
        self._held = None
        self._stack.close()

    def _with_room(self, job: GenerationRun) -> ModelSettings:
        lengths: dict[tuple[str, int], int] = {}
        adapters: dict[str, None] = {}
        for other in dict.fromkeys([job, *self._jobs]):
            with suppress(InputError):  # that job reports it, when its turn comes
                if _engine_key(other) == _engine_key(job):
                    if adapter := other.settings.model.adapter:
                        adapters[adapter] = None
                    if (kind := (other.benchmark.name, other.plan.max_new_tokens)) not in lengths:
                        lengths[kind] = other.longest_request()
        tokens = max(lengths.values(), default=0)
        return replace(job.model_settings, later_tokens=tokens, later_adapters=tuple(adapters))


def _engine_key(job: GenerationRun) -> object:
    model = job.model_settings
    adapter = None if job.decoder_class.switches_adapters else model.adapter
    may_drop = job.settings.unset if job.is_served else None
    return job.decoder_class, may_drop, replace(model, adapter=adapter, max_turns=1)


def codegen_settings(options: Mapping[str, Any]) -> CodegenSettings:
    if not options.get("model"):
        raise InputError("Missing option '--model'.")
    if options.get("greedy") and (options.get("n_samples", 1) > 1 or options.get("temperature")):
        logger.warning("--greedy overrides --n-samples and --temperature: one sample, at 0.")
        options = {**options, "n_samples": 1, "temperature": 0.0}
    unset = {name for name in (*vars(Sampling()), "seed", "dtype") if options.get(name) is None}
    prices, cap = filled(Prices, options), options.get("max_cost")
    if cap and not prices.are_given:
        raise InputError("--max-cost needs --input-price and --output-price.")
    settings = filled(
        CodegenSettings,
        options,
        unset=frozenset(unset - {"temperature"} if options.get("greedy") else unset),
        has_own_turns=options.get("max_turns") is not None,
        prices=prices,
        budget=Budget(cap, prices) if cap else None,
        judging=filled(JudgeSettings, options),
        model=_model_settings(options),
        sampling=filled(Sampling, options),
        prompt=_prompt_settings(options),
        subset=chosen_subset(options),
        root=Path(options.get("root", CodegenSettings.root)).expanduser(),
    )
    return settings if options.get("backend") else replace(settings, backend=_backend(settings))


def _backend(settings: CodegenSettings) -> str:
    """One that fits what is given and installed. A hosted API is never guessed, since it costs."""
    if settings.model.base_url:
        return SERVED_BACKEND
    engines = {name: plugins.find(plugins.DECODERS, name, "back end").load() for name in ENGINES}
    if not (usable := [name for name, engine in engines.items() if engine.can_run_here()]):
        raise InputError(
            "No engine that can run a model here is installed. In the evalharness checkout, run "
            'pip install ".[vllm]" for a GPU, or pip install ".[hf]" for any machine. For a '
            "server give --base-url, and for a hosted API give --backend."
        )
    return min(usable, key=lambda name: any(refused_flags(settings, engines[name])))


def _model_settings(options: Mapping[str, Any]) -> ModelSettings:
    engine_args = dict(options.get("engine_arg", ()))
    return filled(
        ModelSettings,
        options,
        model=options["model"],
        dtype=None if options.get("dtype") == "auto" else options.get("dtype"),
        engine_args={name.replace("-", "_"): value for name, value in engine_args.items()},
    )


def _prompt_settings(options: Mapping[str, Any]) -> PromptSettings:
    direct, chat = options.get("force_base_prompt"), options.get("force_chat")
    if direct and chat:
        raise InputError("Give --force-base-prompt or --force-chat, not both.")
    file = options.get("chat_template")
    try:
        template = Path(file).read_text(encoding="utf-8-sig") if file else None
    except OSError as error:
        raise InputError(f"Cannot read the chat template {file}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"{file} is not UTF-8 text: {error}") from error
    if template is not None and not template.strip():
        raise InputError(f"{file} is empty.")
    mode = Mode.DIRECT if direct else Mode.CHAT if chat else None
    return filled(PromptSettings, options, mode=mode, chat_template=template)
