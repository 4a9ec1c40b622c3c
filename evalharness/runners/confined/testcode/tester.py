"""The job that runs test code in a process of its own, across the boundary from the program.

The program's code first runs when the tests first use one of its names. So whatever goes wrong
before then is the tests' own fault, and no program can make it seem so.
"""

import builtins
import importlib
import os
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from evalharness.languages.python.confined.program import FILENAME, MODULE, seed_randomness
from evalharness.sandbox.confined import wire

from .. import frames
from ..boundary.library import is_standard
from ..boundary.proxies import TESTS, ProxyClass, is_proxy
from ..preview import preview
from . import guards
from .callee import HELPFUL_MODULES, take_link
from .instrumenting import CHECKS
from .session import Plan, Session, show_source
from .tests_link import SAME_PROCESS, TestsLink, recognize_ancestors

# What tests use without importing it, counting on the program to have done so.
CONVENTIONS = {
    "np": "numpy",
    "numpy": "numpy",
    "pd": "pandas",
    "pytest": "pytest",
    "approx": "pytest:approx",
    "deepcopy": "copy:deepcopy",
    "isclose": "math:isclose",
}
# A word that gives each away, what they would call, and why. The boundary would show in the result.
CANNOT_CROSS = [
    ("timeit", "timeit:Timer", "timeit", "time the program"),
    (".stack(", "inspect", "stack", "look at the program's call stack"),
]
PATCHABLE = ("input", "open", "print", "setattr")


class Division(NamedTuple):
    """What is whose."""

    helpers: Sequence[str]
    """Code that the tests take their own helpers and imports from."""
    claimed: Sequence[str]
    """The names that are the program's, even if the helpers or the builtins have them."""
    unclaimed: Sequence[str]
    """These are too, if the tests would otherwise take nothing from the program."""
    classes: Sequence[str]
    """The names that the tests use as the program's classes."""
    twins: Sequence[str]
    """The helpers' classes, which the program has too."""
    records: Mapping[str, str]
    """The source of each class of the tests that only holds fields, which it is given."""


class _Names(dict[str, Any]):
    """The tests' builtins. What is neither theirs nor Python's is looked for in the program."""

    tester: "Tester"

    def __missing__(self, name: str) -> Any:
        return self.tester.look_up(name)


class Tester(Session):
    defers_imports = True

    def __init__(self, channel: wire.Channel, plan: Plan, division: Division, shown: str) -> None:
        super().__init__(channel, plan)
        self.division = division
        self.source = plan.source
        self.module = sys.modules[TESTS] = ModuleType(TESTS)
        self.scope = vars(self.module)
        self.imported: dict[str, str] = {}
        self.callables: dict[str, Any] = {}
        self.is_loaded = False
        seed_randomness("\n".join([*division.helpers, self.source]))
        self.link = TestsLink(take_link(), self)
        self.checks.imports = self._import
        self.checks.patching = self.link.patches.note
        self._guard(shown)

    def load_helpers(self) -> None:
        scope, division, names = self.scope, self.division, self.scope["__builtins__"]
        for source in filter(None, division.helpers):
            exec(compile(source, "<helpers>", "exec", dont_inherit=True), scope)
        self.claimed = {*division.claimed}
        if all(name in scope for name in division.unclaimed):
            self.claimed.update(division.unclaimed)
        for name in self.claimed:
            scope.pop(name, None)
            names.pop(name, None)

    def candidate(self) -> Any:
        name = (self.plan.entry_point or self.plan.names[0]).rpartition(".")[2]
        return self.programs(name, NameError(name=name))

    def programs_failure(self, error: BaseException) -> bytes | None:
        return self.link.failures.get(id(error))

    def hidden_failure(self) -> BaseException | None:
        return self.link.swallowed_stop()

    def remark(self) -> str:
        return "".join(f"it returned {preview(result)}" for result in self.link.last_result)

    def report(self, name: str, error: BaseException | None, is_skipped: bool = False) -> None:
        for library in self.link.foreign if error and not self.programs_failure(error) else ():
            if not is_standard(library) and library in self._libraries():
                self.refuse(SAME_PROCESS.format(f"examine the objects of {library}"))
        super().report(name, error, is_skipped)
        self.link.last_result = ()

    def look_up(self, name: str) -> Any:
        if name in self.imported:
            return self.programs(self.imported[name], KeyError(name))
        if name not in self.claimed:
            if name in CONVENTIONS:
                module, _, member = CONVENTIONS[name].partition(":")
                found = importlib.import_module(module)
                return getattr(found, member) if member else found
            if hasattr(builtins, name) or name.startswith("__"):
                return vars(builtins)[name]
        return self.programs(name, KeyError(name))

    def programs(self, name: str, if_missing: Exception) -> Any:
        self.load()
        if name not in self.callables:
            uses = self.checks.uses
            found = self.link.ask("look up", name)
            if type(found) is not tuple or not found:
                self.checks.uses = uses
                raise if_missing
            if not callable(value := self._accept(name, *found)):
                self.link.has_heard_text = True
                return value
        self.checks.uses += 1
        return self.callables[name]

    def load(self) -> None:
        if self.is_loaded:
            return
        self.is_loaded, division, link = True, self.division, self.link
        self.channel.reply(frames.REACHED)
        required = [*self.imported.values(), self.plan.entry_point.rpartition(".")[2]]
        required = [*filter(None, required)]
        records = (*division.records.items(),), not self.plan.imports_solution
        twins = *division.twins, *division.records
        link.twins.update(twins)
        try:
            absent, found = link.ask("load", twins, records, (*required,), (*division.classes,))
            link.twins.difference_update(absent)
            for name, *value in found:
                if name in required or name in division.classes:
                    self._accept(name, *value)
        except BaseException as error:
            if not (failure := self.programs_failure(error)):
                link.give_up(error)
            self.end(frames.FATAL, failure)
        self.checks.uses -= 1

    def _accept(self, name: str, value: Any, library: Any = None) -> Any:
        if library in HELPFUL_MODULES:  # as in `from typing import List`
            value = getattr(importlib.import_module(library), name, value)
        if callable(value):
            self.callables[name] = value
        if issubclass(type(value), ProxyClass) and name in self.division.classes:
            self.link.operators.named.append(value)
        return value

    def _import(self, names: Sequence[tuple[str, str]]) -> None:
        """`from solution import ...`. With a star, its names are found as any others are."""
        for alias, name in names:
            if name != "*":
                self.imported[alias] = name
                self.scope.pop(alias, None)
                self.scope["__builtins__"].pop(alias, None)
                if self.is_loaded:
                    self.programs(name, ImportError(f"cannot import name {name!r}"))

    def _libraries(self) -> set[str]:
        """Those that the tests have imported."""
        values = [value for value in self.scope.values() if not is_proxy(value)]
        modules = (
            v.__name__ if isinstance(v, ModuleType) else getattr(v, "__module__", "")
            for v in values
        )
        return {str(module).partition(".")[0] for module in modules} - {TESTS, MODULE, "pytest"}

    def _guard(self, shown: str) -> None:
        source, link = "\n".join([*self.division.helpers, self.source]), self.link
        names = self.scope["__builtins__"] = _Names(vars(builtins))
        names.tester, self.claimed = self, set()
        for name in PATCHABLE:
            del names[name]
        names[CHECKS] = self.checks
        sys.modules[MODULE] = _Solution(self)  # type: ignore[assignment]

        def is_safe(text: Any) -> bool:
            return not link.has_heard_text or text in guards.literals_in(self.source)

        def in_program(*request: Any) -> Any:
            self.load()
            return link.ask("evaluate", *request)

        for name in ("eval", "exec"):
            names[name] = guards.guarded(name, is_safe, in_program)
        guards.import_nothing_from(os.getcwd())
        if "pickle" in source:
            guards.unpickle_only_data()
        if "patch" in source or "setattr" in source:
            link.patches.watch_setattr()
        for word, owner, name, deed in CANNOT_CROSS:
            if word in source:
                guards.forbid(owner, name, partial(self.refuse, SAME_PROCESS.format(deed)))
        if "Enum" in source or "ABC" in source:
            recognize_ancestors()
        if shown:
            show_source(FILENAME, shown)


class _Solution:
    """What `import solution` gives."""

    __name__, __file__, __spec__ = MODULE, FILENAME, None
    __all__ = ()

    def __init__(self, tester: Tester) -> None:
        object.__setattr__(self, "_Solution__tester", tester)

    def __getattr__(self, name: str) -> Any:
        missing = AttributeError(f"the program does not define {name}")
        if name.startswith(("__", "_pytest")):
            raise missing
        return self.__tester.programs(name, missing)

    def __dir__(self) -> list[str]:
        self.__tester.load()
        return [name for name in self.__tester.link.ask("names") if type(name) is str]

    def __setattr__(self, name: str, value: object = None) -> None:
        self.__tester.refuse(SAME_PROCESS.format(f"patch {MODULE}.{name}"))

    __delattr__ = __setattr__


def run_tester(channel: wire.Channel, plan: Plan, division: Division, shown: str) -> None:
    """`shown` is the program's source, for tests that inspect it."""
    tester = Tester(channel, plan, division, shown)
    channel.reply(wire.READY)
    try:
        tester.load_helpers()
    except BaseException as error:
        tester.refuse(f"its helpers do not load: {error!r}")
    if not any(text.number >= 0 for text in plan.texts):
        tester.load()
    tester.run()
    channel.reply(wire.READY)
