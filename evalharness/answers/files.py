"""The answer is files, which are laid over the task's own.

It travels as JSON: an object of the files, or a string that says which edit did not apply.
"""

import difflib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from evalharness.answers.edits import Block, Edit, FailedEdit, edited, read_blocks, searched_file
from evalharness.answers.formats import Script
from evalharness.core.failure_kinds import FAILED_EDIT, FORBIDDEN_FILE, NO_CODE
from evalharness.core.sample import Sample
from evalharness.core.task import Program, Task
from evalharness.core.verdict import BuildError, Failure
from evalharness.languages.language import find_language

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


FILES_FAILED = (
    "Your answer failed: {}\n{} Please fix it, and give each file's path before its block."
)


NO_FILES = "Your answer has no file. Please give each file's path, and then a fenced code block."
APPLIED = "Further edits apply to the files as you left them."
NOT_APPLIED = "None of it was applied."

TESTS, CONFTEST = "tests", "conftest.py"
MOST_FILES, MOST_CHARACTERS = 200, 4 << 20
LONGEST_NAME, LONGEST_PATH = 200, 500  # in bytes
# Each is matched against every part of a path, in lower case.
TEST_FILES = (
    "test_*.py",
    "*_test.py",
    "*_test.go",
    "*.test.*[jt]s*",
    "*.spec.*[jt]s*",
    "__tests__",
)
TEST_SETTINGS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
    *("setup.cfg", "pyproject.toml", "sitecustomize.py", "usercustomize.py", "*.pth", "*.pyc"),
)
BUILD_SETTINGS = (
    *("go.mod", "go.sum", "go.work", "cargo.toml", "cargo.lock", "build.rs", ".cargo"),
    *("rust-toolchain", "rust-toolchain.toml", "package.json", ".npmrc", "node_modules"),
    *("jest.config.*", "vitest.config.*", "makefile", "gnumakefile", "cmakelists.txt"),
    *("pom.xml", "*.gradle", "*.gradle.kts", "gradlew", "mvnw", "vendor"),
    *("*.dist-info", "*.egg-info", ".*rc", ".*rc.*", "babel.config.*"),
)
SHELL = ("sh", "bash", "shell", "zsh", "powershell", "cmd")
NEVER_FILES = ("console", "terminal", "shell-session", "output", "stdout", "pycon")
DEFINITION = re.compile(r"\b(?:def|class|fn|func|function|struct|type|interface) +(\w+)")
CODE_LINE = re.compile(r"(?m)^(?:(?:def|class|import|package|pub|fn|function|#include) |\w+ = )")


@dataclass(frozen=True)
class Files(Script):
    start: Mapping[str, str] = field(default_factory=dict)
    """The files that it is laid over, by path."""
    has_command: bool = False
    """Whether a command runs the tests, so that an answer may not change how they are built."""

    is_source = False
    takes_files = True

    @property
    def sources(self) -> Sequence[str]:
        return list(self.start.values())

    def question(self, task: Task) -> str:
        parts = [task.question]
        if self.start:
            parts += ["## Starting files", *(shown_file(*file) for file in self.start.items())]
        parts += ["## How to answer", WHOLE_FILES]
        usual = find_language(task.language).file_name
        if self.start:
            parts.append(EDITS)
        else:
            parts.append(f"If the task names no file, write {usual}.")
        return "\n\n".join(parts)

    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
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
        return Program({**self.start, **_checked(answer, task)})

    def empty_answer(self, task: Task) -> str:
        return "{}"

    def complaint(self, failure: Failure | None) -> str:
        if not failure:
            return NO_FILES
        is_refused = failure.kind in (FAILED_EDIT, FORBIDDEN_FILE)
        return FILES_FAILED.format(failure, NOT_APPLIED if is_refused else APPLIED)

    def has_own_wording(self, task: Task) -> bool:
        return True

    def direct_prompt(self, task: Task) -> str:
        return f"{self.question(task)}\n\n## Answer\n"

    def is_answer(self, text: str, task: Task) -> bool:
        """A JSON object of files is one, unless the task's one file is JSON."""
        with suppress(RecursionError, ValueError):
            return are_files(json.loads(text)) and not (obvious_file(task) or "").endswith(".json")
        return False

    def is_well_formed(self, answer: str, task: Task) -> bool:
        return answer.startswith("diff --git ") or super().is_well_formed(answer, task)

    def fitted(self, sample: Sample, task: Task) -> Sample:
        """A diff is applied, and a plain program goes to the task's one obvious file."""
        if sample.is_files or sample.problem:
            return sample
        if self.is_answer(sample.solution, task):
            return Sample(sample.task_id, sample.solution, sample.extra, is_files=True)
        if sample.solution.startswith(("diff --git ", "--- ")):
            answer = self.extract(sample.solution, task, False, ()) or "{}"
            return Sample(sample.task_id, answer, sample.extra, is_files=True)
        if path := obvious_file(task):
            return Sample.of_files(
                sample.task_id, {**sample.extra, "files": {path: sample.solution}}
            )
        return sample  # which fails, for want of files

    def last_answer(self, sample: Sample) -> Sample | None:
        """The last reply may hold only edits to the earlier ones."""
        with suppress(LookupError, RecursionError, TypeError, ValueError):
            answer = json.loads(sample.extra["turn_solutions"][-1])
            if isinstance(answer, str) or are_files(answer):
                return Sample(sample.task_id, json.dumps(answer), sample.extra, is_files=True)
        return None


def are_files(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(x, str) for x in (*value, *value.values()))


def diff(files: Mapping[str, str], task: Task) -> str:
    """Against the starting files, in the unified form."""
    lines: list[str] = []
    for path, text in files.items():
        old = starting_files(task).get(path)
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


def shown_file(path: str, text: str) -> str:
    if is_binary(text):
        return f"{path} (a binary file, not shown)"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    body = text.removesuffix("\n") + "\n" if text else ""
    return f"{path}\n{fence}\n{body}{fence}"


def is_binary(text: str) -> bool:
    return bool(re.search("[\0\udc80-\udcff]", text))


def file_bytes(text: str) -> bytes:
    """A binary file's bytes come back as they were read."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:  # a model's lone surrogate
        return text.encode(errors="replace")


def reference_files(task: Task) -> dict[str, str]:
    return dict(json.loads(task.reference or "{}"))


def known_files(task: Task) -> dict[str, str]:
    """Its starting files, with the reference's laid over them."""
    return {**starting_files(task), **reference_files(task)}


def named_paths(task: Task) -> list[str]:
    """Those of its known files, and of the Python files that its statement names."""
    return [*known_files(task), *re.findall(r"[\w/]+\.py\b", task.question)]


def module_names(task: Task) -> set[str]:
    """What its code may import that is no library."""
    paths = named_paths(task)
    return {part.removesuffix(".py") for path in paths for part in path.split("/")}


def why_forbidden(path: str, task: Task) -> str | None:
    """To follow the path."""
    parts = path.lower().split("/")
    if ".." in parts or re.match("/|~|[A-Za-z]:", path):
        return "is outside the task's folder"
    if "\\" in path or not path.isprintable() or {"", "."} & {*parts}:
        return "is not a plain path"
    longest = max(len(part.encode()) for part in path.split("/"))
    if longest > LONGEST_NAME or len(path.encode()) > LONGEST_PATH:
        return "is too long a name"

    def matches(patterns: tuple[str, ...]) -> bool:
        return any(fnmatchcase(part, pattern) for part in parts for pattern in patterns)

    if parts[0] == TESTS or matches(TEST_FILES) or re.search(r"Tests?\.java$", path):
        return "is a test, or lies among the tests"
    has_command = isinstance(task.answer_format, Files) and task.answer_format.has_command
    # The folder is also the command's home, where tools look for their settings.
    is_hidden = any(part.startswith(".") for part in parts[:-1])
    if matches(TEST_SETTINGS) or (has_command and (is_hidden or matches(BUILD_SETTINGS))):
        return "configures the tests"
    return None


def refusal(files: Mapping[str, str], task: Task) -> str | None:
    """Why they cannot be laid over the task's. What the task itself holds is always allowed."""
    reference = reference_files(task)
    new = {
        p: t for p, t in files.items() if t not in (starting_files(task).get(p), reference.get(p))
    }
    if len(new) > MOST_FILES or sum(map(len, new.values())) > MOST_CHARACTERS:
        return f"the answer is past the limit of {MOST_FILES} files and {MOST_CHARACTERS >> 20} MiB"
    for path in new:
        if why := why_forbidden(path, task):
            return f"{path[:100]!r} {why}"
    paths = {*starting_files(task), *files}
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    if both := paths & folders:
        return f"{min(both)[:100]!r} would be both a file and a folder"
    return None


def obvious_file(task: Task) -> str | None:
    """The only one that the reference changes, or else that the statement or start/ offers."""
    language = find_language(task.language)
    usual, ending = language.file_name, language.file_ending
    changed = [
        p for p, text in reference_files(task).items() if text != starting_files(task).get(p)
    ]
    named = re.findall(rf"(?<![\w./-])\w[\w./-]*{re.escape(ending)}\b", task.question)
    named = [next((p for p in starting_files(task) if p.endswith(f"/{n}")), n) for n in named]
    given = [path for path, text in starting_files(task).items() if not is_binary(text)]
    sources = [path for path in given if path.endswith(ending)]
    for paths in (changed, named, sources, [p for p in given if p in task.question]):
        free = {p for p in paths if not (why_forbidden(p, task) or p.endswith("__init__.py"))}
        if free:
            return free.pop() if len(free) == 1 else None
    return usual


def starting_files(task: Task) -> Mapping[str, str]:
    assert isinstance(task.answer_format, Files)
    return task.answer_format.start


def is_test_file(path: str) -> bool:
    """By pytest's rule."""
    return bool(re.search(r"(?:^|/)test_[^/]*\.py$|_test\.py$", path))


def changed_files(reply: str, task: Task, standing: Mapping[str, str]) -> dict[str, str]:
    """Those that the reply writes, when `standing` has been laid over the task's own."""
    files, written = {**starting_files(task), **standing}, set()
    obvious = obvious_file(task)
    known = {*files, *reference_files(task), obvious or find_language(task.language).file_name}
    parts = [*read_blocks(reply, known)]
    if not parts and CODE_LINE.search(reply):
        parts = [Block(reply.strip() + "\n", "", None)]
    hunks = [part for part in parts if isinstance(part, Edit) and part.is_hunk]
    edits, path, unnamed = 0, None, []
    for part in parts:
        name = part.name and _in_full(part.name, known)
        if isinstance(part, Edit):
            if not part.is_hunk:
                edits += 1
                path = name or path or searched_file(part, files) or obvious
                written.add(_apply(part, f"SEARCH/REPLACE block {edits}", path, files, task))
        elif not name:
            unnamed.append(part)
        elif _is_file(part, name, files.get(name, ""), task):
            is_repeated = name in files and files[name].rstrip() == part.text.rstrip()
            files[name] = files[name] if is_repeated else part.text
            written.add(name)
    if obvious and obvious not in written:
        wanted = _defined(files.get(obvious, "") + reference_files(task).get(obvious, ""))
        fitting = [b for b in unnamed if b.text.strip() and _may_hold(b.tag, obvious, task)]
        # Beside named files, it is most likely an example of their use.
        if fitting := [b for b in fitting if not (written or hunks) or wanted & _defined(b.text)]:
            files[obvious] = max(reversed(fitting), key=lambda b: _rank(b, wanted)).text
            written.add(obvious)
    whole, shifts = {*written}, Counter[str | None]()
    for number, hunk in enumerate(hunks, 1):
        path = _in_full(hunk.name, known) if hunk.name else searched_file(hunk, files) or obvious
        if path not in whole:  # or the diff only shows what has changed
            moved = hunk if hunk.line is None else replace(hunk, line=hunk.line + shifts[path])
            written.add(_apply(moved, f"hunk {number}", path, files, task))
            shifts[path] += len(hunk.readings[0][1]) - len(hunk.readings[0][0])
    if not (obvious or written) and any(_defined(block.text) for block in unnamed):
        raise FailedEdit("its code names no file, and the task has several")
    return {path: files[path] for path in sorted(written)}


def _in_full(name: str, known: set[str]) -> str:
    """Models leave out the folder of a file that they were shown."""
    longer = [path for path in known if path.endswith(f"/{name}")]
    is_short = name not in known and len(longer) == 1 and name != "__init__.py"
    return longer[0] if is_short else name


def _defined(text: str) -> set[str]:
    return {*DEFINITION.findall(text)}


def _rank(block: Block, wanted: set[str]) -> tuple[int, bool, bool]:
    defined = _defined(block.text)
    return len(defined & wanted), bool(defined), bool(block.tag)


def _may_hold(tag: str, path: str, task: Task) -> bool:
    language, ending = find_language(task.language), path.rpartition(".")[2]
    is_source = language.file_name.endswith(f".{ending}")
    return tag in ("", ending, path.lower()) or (is_source and tag in language.names)


def _is_file(block: Block, path: str, old: str, task: Task) -> bool:
    if block.tag in NEVER_FILES:
        return False
    if block.tag in SHELL:
        return path.endswith((".sh", ".bash")) or not ("." in path or block.is_mentioned)
    if not block.is_mentioned:
        return True
    # "Use a.py like this:" introduces an example, which defines nothing.
    return _may_hold(block.tag, path, task) and bool(_defined(block.text) or not _defined(old))


def _apply(edit: Edit, title: str, path: str | None, files: dict[str, str], task: Task) -> str:
    if not path:
        raise FailedEdit(f"{title} names no file")
    try:
        files[path] = edited(files.get(path), edit)
    except FailedEdit as why:
        if not why_forbidden(path, task):
            raise FailedEdit(f"{title}, for {path}: {why}") from None
        files[path] = "(to be refused for its name)"
    return path
