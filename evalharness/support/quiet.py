"""Parsing code that is not ours, without the compiler's warnings about such things as "\\d"."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_FILTERS = threading.RLock()  # they belong to the whole process


@contextmanager
def no_warnings() -> Iterator[None]:
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
