"""The prompts and stop strings. Python's default ones are EvalPlus's, to the byte."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalharness.answers.formats import INSTRUCTION
from evalharness.core.benchmark import BasePrompt, Benchmark
from evalharness.core.task import Task
from evalharness.generation.aider_chat import aider_messages
from evalharness.generation.fim import ENDS, FimPrompter, find_fim
from evalharness.generation.request import (
    REASONING,
    ApiStyle,
    Message,
    Mode,
    NoRoom,
    PromptSettings,
    Request,
    Sampling,
    Tool,
    sample_seed,
    with_system_in_question,
)
from evalharness.generation.tokenizer import Tokenizer
from evalharness.support.errors import InputError

LEAD_IN = (
    "Below is a Python script with a self-contained function that solves the problem "
    "and passes corresponding tests:"
)
ASKS_FOR_SPEED = {
    "perf-instruct": "Please provide an efficient and",
    "perf-CoT": "Think step by step: please provide an efficient and",
}
END_TOKENS = ("<|endoftext|>", "<|endofmask|>", "</s>")
COMMON_STOPS = (*END_TOKENS, "\nif __name__", "\ndef main(", "\nprint(")
END_OF_BLOCK = "\n```\n"
CODE_MARKER = "EVALHARNESS-CODE-STARTS-HERE"


@dataclass(frozen=True)
class Prompter:
    """There is no tokenizer where the back end is sent messages."""

    benchmark: Benchmark
    settings: PromptSettings
    tokenizer: Tokenizer | None = None
    api_style: ApiStyle = field(default_factory=ApiStyle)
    restricts_first_token: bool = True
    """Whether the back end can, which healing needs. If not, the prompt is trimmed instead."""
    base_prompt: BasePrompt | None = None
    """The benchmark's own for direct completion, where it is used."""

    def __post_init__(self) -> None:
        if problem := self._conflict():
            raise InputError(problem)

    @property
    def template(self) -> str | None:
        own = self.tokenizer.chat_template if self.tokenizer else None
        return self.settings.chat_template or own

    @cached_property
    def infills(self) -> bool:
        return any(task.answer_format.suffix is not None for task in self.benchmark.tasks.values())

    @cached_property
    def fim(self) -> FimPrompter | None:
        if not (self.infills and self.tokenizer):
            return None
        return find_fim(self.tokenizer, self.settings.fim_template)

    @property
    def mode(self) -> Mode:
        can_fill = self.fim if self.tokenizer else self.infills and self.api_style.takes_suffix
        if can_fill and not self.is_chat_wanted:
            return Mode.DIRECT
        if self.tokenizer is None:
            return Mode.API
        is_raw = self.benchmark.protocol.raw and not self.is_chat_wanted
        is_direct = is_raw or self.settings.mode is Mode.DIRECT
        return Mode.CHAT if self.template and not is_direct else Mode.DIRECT

    @property
    def edit_format(self) -> str | None:
        """Aider's, if the model is asked as Aider asks."""
        formats = () if self.mode is Mode.DIRECT else self.benchmark.protocol.edit_formats
        return self.settings.edit_format or formats[0] if formats else None

    @property
    def system_prompt(self) -> str | None:
        """An empty one from the user switches off the benchmark's."""
        given, own = self.settings.system_prompt, self.benchmark.protocol.system_prompt
        return (own if given is None else given) or None if own else given

    @cached_property
    def moves_system_prompt(self) -> bool:
        """Whether the benchmark's goes into the question, as the template refuses or drops it."""
        own = INSTRUCTION if self.edit_format else self.system_prompt  # any text shows it
        if self.mode is not Mode.CHAT or self.settings.system_prompt or not own:
            return False
        system = {"role": "system", "content": own}
        try:
            self.render([system, {"role": "user", "content": CODE_MARKER}], True)
        except InputError:
            return True
        return False

    @property
    def is_chat_wanted(self) -> bool:
        return any(self._chat_flags().values())

    def needs_healing(self) -> bool:
        """Whether an answer's start would join the last token of some direct prompt.

        The model has then seen that token only where nothing of the kind follows it.
        """
        if not self.tokenizer or self.mode is not Mode.DIRECT:
            return False
        if self.infills:  # whose models are trained on cuts at any character
            return False
        # A repository may have to be fetched first, and its question ends in a heading anyway.
        tasks = (t for t in self.benchmark.tasks.values() if not t.answer_format.shows_oracle_files)
        for text in map(self._direct_text, tasks):
            ids = self.tokenizer.encode(text, templated=False)
            if self._continued(text)[: len(ids)] != ids:
                return True
        return False

    def _continued(self, text: str) -> tuple[int, ...]:
        """The ids of a direct prompt with a typical start of an answer."""
        assert self.tokenizer
        last_line = text.rstrip().rpartition("\n")[2]
        is_in_body = last_line[:1].isspace() or last_line.endswith((":", "{"))
        line_break = "" if text[-1:].isspace() else "\n"
        start = line_break + ("    return" if is_in_body else "def")
        return self.tokenizer.encode(text + start, templated=False)

    def begins_answer(self, task: Task, tools: Sequence[Tool]) -> bool:
        """Whether the model's turn is begun for it, up to the opening of a code block."""
        is_free = self.settings.protocol == REASONING or self._is_open(task) or tools
        return self.mode is Mode.CHAT and not is_free

    def _is_open(self, task: Task) -> bool:
        """Whether it is asked with none of EvalPlus's framing."""
        is_plain_question = bool(task.question) and not self.benchmark.protocol.lead_in
        return is_plain_question or task.answer_format.has_own_wording(task)

    def messages(
        self, task: Task, later: Sequence[Message] = (), tools: Sequence[Tool] = ()
    ) -> tuple[Message, ...]:
        """A conversation's, with `later` after those that it starts with."""
        if self.edit_format:
            first, *rest = aider_messages(task, later, self.edit_format)
            messages = ({**first, "content": self.system_prompt or first["content"]}, *rest)
        else:
            messages = (*self._opening(task, tools), *later)
        return with_system_in_question(messages) if self.moves_system_prompt else messages

    def _opening(self, task: Task, tools: Sequence[Tool]) -> tuple[Message, ...]:
        if task.answer_format.has_own_wording(task):
            question = task.answer_format.question(task)
        elif self.begins_answer(task, tools) or self.benchmark.protocol.lead_in:
            usual = f"{INSTRUCTION}\n```\n{task.prompt.strip()}\n```"
            question = (task.question.strip() or usual) + "\n"
        else:
            question = task.answer_format.question(task)
            if self.tokenizer is None and not self.benchmark.official:
                question += self.api_style.ending
        if opening := ASKS_FOR_SPEED.get(self.settings.evalperf_type or ""):
            question = question.replace(
                INSTRUCTION, INSTRUCTION.replace("Please provide a", opening)
            )
        system = self.system_prompt
        first = [] if system is None else [{"role": "system", "content": system}]
        return (*first, {"role": "user", "content": question})

    def prompt(
        self, task: Task, later: Sequence[Message] = (), tools: Sequence[Tool] = ()
    ) -> Request:
        """The part of a request that all samples of a task share. `later` follows the opening."""
        # No stop string may fire inside reasoning, or inside a tool's code.
        is_free = self.settings.protocol == REASONING or bool(tools)
        request = Request(task.task_id, 0, keeps_markers=is_free, tools=tuple(tools))
        if self.infills and self.mode is Mode.DIRECT:
            return self._infilling(task, replace(request, stops=self.benchmark.direct_stops))
        messages = self.messages(task, later, tools)
        own_stops = self.benchmark.direct_stops if task.question and not is_free else ()
        stops: tuple[str, ...]
        if self.tokenizer is None:
            stops = COMMON_STOPS if self.api_style.common_stops and not is_free else ()
            stops = own_stops + (() if self._is_open(task) else stops)
            return replace(request, messages=messages, stops=stops)

        if self.mode is Mode.DIRECT and task.question:  # whose answer may well print
            text = self._direct_text(task)
            ends = () if task.answer_format.takes_files else END_TOKENS  # a file may hold `</s>`
            stops = own_stops + self.benchmark.protocol.base_stops + ends
        elif self.mode is Mode.DIRECT:
            common = END_TOKENS if task.answer_format.has_own_wording(task) else COMMON_STOPS
            text, stops = self._direct_text(task), self.benchmark.direct_stops + common
        elif self.begins_answer(task, tools):
            text, stops = self._begun_chat(messages), (END_OF_BLOCK, *COMMON_STOPS, *own_stops)
        else:
            text, stops = self.render(messages, True, tools), own_stops
        token_ids = self.tokenizer.encode(text, templated=self.mode is Mode.CHAT)
        self.tokenizer.check_fits_model(token_ids, task.task_id)
        request = replace(request, text=text, token_ids=token_ids, stops=stops)
        return self._healed(request) if self.settings.token_healing else request

    def _healed(self, request: Request) -> Request:
        assert self.tokenizer
        text, ids = request.text or "", request.token_ids
        if self.mode is Mode.DIRECT:
            # Before a word, a blank line is often two tokens, where at the very end it is one.
            split = self._continued(text)[:-1]
            if len(split) > len(ids) and self.tokenizer.decode(split) == self.tokenizer.decode(ids):
                return replace(request, token_ids=split)
        if not (healing := self.tokenizer.healing(ids)):
            return request
        end, first_tokens = healing
        if self.restricts_first_token:
            return replace(request, token_ids=ids[:-1], healed_text=end, first_tokens=first_tokens)
        if not end.isspace():  # which the model might not write again
            return request
        text = text.removesuffix(end)
        return replace(request, text=text, token_ids=ids[:-1], trimmed_text=end)

    def _direct_text(self, task: Task) -> str:
        if self.base_prompt:
            return self.base_prompt.texts[task.task_id]
        return task.answer_format.direct_prompt(task)

    def _infilling(self, task: Task, request: Request) -> Request:
        if not self.fim:  # to a server, an empty suffix would mean plain completion
            stops = request.stops + ENDS
            return replace(
                request, text=task.prompt, suffix=task.answer_format.suffix or "\n", stops=stops
            )
        heals = bool(self.settings.token_healing) and self.restricts_first_token
        request = self.fim.request(task, request, heals)
        self.fim.tokenizer.check_fits_model(request.token_ids, task.task_id)
        return request

    def whole_answer(self, code: str) -> str:
        """A begun answer, with what the model added to it."""
        how = "efficiently solves" if self.settings.evalperf_type in ASKS_FOR_SPEED else "solves"
        return (
            f"{LEAD_IN.replace('solves', how)}\n```python\n"
            f"{code.partition(END_OF_BLOCK[:-1])[0]}\n```\n"
        )

    def _begun_chat(self, messages: Sequence[Message]) -> str:
        # A whole answer is rendered and then cut, so a template that trims keeps our last newline.
        answer = {"role": "assistant", "content": self.whole_answer(CODE_MARKER)}
        begun, marker, _ = self.render([*messages, answer], False).rpartition(CODE_MARKER)
        if not marker:
            raise InputError(_left_out("answer"))
        return begun

    def render(
        self, messages: Sequence[Message], opens_turn: bool, tools: Sequence[Tool] = ()
    ) -> str:
        assert self.tokenizer
        arguments = {**self.settings.template_args, **({"tools": list(tools)} if tools else {})}
        own = self.tokenizer.tool_template if tools else None
        template = self.settings.chat_template or own or self.template
        text = self.tokenizer.render(messages, template, opens_turn, arguments)
        if next(m for m in messages if m["role"] == "user")["content"].strip()[:40] not in text:
            raise InputError(_left_out("question"))
        if messages[0]["role"] == "system" and messages[0]["content"].strip() not in text:
            raise InputError(_left_out("system prompt"))
        return text

    def _chat_flags(self) -> dict[str, object]:
        settings = self.settings
        return {
            "--force-chat": settings.mode is Mode.CHAT,
            "--protocol reasoning": settings.protocol == REASONING,
            "--system-prompt": settings.system_prompt is not None,
            "--chat-template": settings.chat_template,
            "--chat-template-arg": settings.template_args,
        }

    def _conflict(self) -> str | None:
        settings = self.settings
        if settings.evalperf_type in ASKS_FOR_SPEED and self.mode is Mode.DIRECT:
            return (
                f"--evalperf-type {settings.evalperf_type} needs a model that has a chat template."
            )
        if settings.edit_format and not self.edit_format:
            return "--edit-format is for aider-polyglot, and a model that has a chat template."
        if self.infills and settings.fim_template is not None:
            if self.tokenizer is None:
                return "--fim-template needs the model's tokenizer: name it with --tokenizer."
            if self.mode is Mode.CHAT:
                first = next(flag for flag, given in self._chat_flags().items() if given)
                return f"{first} is for chat, so it cannot go with --fim-template."
        if self.infills and self.mode is Mode.DIRECT and self.tokenizer and not self.fim:
            return (
                f"{self.benchmark.name} asks for infilling, and the tokenizer has no known tokens "
                "for that. Give them with --fim-template, or have a chat model asked in words."
            )
        if self.mode is Mode.API:
            needs_text = {
                "--force-base-prompt": settings.mode is Mode.DIRECT,
                "--chat-template": settings.chat_template,
                "--chat-template-arg": settings.template_args,
                "--token-healing": settings.token_healing,
            }
            if flag := next((flag for flag, given in needs_text.items() if given), None):
                return (
                    f"{flag} cannot apply, since the server builds the prompt from messages. "
                    "If the back end takes --tokenizer, name the model's."
                )
        if self.mode is Mode.DIRECT:
            needs_chat = self._chat_flags()
            if flag := next((flag for flag, given in needs_chat.items() if given), None):
                if settings.mode is Mode.DIRECT:
                    return f"{flag} is for chat, so it cannot go with --force-base-prompt."
                return (
                    f"{flag} needs a chat template, and the model has none: give --chat-template."
                )
        return None


def _left_out(part: str) -> str:
    return (
        f"The chat template leaves out the {part}. Give another with --chat-template, "
        "or prompt without one: --force-base-prompt."
    )


def build_requests(
    prompt: Request,
    indices: Iterable[int],
    sampling: Sampling,
    run_seed: int,
    max_new_tokens: int,
    tokenizer: Tokenizer | None,
    total_tokens: int | None = None,
) -> list[Request]:
    """`total_tokens` is a benchmark's limit on the prompt and the answer together."""
    if total_tokens and total_tokens > len(prompt.token_ids):
        max_new_tokens = total_tokens - len(prompt.token_ids)
    if tokenizer and tokenizer.context_length is not None:
        room = tokenizer.context_length - len(prompt.token_ids)
        if room < 1:
            raise NoRoom(
                f"The prompt of {prompt.task_id} has {len(prompt.token_ids)} tokens, which leaves "
                f"no room for an answer in the model's context of {tokenizer.context_length}. "
                f"It ends with {tokenizer.spell(prompt.token_ids[-4:])}."
            )
        max_new_tokens = min(max_new_tokens, room)
    return [
        replace(
            prompt,
            index=index,
            max_new_tokens=max_new_tokens,
            sampling=sampling,
            seed=sample_seed(run_seed, prompt.task_id, index),
        )
        for index in indices
    ]
