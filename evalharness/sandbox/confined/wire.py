"""The messages between a confined process and its owner.

Requests are pickles, since they come from the trusted side. Replies are frames of raw bytes.
"""

import os
import pickle
import struct
from typing import Any

HEADER = struct.Struct("=cIdd")  # kind, payload size, CPU clock before and after the step
PART_SIZE = 1 << 20

READY = b"R"  # the process is confined; whatever goes wrong from here on is the program's doing
DONE = b"D"  # a step that has no value went well
VALUE = b"V"  # an encoded value, or the last piece of one
PART = b"P"  # exactly PART_SIZE bytes of a longer value
FAILED = b"F"  # texts: how the job's own work failed
FAULT = b"!"  # texts: what went wrong on our side

# Between the fork server and its owner.
FORK, KILL, AWAIT, TIDY = b"f", b"k", b"w", b"t"
# One of those, how many forks to make or which to end, and whether to empty the scratch folder.
ORDER = struct.Struct("=cq?")
MOST_FORKS = 16  # in one order, which brings up to four descriptors for each
PID = struct.Struct("=q")
ENDING = struct.Struct("=q?dq")  # its return code, whether we killed it, CPU time, peak memory

MAX_TEXT = 500


def pack_texts(*texts: str) -> bytes:
    cut = (text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..." for text in texts)
    return "\0".join(text.replace("\0", "\\x00") for text in cut).encode(errors="backslashreplace")


def unpack_texts(payload: bytes, count: int) -> list[str]:
    texts = payload[: count * MAX_TEXT * 8].decode(errors="replace").split("\0", count)
    return [text[:MAX_TEXT] for text in texts + [""] * count][:count]


class Channel:
    """A confined process's end of the two pipes."""

    def __init__(self, requests: int, replies: int) -> None:
        self.descriptors = requests, replies
        self.requests = os.fdopen(requests, "rb")
        self.replies = os.fdopen(replies, "wb")

    def request(self) -> Any:
        return pickle.load(self.requests)

    def reply(
        self, kind: bytes, payload: bytes = b"", started: float = 0, finished: float = 0
    ) -> None:
        self.replies.write(HEADER.pack(kind, len(payload), started, finished) + payload)
        self.replies.flush()

    def reply_value(
        self, encoded: bytes, started: float = 0, finished: float = 0, last: bytes = VALUE
    ) -> None:
        whole = len(encoded) // PART_SIZE * PART_SIZE
        for at in range(0, whole, PART_SIZE):
            self.reply(PART, encoded[at : at + PART_SIZE])
        self.reply(last, encoded[whole:], started, finished)
