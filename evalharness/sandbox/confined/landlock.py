"""Landlock: which files a process may open (see the kernel's userspace-api/landlock)."""

import os
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from .libc import call, prepared

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # the same on every architecture
ASK_VERSION = 1
PATH_BENEATH = 1

WRITE_FILE, READ_FILE, READ_DIR, TRUNCATE = 1 << 1, 1 << 2, 1 << 3, 1 << 14
EXECUTE, MAKE_DEVICES = 1 << 0, 1 << 6 | 1 << 11
FILE_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15}  # how many; 16 from then on
TCP_BIND_AND_CONNECT = 0b11  # from version 4
ABSTRACT_SOCKETS_AND_SIGNALS = 0b11  # from version 6


def kernel_version() -> int:
    try:
        return call("syscall", CREATE_RULESET, 0, 0, ASK_VERSION)
    except OSError:
        return 0


def make_ruleset(
    version: int,
    readable: Sequence[str],
    runnable: Sequence[str],
    hidden: Sequence[str],
    writable: Sequence[str],
    has_loopback: bool,
) -> int:
    handled = (1 << FILE_RIGHTS_BY_VERSION.get(version, 16)) - 1
    network = TCP_BIND_AND_CONNECT if version >= 4 and not has_loopback else 0
    scopes = ABSTRACT_SOCKETS_AND_SIGNALS if version >= 6 else 0
    attributes = struct.pack("=QQQ", handled, network, scopes)
    ruleset = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)

    secrets = [Path(path) for path in hidden]
    rules = [rule for path in readable for rule in _read_rules(Path(path).resolve(), secrets)]
    rules += [(Path(path), EXECUTE) for path in runnable]
    rules.append((Path(os.devnull), READ_FILE | WRITE_FILE | TRUNCATE))
    rules += [(Path(path), ~(EXECUTE | MAKE_DEVICES)) for path in writable]
    for path, rights in rules:
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights & handled, descriptor)
        call("syscall", ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
        os.close(descriptor)
    return ruleset


def _read_rules(path: Path, hidden: Sequence[Path]) -> Iterator[tuple[Path, int]]:
    """Landlock can only allow, so a folder that holds a hidden path is allowed piece by piece."""
    if path in hidden or path.is_symlink():
        return
    if inside := [secret for secret in hidden if secret.is_relative_to(path)]:
        yield path, READ_DIR
        for entry in path.iterdir():
            yield from _read_rules(entry, inside)
    else:
        yield path, READ_FILE | READ_DIR if path.is_dir() else READ_FILE


def restricting_steps(ruleset: int) -> list[Callable[[], object]]:
    """They put the rules in force for the process that takes them."""
    return [prepared("syscall", RESTRICT_SELF, ruleset, 0), partial(os.close, ruleset)]
