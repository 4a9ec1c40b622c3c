"""The answer is files, which are laid over the task's own.

It travels as JSON: an object of the files, or a string that says which edit did not apply.
"""

import difflib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from evalharness.benchmark.records import Task
from evalharness.failure_kinds import FAILED_EDIT, FORBIDDEN_FILE, NO_CODE
from evalharness.formats.answer_format import AnswerFormat
from evalharness.formats.file_changes import FailedEdit, changed_files
from evalharness.formats.file_rules import is_binary, refusal
from evalharness.languages.language import BuildError, Program, find_language
from evalharness.verdicts import Failure

NOT_FILES = 'the task has several files to write, so give "files", or add --extract'
WHOLE_FILES = (
    "Give each file that you write as its path on a line of its own, followed by its whole "
    "content in a fenced code block. Do not write tests or their configuration."
)
EDITS = """\
To change only part of a file, put edits in its block instead. The lines to find must match \
exactly one place in the file.

path/to/file
```
<<<<<<< SEARCH
the lines to find
=======
the lines to put in their place
>>>>>>> REPLACE
```"""


class Files(AnswerFormat):
    is_source = False

    def question(self, task: Task) -> str:
        parts = [task.question]
        if task.files:
            parts += ["## Starting files", *(_shown(*file) for file in task.files.items())]
        parts += ["## How to answer", WHOLE_FILES]
        usual = find_language(task.language).file_name
        if task.files:
            parts.append(EDITS)
        else:
            parts.append(f"If the task names no file, write {usual}.")
        return "\n\n".join(parts)

    def extract(self, reply: str, task: Task, is_cut_off: bool) -> str:
        return self.extract_after((), reply, task)

    def extract_after(self, earlier: Sequence[str], reply: str, task: Task) -> str:
        """A later turn starts from the last of the `earlier` answers that could be applied."""
        standing: Mapping[str, str] = {}
        for answer in filter(None, earlier):
            with suppress(BuildError):
                standing = _checked(answer, task)
        try:
            changed = changed_files(reply, task, standing)
        except FailedEdit as why:
            return json.dumps(str(why))
        return json.dumps({**standing, **changed}) if changed else ""

    def program(self, answer: str, task: Task) -> Program:
        return Program({**task.files, **_checked(answer, task)})

    def empty_answer(self, task: Task) -> str:
        return "{}"


def are_files(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(x, str) for x in (*value, *value.values()))


def diff(files: Mapping[str, str], task: Task) -> str:
    """Against the starting files, in the unified form."""
    lines: list[str] = []
    for path, text in files.items():
        old = task.files.get(path)
        names = "/dev/null" if old is None else f"a/{path}", f"b/{path}"
        if text != old and is_binary(text + (old or "")):
            lines.append(f"Binary files {names[0]} and {names[1]} differ")
        else:
            lines += difflib.unified_diff(
                (old or "").splitlines(), text.splitlines(), *names, lineterm=""
            )
    return "\n".join(lines)


def _checked(answer: str, task: Task) -> dict[str, str]:
    given = None
    with suppress(RecursionError, ValueError):
        given = json.loads(answer or "{}")
    if isinstance(given, str):
        raise BuildError(Failure(FAILED_EDIT, given))
    if given is None or not are_files(given):
        raise BuildError(Failure(NO_CODE, NOT_FILES))
    files = {path.removeprefix("./"): text for path, text in given.items()}
    if why := refusal(files, task):
        raise BuildError(Failure(FORBIDDEN_FILE, why))
    return files


def _shown(path: str, text: str) -> str:
    if is_binary(text):
        return f"{path} (a binary file, not shown)"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    body = text.removesuffix("\n") + "\n" if text else ""
    return f"{path}\n{fence}\n{body}{fence}"
