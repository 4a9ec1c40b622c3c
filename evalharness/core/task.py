"""A task, and its two open parts: the format of its answers, and its suites of tests."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

from typing_extensions import Self

from evalharness.core.config import Environment, JudgeConfig, Limits
from evalharness.core.sample import Sample
from evalharness.core.suite_run import SuiteRun
from evalharness.core.verdict import Baseline, BrokenTask, Failure, SuiteVerdict, UnusableTests
from evalharness.sandbox.sandbox import Sandbox

BASE = "base"
PLUS = "plus"
NO_TESTS = "it has no tests, so any program would pass"
PYTHON = "python"
SOLUTION = "solution"  # the module that test code imports a Python program as
REFERENCE_SECONDS = 60


@dataclass(frozen=True)
class Task:
    task_id: str
    prompt: str
    """The code that a completion follows. It is what the model is shown, unless `question` is."""
    entry_point: str
    """A function, `Class.method`, or "" if the answer is a whole script."""
    reference: str
    """An answer that solves the task, or "" if there is none."""
    suites: Mapping[str, "Suite"]
    """By name. Each suite's score counts those before it too."""
    answer_format: "AnswerFormat"
    language: str = PYTHON
    environment: Environment = field(default_factory=Environment)
    question: str = ""
    """The model's whole prompt, in place of the protocol's wording around `prompt`."""
    contract: str = ""
    """Statements that raise unless the function's arguments are valid."""
    preamble: str = ""
    """Code that runs before any program, in its namespace."""
    metadata: Mapping[str, object] = field(default_factory=dict)
    """What its tasks can be filtered and grouped by, such as a date."""
    needed_names: Sequence[str] = ()
    """What the tests may take from the program, and so what extraction must keep."""
    defect: str = ""
    """Why no program can be judged on it, if its row shows that."""

    @property
    def is_cheatable(self) -> bool:
        return any(suite.is_cheatable for suite in self.suites.values())

    @property
    def statement(self) -> str:
        return self.answer_format.statement(self)

    def program(self, answer: str) -> "Program":
        """Raises BuildError."""
        return self.answer_format.program(answer, self)

    def suite(self, name: str) -> "Suite":
        """A fresh copy that knows its task, and so can be run."""
        suite = replace(self.suites[name])
        vars(suite)["task"] = replace(self, suites={name: self.suites[name]})
        return suite


@dataclass(frozen=True)
class Program:
    files: Mapping[str, str]
    """By path. The language's `file_name` is the one to start from."""
    preamble: str = ""
    """Code that comes before that file's own."""
    has_tests: bool = False
    """Whether test code has been added to it. If not, it is built as a contest's judge would."""
    flags: Sequence[str] = ()
    """The benchmark's own, for the compiler."""
    answer: str = ""
    """The answer that it was made of, where that is text and not source."""


class AnswerFormat(ABC):
    """How a task is asked, and how a reply becomes a program."""

    is_source = True
    """Whether the answer is itself the program's source."""
    takes_files = False
    """Whether the answer is a JSON object of files."""
    shows_oracle_files = False
    """Whether its question holds the files that the reference changes, from a repository."""
    suffix: str | None = None
    """The code that follows the answer, if that is the middle of a program."""

    @abstractmethod
    def question(self, task: Task) -> str:
        """The user's message, in a chat whose answer is not begun for the model."""

    @abstractmethod
    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
        """The answer in a reply whose reasoning has been dropped, or "" if it has none.

        `earlier` holds the answers of a conversation's turns so far.
        """

    @abstractmethod
    def program(self, answer: str, task: Task) -> Program: ...

    @abstractmethod
    def empty_answer(self, task: Task) -> str:
        """One that has the right form, and does nothing."""

    @abstractmethod
    def stands_alone(self, completion: str, task: Task) -> bool:
        """Whether a stored completion is a whole reply, and does not follow the prompt."""

    @abstractmethod
    def is_well_formed(self, answer: str, task: Task) -> bool:
        """As far as that shows without running it. A raw reply seldom is."""

    @abstractmethod
    def complaint(self, failure: Failure | None) -> str:
        """What the model is told of a failure. None stands for a reply that had no answer."""

    @property
    def sources(self) -> Sequence[str]:
        """The task's own code that it holds."""
        return ()

    def statement(self, task: Task) -> str:
        """What the task shows the model."""
        return task.question or task.prompt

    def has_own_wording(self, task: Task) -> bool:
        """Whether EvalPlus's prompts and stops, which are for Python functions, do not apply."""
        return task.language != PYTHON

    def wording(self, task: Task) -> tuple[str, ...]:
        """What shapes its answers, beside the prompt. Run records store a digest of this."""
        return (self.question(task), "", "") if self.has_own_wording(task) else ()

    def direct_prompt(self, task: Task) -> str:
        """For a model that has no chat template."""
        if task.question or self.has_own_wording(task):
            return task.question or task.prompt
        return task.prompt.strip() + "\n"

    def direct_reply(self, text: str, task: Task) -> tuple[str, bool]:
        """What a model has added to that prompt as a whole reply, and whether we have ended it."""
        return (text if task.question else self.direct_prompt(task) + text), False

    def completed(self, completion: str, task: Task, stops: Sequence[str]) -> str:
        """The answer that a stored completion of the prompt makes."""
        if task.language == PYTHON or task.question:
            return task.prompt + completion
        return task.prompt + before_stops(completion, stops)

    def listed(self, code: str, task: Task, stops: Sequence[str]) -> str:
        """The answer that an item in bigcode-evaluation-harness's lists makes."""
        return code

    def is_answer(self, text: str, task: Task) -> bool:
        """Whether the text plainly needs no extraction."""
        return False

    def fitted(self, sample: Sample, task: Task) -> Sample:
        """In the form that it is judged and stored in."""
        return sample

    def last_answer(self, sample: Sample) -> Sample | None:
        """The answer that stood at a conversation's end, if its last reply does not tell that."""
        return None


@dataclass(frozen=True)
class Suite:
    """Tests, and the code that runs a program on them. A worker keeps it, with all that it caches.

    Every mishap is one of three. The program's own goes into the verdict, the task's is raised as
    BrokenTask, and ours as Fault.
    """

    inputs: Sequence[Any]
    """One for each test, as the results name those that failed."""

    task: ClassVar[Task]
    """Set on the copy that `Task.suite` gives."""
    languages: ClassVar[frozenset[str] | None] = None
    """None is any."""
    may_be_left_out: ClassVar[bool] = True
    """Whether a broken task is left out of a score by name, rather than ending the run."""

    @classmethod
    def from_row(cls, fields: Mapping[str, Any], task: Task) -> Self:
        """`fields` is the card's table of that name, filled in from a row. Raises ValueError."""
        return cls(**fields)

    def provide(self) -> str:
        """Before any model loads: fetches its packages, and says why if it could not.

        Raises MissingToolchain if it lacks its test tool.
        """
        return ""

    def prepare(self, sandbox: Sandbox, rules: JudgeConfig) -> Baseline:
        """Runs once, before any program. The reference must pass, or else an empty answer fail."""
        task, limits = self.task, Limits(REFERENCE_SECONDS, memory_bytes=rules.limits.memory_bytes)
        program = task.program(task.reference)
        verdict = self.run(sandbox, program, Baseline(), replace(rules, limits=limits))
        if task.reference and verdict.failure:
            raise BrokenTask(task.task_id, str(verdict.failure))
        if not (task.reference or verdict.failure):
            raise UnusableTests(task.task_id, "its tests pass without any program")
        return Baseline(verdict.seconds if task.reference else 0)

    def run(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, rules: JudgeConfig
    ) -> SuiteVerdict:
        run = SuiteRun(len(self.inputs), rules, baseline.seconds)
        tests = partial(self.run_tests, sandbox, program, baseline, run)
        return run.verdict(tests, partial(self.explain, baseline))

    def run_tests(
        self, sandbox: Sandbox, program: Program, baseline: Baseline, run: SuiteRun
    ) -> Generator[Failure | None, None, None]:
        """Yields each test's failure or None, from `run.next_test` on, and charges its time."""
        raise NotImplementedError

    def explain(self, baseline: Baseline, test: int, failure: Failure) -> Failure:
        """Adds the test's call and its expected value."""
        return failure

    def visible_tests(self, shown: str) -> Self:
        """Those that stand in that prompt, and so may be shown to the model."""
        return replace(self, inputs=[])

    def briefing(self, task: Task) -> str:
        """What a card's question must begin with, for the model to be able to answer it."""
        return ""

    def with_inputs(self, inputs: Sequence[Sequence[object]]) -> "Suite | None":
        """The same on other arguments, for the reference to answer. None if it has no arguments."""
        return None

    def may_use_libraries(self) -> bool:
        """Whether it does, even where its own code and the program seem not to."""
        return False

    @property
    def needs_baseline(self) -> bool:
        return bool(self.inputs)

    @property
    def runs_reference(self) -> bool:
        """Whether `prepare` runs the task's reference."""
        return True

    @property
    def is_cheatable(self) -> bool:
        return False

    @property
    def sources(self) -> Sequence[str]:
        """Its test code."""
        return ()

    @property
    def required_names(self) -> Sequence[str]:
        """What it takes from the program, beside the task's entry point."""
        return ()

    @property
    def own_code(self) -> str:
        """With its task's."""
        task = self.task
        parts = task.preamble, task.prompt, task.reference, *task.answer_format.sources
        return "\n".join([*parts, getattr(self, "checker", None) or "", *self.sources])


def with_visible_tests(task: Task) -> Task:
    """Its first suite's tests that stand in its prompt. With none, a program is only loaded."""
    name = next(iter(task.suites))
    return replace(task, suites={name: task.suite(name).visible_tests(task.statement)})


def before_stops(text: str, stops: Sequence[str]) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]
