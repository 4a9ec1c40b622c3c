"""How a model is asked: the user's settings, and a choice for each one that they left open."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evalharness.benchmarks.subset import Subset
from evalharness.generation.answer import ModelSettings
from evalharness.generation.budget import Budget
from evalharness.generation.decoder import Decoder
from evalharness.generation.model_kind import (
    REASONING_SAMPLING,
    ChatTemplate,
    Finding,
    Kind,
    recommended_sampling,
)
from evalharness.generation.prompts import Prompter
from evalharness.generation.remote import RemoteDecoder
from evalharness.generation.request import (
    AUTO,
    EVALPLUS,
    MODE_NOTES,
    NEW_TOKENS,
    REASONING,
    Mode,
    PromptSettings,
    Sampling,
)
from evalharness.generation.run_record import Prices
from evalharness.judge.settings import JudgeSettings
from evalharness.support.options import OPTIONS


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
    agent: str | None = None
    prices: Prices = field(default_factory=Prices)
    budget: Budget | None = None
    """Shared by the jobs of one command."""
    judging: JudgeSettings = field(default_factory=JudgeSettings)
    has_own_turns: bool = False
    """Whether the user has given `max_turns`, so that the benchmark's default does not apply."""
    unset: frozenset[str] = frozenset()
    """Which of the sampling values, "seed" and "dtype" the user left open."""


@dataclass(frozen=True)
class Plan:
    prompter: Prompter
    finding: Finding | None
    """What kind of model it is. None if nobody looked, since the user chose the protocol."""
    sampling: Sampling
    max_new_tokens: int
    total_tokens: int | None
    dtype: str | None
    dropped: frozenset[str]
    """The sampling values, "stop" and "system", as far as they are not sent."""
    thinking: Mapping[str, Any] = field(default_factory=dict)

    @property
    def protocol(self) -> str:
        return self.prompter.settings.protocol

    @property
    def is_evalplus(self) -> bool:
        """Whether EvalPlus would have asked in the same way."""
        prompter = self.prompter
        is_chosen = prompter.template and prompter.mode is Mode.DIRECT and not prompter.infills
        is_changed = is_chosen or prompter.settings.token_healing or prompter.base_prompt
        return self.protocol == EVALPLUS and not is_changed

    def __str__(self) -> str:
        how = MODE_NOTES[self.prompter.mode]
        if self.prompter.settings.token_healing:
            how += ", with token healing"
        why = f"This is {self.finding}." if self.finding else "It was set by --protocol."
        return f"Protocol {self.protocol}, by {how}. {why}"


def find_kind(prompter: Prompter, is_conversation: bool) -> Finding:
    """As far as it can be told without asking the model."""
    settings = prompter.settings
    if settings.mode is Mode.DIRECT:
        return Finding(Kind.BASE, "--force-base-prompt says so")
    if prompter.infills and settings.fim_template is not None:
        return Finding(Kind.BASE, "--fim-template says so")
    if not prompter.tokenizer:
        if prompter.mode is Mode.DIRECT:
            return Finding(Kind.BASE, "the server fills in the middle itself")
        return Finding(Kind.INSTRUCT, "its server takes chats and shows no thought", is_final=False)
    if not prompter.template:
        return Finding(Kind.BASE, "it has no chat template")
    template = ChatTemplate(prompter.tokenizer, prompter.template, settings.template_args)
    return template.find_kind(prompter.is_chat_wanted or is_conversation)


def make_plan(
    settings: CodegenSettings, given: Prompter, decoder: type[Decoder], finding: Finding | None
) -> Plan:
    """`given` has the user's own prompt settings."""
    prompter = _prompter_for(given, finding)
    dropped: set[str] = set()
    sampling, own = settings.sampling, given.benchmark.protocol
    limit, total = settings.max_new_tokens, None
    if prompter.settings.protocol == REASONING:
        limit = limit or NEW_TOKENS[REASONING]
        if "temperature" in settings.unset or sampling.temperature > 0:
            open_values = settings.unset & decoder.sampling_values & vars(sampling).keys()
            advised = REASONING_SAMPLING
            if prompter.tokenizer:
                advised = recommended_sampling(prompter.tokenizer.generation_config)
            elif issubclass(decoder, RemoteDecoder):  # which has the checkpoint's own values
                dropped |= open_values
            sampling = replace(sampling, **{name: getattr(advised, name) for name in open_values})
    elif not limit:
        total = own.total_tokens if prompter.tokenizer else None
        limit = total or own.max_new_tokens or NEW_TOKENS[EVALPLUS]
    dtype = settings.model.dtype
    if "dtype" in settings.unset and prompter.tokenizer:
        is_set = "dtype" in settings.model.engine_args
        dtype = None if is_set else decoder.default_dtype(prompter.tokenizer)
    return Plan(prompter, finding, sampling, limit, total, dtype, frozenset(dropped))


def _prompter_for(given: Prompter, finding: Finding | None) -> Prompter:
    settings, kind = given.settings, finding and finding.kind
    if settings.protocol == REASONING or kind is Kind.REASONING:
        arguments = settings.template_args
        if given.tokenizer and given.template:
            template = ChatTemplate(given.tokenizer, given.template, arguments)
            arguments = template.thinking_arguments()
        settings = replace(settings, protocol=REASONING, template_args=arguments)
        return replace(given, settings=settings)
    if settings.protocol != AUTO:
        return given
    mode = Mode.DIRECT if kind is Kind.BASE and given.tokenizer else settings.mode
    prompter = replace(given, settings=replace(settings, protocol=EVALPLUS, mode=mode))
    if prompter.mode is Mode.DIRECT and (base_prompt := given.benchmark.protocol.base_prompt):
        prompter = replace(prompter, base_prompt=base_prompt())
    if settings.token_healing is None and prompter.needs_healing():
        prompter = replace(prompter, settings=replace(prompter.settings, token_healing=True))
    return prompter
