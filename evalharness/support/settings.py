"""Settings records: dataclasses whose fields are filled by the options that name them."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from evalharness.support.declaration import Option
from evalharness.support.options import OPTIONS

T = TypeVar("T")


def filled(record: type[T], options: Mapping[str, Any], **other_fields: Any) -> T:
    """An option that is missing or None has its default. `other_fields` go in as they are."""
    values = {option.field: option.value_in(options) for option in options_of(record)}
    return record(**{**values, **other_fields})


def option_values(record: Any) -> Iterator[tuple[Option, Any]]:
    """What options have filled in, here and in the records that this one holds."""
    for value in vars(record).values():
        if is_dataclass(value):
            yield from option_values(value)
    for option in options_of(record):
        yield option, getattr(record, option.field)


def options_of(record: Any) -> list[Option]:
    names = {field.name for field in fields(record)}
    return [option for option in OPTIONS.values() if option.field in names]
