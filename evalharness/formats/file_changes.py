"""What a reply's blocks and edits do to a task's files."""

import re
from collections.abc import Mapping, Sequence

from evalharness.benchmark.records import Task
from evalharness.formats.file_blocks import Block, Edit, read_blocks
from evalharness.formats.file_rules import obvious_file, reference_files, why_forbidden
from evalharness.languages.language import find_language

SHELL = ("sh", "bash", "shell", "zsh", "powershell", "cmd")
NEVER_FILES = ("console", "terminal", "shell-session", "output", "stdout", "pycon", "diff", "patch")
DEFINITION = re.compile(r"\b(?:def|class|fn|func|function|struct|type|interface) +(\w+)")
CODE_LINE = re.compile(r"(?m)^(?:(?:def|class|import|package|pub|fn|function|#include) |\w+ = )")


class FailedEdit(Exception):
    pass


def changed_files(reply: str, task: Task, standing: Mapping[str, str]) -> dict[str, str]:
    """Those that the reply writes, when `standing` has been laid over the task's own."""
    files, written = {**task.files, **standing}, set()
    obvious = obvious_file(task)
    known = {*files, *reference_files(task), obvious or find_language(task.language).file_name}
    parts = [*read_blocks(reply, known)]
    if not parts and CODE_LINE.search(reply):
        parts = [Block(reply.strip() + "\n", "", None)]
    edits, path, unnamed = 0, None, []
    for part in parts:
        name = part.name and _in_full(part.name, known)
        if isinstance(part, Edit):
            edits += 1
            path = name or path or _searched_file(part, files) or obvious
            if not path:
                raise FailedEdit(f"SEARCH/REPLACE block {edits} names no file")
            try:
                files[path] = _edited(files.get(path), part)
            except FailedEdit as why:
                if not why_forbidden(path, task):
                    where = f"SEARCH/REPLACE block {edits}, for {path}"
                    raise FailedEdit(f"{where}: {why}") from None
                files[path] = "\n".join(part.replacement or ())  # to be refused for its name
            written.add(path)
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
        if fitting := [b for b in fitting if not written or wanted & _defined(b.text)]:
            files[obvious] = max(reversed(fitting), key=lambda b: _rank(b, wanted)).text
            written.add(obvious)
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


def _searched_file(edit: Edit, files: Mapping[str, str]) -> str | None:
    holding = [path for path, text in files.items() if _places(text.split("\n"), edit.search)]
    return holding[0] if len(holding) == 1 else None


def _places(lines: Sequence[str], search: Sequence[str]) -> list[int]:
    """Whole lines must match, apart from white space at their ends."""
    text, wanted = ("".join(f"\n{line.rstrip()}" for line in x) + "\n" for x in (lines, search))
    first = text.find(wanted)
    found = [at for at in (first, text.find(wanted, first + 1)) if at >= 0]
    return [text.count("\n", 0, at) for at in found]


def _edited(text: str | None, edit: Edit) -> str:
    if edit.replacement is None:
        raise FailedEdit("it lacks its ======= or its >>>>>>> REPLACE")
    lines = text.removesuffix("\n").split("\n") if text else []
    if not "".join(edit.search).strip():
        lines += edit.replacement
    elif text is None:
        raise FailedEdit("there is no such file")
    elif len(places := _places(lines, edit.search)) == 1:
        lines[places[0] : places[0] + len(edit.search)] = edit.replacement
    else:
        first = next(line.strip() for line in edit.search if line.strip())
        problem = "matches more than one place" if places else "matches nothing"
        raise FailedEdit(f"its SEARCH, which begins {first[:80]!r}, {problem}")
    return "".join(f"{line}\n" for line in lines)
