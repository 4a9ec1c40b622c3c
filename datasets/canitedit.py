"""CanItEdit (Cassano et al., 2024): Python files to change by an instruction, which comes in two
wordings. The prompts, stops and settings are those of its own tool.

Its licence forbids using it as training data.
"""

from dataclasses import replace
from functools import partial

from evalharness.answers.formats import Edit
from evalharness.benchmarks.download import HubRelease
from evalharness.benchmarks.loading import refuse_variant
from evalharness.benchmarks.released_hash import digest_of
from evalharness.benchmarks.row_tests import assertions
from evalharness.benchmarks.rows import Row, released_rows
from evalharness.core.benchmark import Benchmark, Protocol
from evalharness.core.config import Environment
from evalharness.core.task import BASE, Task
from evalharness.support.quiet import no_warnings

from .cards import confirmed

HUB = HubRelease("nuprl/CanItEdit", "3c07f38b1f9385f3214fcea94d4664c79df0d36a")
FILE, ROWS = "canitedit/test.jsonl.gz", 105
SECONDS = 15
SYSTEM_PROMPT = (
    "You are PythonEditGPT. You will be provided the original code snippet and an instruction "
    "that specifies the changes you need to make. You will produce the changed code, based on the "
    "original code and the instruction given. Only produce the code, do not include any "
    "additional prose."
)
CHAT_PROMPT = "## Code Before\n```py\n{}\n```\n\n## Instruction\n{}\n\n## Code After"
BASE_PROMPT = "## Code Before:\n{}\n## Instruction:\n{}\n## Code After:\n"
STOPS = ("## Code After:", "## Instruction:", "## Code Before:", "## Test Case:", "## Explanation:")
LIBRARIES = "numpy pandas scipy scikit-learn torch z3-solver autograd flask vllm"
SAME_PROCESS = {
    # Their tests time the program, or look at its call stack.
    *("47_merge_sort", "55_bm25", "60_unique_number", "65_tournament_tree"),
    # Theirs handle objects of PyTorch or pandas that cannot cross the boundary.
    *("26_kl_divergence", "41_group_theory"),
    *("88_correlation_clustering", "98_encoder_decoder_dataset"),
}


def make_task(row: Row, column: str) -> Task:
    """Its prompt is empty, since a completion is the whole edited file."""
    task = Task(
        row["full_name"],
        prompt="",
        entry_point="",
        reference=row["after"],
        suites={},
        metadata={
            "instr_kind": column,
            "change_kind": row["taxonomy"]["change_kind"],
            "topic": row["taxonomy"]["topic"],
        },
        answer_format=Edit(
            instruction=CHAT_PROMPT.format(row["before"], row[column]),
            context=BASE_PROMPT.format(row["before"], row[column]),
        ),
        environment=Environment(tuple(LIBRARIES.split()), common_imports=("numpy", "pandas")),
    )
    suite = assertions([row["tests"]], "", task, task.task_id in SAME_PROCESS)
    return replace(task, suites={BASE: suite})


def load(wording: str, variant: str | None) -> Benchmark:
    name = f"canitedit-{wording}"
    refuse_variant(name, variant)
    rows = released_rows(FILE, HUB, "data/test-00000-of-00001.parquet")
    with no_warnings():
        tasks = {row["full_name"]: make_task(row, f"instruction_{wording}") for row in rows}
    benchmark = Benchmark(
        name,
        digest_of(tasks),
        tasks,
        STOPS,
        SECONDS,
        protocol=Protocol(SYSTEM_PROMPT, max_new_tokens=2048),
        forbids_training=True,
        absent_tasks=max(0, ROWS - len(tasks)),
    )
    return confirmed(benchmark).as_official(n_samples=20, temperature=0.2)


descriptive, lazy = partial(load, "descriptive"), partial(load, "lazy")
