"""What must be known of a model to prompt it, none of which needs its weights."""

import json
import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from evalharness.generation.request import Message, Request, with_parsed_arguments
from evalharness.support.errors import InputError

CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
TEMPLATE_DATE = datetime(2024, 7, 26)  # what Llama 3's templates write when they have no clock
INDENTED_CODE = "def f(x):\n    if x:\n        return x + 1"
MOST_FIRST_TOKENS = 1024  # vLLM allows no more; a vocabulary's commonest tokens have the lowest ids


@dataclass(frozen=True)
class Tokenizer:
    pretrained: Any
    """A tokenizer of transformers."""
    context_length: int | None = None
    table_rows: int | None = None
    """How many ids the model has, which padding makes more than the tokenizer's."""
    config: Mapping[str, Any] = field(default_factory=dict)
    generation_config: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls, pretrained: Any, config: Mapping[str, Any], generation_config: Mapping[str, Any]
    ) -> "Tokenizer":
        """The two configs are the model's."""
        config = {**config, **(config.get("text_config") or {})}
        context_length = next((config[key] for key in CONTEXT_KEYS if config.get(key)), None)
        rows = config.get("vocab_size")
        tokenizer = cls(pretrained, context_length, rows, config, generation_config)
        back = tokenizer.decode(tokenizer.encode(INDENTED_CODE, templated=True))
        if back.lstrip(" ") != INDENTED_CODE:  # SentencePiece may put a space first
            raise InputError(
                f"The tokenizer turns {INDENTED_CODE!r} into {back!r}, so the model could neither "
                "read nor write code. Upgrade transformers, or"
                " name a working tokenizer with --tokenizer."
            )
        return tokenizer

    @property
    def end_tokens(self) -> set[str]:
        """Those that end an answer, by any of the checkpoint's files."""
        ids = [self.pretrained.eos_token_id]
        for config in (self.config, self.generation_config):
            listed = config.get("eos_token_id")
            ids += listed if isinstance(listed, list) else [listed]
        known = (id_ for id_ in ids if isinstance(id_, int) and 0 <= id_ < len(self.pretrained))
        return {self.decode([id_], keeps_markers=True) for id_ in known}

    @property
    def chat_template(self) -> str | None:
        template = self.pretrained.chat_template
        return template.get("default") if isinstance(template, dict) else template or None

    @property
    def tool_template(self) -> str | None:
        """Some tokenizers keep a second template for this."""
        template = self.pretrained.chat_template
        return template.get("tool_use") if isinstance(template, dict) else None

    def render(
        self,
        messages: Sequence[Message],
        template: str | None,
        opens_turn: bool,
        arguments: Mapping[str, Any],
    ) -> str:
        try:
            text = self.pretrained.apply_chat_template(
                list(map(with_parsed_arguments, messages)),
                chat_template=template and _with_pinned_clock(template),
                add_generation_prompt=opens_turn,
                tokenize=False,
                **arguments,
            )
        except Exception as error:  # a template is a program, and may raise anything
            raise InputError(f"The chat template failed: {error}") from error
        return str(text)

    def encode(self, text: str, templated: bool) -> tuple[int, ...]:
        """A template writes its own special tokens, so adding them would double the BOS."""
        return tuple(self.pretrained.encode(text, add_special_tokens=not templated, verbose=False))

    def decode(self, ids: Sequence[int], keeps_markers: bool = False) -> str:
        return str(
            self.pretrained.decode(
                list(ids), skip_special_tokens=not keeps_markers, clean_up_tokenization_spaces=False
            )
        )

    def answer_text(self, request: Request, new_ids: Sequence[int]) -> str:
        """Decoded on its own, a SentencePiece answer would lose the first space of its indent."""
        start = len(self.decode(request.token_ids, request.keeps_markers) + request.healed_text)
        return self.decode([*request.token_ids, *new_ids], request.keeps_markers)[start:]

    def text_for_server(self, request: Request) -> str:
        """For a server that takes no ids, and will add a BOS of its own to the text."""
        text = request.text or ""
        bare = text.removeprefix(self.pretrained.bos_token or "")
        adds_bos = self.encode(bare, templated=False)[:1] == request.token_ids[:1]
        return bare if adds_bos else text

    def spell(self, ids: Iterable[int]) -> str:
        return ", ".join(f"{id_} {self.decode([id_], keeps_markers=True)!r}" for id_ in ids)

    def stop_ids(self, stops: Iterable[str]) -> set[int]:
        """The stops that are special tokens, which never show in decoded text."""
        added = self.pretrained.added_tokens_decoder
        return {id_ for id_, token in added.items() if token.special and token.content in stops}

    def unknown_ids(self, table_rows: int) -> list[int]:
        """The ids that a model of this size can give, and that stand for no text."""
        return sorted(set(range(table_rows)) - {id_ for _, id_ in self._vocabulary})

    def check_fits_model(self, ids: Sequence[int], task_id: str) -> None:
        if self.table_rows and (beyond := sorted({id_ for id_ in ids if id_ >= self.table_rows})):
            raise InputError(
                f"The tokenizer does not fit the model, which has {self.table_rows} ids: "
                f"the prompt of {task_id} has the tokens {self.spell(beyond[:4])}."
            )

    def healing(self, ids: Sequence[int]) -> tuple[str, tuple[int, ...]] | None:
        """The last token's text, and the tokens that begin with it. None if no other token does."""
        if len(ids) < 2 or ids[-1] in self.pretrained.added_tokens_decoder:
            return None
        piece = self.pretrained.convert_ids_to_tokens(ids[-1])
        following = self._vocabulary[bisect_left(self._vocabulary, (piece, 0)) :]
        longer = {id_ for _, id_ in takewhile(lambda entry: entry[0].startswith(piece), following)}
        longer -= {ids[-1], *self.pretrained.all_special_ids}
        whole, rest = self.decode(ids), self.decode(ids[:-1])
        if not longer or not whole.startswith(rest):  # it may end a character that others began
            return None
        return whole[len(rest) :], (ids[-1], *sorted(longer))[:MOST_FIRST_TOKENS]

    @cached_property
    def _vocabulary(self) -> list[tuple[str, int]]:
        return sorted(self.pretrained.get_vocab().items())


def _with_pinned_clock(template: str) -> str:
    """transformers lets no function be passed to a template, so a macro covers its clock."""
    if "strftime_now" not in template:
        return template
    codes = [f"%{letter}" for letter in "aAbBdHIjmMpSyY"]
    values = {code: TEMPLATE_DATE.strftime(code) for code in codes}
    values |= {f"%-{code[1]}": value.lstrip("0") or "0" for code, value in values.items()}
    values |= {"%e": values["%d"], "%F": f"{TEMPLATE_DATE:%Y-%m-%d}"}
    filled = "format" + "".join(f"|replace({code!r}, {value!r})" for code, value in values.items())
    return "{% macro strftime_now(format) %}{{ " + filled + ' }}{% endmacro %}{{ "" }}' + template


def _mistral_options(source: str, hub_options: Mapping[str, Any]) -> dict[str, bool]:
    """For a `tekken.json`, transformers prefers mistral_common's tokenizer, which shows no chat
    template. The flag gives an ordinary one, but would spoil Mistral's older tokenizers.
    """
    found = _checkpoint_file(source, "tekken.json", hub_options)
    return {"fix_mistral_regex": True} if found else {}


def _generation_config(model: str, hub_options: Mapping[str, Any]) -> dict[str, Any]:
    path = _checkpoint_file(model, "generation_config.json", hub_options)
    return dict(json.loads(Path(path).read_bytes())) if path else {}


def _checkpoint_file(source: str, name: str, hub_options: Mapping[str, Any]) -> str | None:
    from transformers.utils.hub import cached_file

    try:
        return cached_file(source, name, **hub_options)
    except OSError:
        return None


def load_tokenizer(
    model: str, trust_remote_code: bool = False, name: str | None = None, **hub_options: Any
) -> Tokenizer:
    """`name` is where the tokenizer is, if not with the model."""
    if model.startswith(("./", "../", "/")) and not os.path.exists(model):
        raise InputError(f"Cannot load {model!r}, since there is no such folder.")
    from transformers import AutoTokenizer, PretrainedConfig

    no_tokenizer = InputError(f"{name or model} has no tokenizer. Name one with --tokenizer.")
    try:
        # The plain dictionary, because an engine may know architectures that transformers doesn't.
        config, _ = PretrainedConfig.get_config_dict(model, **hub_options)
        options = {} if name else hub_options
        pretrained: Any = AutoTokenizer.from_pretrained(
            name or model,
            trust_remote_code=trust_remote_code,
            **options,
            **_mistral_options(name or model, options),
        )
        generation_config = _generation_config(model, hub_options)
    except Exception as error:  # the hub, the file formats and the tokenizers each have their own
        files = os.listdir(name or model) if os.path.isdir(name or model) else []
        if "config.json" in files and not any(re.search("token|vocab|tekken", f) for f in files):
            raise no_tokenizer from error
        raise InputError(
            f"Cannot load {model!r}{f' with the tokenizer {name!r}' if name else ''}, which must "
            f"be a checkpoint's folder or a name on the Hugging Face Hub: {error}"
        ) from error
    # Given only a config, transformers makes a tokenizer that knows no text.
    if not pretrained.decode(pretrained.encode("def f"), skip_special_tokens=True).strip():
        raise no_tokenizer
    return Tokenizer.of(pretrained, config, generation_config)
