"""The forms that samples come in, all read into one kind of entry. No benchmark is known here."""

import gzip
import json
import logging
import re
import zlib
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evalharness.answers.files import are_files
from evalharness.core.sample import FILES
from evalharness.languages.language import find_language
from evalharness.support import plugins
from evalharness.support.errors import InputError
from evalharness.support.spooled import Selection, SpooledList

logger = logging.getLogger(__name__)

MAX_FILE_SIZE = 1 << 30  # unzipped
MAX_SAMPLE_SIZE = 8 << 20  # in characters
MAX_NESTING = 100
BLOCK_SIZE = 1 << 20
OWN_KEYS = ("task_id", "solution", "completion")
PATCH_KEYS = ("model_patch", "patch")
GENERATIONS = {"generation": "completion", "raw_generation": "solution"}
OLD_VERDICTS = re.compile(
    r"\w+_(status|fail_tests)|reason|failure|figures|extra|cpu_seconds|peak_memory_bytes"
)
MULTIPLE_FILE = re.compile(  # CanItEdit's tool writes the same form
    r"(?i)((?:HumanEval|mbpp)_\d+_\w+|\d+_.+_instruction_[a-z]+)(\.results)?\.json(\.gz)?"
)
INSTRUCTION_KIND = "instr_kind"
SPACE = re.compile(r"[\s\ufeff]*")  # files that were joined may each have had a BOM


@dataclass(frozen=True)
class Entry:
    task: str | int
    """Its id as the file spells it, or its place if the file lists tasks only by their order."""
    code: str
    follows_prompt: bool
    extra: Mapping[str, Any]
    language: str | None = None
    """Any of its names, if the file tells it."""
    is_prediction: bool = False
    """Whether it is one of SWE-bench's, which has one for each task."""


def read_entries(path: Path) -> Sequence[Entry]:
    try:
        entries = _without_replaced(_folder(path) if path.is_dir() else _file(path), path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if not entries:
        raise InputError(f"{path} holds no samples.")
    return entries


def _without_replaced(read: Iterator[Entry], path: Path) -> Sequence[Entry]:
    """SWE-bench's harness takes the last prediction for a task, as after an agent's second try."""
    entries: SpooledList[Entry] = SpooledList()
    last: dict[object, int] = {}
    for place, entry in enumerate(read):
        entries.append(entry)
        last[(entry.task,) if entry.is_prediction else place] = place
    if replaced := len(entries) - len(last):
        logger.warning(
            "%s repeats a task %d times, and the last prediction counts.", path, replaced
        )
    return Selection(entries, sorted(last.values())) if replaced else entries


def program_files(folder: Path) -> list[Path]:
    """`TASK/0.py`, `TASK/1.py` and so on, or `TASK.py`, in the order of their numbers.

    Without any, those of the other languages. Beside MultiPL-E's files, a script is no sample.
    """
    if _multiple_files(folder):
        return []
    languages = map(find_language, plugins.installed(plugins.LANGUAGES))
    return _ending_in(folder, {".py"}) or _ending_in(
        folder, {language.file_ending.lower() for language in languages}
    )


def sample_files(folder: Path) -> list[Path]:
    return _multiple_files(folder) or program_files(folder)


def _ending_in(folder: Path, endings: Collection[str]) -> list[Path]:
    for pattern in ("[!._]*/[!._]*", "[!._]*"):
        if files := [file for file in folder.glob(pattern) if file.suffix.lower() in endings]:
            return sorted(files, key=_naturally)
    return []


def _multiple_files(folder: Path) -> list[Path]:
    """MultiPL-E's, one for each task. Its results repeat its generations, so those come first."""
    named = [found for file in folder.iterdir() if (found := MULTIPLE_FILE.fullmatch(file.name))]
    named.sort(key=lambda found: (not found[2], found[0]))
    return sorted({found[1]: folder / found[0] for found in named}.values(), key=_naturally)


def _naturally(file: Path) -> list[str | int]:
    parts = re.split(r"([0-9]+)", str(file))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _folder(folder: Path) -> Iterator[Entry]:
    for file in _multiple_files(folder):
        yield from _file(file)
    for file in program_files(folder):
        task = file.stem if file.parent == folder else file.parent.name
        text = "".join(_blocks(file, MAX_SAMPLE_SIZE))
        yield Entry(task, text, False, {}, file.suffix[1:].lower())


def _blocks(path: Path, limit: int) -> Iterator[str]:
    """The file's text, in runs of whole lines."""
    too_large = InputError(f"{path} is larger than the limit of {limit >> 20} MiB.")
    if path.stat().st_size > limit:
        raise too_large
    size, line = 0, 1
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        while block := file.read(BLOCK_SIZE) + file.readline(limit - size + 1):
            if size + len(block) > limit:
                raise too_large
            block, size = block if size else block.removeprefix(BOM_UTF8), size + len(block)
            try:
                yield block.decode()
            except UnicodeDecodeError as error:
                line += block.count(b"\n", 0, error.start)
                raise InputError(
                    f"{path}, line {line}: this is not UTF-8 text. Save it as UTF-8, "
                    "or if it is gzipped, end its name in .gz."
                ) from error
            line += block.count(b"\n")


def _file(path: Path) -> Iterator[Entry]:
    """JSON Lines, an array and a results file are all a run of JSON values."""
    if path.is_file():  # too much or the wrong encoding is refused before the slower parsing
        deque(_blocks(path, MAX_FILE_SIZE), maxlen=0)
    blocks, decoder, line = _blocks(path, MAX_FILE_SIZE), json.JSONDecoder(), 1
    for text in blocks:
        first_line, counted, end = line, 0, 0
        while (start := _after_space(text, end)) < len(text):
            line, counted = line + text.count("\n", counted, start), start
            place = f"{path}, line {line}"
            try:
                value, end = decoder.raw_decode(text, start)
            except RecursionError as error:
                raise InputError(f"{place}: nested more than {MAX_NESTING} deep.") from error
            except json.JSONDecodeError as error:
                if (more := next(blocks, None)) is not None:  # the value may span many lines
                    text = "".join([text, more, *blocks])
                    continue
                # A row that is cut short is only noticed on a later line.
                is_row = text.startswith('{"', start) and '"eval"' not in text[start : error.pos]
                where = place if is_row else f"{path}, line {first_line + error.lineno - 1}"
                raise InputError(f"{where}: this is not JSON ({error.msg}).") from error
            except ValueError as error:  # an integer of thousands of digits
                raise InputError(f"{place}: {error}") from error
            yield from _entries(value, place, path)
        line += text.count("\n", counted)


def _after_space(text: str, position: int) -> int:
    space = SPACE.match(text, position)
    return space.end() if space else position


def _entries(value: Any, place: str, path: Path) -> Iterator[Entry]:
    if isinstance(value, dict) and isinstance(value.get("eval"), dict) and "task_id" not in value:
        yield from _from_results(value["eval"], path)
    elif _are_predictions_by_task(value):
        for task_id, row in value.items():
            yield _from_patch({"instance_id": task_id, **row}, f"{path}, {task_id}")
    elif by_task := _answers_by_task(value):
        for task_id, answers in by_task.items():
            yield from (Entry(task_id, _code(a, f"{path}, {task_id}"), False, {}) for a in answers)
    elif not isinstance(value, list):
        yield from _from_item(value, place)
    elif all(isinstance(programs, list) for programs in value):  # bigcode-evaluation-harness
        for number, programs in enumerate(value):
            for program in programs:
                yield Entry(number, _code(program, f"{path}, list {number + 1}"), False, {})
    else:
        for number, row in enumerate(value, 1):
            yield from _from_item(row, f"{path}, item {number}")


def _are_predictions_by_task(value: Any) -> bool:
    rows = value.values() if isinstance(value, dict) else ()
    return bool(rows) and all(isinstance(row, dict) and row.keys() & PATCH_KEYS for row in rows)


def _from_patch(row: Mapping[str, Any], place: str) -> Entry:
    """A null patch is an empty one."""
    key = min(row.keys() & PATCH_KEYS)
    rest = {name: value for name, value in row.items() if name not in (key, "instance_id")}
    own = {
        "task_id": row.get("instance_id"),
        **rest,
        "solution": "" if row[key] is None else row[key],
    }
    return replace(_from_row(own, place), is_prediction="task_id" not in row)


def _answers_by_task(value: Any) -> Mapping[str, list[Any]]:
    """CRUXEval's generations, alone or inside its scored results."""
    tasks = value.get("raw_generations", value) if isinstance(value, dict) else None
    if isinstance(tasks, dict) and "task_id" not in value:
        return tasks if all(isinstance(answers, list) for answers in tasks.values()) else {}
    return {}


def _from_item(row: Any, place: str) -> Iterator[Entry]:
    """LiveCodeBench's runner and MultiPL-E write one item for all the samples of a task."""
    keys = row.keys() if isinstance(row, dict) and "task_id" not in row else set()
    if isinstance(row, dict) and row.keys() & PATCH_KEYS and row.keys().isdisjoint(OWN_KEYS[1:]):
        yield _from_patch(row, place)
    elif keys >= {"doc", "filtered_resps"}:
        yield from _from_lm_eval(row, place)
    elif "question_id" in keys:
        yield from _from_livecodebench(row, place)
    elif "name" in keys and keys & {"completions", "results"}:
        yield from _from_multiple(row, place)
    elif (
        isinstance(row, dict)
        and row.keys().isdisjoint(OWN_KEYS[1:])
        and row.keys() & GENERATIONS.keys()
    ):
        yield from _from_generations(row, place)
    else:
        yield _from_row(row, place)


def _from_lm_eval(row: Mapping[str, Any], place: str) -> Iterator[Entry]:
    """Its filters have made whole programs of the replies, in lists of a depth that varies."""
    task = row["doc"].get("task_id") if isinstance(row["doc"], dict) else None
    _check_nesting({"programs": row["filtered_resps"]}, place)
    programs = [row["filtered_resps"]]
    while any(isinstance(item, list) for item in programs):
        programs = [p for item in programs for p in (item if isinstance(item, list) else [item])]
    for program in programs:
        yield _from_row({"task_id": task, "solution": program}, place)


def _from_generations(row: Mapping[str, Any], place: str) -> Iterator[Entry]:
    """CodeGeeX's `generation` follows the prompt, and McEval's `raw_generation` lists replies."""
    key = min(row.keys() & GENERATIONS.keys())
    rest = {name: value for name, value in row.items() if name != key}
    for text in row[key] if isinstance(row[key], list) else [row[key]]:
        yield _from_row({**rest, GENERATIONS[key]: text}, place)


def _from_multiple(row: Mapping[str, Any], place: str) -> Iterator[Entry]:
    key = "completions" if "completions" in row else "results"
    if not isinstance(row[key], list):
        raise InputError(f'{place}: "{key}" must be a list.')
    language = str(row["language"]) if row.get("language") else None
    extra = {INSTRUCTION_KIND: str(row[INSTRUCTION_KIND])} if INSTRUCTION_KIND in row else {}
    for item in row[key]:
        if extra and isinstance(item, dict):  # as later versions of CanItEdit's tool write it
            item = item.get("content", item)
        code = _code(item, place) if key == "completions" else _completion_in(item, row, place)
        yield Entry(str(row.get("full_name", row["name"])), code, True, extra, language)


def _completion_in(result: Any, row: Mapping[str, Any], place: str) -> str:
    program = result.get("program") if isinstance(result, dict) else None
    start, end = str(row.get("prompt")), f"\n{row.get('tests')}"
    if not (isinstance(program, str) and program.startswith(start) and program.endswith(end)):
        raise InputError(f'{place}: a result needs a "program" with this "prompt" and "tests".')
    return _code(program[len(start) : -len(end)], place)


def _from_livecodebench(row: Mapping[str, Any], place: str) -> Iterator[Entry]:
    if not isinstance(programs := row.get("code_list"), list):
        raise InputError(f'{place}: with a "question_id" goes a "code_list" of programs.')
    for program in programs:
        yield Entry(str(row["question_id"]), _code(program, place), False, {})


def _from_results(tasks: Mapping[str, Any], path: Path) -> Iterator[Entry]:
    for task_id, rows in tasks.items():
        place = f"{path}, {task_id}"
        if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
            raise InputError(f"{place}: these results do not hold their programs.")
        for row in rows:
            kept = {key: item for key, item in row.items() if not OLD_VERDICTS.fullmatch(key)}
            extra = row["extra"] if isinstance(row.get("extra"), dict) else {}
            yield _from_row({"task_id": task_id, **extra, **kept}, place)


def _from_row(row: Any, place: str) -> Entry:
    if not isinstance(row, dict):
        raise InputError(f'{place}: a sample is an object with a "task_id" and a "solution".')
    own: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for key, value in row.items():
        name = key.strip().lower()
        if name in OWN_KEYS and (key == name or name not in row):
            own[name] = value
        else:
            extra[FILES if name == FILES and FILES not in row else key] = value
    task = own.get("task_id")
    if isinstance(task, float) and task.is_integer():  # as a data frame writes it
        task = int(task)
    if type(task) not in (str, int):
        raise InputError(f'{place}: a sample needs a "task_id", such as "Name/0".')
    if own.get("solution") and are_files(own["solution"]) and FILES not in extra:
        extra[FILES] = own.pop("solution")
    key = "completion" if own.get("solution") is None else "solution"
    if key == "solution" and "completion" in own:
        extra["completion"] = own["completion"]
    _check_nesting(extra, place)
    if own.get(key) is None and extra.get(FILES) is not None:
        if not are_files(extra[FILES]):
            raise InputError(f'{place}: "files" must be an object that maps paths to texts.')
        return Entry(str(task), "", False, extra)
    return Entry(str(task), _code(own.get(key), place), key == "completion", extra)


def _code(value: Any, place: str) -> str:
    if not isinstance(value, str):
        raise InputError(f'{place}: a sample needs a "solution" or a "completion" that is text.')
    if len(value) > MAX_SAMPLE_SIZE:
        raise InputError(f"{place}: the sample is over the limit of {MAX_SAMPLE_SIZE >> 20} MiB.")
    return value


def _check_nesting(row: Mapping[str, Any], place: str) -> None:
    level: list[Any] = [row]
    for _ in range(MAX_NESTING):
        items = (i for value in level for i in (value.values() if type(value) is dict else value))
        if not (level := [item for item in items if isinstance(item, dict | list)]):
            return
    raise InputError(f"{place}: nested more than {MAX_NESTING} deep.")
