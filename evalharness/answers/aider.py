"""Files that are edited by the rules of Aider (Paul Gauthier, Apache-2.0), for its benchmark.

Those rules are a part of its score, so they differ from our own: an edit changes the first place
that matches, good edits are kept when others fail, and any line before a block names a file.
"""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from typing import NamedTuple

from evalharness.answers.edits import FailedEdit
from evalharness.answers.files import Files, why_forbidden
from evalharness.core.task import Task
from evalharness.core.verdict import Failure
from evalharness.languages.language import find_language
from evalharness.sandbox.policy import TIME

WHOLE, DIFF = "whole", "diff"
HEAD, DIVIDER, TAIL = map(re.compile, (r"<{5,9} SEARCH>?", r"={5,9}", r">{5,9} REPLACE"))
ELISION = re.compile(r"(?m)^[ \t]*\.\.\.\n")
MOST_EDITS, MOST_COMPARED = 1000, 1_000_000
# The protocol's fixed strings.
REQUEST = """
####

Use the above instructions to modify the supplied files: {}
Don't change the names of existing functions or classes, as they may be referenced from other \
code like unit tests, etc.
Only use standard libraries, don't suggest installing any packages.
"""
TESTS_FAILED = """
####

See the testing errors above.
The tests are correct, don't try and change them.
Fix the code in {} to resolve the errors.
"""
TIMED_OUT = "Tests timed out!"


class Reading(NamedTuple):
    """What became of one reply."""

    files: dict[str, str]
    """All that have been written so far."""
    has_edited: bool = False
    objection: str = ""
    """What is sent back, for another reply within the same try."""
    is_malformed: bool = False


@dataclass(frozen=True)
class AiderFiles(Files):
    editable: Sequence[str] = ()
    """The starting files that the model is shown."""

    @property
    def file_list(self) -> str:
        return " ".join(map(posixpath.basename, self.editable))

    @property
    def root(self) -> str:
        """The folder that the model's paths start from."""
        return posixpath.commonpath([*map(posixpath.dirname, self.editable)])

    def shown(self, written: Mapping[str, str]) -> dict[str, str]:
        """The files as they are now, by the names that the model knows."""
        files = {**{path: self.start[path] for path in self.editable}, **written}
        return {posixpath.relpath(f"/{p}", f"/{self.root}"): text for p, text in files.items()}

    def question(self, task: Task) -> str:
        """For a model that has no chat template."""
        return Files(self.shown({})).question(task)

    def extract(self, reply: str, task: Task, is_cut_off: bool, earlier: Sequence[str]) -> str:
        """A stored reply does not say which format it was asked for, but its markers show that."""
        has_edits = any(HEAD.fullmatch(line.strip()) for line in reply.split("\n"))
        files = self.read(reply, task, {}, DIFF if has_edits else WHOLE).files
        return json.dumps(files) if files else ""

    def complaint(self, failure: Failure | None) -> str:
        assert failure
        output = TIMED_OUT if failure.kind == TIME else failure.log or str(failure)
        return output + TESTS_FAILED.format(self.file_list)

    def read(self, reply: str, task: Task, written: Mapping[str, str], edit_format: str) -> Reading:
        before = self.shown(written)
        files, lines, fence = dict(before), reply.split("\n"), fence_for(before)
        try:
            if edit_format == WHOLE:
                files |= (listed := _listings(lines, fence, [*files]))
                named, objection = [*listed], ""
            else:
                named, objection = _apply([*_edits(lines, [*files])][:MOST_EDITS], files, fence)
        except FailedEdit as why:
            return Reading(dict(written), False, str(why), True)
        # Aider would restore a test that the model has written over. Here it is never written.
        paths = {name: posixpath.normpath(posixpath.join(self.root, name)) for name in named}
        changed = {
            path: files[name] for name, path in paths.items() if not why_forbidden(path, task)
        }
        lint = _lint(changed, task.language)
        return Reading({**written, **changed}, bool(changed), objection or lint, bool(objection))


def fence_for(files: Mapping[str, str]) -> str:
    return "````" if any(re.search("(?m)^```", text) for text in files.values()) else "```"


def _lint(files: Mapping[str, str], language_name: str) -> str:
    language = find_language(language_name)
    problems = [
        f"{posixpath.basename(path)}: {problem}"
        for path, text in files.items()
        if path.endswith(language.file_ending) and (problem := language.syntax_problem(text))
    ]
    return "\n".join(["# Fix any errors below, if possible.\n", *problems]) if problems else ""


def _bare(line: str) -> str:
    return line.strip().strip("*").rstrip(":").lstrip("#").strip().strip("`*")


def _known(name: str, names: Sequence[str]) -> str:
    """Models add a folder to a name, or leave one out."""
    same = [each for each in names if posixpath.basename(each) == posixpath.basename(name)]
    return name if name in names or not same else same[0]


def _listings(lines: Sequence[str], fence: str, names: Sequence[str]) -> dict[str, str]:
    """Of several for one file, the first counts, among those whose name is the surest."""
    found: list[tuple[int, str, list[str]]] = []
    is_inside, mentioned = False, ""
    for before, line in zip(["", *lines], lines, strict=False):
        if line.startswith(fence) and is_inside:
            is_inside, mentioned = False, ""
        elif line.startswith(fence):
            label = _known(_bare(before), names) if len(before) <= 250 else ""
            choices = label, mentioned, names[0] if len(names) == 1 else ""
            if not any(choices):
                raise FailedEdit(f"No filename provided before {fence} in file listing")
            doubt, name = next(pair for pair in enumerate(choices) if pair[1])
            found.append((doubt, name, []))
            is_inside = True
        elif is_inside:
            found[-1][2].append(f"{line}\n")
        else:
            words = {word.rstrip(".:,;!") for word in line.split()}
            mentioned = next((name for name in names if f"`{name}`" in words), mentioned)
    surest_last = sorted(found, key=lambda listing: listing[0])[::-1]
    return {name: "".join(text) for _, name, text in surest_last}


def _edits(lines: Sequence[str], names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Each one's file, the text to find, and the text to put in its place."""
    name, parts = "", list[list[str]]()
    for at, line in enumerate(lines):
        mark = line.strip()
        if not parts:
            if HEAD.fullmatch(mark):
                is_new = DIVIDER.fullmatch("".join(lines[at + 1 : at + 2]).strip())
                above = lines[max(0, at - 3) : at]
                if not (name := _name_above(above, () if is_new else names) or name):
                    raise FailedEdit(
                        "A SEARCH/REPLACE block names no file. Put its name "
                        "alone on the line before the fence."
                    )
                parts = [[]]
        elif len(parts) == 2 and (TAIL.fullmatch(mark) or DIVIDER.fullmatch(mark)):
            yield name, "".join(parts[0]), "".join(parts[1])
            parts = []
        elif DIVIDER.fullmatch(mark):
            parts.append([])
        else:
            parts[-1].append(f"{line}\n")
    if parts:
        lacking = "=======" if len(parts) == 1 else ">>>>>>> REPLACE"
        raise FailedEdit(
            f"A SEARCH/REPLACE block for {name} lacks its `{lacking}`. No edit was applied."
        )


def _name_above(lines: Sequence[str], names: Sequence[str]) -> str:
    found = []
    for line in reversed(lines):
        is_fence = line.startswith("```")
        word = _bare(line.lstrip("`") if is_fence else line)[:250]
        if word not in ("", "...") and (not is_fence or re.search("[./]", word)):
            found.append(_known(word, names))
        if not is_fence:
            break
    close = [match for word in found for match in get_close_matches(word, names, 1, 0.8)]
    choices = [*(w for w in found if w in names), *close, *(w for w in found if "." in w), *found]
    return choices[0] if choices else ""


def _apply(
    edits: Sequence[tuple[str, str, str]], files: dict[str, str], fence: str
) -> tuple[list[str], str]:
    """Gives the files that it has changed, and what the model is told of the edits that failed."""
    changed, failures = [], list[str]()
    for name, *sections in edits:
        search, replacement = (_unwrapped(section, name, fence) for section in sections)
        if not search.strip():
            files[name] = files.get(name, "") + replacement
            changed.append(name)
            continue
        for other in sorted(files, key=lambda each: each != name):
            if text := replaced(files[other], search, replacement):
                files[other] = text
                changed.append(other)
                break
        else:
            told = f"This SEARCH block failed to exactly match lines in {name}:\n"
            told += f"<<<<<<< SEARCH\n{search}=======\n{replacement}>>>>>>> REPLACE\n"
            if not failures and (alike := _most_alike(search, files.get(name, ""))):
                told += f"\nThese lines of {name} come closest:\n{fence}\n{alike}\n{fence}\n"
            failures.append(told)
    if not failures:
        return changed, ""
    rest = (
        f"The other {len(changed)} blocks were applied, so do not send them again. "
        if changed
        else ""
    )
    advice = "A SEARCH section must match whole lines of the file, with all their white space."
    return changed, "\n".join([*failures, rest + advice])


def _unwrapped(section: str, name: str, fence: str) -> str:
    """Without a first line that names the file, and a fence of its own."""
    lines = section.splitlines(keepends=True)
    if lines and lines[0].strip().endswith(posixpath.basename(name)):
        del lines[0]
    is_fenced = lines and lines[0].startswith(fence) and lines[-1].startswith(fence)
    return "".join(lines[1:-1] if is_fenced else lines)


def replaced(text: str, search: str, replacement: str) -> str | None:
    """The first match, exactly or with an indentation that all its lines lack."""
    text += "\n" if text and not text.endswith("\n") else ""
    lines, old, new = (each.splitlines(keepends=True) for each in (text, search, replacement))
    for wanted in [old, old[1:]] if len(old) > 2 and not old[0].strip() else [old]:
        if (at := f"\n{text}".find("\n" + (exact := "".join(wanted)))) >= 0:
            return text[:at] + replacement + text[at + len(exact) :]
        if shifted := _replaced_further_in(lines, wanted, new):
            return shifted
    return _replaced_around_elisions(text, search, replacement)


def _replaced_further_in(lines: list[str], old: list[str], new: list[str]) -> str | None:
    cut = min(len(line) - len(line.lstrip()) for line in old + new if line.strip())
    old, new = ([line[cut:] if line.strip() else line for line in each] for each in (old, new))
    bare, wanted = ([line.lstrip() for line in each] for each in (lines, old))
    for at in range(min(len(lines) - len(old) + 1, MOST_COMPARED // len(old))):
        if bare[at : at + len(old)] == wanted:
            pairs = zip(lines[at : at + len(old)], old, strict=True)
            margins = {ours[: len(ours) - len(theirs)] for ours, theirs in pairs if ours.strip()}
            if len(margins) == 1 and not (margin := margins.pop()).strip():
                indented = [margin + line if line.strip() else line for line in new]
                return "".join(lines[:at] + indented + lines[at + len(old) :])
    return None


def _replaced_around_elisions(text: str, search: str, replacement: str) -> str | None:
    if not (dots := ELISION.findall(search)) or dots != ELISION.findall(replacement):
        return None
    for old, new in zip(ELISION.split(search), ELISION.split(replacement), strict=True):
        if old and text.count(old) != 1:
            return None
        text = text.replace(old, new) if old else text + new
    return text


def _most_alike(search: str, text: str) -> str:
    wanted, lines = search.splitlines(), text.splitlines()
    starts = range(min(len(lines) - len(wanted) + 1, MOST_COMPARED // len(wanted) ** 2))
    ratios = [SequenceMatcher(None, wanted, lines[at : at + len(wanted)]).ratio() for at in starts]
    if max(ratios, default=0) < 0.6:
        return ""
    at = ratios.index(max(ratios))
    return "\n".join(lines[max(0, at - 5) : at + len(wanted) + 5])
