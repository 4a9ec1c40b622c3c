"""Reading a server's reply, which may be odd or broken although its status is 200."""

from dataclasses import replace

from evalharness.decoding.records import FILTERED, LENGTH, REFUSED, STOP, Answer
from evalharness.decoding.server_errors import BROKEN_REPLY, ServerError

ERROR = "error"
ENGINE_GAVE_UP = ("abort", ERROR)
# One table serves every API, since a gateway passes on the words of the vendor behind it.
_WORDS = {
    STOP: "stop end_turn stop_sequence",
    LENGTH: "length max_tokens max_output_tokens model_length model_context_window_exceeded "
    "continuation",
    FILTERED: "content_filter content_filtered guardrail_intervened safety recitation language "
    "blocklist prohibited_content spii escalation model_armor",
    REFUSED: "refusal",
    ERROR: "error abort insufficient_system_resource other malformed_response "
    "malformed_model_output missing_thought_signature pup_limited_disabled",
}
FINISH_REASONS = {word: reason for reason, words in _WORDS.items() for word in words.split()}


def finished(answer: Answer) -> Answer:
    """With our word for why it ended. Raises ServerError if the provider failed to answer."""
    word = answer.finish_reason
    reason = FINISH_REASONS.get(word.lower(), word) if word else None
    if reason == ERROR:
        raise ServerError(BROKEN_REPLY, f"the provider gave up on the answer ({word})")
    if not (reason or answer.text or answer.tool_calls):
        raise ServerError(BROKEN_REPLY, "the reply has no content and no finish reason")
    return replace(answer, finish_reason=reason)


def storable(answer: Answer) -> Answer:
    """Without counts that are no numbers, or halves of characters, which UTF-8 cannot hold."""
    return replace(
        answer,
        text=_whole_characters(answer.text),
        reasoning=answer.reasoning and _whole_characters(answer.reasoning),
        prompt_tokens=total(answer.prompt_tokens),
        completion_tokens=total(answer.completion_tokens),
        reasoning_tokens=total(answer.reasoning_tokens),
        cached_tokens=total(answer.cached_tokens),
    )


def total(*counts: object) -> int | None:
    """The sum of those that are counts of tokens, if any is."""
    numbers = [int(text) for count in counts if (text := str(count).removesuffix(".0")).isdecimal()]
    return sum(numbers) if numbers else None


def _whole_characters(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
