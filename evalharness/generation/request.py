"""What a decoder is asked, and how a task's prompt becomes the requests for its samples."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from evalharness.support.errors import InputError

Message = Mapping[str, Any]
"""A turn of a conversation, as OpenAI's API and chat templates take it."""
Tool = Mapping[str, Any]
"""A function's definition, in the same format."""
RUN_PYTHON: Tool = {
    "type": "function",
    "function": {
        "name": "run_python",
        "description": "Run a Python script in a sandbox, and get what it prints and any error.",
        "parameters": {
            "type": "object",
            "properties": {"code": {"type": "string", "description": "The whole script."}},
            "required": ["code"],
        },
    },
}
AUTO, EVALPLUS, REASONING = "auto", "evalplus", "reasoning"
NEW_TOKENS = {EVALPLUS: 768, REASONING: 32768}
SEED_LIMIT = 2**31  # some servers take no more than a signed 32-bit integer


class Mode(Enum):
    DIRECT = "direct"
    """The model continues the task's own text."""
    CHAT = "chat"
    """We apply the chat template."""
    API = "api"
    """We send messages, and the server applies its template."""


MODE_NOTES = {
    Mode.DIRECT: "direct completion",
    Mode.CHAT: "chat, with the template applied here",
    Mode.API: "chat, with the server's template",
}


@dataclass(frozen=True)
class PromptSettings:
    protocol: str = AUTO
    mode: Mode | None = None
    """None lets the presence of a chat template decide."""
    chat_template: str | None = None
    """Its text, in place of the tokenizer's own."""
    template_args: Mapping[str, Any] = field(default_factory=dict)
    system_prompt: str | None = None
    token_healing: bool | None = None
    fim_template: str | None = None
    edit_format: str | None = None
    evalperf_type: str | None = None


@dataclass(frozen=True)
class ApiStyle:
    """EvalPlus prompts each vendor's API a little differently."""

    ending: str = ""
    common_stops: bool = False
    takes_suffix: bool = False
    """Whether it fills in a middle itself, given the texts on both sides."""


@dataclass(frozen=True)
class Sampling:
    """Temperature 0 is greedy. The defaults of the last three values switch them off."""

    temperature: float = 0.0
    top_p: float = 0.95
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0


@dataclass(frozen=True)
class Request:
    """One sample of one task. It has either `text` and `token_ids`, or `messages`."""

    task_id: str
    index: int
    text: str | None = None
    token_ids: tuple[int, ...] = ()
    """`text`, encoded. An engine that takes ids must get these, and not encode the text again."""
    healed_text: str = ""
    """With token healing: the end of `text`, left out of the ids for the model to write again."""
    first_tokens: tuple[int, ...] = ()
    """With token healing: the ids that may come first, which all begin with `healed_text`."""
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    stops: tuple[str, ...] = ()
    """The most needed first, for servers that take only a few."""
    keeps_markers: bool = False
    """Whether special tokens stay in the answer's text, since they may mark its reasoning."""
    max_new_tokens: int = 768
    sampling: Sampling = Sampling()
    seed: int = 0
    suffix: str | None = None
    """For a server that builds an infilling prompt itself. `text` is the prefix, and has no ids."""
    trimmed_text: str = ""
    """White space that was cut from the prompt's end, for the model to begin its answer with."""
    server_defaults: tuple[str, ...] = ()
    """The sampling values that are not sent, since the server knows what suits its model."""
    thinking: Mapping[str, Any] = field(default_factory=dict)
    """The fields of the server's API that turn thinking on."""


def with_system_in_question(messages: Sequence[Message]) -> tuple[Message, ...]:
    """For a chat template that has no place for a system message."""
    if not messages or messages[0]["role"] != "system":
        return tuple(messages)
    system, question, *later = messages
    return ({**question, "content": f"{system['content']}\n\n{question['content']}"}, *later)


def with_parsed_arguments(message: Message) -> Message:
    """Templates take a call's arguments as an object, where most APIs take them as text."""
    calls = [
        {
            **call,
            "function": {
                **call["function"],
                "arguments": json.loads(call["function"]["arguments"]),
            },
        }
        for call in message.get("tool_calls", ())
    ]
    return {**message, "tool_calls": calls} if calls else message


class NoRoom(InputError):
    """The prompt fills the model's context."""


def sample_seed(run_seed: int, task_id: str, index: int) -> int:
    """The same whichever other samples a run asks for, and never equal within a task."""
    digest = hashlib.sha256(f"{run_seed} {task_id}".encode()).digest()
    return (int.from_bytes(digest, "big") + index) % SEED_LIMIT
