"""What the program may do with an object that the tests have handed it."""

import types
from typing import Any

from .library import is_standard, key_of
from .proxies import SPECIAL

# Through these, every variable of the tests could be reached.
SEALED = (types.ModuleType, types.FrameType, types.CodeType, types.TracebackType, types.CellType)
SEALED_PREFIXES = ("_", "gi_", "cr_", "ag_")
NAMES = ("__name__", "__qualname__", "__module__", "__doc__")


def is_allowed(operation: str, target: Any, *arguments: Any) -> bool:
    is_mock = any(key_of(kind) == "unittest.NonCallableMock" for kind in type(target).__mro__)
    if isinstance(target, SEALED):
        return False
    if operation == "call" or (operation == "getattr" and arguments[0] in NAMES):
        return True
    if callable(target) and not (is_mock or isinstance(target, type)):
        # A callback can be called, and no more, unless the tests gave its class methods.
        return operation == "getattr" and _is_own_method(type(target), arguments[0])
    if operation == "special":
        return arguments[0] in SPECIAL
    if operation not in ("getattr", "setattr", "delattr"):
        return True
    name = arguments[0]
    if type(name) is not str or name.startswith(SEALED_PREFIXES):
        return False
    if is_mock:  # not `return_value`, nor its record of calls
        return not hasattr(type(target), name) and name != "method_calls"
    is_method = callable(getattr(type(target), name, None))
    return operation == "getattr" or not (is_method or isinstance(target, type))


def _is_own_method(kind: type, name: object) -> bool:
    if type(name) is not str or name.startswith(SEALED_PREFIXES):
        return False
    return not is_standard(kind.__module__) and callable(getattr(kind, name, None))


def public_fields(target: Any) -> dict[str, Any]:
    return {
        name: value for name, value in vars(target).items() if is_allowed("getattr", target, name)
    }
