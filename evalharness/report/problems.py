"""The text of each task, for results files that were written without it."""

from collections.abc import Mapping

from evalharness.benchmark.download import no_downloads
from evalharness.benchmark.loading import is_named, load_benchmark
from evalharness.errors import HarnessError
from evalharness.storage.results import statement_of


def problems_at_hand(dataset: str, variant: str | None, digest: str | None) -> Mapping[str, str]:
    """Empty unless that very version of the benchmark is installed, and its data is here."""
    if not is_named(dataset):  # a results file has no say in which cards or folders are read
        return {}
    try:
        with no_downloads():
            benchmark = load_benchmark(
                dataset, mini=variant == "mini", noextreme=variant == "noextreme"
            )
    except HarnessError:
        return {}
    if benchmark.digest != digest:
        return {}
    return {task_id: statement_of(task) for task_id, task in benchmark.tasks.items()}
