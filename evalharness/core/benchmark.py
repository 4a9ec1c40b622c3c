"""A benchmark: its tasks, how its models are prompted, and its official settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evalharness.core.config import Recipe
from evalharness.core.task import Task
from evalharness.support.digests import digest


@dataclass(frozen=True)
class BasePrompt:
    """How a benchmark of questions asks a model that has no chat template."""

    texts: Mapping[str, str]
    """By task."""
    is_official: bool


@dataclass(frozen=True)
class Protocol:
    """The defaults are EvalPlus's. The user's flags win over all of it."""

    system_prompt: str | None = None
    max_new_tokens: int | None = None
    lead_in: bool = False
    """Whether a question gets EvalPlus's begun answer and its stops, as code to complete does."""
    raw: bool = False
    """Whether a local model gets the question without its chat template."""
    base_stops: tuple[str, ...] = ()
    """Where an answer to a question also ends, if there is no chat template."""
    total_tokens: int | None = None
    """For prompts that we encode: a limit on prompt and answer, in place of `max_new_tokens`."""
    base_prompt: Callable[[], BasePrompt] | None = field(default=None, repr=False, compare=False)
    """A function, since making it may take a download."""

    max_turns: int = 1
    show_test_output: bool = False
    """Whether a model that has failed is shown what the hidden tests printed."""
    edit_formats: tuple[str, ...] = ()
    """Aider's, if its chat is how the model is asked. The first is the default."""

    def wording(self, stops: tuple[str, ...]) -> str | None:
        """For a run's record. None for the defaults, which records have never named."""
        parts = (self.system_prompt, self.lead_in, self.raw, self.base_stops)
        return digest(*parts, stops)[:16] if any(parts) else None


@dataclass(frozen=True)
class Official:
    """It stays as it is when a card extends the benchmark and changes its settings."""

    wording: str | None
    max_new_tokens: int | None
    test_seconds: float | None
    suite_seconds: float | None
    memory_bytes: int | None
    n_samples: int = 1
    temperature: float = 0.0
    top_p: float = 0.95
    needs_chat: bool = False
    """Whether we lack an official prompt for a model that has no chat template."""
    chat_departure: str = ""
    """How asking in a chat departs from the official prompt, if it does."""
    total_tokens: int | None = None
    max_turns: int = 1
    counts_every_task: bool = False
    """Whether its score counts a task that has no sample as failed."""
    has_its_tests: bool = True
    """False once a card has changed the tests, or how their results are compared."""


@dataclass(frozen=True)
class Benchmark:
    name: str
    digest: str
    """Tells versions of the data apart; results files call it `hash`."""
    tasks: Mapping[str, Task] = field(repr=False)
    direct_stops: tuple[str, ...] = ()
    """Where a direct completion ends, and any answer to a `question`."""
    test_seconds: float | None = None
    suite_seconds: float | None = None
    memory_bytes: int | None = None
    variant: str | None = None
    """Which cut of its extra tests, if it is not all of them."""
    protocol: Protocol = field(default_factory=Protocol)
    official: Official | None = None
    absent_tasks: int = 0
    """How many tasks of its release the files here lack. With any, every score is partial."""
    is_narrowed: bool = False
    """Whether some are absent only because the command chose others, so they were not read."""
    end_date_is_midnight: bool = False
    """Whether a date window ends as its last day begins, as LiveCodeBench's own does."""

    report: Callable[[Any], Mapping[str, object]] | None = field(default=None, repr=False)
    """Makes its official harness's report of the `Results`."""
    follow_up: Callable[[Any, Any], None] | None = field(default=None, repr=False)
    """Gets the `Judge` and the results by task, to add figures that depend on several samples."""
    metrics: tuple[str, ...] = ()
    """The installed metrics that it is scored with, beside pass@k."""
    columns: tuple[str, ...] = ()
    """Of its tasks' metadata. Each of their values gets a score of its own too."""
    forbids_training: bool = False
    """Whether its licence does, so that `export` refuses it."""
    python: Recipe | None = None
    """Its official environment, which programs run in once `evalharness prepare` has built it."""

    @property
    def suites(self) -> list[str]:
        """Their names, with the strictest last."""
        return list({name: None for task in self.tasks.values() for name in task.suites})

    @property
    def task_count(self) -> int:
        """In its release."""
        return len(self.tasks) + self.absent_tasks

    def with_environment(self, **changes: Any) -> "Benchmark":
        """Changes those fields of every task's environment."""
        tasks = {
            task_id: replace(task, environment=replace(task.environment, **changes))
            for task_id, task in self.tasks.items()
        }
        return replace(self, tasks=tasks)

    def as_official(self, **settings: Any) -> "Benchmark":
        """Declares its present prompts and limits the official ones."""
        official = Official(
            self.protocol.wording(self.direct_stops),
            self.protocol.max_new_tokens,
            self.test_seconds,
            self.suite_seconds,
            self.memory_bytes,
            total_tokens=self.protocol.total_tokens,
            max_turns=self.protocol.max_turns,
        )
        return replace(self, official=replace(official, **settings))
