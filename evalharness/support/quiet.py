"""Parsing code that is not ours, without warnings about such things as "\\d", or limits."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

MOST_DIGITS = 1_000_000
_FILTERS = threading.RLock()  # they belong to the whole process


@contextmanager
def no_warnings() -> Iterator[None]:
    with _FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@contextmanager
def huge_integers() -> Iterator[None]:
    """Python otherwise refuses to read or write one of over 4,300 digits."""
    with _FILTERS:
        before = sys.get_int_max_str_digits()
        sys.set_int_max_str_digits(before and MOST_DIGITS)
        try:
            yield
        finally:
            sys.set_int_max_str_digits(before)
