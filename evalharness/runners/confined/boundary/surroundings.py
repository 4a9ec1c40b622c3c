"""What a program would share with its tests in one process: streams, folder, variables, seeds.

It goes one way. The program can change none of it for the tests.
"""

import builtins
import io
import os
import sys
import warnings
from collections.abc import Callable
from os import getcwd  # not through the module, which the tests may patch
from types import FunctionType
from typing import Any

CONSOLE = {"input": input, "print": print}
GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}


class TestsSurroundings:
    def __init__(self, source: str, scope: dict[str, Any]) -> None:
        """What the source gives no sign of using is not watched, since that costs time."""
        self.scope = scope
        self.watches_variables = "env" in source
        self.pending: dict[str, Any] = {}
        self.last = self._now()
        if "warn" in source.lower():
            self.pending["warn"] = lambda warning: warnings.warn(warning, stacklevel=1)
        if any(word in source for word in ("caplog", "logging", "Logs(")):
            self.pending["log"] = _log
        for module in GENERATORS if "seed" in source else ():
            if module in sys.modules:  # the tests' seeds have been fixed, which imported it
                self._notice_seeding(module)

    def changes(self) -> tuple[tuple[str, Any], ...]:
        if (now := self._now()) == self.last and not self.pending:
            return ()
        changed = {name: value for name, value in now.items() if self.last[name] != value}
        for name in {"stdout", "stderr"} & changed.keys():
            is_caught = changed[name] is not getattr(sys, f"__{name}__")
            changed[name] = changed[name].write if is_caught else None
        for name in CONSOLE.keys() & changed.keys():
            changed[name] = None if changed[name] is CONSOLE[name] else changed[name]
        if changed.get("stdin") is sys.__stdin__:
            changed["stdin"] = None
        changed |= {
            name: how() if name in GENERATORS else how for name, how in self.pending.items()
        }
        self.last, self.pending = now, {}
        return (*changed.items(),)

    def _now(self) -> dict[str, Any]:
        try:
            folder = getcwd()
        except OSError:  # it has been removed
            folder = "/"
        own_input = self.scope.get("input")  # the word is also a common name for data
        return {
            "stdin": sys.stdin,
            "stdout": sys.stdout,
            "stderr": sys.stderr,
            "input": own_input if type(own_input) is FunctionType else builtins.input,
            "print": self.scope.get("print", builtins.print),
            "argv": (*sys.argv,),
            "folder": folder,
            "variables": self.watches_variables and (*os.environ.items(),),
        }

    def _notice_seeding(self, name: str) -> None:
        module: Any = sys.modules[name]
        real = module.seed

        def seed(*args: Any, **kwargs: Any) -> None:
            real(*args, **kwargs)
            self.pending[name] = getattr(module, GENERATORS[name][0])

        module.seed = seed


def _log(name: str, level: int, message: str) -> None:
    import logging

    logging.getLogger(name).log(level, message)


class _Relay(io.RawIOBase):
    """Gathers what is printed while the tests listen."""

    def __init__(self) -> None:
        self.listener: Callable[[str], object] | None = None
        self.data = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        if self.listener:
            self.data += data
        return len(data)


class ProgramsSurroundings:
    def __init__(self) -> None:
        self.relays = {"stdout": _Relay(), "stderr": _Relay()}
        for name, relay in self.relays.items():
            setattr(sys, name, io.TextIOWrapper(relay, "utf-8", write_through=True))

    def pass_on_output(self) -> None:
        for relay in self.relays.values():
            if relay.data and relay.listener:
                text, relay.data = relay.data.decode(errors="replace"), bytearray()
                relay.listener(text)

    def adopt(self, changes: tuple[tuple[str, Any], ...]) -> None:
        for name, value in changes:
            if name in self.relays:
                self.relays[name].listener = value
            elif name in CONSOLE:
                setattr(builtins, name, CONSOLE[name] if value is None else value)
            elif name in GENERATORS:
                getattr(__import__(name, fromlist=["_"]), GENERATORS[name][1])(value)
            else:
                getattr(self, f"_adopt_{name}")(value)

    def _adopt_stdin(self, stream: Any) -> None:
        sys.stdin = sys.__stdin__ if stream is None else stream

    def _adopt_argv(self, arguments: tuple[str, ...]) -> None:
        sys.argv[:] = arguments

    def _adopt_folder(self, folder: str) -> None:
        os.chdir(folder)

    def _adopt_variables(self, variables: tuple[tuple[str, str], ...]) -> None:
        os.environ.clear()
        os.environ.update(variables)

    def _adopt_warn(self, warn: Callable[[Any], None]) -> None:
        warnings.simplefilter("always")
        warnings.showwarning = lambda message, *_, **__: warn(message)

    def _adopt_log(self, log: Callable[[str, int, str], None]) -> None:
        import logging

        handler = logging.Handler()
        handler.emit = lambda r: log(r.name, r.levelno, r.getMessage())  # type: ignore[method-assign, assignment]
        logging.root.addHandler(handler)
        logging.root.setLevel(logging.NOTSET)
