"""The files, SEARCH/REPLACE edits and diffs in a reply, and what they do to a task's files."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from evalharness.support import fences

SEARCH, REPLACE = re.compile(fences.SEARCH), re.compile(fences.REPLACE)
DIVIDER = re.compile(r"={5,9}\s*")
DIFF = re.compile(r"(?m)\A\s*(?:diff --git .*\n|--- .*\n\+\+\+ |@@ .*@@)")
LONGEST_LABEL, MOST_DIVIDERS = 2000, 50
PATH = re.compile(r"[^\s`*\"'()<>=,]*\.[A-Za-z][\w+-]*|(?:\.\.)?/[\w./-]+|(?:Make|Docker)file")
LABEL = re.compile(
    r"(?i)(?:<\w+>|[\s#>*`\"'\[]|[-+=]+ |\d+[.)] )*"
    r"(?:(?:(?:new|updated|modified) )?(?:file(?: ?name| ?path)?|path)(?: \d+)?"
    r"[*`]*[: ][\s*`\"']*)?"
    r"(?P<name>[^*`\"']+?)(?:[\s*`\"'\]:]| [-=]+|\([\w ]+\)){0,12}"
)
COMMENT = re.compile(r"\s*(?:#|//|--|/\*|<!--)(.*?)(?:\*/|-->)?")
MOST_PLACES = 1000


@dataclass(frozen=True)
class Block:
    text: str
    tag: str
    name: str | None
    is_mentioned: bool = False
    """Whether the name only stood in a sentence, which may be about something else."""


@dataclass(frozen=True)
class Edit:
    name: str | None
    readings: Sequence[tuple[Sequence[str], Sequence[str]]]
    """The lines to find and those to put in their place, for each line that may be the divider.
    There is none if its markers are incomplete."""
    line: int | None = None
    """For a hunk of a diff: where it says that it begins, which settles a choice of places."""
    is_hunk: bool = False


def read_blocks(reply: str, known: Collection[str]) -> Iterator[Block | Edit]:
    if DIFF.match(reply):
        yield from _hunks(reply.split("\n"), None)
        return
    before = ""
    for block in fences.split_blocks(reply, holds_files=True):
        if block.fence:
            body = block.code.removesuffix("\n").split("\n") if block.text else []
            yield from _fenced(body, block.fence.info, before, known)
        before = "" if block.fence else block.text.rstrip().rpartition("\n")[2]


def _fenced(
    body: Sequence[str], info: str, before: str, known: Collection[str]
) -> Iterator[Block | Edit]:
    tag = re.split(r"[\s:{]", info)[0].lower()
    words = re.split(r"[\s=\"'{}]+", re.sub(r"^\w\w+:", "", info))
    name = next(filter(None, (_path(word, known) for word in words)), None)
    name = name or _label(before, known)
    comment = COMMENT.fullmatch(body[0].rstrip()[:LONGEST_LABEL]) if body else None
    if not name and comment and (told := _label(comment[1], known)):
        # A new file's name counts too, if it is plainly one of the same kind.
        endings = {path.rpartition(".")[2] for path in known}
        name = told if told in known or told.rpartition(".")[2] in endings else None
    mentioned = None if name else _mention(before, known)
    if not any(map(SEARCH.fullmatch, body)):
        text = "".join(f"{line}\n" for line in body)
        is_diff = tag in ("diff", "patch", "udiff") or DIFF.match(text)
        if is_diff and not str(name).endswith((".diff", ".patch")):
            yield from _hunks(body, name or mentioned)
            return
        yield Block(text, tag, name or mentioned, bool(mentioned))
        return
    at, name = 0, name or mentioned
    while at < len(body):
        line, at = body[at], at + 1
        if SEARCH.fullmatch(line):
            edit, at = _edit(body, at, name)
            yield edit
        else:
            name = _label(line, known) or name


def _edit(lines: Sequence[str], start: int, name: str | None) -> tuple[Edit, int]:
    """Also gives the line after it."""
    dividers: list[int] = []
    for at in range(start, len(lines)):
        if SEARCH.fullmatch(lines[at]):
            break
        if DIVIDER.fullmatch(lines[at]) and len(dividers) < MOST_DIVIDERS:
            dividers.append(at)
        elif dividers and REPLACE.fullmatch(lines[at]):
            return Edit(name, [(lines[start:d], lines[d + 1 : at]) for d in dividers]), at + 1
    return Edit(name, ()), len(lines)


def _hunks(lines: Sequence[str], name: str | None) -> Iterator[Edit]:
    """Of a unified diff. Its counts of lines are ignored, since models often get them wrong."""
    hunks: list[tuple[str | None, int | None, list[str]]] = [(name, None, [])]
    for line, following in pairwise([*lines, ""]):
        if line.startswith("--- ") and following.startswith("+++ "):
            old, new = (
                re.sub(r'^"?(?:[ab]/)?|"?(?:\t.*)?$', "", x[4:].strip()) for x in (line, following)
            )
            name = old if new == "/dev/null" else new
            hunks.append((name, None, []))
        elif line.startswith("@@"):
            number = re.match(r"@@ -(\d{1,9})(,0)?", line)
            hunks.append((name, int(number[1]) - (not number[2]) if number else None, []))
        elif line[:1] in " +-" and (
            hunks[-1][2] or line != f"+++ {line[4:]}" or hunks[-1][1] is not None
        ):
            hunks[-1][2].append(line)
    for path, start, body in hunks:
        while body and not body[-1]:
            body.pop()
        if any(line.startswith(("+", "-")) for line in body):
            old_lines, new_lines = ([x[1:] for x in body if x[:1] != sign] for sign in "+-")
            yield Edit(path, [(old_lines, new_lines)], start, is_hunk=True)


def _path(word: str, known: Collection[str]) -> str | None:
    return word.removeprefix("./") if word in known or PATH.fullmatch(word) else None


def _label(line: str, known: Collection[str]) -> str | None:
    """The name on a line that says nothing else."""
    line = " ".join(line.split()).replace("\\_", "_")
    found = LABEL.fullmatch(line) if len(line) < LONGEST_LABEL else None
    return _path(found["name"], known) if found else None


def _mention(line: str, known: Collection[str]) -> str | None:
    """The only file in a sentence or heading that introduces a block."""
    if len(line) > LONGEST_LABEL or not re.search(r"^\s*(#|\*\*)|:[\s*]*$", line):
        return None
    words = (word.rstrip(".:") for word in re.split(r"[\s`*\"'(),]+", line))
    endings = {path.rpartition(".")[2] for path in known}
    paths = filter(None, (_path(word, known) for word in words))
    names = {path for path in paths if path.rpartition(".")[2] in endings}
    return names.pop() if len(names) == 1 else None


class FailedEdit(Exception):
    pass


def searched_file(edit: Edit, files: Mapping[str, str]) -> str | None:
    holding = [
        path
        for path, text in files.items()
        if any(search and _places(text.split("\n"), search) for search, _ in edit.readings)
    ]
    return holding[0] if len(holding) == 1 else None


def edited(text: str | None, edit: Edit) -> str:
    if not edit.readings:
        raise FailedEdit("it lacks its ======= or its >>>>>>> REPLACE")
    lines = text.removesuffix("\n").split("\n") if text else []
    # Of several lines that could be the divider, those that the file has are not.
    fitting = (r for r in reversed(edit.readings) if "".join(r[0]).strip() and _places(lines, r[0]))
    search, replacement = next(fitting, edit.readings[0])
    if not "".join(search).strip():
        at = len(lines) if edit.line is None else max(0, edit.line)
        lines[at : at + len(search) * (edit.line is not None)] = replacement
        return "".join(f"{line}\n" for line in lines)
    if text is None:
        raise FailedEdit("there is no such file")
    places = _places(lines, search)
    if edit.line is not None:
        places = sorted(places, key=lambda at: abs(at - (edit.line or 0)))[:1]
    if len(places) != 1:
        first = next(line.strip() for line in search if line.strip())
        problem = "matches more than one place" if places else "matches nothing"
        part = "its text" if edit.is_hunk else "its SEARCH"
        raise FailedEdit(f"{part}, which begins {first[:80]!r}, {problem}")
    place = slice(places[0], places[0] + len(search))
    theirs, ours = _margin(search), _margin(lines[place])
    lines[place] = [_shifted(line, theirs, ours) for line in replacement]
    return "".join(f"{line}\n" for line in lines)


def _places(lines: Sequence[str], search: Sequence[str]) -> list[int]:
    """Whole lines must match, apart from white space at their ends. Failing that, they may all be
    indented more, or less, by the same amount.
    """
    text, wanted = ("".join(f"\n{line.strip()}" for line in x) + "\n" for x in (lines, search))
    starts: list[int] = []
    at = line = 0
    while (found := text.find(wanted, at)) >= 0 and len(starts) < MOST_PLACES:
        starts.append(line := line + text.count("\n", max(0, at - 1), found))
        at = found + 1
    alike = [at for at in starts if _dedented(lines[at : at + len(search)]) == _dedented(search)]
    return [at for at in alike if _margin(lines[at : at + len(search)]) == _margin(search)] or alike


def _margin(lines: Sequence[str]) -> str:
    indents = [line[: -len(line.lstrip())] for line in lines if line.strip()]
    return os.path.commonprefix(indents)  # noqa: RUF071 (they are no paths)


def _dedented(lines: Sequence[str]) -> list[str]:
    margin = len(_margin(lines))
    return [line[margin:].rstrip() for line in lines]


def _shifted(line: str, theirs: str, ours: str) -> str:
    if theirs == ours or not line.strip():
        return line
    if line.startswith(theirs):
        return ours + line.removeprefix(theirs)
    return ours[: max(0, len(ours) + len(_margin([line])) - len(theirs))] + line.lstrip()
