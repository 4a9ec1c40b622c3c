"""vLLM's offline engine."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from importlib.metadata import packages_distributions, version
from itertools import count
from typing import Any

from evalharness.generation.answer import LENGTH, STOP, Answer, ModelSettings
from evalharness.generation.checkpoints import adapter_folder, fast_dtype, longrope_switch
from evalharness.generation.decoder import Decoder
from evalharness.generation.request import Request, sample_seed
from evalharness.generation.tokenizer import Tokenizer, load_tokenizer
from evalharness.generation.tool_calls import Parsed, Parser
from evalharness.support import capacity
from evalharness.support.errors import HarnessError, InputError, require_extra

logger = logging.getLogger("evalharness.decoders.vllm")

# Set before vLLM is imported, unless the user has set them.
ENVIRONMENT = {
    "VLLM_MAX_STOP_STRINGS": "64",  # its default is 4, and direct completion needs 11
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_NO_USAGE_STATS": "1",
    # A forked engine would inherit our threads' locks and our open files.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
SHORTEST_CONTEXT = 2048
LONG_CONTEXT = 8192
AS_LONG_AS_FITS = -1
FEEDBACK_TOKENS = 1024
TOOL_PARSER = "tool_call_parser"
USUAL_PARSERS = ("hermes", "llama3_json", "mistral", "pythonic", "qwen3_coder")
MOST_BIASED_IDS = 1024  # vLLM's limit
MOST_REDRAWS = 100
PROBE_TOKENS = 8  # under a block of the prefix cache, whose reuse would change the rounding
LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


@dataclass(frozen=True)
class Leg:
    """One request to the engine. vLLM restricts tokens only for a whole request, so an answer
    takes a further leg after its healed first token, and after an id that got past the mask.
    """

    request: Request
    masked: tuple[int, ...] = ()
    done: tuple[int, ...] = ()
    number: int = 0

    @property
    def heals(self) -> bool:
        return bool(self.request.first_tokens) and not self.done


class VllmDecoder(Decoder):
    takes = "text"
    starts_processes = True
    switches_adapters = True
    extra = ("vllm", "vllm", "transformers")
    sampling_values = frozenset(
        ["temperature", "top_p", "top_k", "min_p", "repetition_penalty", "seed"]
    )
    model_settings = frozenset(
        [
            "dtype",
            "batch_size",
            "tensor_parallel",
            "data_parallel",
            "prefix_caching",
            "adapter",
            "vocabulary_mask",
            "token_healing",
            "engine_args",
            "extra_inputs",
        ]
    )
    neutral_engine_args = frozenset(
        [
            "revision",
            "gpu_memory_utilization",
            "enforce_eager",
            "max_num_seqs",
            "max_num_batched_tokens",
            "enable_chunked_prefill",
            "cpu_offload_gb",
            "download_dir",
            "distributed_executor_backend",
        ]
    )

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        for name, value in ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        self._llm: Any = None
        self._loras: dict[str | None, Any] = {}
        self._checked_adapters: set[str] = set()
        self._names = map(str, count())
        self._room = 0
        """The longest request that the running engine was started for."""

    @classmethod
    def load_tokenizer(cls, settings: ModelSettings) -> Tokenizer:
        require_extra("vllm", "transformers")
        arguments = settings.engine_args
        tokenizer = load_tokenizer(
            settings.model,
            settings.trust_remote_code,
            name=settings.tokenizer or arguments.get("tokenizer"),
            revision=arguments.get("revision"),
        )
        limit = arguments.get("max_model_len", tokenizer.context_length)
        if limit is not None and (type(limit) is not int or limit < 1):
            raise InputError("--engine-arg max_model_len must be a number of tokens.")
        return replace(tokenizer, context_length=limit)

    @classmethod
    def default_dtype(cls, tokenizer: Tokenizer) -> str | None:
        return fast_dtype(tokenizer.config)

    @classmethod
    def can_run_here(cls) -> bool:
        """The official wheel has no kernels for a CPU."""
        if not super().can_run_here():
            return False
        builds = (f"{name} {version(name)}" for name in packages_distributions().get("vllm", ()))
        return any("cpu" in build for build in builds) or bool(capacity.visible_gpus())

    def tool_parsers(self) -> Iterator[Parser]:
        """The commonest first, since each takes a moment to import."""
        from vllm.tool_parsers import ToolParserManager

        chosen = self.settings.engine_args.get(TOOL_PARSER)
        known = ToolParserManager.list_registered()
        if chosen and chosen not in known:
            raise InputError(f"vLLM has no tool parser {chosen!r}, only {', '.join(known)}.")
        for name in [chosen] if chosen else sorted(known, key=lambda n: n not in USUAL_PARSERS):
            yield partial(self._parse_calls, name)
        if not chosen:
            yield from super().tool_parsers()

    def _parse_calls(self, name: str, text: str) -> Parsed:
        from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
        from vllm.tool_parsers import ToolParserManager

        parser = ToolParserManager.get_tool_parser(name)(self.tokenizer.pretrained)
        logging.disable(logging.ERROR)  # it logs a traceback for each malformed call
        try:
            found = parser.extract_tool_calls(text, ChatCompletionRequest(messages=[]))
        finally:
            logging.disable(logging.NOTSET)
        calls = [(call.function.name, call.function.arguments) for call in found.tool_calls]
        return found.content or "", calls

    def generate(self, requests: Sequence[Request]) -> Iterator[Answer]:
        self._sampling_parameters(Leg(requests[0]))  # a bad value should not cost the start
        switch = self._longest_unscaled
        if short := [request for request in requests if _length(request) <= switch]:
            yield from self._decode(short, switch)
        if long := [request for request in requests if _length(request) > switch]:
            yield from self._decode(long, sys.maxsize)

    @cached_property
    def _longest_unscaled(self) -> int:
        """An engine with more room than this rescales a LongRoPE model for every request, so an
        answer would depend on the longest of the others.
        """
        from transformers import PretrainedConfig

        arguments = self.settings.engine_args
        if "max_model_len" in arguments:
            return sys.maxsize
        config, _ = PretrainedConfig.get_config_dict(
            self.settings.model, revision=arguments.get("revision")
        )
        overrides = arguments.get("hf_overrides")
        config |= overrides if isinstance(overrides, dict) else {}
        return longrope_switch(config) or sys.maxsize

    def _decode(self, requests: Sequence[Request], most_room: int) -> Iterator[Answer]:
        needed = max(map(_length, requests))
        room = self._room if self._llm else 0
        if not needed <= room <= most_room or self.settings.adapter not in self._loras:
            self.close()
            turn = max(request.max_new_tokens for request in requests) + FEEDBACK_TOKENS
            self._start_engine(needed, (self.settings.max_turns - 1) * turn, most_room)
        self._check_adapter(requests[0])
        engine = self._llm.llm_engine
        requests = _fitted(requests, engine.model_config.max_model_len)
        rows = engine.model_config.get_vocab_size() if self.settings.vocabulary_mask else 0
        unknown = frozenset(self.tokenizer.unknown_ids(rows))
        masked = tuple(sorted(unknown)[:MOST_BIASED_IDS])
        running = dict(self._submit(Leg(request, masked)) for request in requests)
        while running:
            for output in engine.step():
                if output.finished:
                    outcome = self._after(
                        running.pop(output.request_id), output.outputs[0], unknown
                    )
                    if isinstance(outcome, Answer):
                        yield outcome
                    else:
                        running.update([self._submit(outcome)])

    def close(self) -> None:
        if self._llm is not None:
            self._llm.llm_engine.engine_core.shutdown()
            self._llm = None

    def _check_adapter(self, request: Request) -> None:
        """vLLM skips the weights whose names it cannot place, and then runs the base model."""
        from vllm import SamplingParams

        adapter = self.settings.adapter
        if not adapter or adapter in self._checked_adapters:
            return
        prompt = {"prompt_token_ids": list(request.token_ids[-PROBE_TOKENS:])}
        greedy = SamplingParams(temperature=0, max_tokens=4, ignore_eos=True, logprobs=5)

        def chances(lora: Any) -> list[float]:
            [output] = self._llm.generate(prompt, greedy, lora_request=lora, use_tqdm=False)
            return [token.logprob for step in output.outputs[0].logprobs for token in step.values()]

        if chances(self._loras[adapter]) == chances(None):
            raise InputError(
                f"The adapter {adapter!r} changes nothing in the model's output. It is untrained, "
                "or vLLM finds no layers by its weights' names. Merge it into the model, or try "
                "--backend hf."
            )
        self._checked_adapters.add(adapter)

    def _submit(self, leg: Leg) -> tuple[str, Leg]:
        from vllm.exceptions import VLLMClientError

        engine, name = self._llm.llm_engine, next(self._names)
        ids = [*leg.request.token_ids, *leg.done]
        [prompt] = engine.renderer.render_cmpl([{"prompt_token_ids": ids}])
        lora = self._loras[self.settings.adapter]
        try:
            engine.add_request(name, prompt, self._sampling_parameters(leg), lora_request=lora)
        except (ValueError, VLLMClientError) as error:  # some values are checked against the model
            raise InputError(f"vLLM refuses the request's settings: {error}") from error
        return name, leg

    def _after(self, leg: Leg, completion: Any, unknown: frozenset[int]) -> Answer | Leg:
        request, ids = leg.request, (*leg.done, *completion.token_ids)
        at = next((at for at, id_ in enumerate(ids) if id_ in unknown), None)
        if at is not None:
            if leg.number >= MOST_REDRAWS:
                raise HarnessError(
                    f"The model keeps choosing ids that stand for no text, such as "
                    f"{self.tokenizer.spell([ids[at]])}. Is this its own tokenizer?"
                )
            return Leg(request, (ids[at], *leg.masked[:-1]), ids[:at], leg.number + 1)
        if leg.heals and completion.finish_reason == LENGTH and request.max_new_tokens > 1:
            return Leg(request, leg.masked, ids, leg.number + 1)
        by_token = completion.finish_reason == STOP and not isinstance(completion.stop_reason, str)
        return Answer(
            request.task_id,
            request.index,
            self.tokenizer.answer_text(request, ids[:-1] if by_token else ids),
            finish_reason=completion.finish_reason,
            prompt_tokens=len(request.token_ids),
            completion_tokens=len(ids),
        )

    def _sampling_parameters(self, leg: Leg) -> Any:
        from vllm.exceptions import VLLMValidationError
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        request = leg.request
        values = {
            **asdict(request.sampling),
            "seed": sample_seed(request.seed, "leg", leg.number) if leg.number else request.seed,
            "max_tokens": request.max_new_tokens - len(leg.done),
            "stop": list(request.stops),
            "stop_token_ids": sorted(self.tokenizer.stop_ids(request.stops)),
            "logit_bias": dict.fromkeys(leg.masked, -100.0) or None,
            "output_kind": RequestOutputKind.FINAL_ONLY,
            **self.settings.extra_inputs,
        }
        if leg.heals:
            values.update(allowed_token_ids=list(request.first_tokens), max_tokens=1, stop=[])
        try:
            return SamplingParams(**values)
        except (TypeError, ValueError, VLLMValidationError) as error:
            raise InputError(f"vLLM refuses the request's settings: {error}") from error

    def _start_engine(self, needed: int, later_turns: int = 0, most: int = sys.maxsize) -> None:
        from vllm import LLM
        from vllm.exceptions import VLLMClientError

        settings = self.settings
        # A model's whole context often needs more memory than the GPU has, and the job needs less.
        wanted = max(SHORTEST_CONTEXT, max(needed, settings.later_tokens) + later_turns)
        length = max(needed, min(wanted, most, self.tokenizer.context_length or needed))
        self._room = settings.engine_args.get("max_model_len", length)
        if length >= LONG_CONTEXT and self._longest_unscaled == sys.maxsize:
            length = AS_LONG_AS_FITS  # or an engine that lacks the memory would not start
        chosen = {
            "tokenizer": settings.tokenizer,
            "dtype": settings.dtype,
            "max_num_seqs": settings.batch_size,
            "tensor_parallel_size": settings.tensor_parallel,
            "trust_remote_code": settings.trust_remote_code,
            "enable_prefix_caching": settings.prefix_caching,
            "max_model_len": length,
        }
        if rank := self._find_adapters():
            chosen["enable_lora"] = True
            chosen["max_lora_rank"] = next((size for size in LORA_RANKS if size >= rank), rank)
        arguments = {name: value for name, value in chosen.items() if value is not None}
        arguments |= {k: v for k, v in settings.engine_args.items() if k != TOOL_PARSER}
        try:
            self._llm = LLM(settings.model, **arguments)
        except (TypeError, ValueError, VLLMClientError) as error:
            raise InputError(f"vLLM refuses the model or its settings: {error}") from error

    def _find_adapters(self) -> int:
        """Gives the highest rank among them, which the engine must know from its start."""
        from vllm.lora.request import LoRARequest

        self._loras, ranks = {None: None}, [0]
        adapters = dict.fromkeys([self.settings.adapter, *self.settings.later_adapters])
        for number, adapter in enumerate(filter(None, adapters), 1):
            try:
                folder = adapter_folder(adapter)
                config = json.loads((folder / "adapter_config.json").read_bytes())
                ranks += [config.get("r", 1), *(config.get("rank_pattern") or {}).values()]
            except (InputError, ValueError):
                if adapter == self.settings.adapter:  # another fails when its turn comes
                    raise
            else:
                self._loras[adapter] = LoRARequest(f"adapter {number}", number, str(folder))
        return max(ranks)


def _fitted(requests: Sequence[Request], context: int) -> Sequence[Request]:
    """With token limits that fit the context for which the engine has memory."""
    if (longest := max(len(request.token_ids) for request in requests)) >= context:
        raise InputError(f"vLLM has memory for {context} tokens, and a prompt has {longest}.")
    if max(map(_length, requests)) > context:
        logger.warning("vLLM has memory for only %d tokens, so answers are cut to fit.", context)
    return [
        replace(r, max_new_tokens=min(r.max_new_tokens, context - len(r.token_ids)))
        for r in requests
    ]


def _length(request: Request) -> int:
    return len(request.token_ids) + request.max_new_tokens
