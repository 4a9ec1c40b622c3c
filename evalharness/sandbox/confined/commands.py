"""The jobs that run a command, and fetch the files that it made."""

import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from time import process_time

from . import wire


def nameless_file() -> int:
    """On Linux it leaves the scratch folder as it was, which saves renewing that."""
    try:
        return os.open(".", os.O_RDWR | os.O_TMPFILE, 0o600)
    except (AttributeError, OSError):  # on macOS, and on some file systems
        descriptor = os.open(".nameless", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(".nameless")
        return descriptor


def become_stdin(data: bytes) -> None:
    """A real file, since fast programs ask for its size, or map it."""
    with open(nameless_file(), "wb") as file:
        file.write(data)
        file.seek(0)
        os.dup2(file.fileno(), 0)


def execute(
    channel: wire.Channel,
    argv: Sequence[str],
    files: Mapping[str, bytes],
    stdin: bytes,
    environment: Mapping[str, str],
    links: Mapping[str, str],
    spare_output: int,
) -> None:
    become_stdin(stdin)
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o755, exist_ok=False)  # at some levels, modes cannot be changed later
        path.write_bytes(content)
    for folder in {os.path.dirname(name) or "." for name in links}:
        os.makedirs(folder, exist_ok=True)
    for name, target in links.items():
        os.symlink(target, name)
    environment = {key: text.replace("$HOME", os.getcwd()) for key, text in environment.items()}
    if not os.path.islink("/proc/self/exe"):  # by which the loader finds a program's own libraries
        environment["LD_ORIGIN_PATH"] = os.path.dirname(os.path.realpath(argv[0]))
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.dup2(1, spare_output)
    channel.reply(wire.READY, b"", 0, process_time())
    os.execve(argv[0], [*argv], {**os.environ, **environment})


def become_server(channel: wire.Channel, argv: Sequence[str]) -> None:
    """A command that reads requests from its standard input, and prints frames."""
    channel.reply(wire.READY)
    os.dup2(channel.requests.fileno(), 0)
    os.dup2(channel.replies.fileno(), 1)
    os.execv(argv[0], [*argv])


def send_files(channel: wire.Channel, patterns: Sequence[str]) -> None:
    """Each one's name, and then its content."""
    channel.reply(wire.READY)
    for path in sorted({path for pattern in patterns for path in Path().glob(pattern)}):
        if path.is_file() and not path.is_symlink():
            channel.reply(wire.VALUE, os.fsencode(path))
            channel.reply_value(path.read_bytes())
    channel.reply(wire.DONE)


def run_source(channel: wire.Channel, source: str) -> None:
    """The plainest Python job. It replies DONE if the source runs to its end."""
    channel.reply(wire.READY, b"", 0, process_time())
    try:
        exec(source, {"__name__": "__main__"})
    except Exception as error:
        channel.reply(wire.FAILED, wire.pack_texts(repr(error)))
    else:
        channel.reply(wire.DONE)
