"""Where a run departs from the settings under which its benchmark's scores are published."""

from collections.abc import Iterator, Mapping
from typing import Any

from evalharness.core.benchmark import Benchmark
from evalharness.core.config import Limits


def departures(
    benchmark: Benchmark, generation: Mapping[str, Any], samples: str, limits: Limits
) -> Iterator[str]:
    """`generation` holds the settings of the run's record, and is empty if there is none."""
    if not (official := benchmark.official):
        return
    temperature = generation.get("temperature")
    if temperature is None and "temperature" in generation and "agent" not in generation:
        temperature = "left to the server"
    is_encoded_here = generation.get("mode") != "api"
    tokens = official.total_tokens if is_encoded_here and official.total_tokens else None
    pairs: dict[str, tuple[Any, Any]] = {
        "samples per task": (samples, str(official.n_samples)),
        "temperature": (temperature, official.temperature),
        "top-p": (
            generation.get("top_p") if generation.get("temperature") else None,
            official.top_p,
        ),
        "top-k": (generation.get("top_k"), 0),
        "min-p": (generation.get("min_p"), 0),
        "repetition penalty": (generation.get("repetition_penalty"), 1),
        "new tokens": (generation.get("max_new_tokens"), tokens or official.max_new_tokens),
        "turns": (generation.get("max_turns"), official.max_turns),
        "seconds per test": (limits.min_test_seconds, official.test_seconds),
        "seconds per task": (limits.min_suite_seconds, official.suite_seconds),
        "GiB of memory": (_in_gib(limits.memory_bytes), _in_gib(official.memory_bytes)),
    }
    for name, (ours, theirs) in pairs.items():
        if None not in (ours, theirs) and ours != theirs:
            yield f"{name} {_spelled(ours)} (official: {_spelled(theirs)})"
    if not official.has_its_tests:
        yield "a card's own tests or comparison"
    if not generation:
        return
    if generation.get("benchmark_wording") != official.wording:
        yield "other prompts or stops"
    if generation.get("protocol") == "reasoning":
        yield "the reasoning protocol"
    if generation.get("system_prompt") not in (None, benchmark.protocol.system_prompt):
        yield "another system message"
    if generation.get("system_in_question"):
        yield "the system message as a part of the question"
    if generation.get("token_healing"):
        yield "token healing"
    if generation.get("aider_prompts") == "ours":
        yield "our own prompts, in place of Aider's"
    if generation.get("base_prompt") == "ours":
        yield "our own solved example"
    if generation.get("mode") != "direct" and official.chat_departure:
        yield official.chat_departure
    if (
        generation.get("mode") == "direct"
        and official.needs_chat
        and "base_prompt" not in generation
    ):
        yield "the chat question, given without a chat template"
    if generation.get("mode") == "chat" and benchmark.protocol.raw:
        yield "a chat template"


def _in_gib(size: int | None) -> float | None:
    return size and size / (1 << 30)


def _spelled(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
