"""Noticing that the tests have patched a library, which the program's process would not see."""

import builtins
import sys
from types import ModuleType
from typing import Any

from ..boundary.proxies import TESTS, is_proxy

PATCHERS = ("unittest.mock", "_pytest.monkeypatch", "mock.mock", TESTS)
OWN = (TESTS, "unittest", "_pytest")
# These reach the program, or concern only the tests.
CARRIED = {
    "builtins": ("input", "print"),
    "sys": ("stdin", "stdout", "stderr", "argv", "path", "tracebacklimit", "dont_write_bytecode"),
    "os": ("environ",),
}
ABSENT = object()


class Patches:
    def __init__(self) -> None:
        self.originals: dict[tuple[Any, str], Any] = {}

    def watch_setattr(self) -> None:
        """It is what `mock.patch` and `monkeypatch` call."""
        real = builtins.setattr

        def setattr(target: Any, name: str, value: Any, /) -> None:
            if sys._getframe(1).f_globals.get("__name__") in PATCHERS:
                self.note(target, name)
            real(target, name, value)

        builtins.setattr = setattr

    def note(self, target: Any, name: str) -> Any:
        if issubclass(type(target), ModuleType | type) and not is_proxy(target):
            module = target.__name__ if isinstance(target, ModuleType) else target.__module__
            if not module.startswith(OWN) and name not in CARRIED.get(module, ()):
                self.originals.setdefault((target, name), vars(target).get(name, ABSENT))
        return target

    def in_force(self) -> str | None:
        for (target, name), original in self.originals.items():
            if vars(target).get(name, ABSENT) is not original:
                return f"{target.__name__}.{name}"
        return None
