"""From the libraries that a benchmark declares to the modules that its programs may import."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.metadata import Distribution


@cache
def modules_of(libraries: tuple[str, ...], import_path: tuple[str, ...]) -> tuple[str, ...]:
    """With those of what they require. A name that pip does not know is a module's."""
    modules: set[str] = set()
    pending, seen = [*libraries], set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        modules.add(name)
        if found := next(iter(Distribution.discover(name=name, path=[*import_path])), None):
            modules.update(_top_level(found))
            # One that is only for another system is not installed, or is there for no harm.
            always = (line for line in found.requires or () if not re.search(r"\bextra\b", line))
            pending += (re.split(r"[^\w.-]", line)[0] for line in always)
    return tuple(sorted(filter(str.isidentifier, modules)))


def _top_level(distribution: Distribution) -> Iterator[str]:
    yield from (distribution.read_text("top_level.txt") or "").split()
    yield from re.findall(r"(?m)^(\w+)[./]", distribution.read_text("RECORD") or "")
