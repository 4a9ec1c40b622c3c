"""The answer is the middle between the task's prompt and its suffix. No whitespace is stripped."""

import re

from evalharness.benchmark.records import PYTHON, Task
from evalharness.formats.answer_format import AnswerFormat
from evalharness.formats.edit import fenced_blocks, is_python
from evalharness.languages.language import find_language

HOLE = "<FILL_HERE>"
REQUEST = (
    "A part of this {title} program is missing, at {hole}. Fill it in, change nothing else, "
    "and give the whole program in a markdown code block:\n```{name}\n{code}\n```"
)


class Infill(AnswerFormat):
    def question(self, task: Task) -> str:
        code = (task.prompt + HOLE + task.suffix).strip("\n")
        title = find_language(task.language).title
        return task.question or REQUEST.format(
            title=title, hole=HOLE, name=task.language, code=code
        )

    def extract(self, reply: str, task: Task, is_cut_off: bool) -> str:
        """A chat model may give the whole program, or only the middle."""
        blocks = fenced_blocks(reply)
        answers = [block for block in blocks if HOLE not in block] if blocks else [reply]
        if wholes := [whole for answer in answers if (whole := _as_whole(answer, task))]:
            return wholes[-1]
        return _with_middle(answers[0], task) if answers and reply.strip() else ""

    def empty_answer(self, task: Task) -> str:
        return joined(task, "")


def joined(task: Task, middle: str) -> str:
    return task.prompt + middle + task.suffix


def is_joined(text: str, task: Task) -> bool:
    """Whether this is already the prompt, some middle and the suffix."""
    if not task.prompt and fenced_blocks(text):
        return False
    return text.startswith(task.prompt) and text[len(task.prompt) :].endswith(task.suffix)


def _as_whole(code: str, task: Task) -> str:
    """A function that is given again gets the imports and helpers that stood before it."""
    start = re.compile(rf"(?m)^def {re.escape(task.entry_point)}\(")
    if (found := start.search(task.prompt)) and start.search(code):
        head = task.prompt[: found.start()]
        return code if head.strip() in code else head + code
    lines = [line for line in task.prompt.splitlines() if line.strip()]
    begins_alike = lines and code.lstrip("\n").startswith(lines[0])
    return code if begins_alike or is_joined(code, task) else ""


def _with_middle(code: str, task: Task) -> str:
    """The line break before a closing fence may or may not be the middle's own."""
    bare = code.removesuffix("\n")
    middles = [bare + "\n", bare] if task.prompt.endswith("\n") else [bare, bare + "\n"]
    programs = [joined(task, middle) for middle in middles]
    return next((p for p in programs if task.language != PYTHON or is_python(p)), programs[0])
