"""The tests' end of the boundary, which trusts nothing that arrives."""

import dis
import enum
import sys
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import TYPE_CHECKING, Any, NoReturn

from evalharness.failure_kinds import CRASH, WRONG_ANSWER
from evalharness.sandbox.confined import wire

from .. import frames
from ..boundary import access, proxies
from ..boundary.library import is_standard, key_of
from ..boundary.link import OPERATIONS, Link
from ..boundary.posing import Operators
from ..boundary.surroundings import TestsSurroundings
from .patches import Patches

if TYPE_CHECKING:
    from .tester import Tester

OWN_MODULES = (proxies.TESTS, "evalharness", "_pytest", "mock")
SAME_PROCESS = "its tests {}, which needs same_process, in a card or in the reward"


class TestsLink(Link):
    is_tester = True

    def __init__(self, descriptor: int, tester: "Tester") -> None:
        super().__init__(descriptor)
        self.tester = tester
        self.scope = vars(tester.module)
        self.operators = Operators(self)
        self.patches = Patches()
        self.surroundings = TestsSurroundings(tester.source, self.scope)
        self.twins: set[str] = set()
        self.exported: set[int] = set()
        self.failures: dict[int, bytes] = {}
        """By the id of an exception that the program raised."""
        self.stops: list[BaseException] = []
        self.foreign: set[str] = set()
        """The libraries whose objects the program has returned."""
        self.last_result: tuple[Any, ...] = ()
        self.has_heard_text = False
        self.before_asking: Callable[[object], object] = id
        self._serving = 0

    def twin(self, name: str) -> type | None:
        found = self.scope.get(name) if name in self.twins else None
        return found if isinstance(found, type) and not proxies.is_proxy(found) else None

    def is_twin(self, kind: type) -> bool:
        return self.twin(kind.__name__) is kind

    def export(self, number: int, value: object) -> None:
        self.exported.add(id(value))
        library = str(type(value).__module__).partition(".")[0]
        is_simple = callable(value) or isinstance(value, BaseException)
        crosses = is_simple or library in OWN_MODULES or is_standard(library)
        # Through a connection, the program could load its own code into this process.
        is_connection = any(key_of(kind) == "sqlite3.Connection" for kind in type(value).__mro__)
        if not self._serving and (is_connection or not crosses):
            self.tester.refuse(SAME_PROCESS.format(f"pass the program a {key_of(type(value))}"))

    def perform(self, operation: str, target: Any, *arguments: Any) -> Any:
        if id(target) in self.exported and operation in OPERATIONS:
            wants_fields = operation == "getattr" and arguments[0] == "__dict__"
            if wants_fields and access.is_allowed("dir", target):
                return access.public_fields(target)
            if access.is_allowed(operation, target, *arguments):
                return OPERATIONS[operation](target, *arguments)
        name = arguments[0] if arguments and type(arguments[0]) is str else operation
        raise AttributeError(f"{name} is out of the program's reach")

    def answer(self, request: Any) -> tuple[int, Any]:
        if type(request) is not tuple or not request:
            self.give_up(ValueError())
        return super().answer(request)

    def send(self, kind: int, value: object) -> None:
        self._serving = kind  # what the program asks for is not the tests' own doing
        super().send(kind, value)

    def ask(self, *request: Any) -> Any:
        self.tester.checks.uses += 1
        if self.patches.originals and request[0] == "call" and (patch := self.patches.in_force()):
            self.tester.refuse(SAME_PROCESS.format(f"patch {patch}"))
        if changes := self.surroundings.changes():
            self.before_asking(changes)
            super().ask("adopt", changes)
        self.before_asking(request[1:] if request[0] in OPERATIONS else ())
        return super().ask(*request)

    def call(self, target: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.last_result = ()
        try:
            self.last_result = (super().call(target, args, kwargs),)
        except (StopIteration, StopAsyncIteration) as stop:
            self.stops.append(stop)
            raise
        result = self.last_result[0]
        if proxies.is_proxy(result):
            self.foreign.add(str(type(result).__module__).partition(".")[0])
        self.has_heard_text |= type(result) not in (bool, int, float, type(None))
        return result

    def attribute(self, target: Any, name: str) -> Any:
        found = super().attribute(target, name)
        self.has_heard_text = True
        if not self.operators.may_offer(target, name, found):
            raise AttributeError(
                f"an object of the program's class {type(target).__name__} is not plain data"
            )
        if name == "__dataclass_fields__":  # so that `asdict` and `replace` work
            import dataclasses

            names = [key for key in found if type(key) is str and key.isidentifier()]
            return vars(dataclasses.make_dataclass("_", names))[name]
        return found

    def special(self, target: Any, name: str, args: tuple[Any, ...]) -> Any:
        self.has_heard_text = True
        return self.operators.apply(target, name, args)

    def is_held_here(self, proxy: Any, name: str) -> bool:
        """A class that the tests name may override the methods of its container."""
        if not super().is_held_here(proxy, name):
            return False
        return isinstance(
            proxy, (int, float, str, bytes, BaseException)
        ) or not self.operators.is_named(proxy)

    def derive(self, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        """Its objects live in the program's process, and call back for these members."""
        cell = members.pop("__classcell__", None)
        members.pop("__classdictcell__", None)  # for lazy annotations, which stay in this process
        theirs = tuple(filter(proxies.is_proxy, bases))
        if len(theirs) < len([base for base in bases if not is_standard(base.__module__)]):
            self.tester.refuse(SAME_PROCESS.format("derive a class from theirs and the program's"))
        described = tuple((key, *_member(value)) for key, value in members.items())
        made = self.ask("derive", name, bases, described)
        if not issubclass(type(made), proxies.ProxyClass):
            self.give_up(ValueError())
        for base in theirs:  # `super()` looks only in the classes' own dictionaries
            for inherited in {*dir(base)} - {*dir(object)} - proxies.SPECIAL | {"__init__"}:
                if inherited == "__init__" or not inherited.startswith("__"):
                    type.__setattr__(base, inherited, _Inherited(self, base, inherited))
        if cell:
            cell.cell_contents = made
        self.operators.named.append(made)
        return made

    def raised(self, error: BaseException, remark: str) -> NoReturn:
        if not self.heap.is_own(error):
            self.failures[id(error)] = remark.encode(errors="replace")
        raise error

    def swallowed_stop(self) -> BaseException | None:
        """A StopIteration from a call that no `except` caught, and that so ended a loop."""
        stops, self.stops = self.stops, []
        for stop in stops:
            if trace := stop.__traceback__:
                frame = trace.tb_frame
                last = dis.opname[frame.f_code.co_code[frame.f_lasti]]
                if frame.f_lasti == trace.tb_lasti or "RAISE" in last:  # it left that frame too
                    return stop
        return None

    def give_up(self, error: BaseException) -> NoReturn:
        if isinstance(error, EOFError | ConnectionError):
            self.tester.end(frames.LOST)
        if isinstance(error, MemoryError | RecursionError):
            failure = WRONG_ANSWER, "the result is too large, or is nested too deeply"
        else:
            failure = CRASH, f"it garbled its reply ({type(error).__name__})"
        self.tester.end(frames.FATAL, wire.pack_texts(*failure))


class _Inherited:
    def __init__(self, link: TestsLink, owner: type, name: str) -> None:
        self.link, self.owner, self.name = link, owner, name

    def __get__(self, instance: Any, kind: type) -> Any:
        return self.link.ask("inherited", self.owner, self.name, instance, kind)


def _member(value: Any) -> tuple[Any, ...]:
    if isinstance(value, property):
        return "property", value.fget, value.fset
    if isinstance(value, classmethod | staticmethod):
        return type(value).__name__, value.__func__
    return "method" if type(value) is FunctionType else "value", value


def recognize_ancestors() -> None:
    """Let `issubclass` and `isinstance` see that a proxy is of an enumeration, or of an ABC."""

    def derives(kind: type, root: type) -> bool:
        is_proxy = issubclass(type(kind), proxies.ProxyClass)
        return is_proxy and key_of(root) in proxies.own_member(kind, "_ancestors")

    meta: Any = enum.EnumMeta
    meta.__subclasscheck__ = lambda k, other: type.__subclasscheck__(k, other) or derives(other, k)
    meta.__instancecheck__ = lambda k, value: issubclass(type(value), k)
    sys.modules["abc"].ABC.__subclasshook__ = classmethod(
        lambda k, other: derives(other, k) or NotImplemented
    )
