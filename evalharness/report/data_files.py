"""The small files that the page loads on demand.

They are scripts, since a page that was opened from a file may not fetch.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evalharness.support.files import replacing

FILE_NAME = re.compile(r"[0-9a-f]{16}\.js")
FILE_SIZE = 200_000

Index = Sequence[tuple[str, Sequence[str]]]
"""Each file's name, and the tasks that it holds."""


class DataFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: set[str] = set()

    def write(self, value: object) -> str:
        return self._write(_compact(value))

    def write_by_task(self, values: Iterable[tuple[str, object]]) -> Index:
        index, texts, size = [], dict[str, str](), 0
        for task, value in values:
            if size > FILE_SIZE:
                index.append((self._write(f"[{','.join(texts.values())}]"), list(texts)))
                texts, size = {}, 0
            texts[task] = _compact(value)
            size += len(texts[task])
        if texts:
            index.append((self._write(f"[{','.join(texts.values())}]"), list(texts)))
        return index

    def remove_older(self) -> None:
        for path in self._folder.iterdir():
            if FILE_NAME.fullmatch(path.name) and path.name not in self._written:
                path.unlink(missing_ok=True)

    def _write(self, text: str) -> str:
        content = f"receiveData({text});\n".encode()
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.js"  # so no browser keeps an old one
        if name not in self._written:
            with replacing(self._folder / name, durable=False) as file:
                file.write(content)
            self._written.add(name)
        return name


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
