"""EvalPlus's spellings, rewritten into ours before click sees them.

This is the one module of the core that may know the names of benchmarks and back ends.
"""

import logging
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence

import click

from evalharness.support.errors import InputError

logger = logging.getLogger(__name__)

Given = tuple[str, list[str]]  # a flag and its values

POSITIONS = {
    "codegen": ("--model", "--dataset"),
    "evaluate": ("--dataset", "--samples"),
    "evalperf": ("--samples",),
    "check": ("--dataset",),
    "inputgen": ("--dataset",),
    "prepare": ("--dataset",),
    "sanitize": ("--samples",),
    "syncheck": ("--samples", "--dataset"),
}
# The flags that we lack, and whether each is a switch.
FOREIGN = {
    "--attn-implementation": False,
    "--device-map": False,
    "--enable-chunked-prefill": True,
    "--gguf-file": False,
    "--gptqmodel-backend": False,
    "--i-just-wanna-run": True,
    "--jsonl-fmt": True,
    "--lazy-evaluation": True,
    "--mbpp-version": False,
    "--num-ctx": False,
    "--verify-certificate": True,
    "--version": False,
}
SERVERS = ("openai", "anthropic", "google", "bedrock", "ollama")
EVALPLUS_BACKENDS = ("vllm", "hf", *SERVERS)
# EvalPlus takes these with any back end, and uses them with only some.
USED_BY = {
    "--attn-implementation": ("hf",),
    "--base-url": SERVERS,
    "--device-map": ("hf",),
    "--dtype": ("vllm", "hf"),
    "--enable-chunked-prefill": ("vllm",),
    "--enable-prefix-caching": ("vllm",),
    "--num-ctx": ("ollama",),
    "--tp": ("vllm",),
    "--verify-certificate": ("openai",),
}
VERSIONS = {"humaneval": "v0.1.10", "mbpp": "v0.2.0"}
LEADERBOARD_KEYS = ("humaneval", "humaneval+", "mbpp", "mbpp+")
DTYPES = {"half": "float16", "float": "float32"}
TRUTH = {"true": "true", "1": "true", "false": "false", "0": "false"}
NO_MEMORY_LIMIT = 1 << 60
NO_GPTQMODEL = "Load a GPTQ checkpoint with --backend hf or --backend vllm."
LACKING = {
    "gptqmodel": f"evalharness has no gptqmodel back end. {NO_GPTQMODEL}",
    "hf_gaudi": "evalharness has no hf_gaudi back end. Serve the model, and use --backend openai.",
}


def refuse_if_lacking(name: str) -> None:
    if name.lower() in LACKING:
        raise InputError(LACKING[name.lower()])


def rewrite(name: str, command: click.Command, words: Sequence[str]) -> list[str]:
    options = {
        flag: option
        for option in command.params
        if isinstance(option, click.Option)
        for flag in (*option.opts, *option.secondary_opts)
    }
    given, loose = _parse(words, options)
    free = [flag for flag in POSITIONS.get(name, ()) if flag not in dict(given)]
    given += [(flag, [word]) for flag, word in zip(free, loose, strict=False)]
    chosen = {flag: values[0].lower() for flag, values in given if values}
    backend = chosen.get("--backend", "openai" if "--base-url" in chosen else "")
    if not backend and chosen.keys() & USED_BY.keys() & FOREIGN.keys():
        backend = "vllm"  # these are EvalPlus's own flags, and that is its default
        given.append(("--backend", [backend]))
    dataset = chosen.get("--dataset", "")
    refuse_if_lacking(backend)

    rewritten = list(_from_environment()) if "--max-memory-bytes" in options else []
    for flag, values in given:
        if values and backend in EVALPLUS_BACKENDS and backend not in USED_BY.get(flag, [backend]):
            if values not in (["false"], ["1"]):
                logger.warning("%s has no effect with the %s back end.", flag, backend)
        elif flag in FOREIGN:
            if not values:
                raise click.UsageError(f"{flag} needs a value.")
            rewritten += _translate(flag, values[0], backend, dataset)
        elif flag in options and options[flag].is_flag:
            opposite = {*options[flag].opts, *options[flag].secondary_opts} - {flag}
            rewritten += [flag] if values == ["true"] else opposite
        elif flag == "--dtype":
            rewritten += [flag, *(DTYPES.get(value, value) for value in values)]
        else:
            rewritten += [flag, *values]
    return rewritten + loose[len(free) :]


def _parse(words: Sequence[str], options: dict[str, click.Option]) -> tuple[list[Given], list[str]]:
    """As Fire, EvalPlus's parser, reads them. Each switch gets the value "true" or "false"."""
    switches = {f for f, o in options.items() if o.is_flag} | {f for f in FOREIGN if FOREIGN[f]}
    given: list[Given] = []
    loose: list[str] = []
    rest = deque(words)
    while rest:
        word = rest.popleft()
        if not re.match(r"--[a-zA-Z]|-[a-zA-Z][\w-]", word):
            loose.append(word)
            continue
        spelling, equals, attached = word.partition("=")
        flag = "--" + spelling.lstrip("-").replace("_", "-")
        if equals:
            rest.appendleft(attached)
        if flag in switches:
            truth = TRUTH.get(rest[0].lower()) if rest else None
            if truth:
                rest.popleft()
            elif equals:
                raise click.UsageError(f"{flag} is True or False, not {attached!r}.")
            given.append((flag, [truth or "true"]))
        elif (negated := re.sub(r"^--no-?", "--", flag)) in switches:
            given.append((negated, ["false"]))
        elif flag not in options and flag not in FOREIGN:
            given.append((flag, []))  # click answers it
        elif rest and rest[0] == "None":
            rest.popleft()
        elif flag == "--id-range":
            given.append((flag, _take_range(rest)))
        else:
            count = options[flag].nargs if flag in options else 1
            given.append((flag, [rest.popleft() for _ in range(min(count, len(rest)))]))
    return given, loose


def _take_range(rest: deque[str]) -> list[str]:
    """`0 10`, `[0,10]`, or `[0, 10]` with or without its quotes."""
    numbers: list[str] = []
    while rest and len(numbers) < 2 and not rest[0].startswith("--"):
        numbers += re.findall(r"[^\s,()\[\]]+", rest.popleft())
    return numbers


def _translate(flag: str, value: str, backend: str, dataset: str) -> list[str]:
    name = flag.removeprefix("--").replace("-", "_")
    if name in ("version", "mbpp_version"):
        ours = VERSIONS.get("mbpp" if name == "mbpp_version" else dataset, "default")
        if value not in ("default", ours):
            raise InputError(
                f"{flag} {value} is not supported, only {ours}. To use another file, name it in "
                "HUMANEVAL_OVERRIDE_PATH or MBPP_OVERRIDE_PATH."
            )
        return []
    if name == "gptqmodel_backend":
        if value.lower() != "auto":
            raise InputError(f"evalharness has no {flag}. {NO_GPTQMODEL}")
        return []
    if name == "gguf_file" and backend != "hf":
        raise InputError(f"{flag} needs --backend hf. Or serve the file, and use --backend openai.")
    if name == "i_just_wanna_run":
        return ["--no-cache"] if value == "true" else []
    if name == "lazy_evaluation":  # every reference is measured, which gives the same scores
        return []
    if name == "jsonl_fmt":
        return ["--also-folder"] if value == "false" else []
    if name == "verify_certificate":
        return ["--engine-arg", "verify=false"] if value == "false" else []
    if name == "num_ctx":
        return ["--extra-input", f"{name}:{value}"]
    return ["--engine-arg", f"{name}={value}"]


def _from_environment() -> Iterator[str]:
    """These go first, so that a flag overrides them."""
    if memory := os.environ.get("EVALPLUS_MAX_MEMORY_BYTES", "").strip():
        yield from ("--max-memory-bytes", str(NO_MEMORY_LIMIT) if memory == "-1" else memory)
    if seconds := os.environ.get("EVALPLUS_TIMEOUT_PER_TASK", "").strip():
        yield from ("--min-suite-time-limit", seconds)
