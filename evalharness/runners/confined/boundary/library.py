"""The standard library's and NumPy's data, taken apart on one side and built on the other."""

import _ast
import importlib
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple


class Value(NamedTuple):
    """Something that never changes, so that a copy will do."""

    parts: Callable[[Any], Sequence[Any]]
    build: Callable[..., Any] = lambda kind, *parts: kind(*parts)


class Container(NamedTuple):
    """Something that can change, so that each side has a copy, and the two are kept equal."""

    contents: Callable[[Any], list[Any]]
    fill: Callable[[Any, list[Any]], object]
    parts: Callable[[Any], Sequence[Any]] = lambda _: ()
    build: Callable[..., Any] = lambda kind, *parts: kind(*parts)
    order: int = 1
    """What may be a key is filled before what hashes its keys."""


def _attributes(names: str) -> Value:
    return Value(lambda value: [getattr(value, name) for name in names.split()])


def _rematch(_: type, pattern: Any, text: Any, start: int, end: int) -> Any:
    found = pattern.match(text, start)
    return found if found and found.end() == end else pattern.fullmatch(text, start, end)


_TEXT = Value(lambda value: [str(value)])
_CLOCK = "hour minute second microsecond tzinfo"
VALUES = {
    "builtins.int": Value(lambda v: [int.__format__(v, "x")], lambda _, text: int(text, 16)),
    "builtins.float": Value(lambda v: [float.__float__(v)]),
    "builtins.str": Value(lambda v: [str.__str__(v)]),
    "builtins.bytes": Value(lambda v: [bytes.decode(v, "latin-1"), "latin-1"]),
    "builtins.complex": Value(lambda v: complex.__getnewargs__(v)),  # type: ignore[attr-defined]
    "builtins.tuple": Value(lambda v: [*tuple.__iter__(v)], lambda _, *items: items),
    "builtins.frozenset": Value(lambda v: [*frozenset.__iter__(v)], lambda k, *items: k(items)),
    "builtins.range": _attributes("start stop step"),
    "builtins.slice": _attributes("start stop step"),
    "builtins.ellipsis": Value(lambda _: ()),
    "builtins.NotImplementedType": Value(lambda _: ()),
    "builtins.dict_keys": Value(list, lambda _, *keys: dict.fromkeys(keys).keys()),
    "builtins.dict_values": Value(list, lambda _, *values: dict(enumerate(values)).values()),
    "builtins.dict_items": Value(list, lambda _, *items: dict(items).items()),
    "builtins.mappingproxy": Value(lambda v: [dict(v)]),
    "datetime.date": _attributes("year month day"),
    "datetime.time": _attributes(_CLOCK),
    "datetime.datetime": Value(
        attrgetter("fold", *f"year month day {_CLOCK}".split()),
        lambda kind, fold, *parts: kind(*parts, fold=fold),
    ),
    "datetime.timedelta": _attributes("days seconds microseconds"),
    "datetime.timezone": Value(lambda v: v.__getinitargs__()),
    "decimal.Decimal": _TEXT,
    "fractions.Fraction": _attributes("numerator denominator"),
    "re.Pattern": Value(
        attrgetter("pattern", "flags"), lambda _, *parts: sys.modules["re"].compile(*parts)
    ),
    "re.Match": Value(lambda v: [v.re, v.string, *v.span()], _rematch),
    "time.struct_time": Value(lambda v: [tuple(v)]),
    "uuid.UUID": _TEXT,
    "zoneinfo.ZoneInfo": _TEXT,
    **dict.fromkeys(["pathlib.PosixPath", "pathlib.PurePosixPath"], _TEXT),
    "pathlib.PureWindowsPath": _TEXT,
    **{f"ipaddress.IPv{v}{what}": _TEXT for v in "46" for what in ("Address", "Network")},
    "numpy.dtype": Value(
        lambda v: [sys.modules["numpy"].lib.format.dtype_to_descr(v)],
        lambda _, text: sys.modules["numpy"].lib.format.descr_to_dtype(text),
    ),
    "numpy.generic": Value(
        lambda v: [sys.modules["numpy"].asarray(v).dtype, v.tobytes()],
        lambda _, dtype, data: sys.modules["numpy"].frombuffer(data, dtype, 1)[0],
    ),
}


def _pairs(items: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda mapping: [part for pair in items(mapping) for part in pair]


def _dict_contents(mapping: Any) -> list[Any]:
    return [*dict.keys(mapping), *dict.values(mapping)]


def _fill_dict(mapping: Any, contents: list[Any]) -> None:
    keys, values = contents[: len(contents) // 2], contents[len(contents) // 2 :]
    if [(type(k), k) for k in dict.keys(mapping)] != [(type(k), k) for k in keys]:
        dict.clear(mapping)  # only then, since a loop over it may be under way
    dict.update(mapping, zip(keys, values, strict=True))


def _fill_ordered(mapping: Any, contents: list[Any]) -> None:
    OrderedDict.clear(mapping)
    for key, value in zip(contents[::2], contents[1::2], strict=True):
        OrderedDict.__setitem__(mapping, key, value)


def _refill(key: str, add: str) -> Callable[[Any, list[Any]], None]:
    def fill(container: Any, contents: list[Any]) -> None:
        known_class(key).clear(container)
        getattr(known_class(key), add)(container, contents)

    return fill


def _fill_array(array: Any, contents: list[Any]) -> None:
    if array.dtype.hasobject:
        for place, item in enumerate(contents):
            array.flat[place] = item
    elif array.size:
        flat = sys.modules["numpy"].frombuffer(contents[0], array.dtype)
        array[...] = flat.reshape(array.shape)


def _fields(instance: Any) -> list[Any]:
    slots = [name for kind in type(instance).__mro__ for name in vars(kind).get("__slots__", ())]
    fields = {n: getattr(instance, n) for n in slots if hasattr(instance, n) and n[:2] != "__"}
    return _dict_contents({**fields, **getattr(instance, "__dict__", {})})


def set_fields(instance: Any, contents: list[Any]) -> None:
    """A field never hides a method, or the program could replace one that the tests call."""
    half = len(contents) // 2
    for name, value in zip(contents[:half], contents[half:], strict=True):
        if not (name.startswith("__") or callable(getattr(type(instance), name, None))):
            object.__setattr__(instance, name, value)


def _fill_instance(instance: Any, contents: list[Any]) -> None:
    before = _fields(instance)
    for name in {*before[: len(before) // 2]} - {*contents[: len(contents) // 2]}:
        object.__delattr__(instance, name)
    set_fields(instance, contents)


INSTANCE = Container(_fields, _fill_instance, build=object.__new__, order=0)
_DICT = Container(_dict_contents, _fill_dict, order=2)
CONTAINERS = {
    "builtins.list": Container(list.copy, lambda v, new: list.__setitem__(v, slice(None), new)),
    "builtins.dict": _DICT,
    "builtins.set": Container(
        lambda v: [*set.__iter__(v)], _refill("builtins.set", "update"), order=2
    ),
    "builtins.bytearray": Container(
        lambda v: [bytes(v)], lambda v, new: bytearray.__setitem__(v, slice(None), new[0])
    ),
    "collections.Counter": _DICT,
    "collections.defaultdict": _DICT._replace(parts=lambda v: [v.default_factory]),
    "collections.OrderedDict": Container(_pairs(OrderedDict.items), _fill_ordered, order=2),
    "collections.deque": Container(
        lambda v: [*deque.__iter__(v)],
        _refill("collections.deque", "extend"),
        lambda v: [(), v.maxlen],
    ),
    "array.array": Container(
        lambda v: [v.tobytes()],
        lambda v, new: v.__setitem__(slice(None), type(v)(v.typecode, new[0])),
        lambda v: [v.typecode],
    ),
    "types.SimpleNamespace": INSTANCE._replace(build=lambda kind: kind()),
    "numpy.ndarray": Container(
        lambda v: [*v.flat] if v.dtype.hasobject else [v.tobytes()],
        _fill_array,
        attrgetter("shape", "dtype"),
        lambda _, shape, dtype: sys.modules["numpy"].zeros(shape, dtype),
    ),
}
_NODES = [name for name, kind in vars(_ast).items() if isinstance(kind, type) and name[0] != "_"]
CONTAINERS |= {f"ast.{name}": INSTANCE._replace(build=_ast.AST.__new__) for name in _NODES}
_SIMPLE = {"builtins.object", "builtins.bool", "builtins.NoneType", "builtins.type"}
_UNNAMED: list[type] = [type(v) for v in (None, ..., NotImplemented, vars(int))]
_UNNAMED += [type(view(dict[int, int]())) for view in (dict.keys, dict.values, dict.items)]


def key_of(kind: type) -> str:
    return f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}"


def is_known(key: str) -> bool:
    return key in VALUES or key in CONTAINERS or key in _SIMPLE


@cache
def known_class(key: str) -> Any:
    """Only for a key that `is_known`."""
    module, _, name = key.partition(".")
    unnamed = (kind for kind in _UNNAMED if key_of(kind) == key)
    return next(unnamed, None) or getattr(importlib.import_module(module), name)


def data_key(kind: type) -> str | None:
    """Of the nearest class among its ancestors that is data."""
    keys = [key_of(ancestor) for ancestor in kind.__mro__]
    if "numpy.generic" in keys:  # some of these derive from float or str too
        return "numpy.generic"
    return next((key for key in keys if key in VALUES or key in CONTAINERS), None)


def is_standard(module: object) -> bool:
    top = str(module).partition(".")[0]
    return top in sys.stdlib_module_names or top == "numpy"


def by_name(module: str, name: str) -> Any:
    """What an imported module calls so, or None. It never runs a module's `__getattr__`."""
    found: Any = sys.modules.get(module)
    for part in filter(None, name.split(".")):
        found = getattr(found, "__dict__", {}).get(part)
    return found
