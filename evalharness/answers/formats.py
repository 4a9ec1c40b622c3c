"""The answer formats whose answer is one text: how each is asked, and becomes a program."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from evalharness.answers.reasoning import split_reasoning
from evalharness.core.task import PYTHON, AnswerFormat, Program, Task, before_stops
from evalharness.core.verdict import Failure
from evalharness.languages.language import find_language
from evalharness.support.fences import split_blocks

INSTRUCTION = (  # EvalPlus's
    "Please provide a self-contained Python script that solves the following problem "
    "in a markdown code block:"
)
REQUEST = "Please complete this {} code, and give the whole function in a markdown code block:"
HOLE = "<FILL_HERE>"
INFILL_REQUEST = (
    "A part of this {title} program is missing, at {hole}. Fill it in, change nothing else, "
    "and give the whole program in a markdown code block:\n```{name}\n{code}\n```"
)


FAILED = (
    "Your program failed: {}\nPlease fix it, and give the whole program in a markdown code block."
)


NO_PROGRAM = "Your answer has no program. Please give the whole program in a markdown code block."
FENCE = re.compile(r"^[ \t]*(```|~~~)|```(python|py)?[ \t]*\r?$", re.MULTILINE | re.IGNORECASE)


# Other languages have fences in their doc comments, after the comment's own mark.
BARE_FENCE = re.compile(r"^[ \t]*(```|~~~)|^[^\n/*#]*```[\w+]*[ \t]*\r?$", re.MULTILINE)


OPENS_BLOCK = re.compile(r"[^`]*```[ \t]*\w")


INDENTED = re.compile(r"[\r\n]*(  |\t)")


@dataclass(frozen=True)
class Script(AnswerFormat):
    """A whole program. The other formats take their defaults from it."""

    def question(self, task: Task) -> str:
        title = find_language(task.language).title
        request = INSTRUCTION if task.language == PYTHON else REQUEST.format(title)
        return task.question or f"{request}\n```{task.language}\n{task.prompt.strip()}\n```"

    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
        return find_language(task.language).find_script(reply, task)

    def program(self, answer: str, task: Task) -> Program:
        return Program({find_language(task.language).file_name: answer}, task.preamble)

    def empty_answer(self, task: Task) -> str:
        if task.language != PYTHON:
            return find_language(task.language).closed(task.prompt)
        named = [name for tests in task.suites.values() for name in tests.required_names]
        names = {name.rpartition(".")[2] for name in [task.entry_point, *named] if name}
        return "".join(f"def {name}(*args, **kwargs): pass\n" for name in sorted(names))

    def stands_alone(self, completion: str, task: Task) -> bool:
        if task.language == PYTHON:
            return not INDENTED.match(completion)
        if not INDENTED.match(completion):  # which a body in braces need not be
            return task.entry_point in completion or looks_raw(completion, task.language)
        signature = task.prompt.strip().rpartition("\n")[2].strip()
        return completion.lstrip().startswith(signature) or bool(OPENS_BLOCK.match(completion))

    def is_well_formed(self, answer: str, task: Task) -> bool:
        language = find_language(task.language)
        if task.language == PYTHON:
            return not language.syntax_problem(answer)
        if not looks_raw(answer, task.language):
            return True
        # A program's own text may hold a fence, but JavaScript also parses one at its start.
        begins_as_code = not answer.lstrip().startswith(("```", "<think"))
        return begins_as_code and language.has_parser and not language.syntax_problem(answer)

    def complaint(self, failure: Failure | None) -> str:
        return FAILED.format(failure) if failure else NO_PROGRAM


@dataclass(frozen=True)
class Function(Script):
    """The task's function, with all that it needs."""

    closing: str = ""
    """What follows the prompt and a completion, to make a whole program."""

    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
        return find_language(task.language).find_function(reply, task, is_cut_off)

    def program(self, answer: str, task: Task) -> Program:
        # Where the benchmark's own tests bring the closing brace, a program may leave it out.
        source = find_language(task.language).closed(answer) if self.closing else answer
        return super().program(source, task)

    def wording(self, task: Task) -> tuple[str, ...]:
        return (self.question(task), "", self.closing) if self.closing else super().wording(task)

    def direct_reply(self, text: str, task: Task) -> tuple[str, bool]:
        return super().direct_reply(text + self.closing, task)

    def completed(self, completion: str, task: Task, stops: Sequence[str]) -> str:
        return super().completed(completion, task, stops) + self.closing

    def listed(self, code: str, task: Task, stops: Sequence[str]) -> str:
        """Such a list has the stripped prompt, with a completion that may have been cut."""
        added = code.removeprefix(task.prompt.strip())
        if added != code and before_stops(added, stops) == added:
            return code + self.closing
        return find_language(task.language).closed(code) if self.closing else code


@dataclass(frozen=True)
class Instructed(Function):
    """A function that a chat asks for in the benchmark's own words, as in HumanEvalPack."""

    instruction: str = ""
    context: str = ""
    """What a model without a chat template is shown before the prompt."""

    def question(self, task: Task) -> str:
        return self.instruction

    def statement(self, task: Task) -> str:
        return self.instruction

    def has_own_wording(self, task: Task) -> bool:
        return True

    def wording(self, task: Task) -> tuple[str, ...]:
        return self.instruction, self.context, self.closing

    def direct_prompt(self, task: Task) -> str:
        return self.context + task.prompt.rstrip() if self.context else task.prompt.strip()

    def direct_reply(self, text: str, task: Task) -> tuple[str, bool]:
        """It ends where the prompt's braces are closed, in place of stop strings."""
        source = self.direct_prompt(task).removeprefix(self.context) + text
        end = find_language(task.language).end_of_function(source, len(task.prompt.strip()))
        return source[:end], end is not None

    def completed(self, completion: str, task: Task, stops: Sequence[str]) -> str:
        return task.prompt + completion


class Edit(Instructed):
    """A whole Python file, changed as an instruction says."""

    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
        """The first block, as in CanItEdit's own tool. A bare file may have fences in a string."""
        blocks = fenced_blocks(reply)
        program = blocks[0] if blocks and not is_python(reply) else reply
        return program if program.strip() else ""


@dataclass(frozen=True)
class Text(Script):
    """Any text. Its tests find it in the variable `ANSWER`."""

    wrapper: str = ""
    """Code that follows that variable in the program."""
    find_answer: Callable[[str], str] | None = None
    """What finds it in a reply. The default is the last fenced block, or else the whole reply."""

    is_source = False

    @property
    def sources(self) -> Sequence[str]:
        return [self.wrapper]

    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
        if self.find_answer:
            return self.find_answer(reply)
        return [reply, *(block.text for block in split_blocks(reply) if block.fence)][-1].strip()

    def program(self, answer: str, task: Task) -> Program:
        program = super().program(f"ANSWER = {answer!r}\n{self.wrapper}", task)
        return replace(program, answer=answer)

    def empty_answer(self, task: Task) -> str:
        return ""

    def is_well_formed(self, answer: str, task: Task) -> bool:
        """A wrapper evaluates it as Python."""
        if self.wrapper:
            return super().is_well_formed(answer.strip(), task)
        return not looks_raw(answer, task.language)


@dataclass(frozen=True)
class Infill(Script):
    """The middle of a program. An answer is stored with the prompt and the suffix around it."""

    suffix: str = ""

    def question(self, task: Task) -> str:
        code = self.completed(HOLE, task, ()).strip("\n")
        title = find_language(task.language).title
        usual = INFILL_REQUEST.format(title=title, hole=HOLE, name=task.language, code=code)
        return task.question or usual

    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
        """A chat model may give the whole program, or only the middle."""
        blocks = fenced_blocks(reply)
        answers = [block for block in blocks if HOLE not in block] if blocks else [reply]
        if wholes := [whole for answer in answers if (whole := _as_whole(answer, task))]:
            return wholes[-1]
        return _with_middle(answers[0], task) if answers and reply.strip() else ""

    def empty_answer(self, task: Task) -> str:
        return task.prompt + self.suffix

    def stands_alone(self, completion: str, task: Task) -> bool:
        return False

    def statement(self, task: Task) -> str:
        return self.question(task)

    def has_own_wording(self, task: Task) -> bool:
        return True

    def wording(self, task: Task) -> tuple[str, ...]:
        return self.question(task), task.prompt, self.suffix

    def direct_reply(self, text: str, task: Task) -> tuple[str, bool]:
        return self.completed(text, task, ()), False

    def completed(self, completion: str, task: Task, stops: Sequence[str]) -> str:
        return task.prompt + completion + self.suffix

    def is_answer(self, text: str, task: Task) -> bool:
        if not task.prompt and fenced_blocks(text):
            return False
        return text.startswith(task.prompt) and text[len(task.prompt) :].endswith(self.suffix)


def looks_raw(text: str, language: str) -> bool:
    """For text that does not compile: whether prose or reasoning is the likely cause."""
    fence = FENCE if language == PYTHON else BARE_FENCE
    return bool(fence.search(text) or split_reasoning(text).reasoning)


def fenced_blocks(reply: str) -> list[str]:
    """Exactly as they stand, with their indents and their blank lines."""
    return [block.text for block in split_blocks(reply, is_python=True) if block.fence]


def is_python(source: str) -> bool:
    try:
        ast.parse(source)
    except (MemoryError, RecursionError, SyntaxError, ValueError):
        return False
    return True


def _as_whole(code: str, task: Task) -> str:
    """A function that is given again gets the imports and helpers that stood before it."""
    start = re.compile(rf"(?m)^def {re.escape(task.entry_point)}\(")
    if (found := start.search(task.prompt)) and start.search(code):
        head = task.prompt[: found.start()]
        return code if head.strip() in code else head + code
    lines = [line for line in task.prompt.splitlines() if line.strip()]
    begins_alike = lines and code.lstrip("\n").startswith(lines[0])
    return code if begins_alike or task.answer_format.is_answer(code, task) else ""


def _with_middle(code: str, task: Task) -> str:
    """The line break before a closing fence may or may not be the middle's own."""
    bare = code.removesuffix("\n")
    middles = [bare + "\n", bare] if task.prompt.endswith("\n") else [bare, bare + "\n"]
    programs = [task.answer_format.completed(middle, task, ()) for middle in middles]
    return next((p for p in programs if task.language != PYTHON or is_python(p)), programs[0])
