"""The fenced blocks and SEARCH/REPLACE edits of a reply, each with the file that it names."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

# A model's end marker may follow its last fence.
FENCE = re.compile(r"([ \t]*)(`{3,}|~{3,})([^`]*?)(?:<[^<>]+>\s*)*")
SEARCH = re.compile(r"\s*<{5,9} ?SEARCH>?\s*")
DIVIDER = re.compile(r"={5,9}\s*")
REPLACE = re.compile(r"\s*>{5,9} ?REPLACE\s*")
LONGEST_LABEL = 2000
PATH = re.compile(r"[^\s`*\"'()<>=,]*\.[A-Za-z][\w+-]*|(?:\.\.)?/[\w./-]+|(?:Make|Docker)file")
LABEL = re.compile(
    r"(?i)(?:<\w+>|[\s#>*`\"'\[]|[-+=]+ |\d+[.)] )*"
    r"(?:(?:(?:new|updated|modified) )?(?:file(?: ?name| ?path)?|path)(?: \d+)?"
    r"[*`]*[: ][\s*`\"']*)?"
    r"(?P<name>[^*`\"']+?)(?:[\s*`\"'\]:]| [-=]+|\([\w ]+\)){0,12}"
)
COMMENT = re.compile(r"\s*(?:#|//|--|/\*|<!--)(.*?)(?:\*/|-->)?")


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
    search: Sequence[str]
    replacement: Sequence[str] | None
    """None if its markers are incomplete."""


def read_blocks(reply: str, known: Collection[str]) -> Iterator[Block | Edit]:
    lines, at, before = reply.split("\n"), 0, ""
    while at < len(lines):
        line, at = lines[at], at + 1
        if SEARCH.fullmatch(line):
            edit, at = _edit(lines, at, _label(before, known) or _mention(before, known))
            yield edit
        elif len(line) < LONGEST_LABEL and (fence := FENCE.fullmatch(line)):
            end = _closing(lines, at, fence)
            margin = re.compile(rf"^[ \t]{{0,{len(fence[1])}}}")
            body, at = [margin.sub("", text) for text in lines[at:end]], end + 1
            yield from _fenced(body, fence[3].strip(), before, known)
        else:
            before = line if line.strip() else before
            continue
        before = ""


def _closing(lines: Sequence[str], start: int, opening: re.Match[str]) -> int:
    """A fence that is shorter, further indented, or part of an edit belongs to the file."""
    depth, is_in_edit, too_far = 0, False, len(opening[1].expandtabs(4)) + 4
    for at in range(start, len(lines)):
        line = lines[at]
        is_in_edit = bool(SEARCH.fullmatch(line)) or (is_in_edit and not REPLACE.fullmatch(line))
        fence = None if is_in_edit or len(line) > LONGEST_LABEL else FENCE.fullmatch(line)
        if fence and fence[2].startswith(opening[2]) and len(fence[1].expandtabs(4)) < too_far:
            depth += 1 if fence[3].strip() else -1
            if depth < 0:
                return at
    return len(lines)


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
    divider = None
    for at in range(start, len(lines)):
        if SEARCH.fullmatch(lines[at]):
            break
        if divider is None and DIVIDER.fullmatch(lines[at]):
            divider = at
        elif divider is not None and REPLACE.fullmatch(lines[at]):
            return Edit(name, lines[start:divider], lines[divider + 1 : at]), at + 1
    return Edit(name, (), None), len(lines)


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
