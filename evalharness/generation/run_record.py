"""The record beside a samples file of how it was made, which keeps two settings out of one file."""

import json
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalharness.generation.answer_files import Key, Row, RowFile, raw_path, saving
from evalharness.support.errors import InputError, check_format_version
from evalharness.support.files import replacing

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
SECRET_NAME = re.compile(
    r"(?<![a-z])(api_?key|key|token|secret|password|auth|authorization|credentials?|headers|proxy)$",
    re.IGNORECASE,
)


def record_path(samples: Path) -> Path:
    """The raw file and the extracted one share it."""
    return samples.with_name(samples.stem.removesuffix(".raw") + ".run.json")


def read_record(samples: Path) -> dict[str, Any] | None:
    path = record_path(samples)
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        check_format_version(record, FORMAT_VERSION, path, required=True)
        if not (isinstance(record["settings"], dict) and isinstance(record["versions"], list)):
            raise TypeError
        if not isinstance(record.get("dropped", []), list):
            raise TypeError
    except FileNotFoundError:
        return None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a run record. Mend it, or remove it.") from error
    return record


def without_secrets(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            name: "[secret]" if SECRET_NAME.search(str(name)) else without_secrets(item)
            for name, item in value.items()
        }
    return [without_secrets(item) for item in value] if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class RunRecord:
    samples: Path
    settings: Mapping[str, Any]
    """All that can change an answer."""
    versions: Mapping[str, str]
    dropped: Collection[str] = ()
    """The sampling values, "stop" and "system" that were not sent. Their settings are None."""
    choice: str = ""
    """How the model was asked and why, in words."""
    model_kind: str | None = None
    is_capped: bool = False

    def goes_on_under_cap(self, stored: Mapping[str, Any]) -> bool:
        """If so, an unfinished run makes only its missing requests."""
        return self.is_capped or bool(stored.get("capped"))

    def differences(self, stored: Mapping[str, Any]) -> dict[str, str]:
        """From the settings of a stored record, in words and by name."""
        then, now = stored["settings"], json.loads(json.dumps(self.settings))
        return {
            name: f"{name} was {json.dumps(then.get(name))} and is now {json.dumps(now.get(name))}"
            for name in {**then, **now}
            if not _is_same(name, then, now)
            # An older record has the values that were asked for, though they were not sent.
            and not (name in self.dropped and name in stored.get("dropped", self.dropped))
        }

    def write(self, rows: Collection[Mapping[str, Any]]) -> None:
        earlier = (read_record(self.samples) or {}).get("versions", [])
        record = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "choice": self.choice,
            "model_kind": self.model_kind,
            "versions": [*(v for v in earlier if v != self.versions), self.versions],
            **token_counts(rows),
            "dropped": sorted(self.dropped),
            **({"capped": True} if self.is_capped else {}),
        }
        with saving(path := record_path(self.samples)), replacing(path) as file:
            file.write(json.dumps(record, indent=2).encode() + b"\n")


def _is_same(name: str, then: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    before, after = then.get(name), now.get(name)
    if name not in then:  # a setting that a later version added is off unless it is given
        return not after or name == "tokenizer_files"
    if name == "task_prompts" and None in (before, after):  # only some of the tasks were read
        return True
    # An older fingerprint is the first part of today's.
    return bool(before == after) or (
        name.endswith("weights") and f"{after}".startswith(f"{before}+")
    )


def with_tokens_of(
    keys: Iterable[Key], record: Mapping[str, Any] | None, samples: Path
) -> Mapping[str, Any] | None:
    """The record, with the counts of just these answers."""
    if record is None:
        return None
    wanted = [(task, index if type(index) is int else -1) for task, index in keys]
    if len(wanted) == record.get("answers"):
        return record
    rows: Mapping[Key, Row] = {}
    try:
        rows = RowFile(samples if samples.stem.endswith(".raw") else raw_path(samples)).rows
    except InputError as error:
        logger.warning("The tokens cannot be counted. %s", error)
    return {**record, **token_counts(rows.get(key, {}) for key in wanted)}


COUNTS = ("prompt_tokens", "completion_tokens", "reasoning_tokens", "cached_tokens")
OPTIONAL_COUNTS = ("reasoning_tokens", "cached_tokens", "seconds")  # only some back ends give them


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any currency."""

    input_price: float | None = None
    output_price: float | None = None
    cached_input_price: float | None = None

    def __post_init__(self) -> None:
        if self.are_given and None in (self.input_price, self.output_price):
            raise InputError("A cost needs both --input-price and --output-price.")

    @property
    def are_given(self) -> bool:
        return any(price is not None for price in vars(self).values())

    def cost(self, prompt: int, cached: int, completion: int) -> float:
        full = self.input_price or 0
        reduced = full if self.cached_input_price is None else self.cached_input_price
        output = completion * (self.output_price or 0)
        return ((prompt - cached) * full + cached * reduced + output) / 1e6

    def of_answer(self, counts: Mapping[str, Any]) -> float:
        names = "prompt_tokens", "cached_tokens", "completion_tokens"
        return self.cost(*(counts.get(name) or 0 for name in names))


def amount(cost: float) -> str:
    return f"{cost:,.2f}" if cost >= 1 else f"{cost:.4f}"


def token_counts(answers: Iterable[Mapping[str, Any]]) -> dict[str, int]:
    """As a run record holds them."""
    counts = dict.fromkeys(["answers", *COUNTS, "uncounted_answers"], 0)
    for answer in answers:
        counts["answers"] += 1
        counts["uncounted_answers"] += answer.get("completion_tokens") is None
        for name in COUNTS:
            counts[name] += answer.get(name) or 0
    return counts


def usage_lines(record: Mapping[str, Any] | None, prices: Prices) -> Iterator[str]:
    """`record` is a run record."""
    counts = {name: value for name, value in (record or {}).items() if type(value) is int}
    prompt, completion, reasoning, cached = (counts.get(name, 0) for name in COUNTS)
    if not (prompt or completion):
        if prices.are_given:
            yield "Cost: unknown, since these answers came without token counts"
        return
    uncounted = counts.get("uncounted_answers", 0)
    yield (
        f"Tokens of the {counts.get('answers', 0)} stored answers: "
        + f"{prompt:,} input"
        + f" ({cached:,} cached)" * bool(cached)
        + f", {completion:,} output"
        + f" ({reasoning:,} reasoning)" * bool(reasoning)
        + f". {uncounted} answers came without counts" * bool(uncounted)
    )
    if prices.are_given:
        cost = "at least " * bool(uncounted) + amount(prices.of_answer(counts))
        yield f"Cost, in the prices' currency: {cost}"
