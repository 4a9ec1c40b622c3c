"""Every option of a run, declared once.

The flag, the keyword argument, the config's key and the run record's entry derive from the
declaration. `--help` imports this module, so it imports nothing slow.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from datetime import date
from enum import Enum, auto
from math import inf
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from annotated_types import Interval
from typing_extensions import TypedDict

UNBOUNDED = Interval()
MOST_TURNS = 100
Count = Annotated[int, Interval(ge=1)]
CountOrZero = Annotated[int, Interval(ge=0)]
Positive = Annotated[float, Interval(gt=0, lt=inf)]
NotNegative = Annotated[float, Interval(ge=0, lt=inf)]
MemoryBytes = Annotated[int, Interval(ge=1, le=1 << 60)]
T = TypeVar("T")


class Changes(Enum):
    """What another value of an option can change."""

    ANSWERS = auto()
    """It is in the run record, so a run with another value cannot be resumed."""
    RESULTS = auto()
    """Stored answers stay good, but a leaderboard judges them again."""
    NOTHING = auto()


@dataclass(frozen=True, eq=False)
class Option:
    changes: Changes
    help: str
    default: Any = None
    """For a new option that changes answers it must be falsy, or older runs cannot be resumed."""
    field: str = ""
    """The settings field that it fills, if that is not spelled like the option."""
    metavar: str | None = None
    alias: str | None = None
    """Another spelling of the flag."""
    separator: str = "="
    """For a mapping: what stands between a name and its value on the command line."""
    completes: str | None = None
    """The entry-point group whose names the shell offers."""
    path: Literal["file", "folder", "maybe"] | None = None
    """A config's paths are relative to it. "maybe" is a path if it exists, and else a name."""
    in_configs: bool = True
    record_key: str | None = None
    """Its key in the run record, if that is not the name of its settings field."""

    # `declared` takes these three from the key and its annotation.
    name: str = ""
    type: Any = None
    bounds: Interval = UNBOUNDED

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def negative_flag(self) -> str:
        return "--no-" + self.name.replace("_", "-")

    @property
    def is_mapping(self) -> bool:
        return get_origin(self.type) is Mapping

    def value_in(self, options: Mapping[str, Any]) -> Any:
        value = options.get(self.name)
        if self.is_mapping:
            return dict(value or ())  # a flag gives pairs
        return self.default if value is None else value


def declared(table: type) -> dict[str, Option]:
    """The options of a TypedDict, in their order."""
    options = {}
    for name, annotation in table.__annotations__.items():
        kind, *bounds, option = get_args(annotation)
        options[name] = replace(
            option,
            name=name,
            field=option.field or name,
            type=kind,
            bounds=bounds[0] if bounds else UNBOUNDED,
        )
    return options


ANSWERS, RESULTS, NOTHING = Changes.ANSWERS, Changes.RESULTS, Changes.NOTHING


class VariantOptions(TypedDict, total=False):
    mini: Annotated[bool, Option(RESULTS, "Use its version with few extra tests.", default=False)]
    noextreme: Annotated[
        bool, Option(RESULTS, "Use its version without extreme inputs.", default=False)
    ]


class SubsetOptions(TypedDict, total=False):
    id_range: Annotated[
        tuple[int, int],
        Option(
            RESULTS,
            "Only the tasks numbered from LOW up to, but not including, HIGH.",
            metavar="LOW HIGH",
        ),
    ]
    tasks: Annotated[Sequence[str | int], Option(RESULTS, "Only these tasks.", metavar="ID,ID...")]
    limit: Annotated[Count, Option(RESULTS, "Only the first so many tasks.")]
    start_date: Annotated[
        date | str, Option(RESULTS, "Only the tasks of this day or later.", metavar="YYYY-MM-DD")
    ]
    end_date: Annotated[
        date | str,
        Option(
            RESULTS,
            "Only the tasks of this day or earlier. LiveCodeBench stops as the day begins.",
            metavar="YYYY-MM-DD",
        ),
    ]


class JobOptions(TypedDict, total=False):
    """These work with every back end."""

    backend: Annotated[
        str,
        Option(
            ANSWERS,
            "What runs the model: vllm, hf, openai, or another that is installed. Default: openai "
            "with --base-url, and else whichever of vllm and hf can run here.",
            metavar="NAME",
            completes="decoders",
        ),
    ]
    name: Annotated[
        str,
        Option(
            NOTHING, "What the samples file is named after. Default: the model.", in_configs=False
        ),
    ]
    root: Annotated[
        str | Path,
        Option(
            NOTHING,
            "Where the samples go.",
            default=Path("evalplus_results"),
            path="folder",
            in_configs=False,
        ),
    ]
    resume: Annotated[
        bool,
        Option(
            RESULTS,
            "Reuse this command's stored samples (the default), or generate them again.",
            default=True,
            in_configs=False,
        ),
    ]
    also_folder: Annotated[
        bool, Option(RESULTS, "Also write each sample as TASK/INDEX.py.", default=False)
    ]
    greedy: Annotated[
        bool,
        Option(
            ANSWERS,
            "One sample at temperature 0. The default, unless the model reasons.",
            default=False,
        ),
    ]
    n_samples: Annotated[Count, Option(RESULTS, "Samples per task.", default=1)]
    max_new_tokens: Annotated[
        Count,
        Option(
            ANSWERS, "The longest answer. Default: the benchmark's or 768; 32768 with reasoning."
        ),
    ]
    max_turns: Annotated[
        int,
        Interval(ge=1, le=MOST_TURNS),
        Option(
            ANSWERS,
            "Above 1, the model sees its failure on the prompt's examples, and tries again. A "
            "benchmark may have a default of its own.",
            default=1,
        ),
    ]
    agent: Annotated[
        Literal["mini-swe-agent"],
        Option(ANSWERS, "Have this agent drive a served model, in a workspace for each task."),
    ]
    max_cost: Annotated[
        Positive,
        Option(
            NOTHING,
            "For a served model: stop before the run, with its stored answers, could cost more. "
            "It needs the prices.",
            metavar="AMOUNT",
        ),
    ]
    run_python: Annotated[bool, Option(ANSWERS, "Also let it run code, as a tool.", default=False)]
    trust_remote_code: Annotated[
        bool, Option(RESULTS, "Run the checkpoint's own Python.", default=False)
    ]


class PriceOptions(TypedDict, total=False):
    input_price: Annotated[
        NotNegative, Option(NOTHING, "Of a million prompt tokens, to give the run's cost.")
    ]
    output_price: Annotated[
        NotNegative, Option(NOTHING, "Of a million generated tokens, reasoning included.")
    ]
    cached_input_price: Annotated[
        NotNegative, Option(NOTHING, "Of a million cached prompt tokens. Default: the input price.")
    ]


class BackendOptions(TypedDict, total=False):
    """A back end that does not list one's settings field refuses any value but the default."""

    adapter: Annotated[
        str, Option(ANSWERS, "A LoRA adapter's folder or hub name.", metavar="NAME", path="maybe")
    ]
    tokenizer: Annotated[
        str,
        Option(
            ANSWERS,
            "Its folder or hub name. With one, a served model gets its offline prompt.",
            metavar="NAME",
            path="maybe",
        ),
    ]
    base_url: Annotated[
        str, Option(ANSWERS, "The server, e.g. http://127.0.0.1:8000/v1.", metavar="URL")
    ]
    timeout: Annotated[
        Positive, Option(NOTHING, "Seconds that one request to a server may take.", default=1800)
    ]
    max_retries: Annotated[
        CountOrZero, Option(NOTHING, "For each request, after a fault that may pass.", default=8)
    ]
    temperature: Annotated[NotNegative, Option(ANSWERS, "Above 0, sample.", default=0.0)]
    top_p: Annotated[
        float,
        Interval(gt=0, le=1),
        Option(ANSWERS, "Sample from the likeliest tokens that add up to this.", default=0.95),
    ]
    top_k: Annotated[CountOrZero, Option(ANSWERS, "Sample from so many; 0 is all.", default=0)]
    min_p: Annotated[
        float,
        Interval(ge=0, le=1),
        Option(
            ANSWERS, "Drop tokens below this share of the likeliest one's probability.", default=0.0
        ),
    ]
    repetition_penalty: Annotated[
        Positive, Option(ANSWERS, "Above 1, discourage tokens already seen.", default=1.0)
    ]
    seed: Annotated[int, Option(ANSWERS, "The run's seed.", default=0)]
    token_healing: Annotated[
        bool,
        Option(
            ANSWERS,
            "Let the model choose the prompt's last token anew. Default: where that matters.",
        ),
    ]
    vocabulary_mask: Annotated[
        bool,
        Option(
            ANSWERS, "Never generate ids that the tokenizer lacks. On by default.", default=True
        ),
    ]
    dtype: Annotated[
        Literal["auto", "bfloat16", "float16", "float32"],
        Option(
            ANSWERS,
            "The weights' type; auto is the checkpoint's own. Default: that, or float32 on a CPU "
            "that runs it faster.",
        ),
    ]
    bs: Annotated[
        Count,
        Option(
            NOTHING,
            "How many answers are generated at once.",
            field="batch_size",
            alias="--concurrency",
        ),
    ]
    tp: Annotated[
        Count, Option(RESULTS, "GPUs to split the model over.", default=1, field="tensor_parallel")
    ]
    dp: Annotated[
        Count,
        Option(
            NOTHING, "Copies of the model, each on its own GPUs.", default=1, field="data_parallel"
        ),
    ]
    enable_prefix_caching: Annotated[
        bool,
        Option(
            RESULTS,
            "Reuse the work on shared prompts. Default: the engine's.",
            field="prefix_caching",
        ),
    ]
    engine_arg: Annotated[
        Mapping[str, Any],
        Option(ANSWERS, "An argument for the engine or client. Repeatable.", field="engine_args"),
    ]
    extra_input: Annotated[
        Mapping[str, Any],
        Option(
            ANSWERS, "A field for every request. Repeatable.", field="extra_inputs", separator=":"
        ),
    ]


class PromptOptions(TypedDict, total=False):
    protocol: Annotated[
        Literal["auto", "evalplus", "reasoning"],
        Option(
            ANSWERS,
            "How the model is asked: as suits its kind, exactly as EvalPlus does, or with room to "
            "reason.",
            default="auto",
        ),
    ]
    force_base_prompt: Annotated[
        bool, Option(ANSWERS, "Direct completion, even with a chat template.", default=False)
    ]
    force_chat: Annotated[
        bool, Option(ANSWERS, "Chat, or an error if there is no template.", default=False)
    ]
    chat_template: Annotated[
        str | Path,
        Option(ANSWERS, "A Jinja file, in place of the tokenizer's template.", path="file"),
    ]
    chat_template_arg: Annotated[
        Mapping[str, Any],
        Option(
            ANSWERS,
            "A variable for the template. Repeatable.",
            field="template_args",
            record_key="chat_template_args",
        ),
    ]
    system_prompt: Annotated[
        str, Option(ANSWERS, "A system message, in place of any that the benchmark has.")
    ]
    evalperf_type: Annotated[
        Literal["instruct", "perf-instruct", "perf-CoT"],
        Option(ANSWERS, "EvalPerf's prompt. The last two ask for an efficient program."),
    ]
    edit_format: Annotated[
        Literal["whole", "diff"],
        Option(ANSWERS, "For aider-polyglot: whole files (the default), or SEARCH/REPLACE blocks."),
    ]
    fim_template: Annotated[
        str, Option(ANSWERS, "For infilling: the model's tokens around {prefix} and {suffix}.")
    ]


class GenerateOptions(
    JobOptions, SubsetOptions, BackendOptions, PromptOptions, PriceOptions, total=False
):
    """The keyword arguments of `generate_samples`."""


class JudgeOptions(TypedDict, total=False):
    """The keyword arguments of `judge_samples`."""

    parallel: Annotated[
        Count, Option(NOTHING, "Programs at once. Default: the cores this job may use.")
    ]
    python: Annotated[
        str,
        Option(
            RESULTS, "Another environment to run the programs in.", metavar="PATH", path="maybe"
        ),
    ]
    ray: Annotated[
        str,
        Option(
            NOTHING,
            "Spread the work over this Ray cluster: HOST:PORT, or auto.",
            metavar="ADDRESS",
            in_configs=False,
        ),
    ]
    base_only: Annotated[bool, Option(RESULTS, "Skip the extra tests.", default=False)]
    test_details: Annotated[
        bool, Option(RESULTS, "Go on after a failure, and list them all.", default=False)
    ]
    no_cache: Annotated[bool, Option(NOTHING, "Ignore cached verdicts.", default=False)]
    min_time_limit: Annotated[
        Positive,
        Option(RESULTS, "CPU seconds that any test may take. Default: the benchmark's, or 4."),
    ]
    min_suite_time_limit: Annotated[
        Positive,
        Option(RESULTS, "CPU seconds that any suite may take. Default: the benchmark's, or 60."),
    ]
    gt_time_limit_factor: Annotated[
        NotNegative,
        Option(RESULTS, "Or so many times the reference's time, if that is more.", default=4.0),
    ]
    max_memory_bytes: Annotated[
        MemoryBytes, Option(RESULTS, "Memory for one program. Default: the benchmark's, or 4 GiB.")
    ]
    unsafe_no_sandbox: Annotated[
        bool,
        Option(
            RESULTS,
            "Where this host has no sandbox, run the programs with your own rights.",
            default=False,
        ),
    ]


class ScoreOptions(TypedDict, total=False):
    extract: Annotated[
        bool,
        Option(
            RESULTS, "Find the programs in the samples. Default: if they look like raw answers."
        ),
    ]
    k: Annotated[
        list[Count],
        Option(
            RESULTS,
            "Give pass@1 and each pass@K. Default: 1,10,100, as far as the samples go.",
            metavar="K,K...",
        ),
    ]
    metric: Annotated[
        Sequence[str],
        Option(
            RESULTS,
            "Also score by an installed metric, or by FILE.py:FUNCTION. Repeatable.",
            metavar="NAME",
            completes="metrics",
        ),
    ]
    by: Annotated[
        Sequence[str],
        Option(RESULTS, "Also score each value of a column, such as difficulty.", metavar="COLUMN"),
    ]


class RunOptions(VariantOptions, GenerateOptions, JudgeOptions, ScoreOptions, total=False):
    """The keys of a leaderboard's config. Only those declared here have no flag."""

    gpus: Annotated[CountOrZero, Option(NOTHING, "GPUs to set aside for the model.")]


OPTIONS = declared(RunOptions)


def filled(record: type[T], options: Mapping[str, Any], **other_fields: Any) -> T:
    """An option that is missing or None has its default. `other_fields` go in as they are."""
    values = {option.field: option.value_in(options) for option in options_of(record)}
    return record(**{**values, **other_fields})


def option_values(record: Any) -> Iterator[tuple[Option, Any]]:
    """What options have filled in, here and in the records that this one holds."""
    for value in vars(record).values():
        if is_dataclass(value):
            yield from option_values(value)
    for option in options_of(record):
        yield option, getattr(record, option.field)


def options_of(record: Any) -> list[Option]:
    names = {field.name for field in fields(record)}
    return [option for option in OPTIONS.values() if option.field in names]
