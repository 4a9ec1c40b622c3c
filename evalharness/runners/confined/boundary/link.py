"""One side's end of the conversation. A side that waits for an answer serves the other's asks."""

import copy
import json
import operator
import os
import struct
from _thread import RLock
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from . import proxies
from .definitions import Definitions
from .heap import Heap
from .library import known_class

ASK, RETURN, RAISE = range(3)
SAME = 3  # the result is one of the call's arguments, which a copy would not be
SIZE = struct.Struct("=I")
MOST_BYTES = 1 << 30
_dump = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
_load = json.JSONDecoder().raw_decode


async def _await(awaitable: Any) -> Any:
    return await awaitable


def _special(target: Any, name: str, args: Sequence[Any]) -> Any:
    return bool(target) if name == "__bool__" else getattr(type(target), name)(target, *args)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": lambda target, args, kwargs: target(*args, **dict(kwargs)),
    "special": _special,
    "getattr": getattr,
    "setattr": setattr,
    "delattr": delattr,
    "getitem": operator.getitem,
    "list": tuple,
    "dir": lambda target: (*dir(target),),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "await": _await,
}


class Link(ABC):
    is_tester: bool

    def __init__(self, descriptor: int) -> None:
        self.heap = Heap(first_number=1 + self.is_tester)
        self.heap.definitions = Definitions(self)
        self.lock = RLock()
        self._reader = os.fdopen(descriptor, "rb")
        self._writer = os.fdopen(os.dup(descriptor), "wb")
        proxies.link = self

    @abstractmethod
    def twin(self, name: str) -> type | None:
        """This side's class of that name, if both sides define it."""

    @abstractmethod
    def is_twin(self, kind: type) -> bool: ...

    @abstractmethod
    def perform(self, operation: str, *arguments: Any) -> Any:
        """What the other side has asked for."""

    @abstractmethod
    def give_up(self, error: BaseException) -> NoReturn:
        """The conversation has broken down. That is never raised where user code could catch it."""

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def export(self, number: int, value: object) -> None:  # noqa: B027
        """The other side is about to get a proxy of it."""

    def raised(self, error: BaseException, remark: str) -> NoReturn:
        raise error

    def remark_on(self, error: BaseException) -> str:
        return ""

    def call(self, target: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        return self.ask("call", target, args, (*kwargs.items(),))

    def attribute(self, target: Any, name: str) -> Any:
        return self.ask("getattr", target, name)

    def special(self, target: Any, name: str, args: tuple[Any, ...]) -> Any:
        return self.ask("special", target, name, args)

    def is_held_here(self, proxy: Any, name: str) -> bool:
        """Whether the attribute belongs to the plain data that the proxy holds."""
        if issubclass(type(proxy), BaseException):
            return name in ("args", "with_traceback", "add_note")
        key = proxies.base_key(proxy)
        return bool(key) and name[:2] != "__" and hasattr(known_class(key), name)

    def derive(self, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        raise TypeError("a class of another process cannot be derived from")

    def ask(self, *request: Any) -> Any:
        with self.lock:
            self.send(ASK, request)
            while (message := self.receive())[0] == ASK:
                self.send(*self.answer(message[1]))
                del message  # or what it holds would count as in use
        kind, body = message
        try:
            if kind != RAISE:
                return request[2][body] if kind == SAME and request[0] == "call" else body
            error, remark = body
            if not (issubclass(type(error), BaseException) and type(remark) is str):
                raise ValueError("that is no exception")
        except (LookupError, TypeError, ValueError) as problem:
            self.give_up(problem)
        self.raised(error, remark)

    def answer(self, request: Any) -> tuple[int, Any]:
        try:
            result = self.perform(*request)
        except BaseException as error:
            return RAISE, (error, self.remark_on(error))
        if request[0] == "call":
            for place, argument in enumerate(request[2]):
                if argument is result:
                    return SAME, place
        return RETURN, result

    def send(self, kind: int, value: object) -> None:
        try:
            data = _dump([kind, *self.heap.pack(value)]).encode("utf-8", "surrogatepass")
            self._writer.write(SIZE.pack(len(data)) + data)
            self._writer.flush()
        except BaseException as error:
            self.give_up(error)

    def receive(self) -> tuple[int, Any]:
        try:
            return self.read(self.next_message())
        except BaseException as error:
            self.give_up(error)

    def next_message(self) -> bytes:
        if len(header := self._reader.read(SIZE.size)) < SIZE.size:
            raise EOFError
        if (size := SIZE.unpack(header)[0]) > MOST_BYTES:
            raise MemoryError
        return self._reader.read(size)

    def read(self, data: bytes) -> tuple[int, Any]:
        kind, *packed = _load(data.decode("utf-8", "surrogatepass"))[0]
        return kind, self.heap.unpack(*packed)
