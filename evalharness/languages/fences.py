"""The code blocks of a Markdown reply, for every language but Python.

Python's reader (`python/parsing/blocks.py`) also passes over fences inside strings, and that of
answers of files (`formats/file_blocks.py`) nests fences and reads their labels.
"""

import re
from collections.abc import Container

_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[ \t]*([\w+#.-]*)[^`\n]*$\n?", re.MULTILINE)
_LOOKS_LIKE_CODE = re.compile(r"[;{}][ \t]*$|^[ \t]+\S", re.MULTILINE)


def code_blocks(reply: str, names: Container[str]) -> list[str]:
    """Those in that language, or in none. A reply may begin inside a block, or have no fence."""
    first, *rest = _FENCE.split(reply)
    tags, texts = rest[::2], rest[1::2]
    is_inside = bool(_LOOKS_LIKE_CODE.search(first)) and not (tags and tags[0])
    is_inside &= len(tags) % 2 == 1 or not tags or any(tags)
    blocks = [first] * is_inside
    others: list[str] = []
    for tag, text in zip(tags, texts, strict=True):
        if is_inside := bool(tag) or not is_inside:
            (blocks if not tag or tag.lower() in names else others).append(text)
    return [block for block in blocks or others if block.strip()]
