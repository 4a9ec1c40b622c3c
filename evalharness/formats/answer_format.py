"""What an answer format must tell us."""

from abc import ABC, abstractmethod

from evalharness.benchmark.records import PYTHON, Task
from evalharness.languages.language import Program, find_language

INSTRUCTION = (  # EvalPlus's
    "Please provide a self-contained Python script that solves the following problem "
    "in a markdown code block:"
)
REQUEST = "Please complete this {} code, and give the whole function in a markdown code block:"


class AnswerFormat(ABC):
    is_source = True
    """Whether the answer is itself the program's source."""

    def question(self, task: Task) -> str:
        """The user's message, in a chat whose answer is not begun for the model."""
        title = find_language(task.language).title
        request = INSTRUCTION if task.language == PYTHON else REQUEST.format(title)
        usual = f"{request}\n```{task.language}\n{task.prompt.strip()}\n```"
        return task.question or task.instruction or usual

    @abstractmethod
    def extract(self, reply: str, task: Task, is_cut_off: bool) -> str:
        """The answer in a reply whose reasoning has been dropped, or "" if it has none."""

    def program(self, answer: str, task: Task) -> Program:
        language = find_language(task.language)
        # Where the benchmark's own tests bring the closing brace, a program may leave it out.
        source = language.closed(answer) if task.closing else answer
        return Program({language.file_name: source}, task.preamble)

    def empty_answer(self, task: Task) -> str:
        """One that has the right form, and does nothing."""
        if task.language != PYTHON:
            return find_language(task.language).closed(task.prompt)
        named = [name for tests in task.suites.values() for name in tests.required_names]
        names = {name.rpartition(".")[2] for name in [task.entry_point, *named] if name}
        return "".join(f"def {name}(*args, **kwargs): pass\n" for name in sorted(names))
