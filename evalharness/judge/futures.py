"""Chaining work without a thread that waits."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def ready(value: T) -> Future[T]:
    future: Future[T] = Future()
    future.set_result(value)
    return future


def then(first: Future[T], start: Callable[[T], Future[U]]) -> Future[U]:
    if first.done() and not first.exception():
        return start(first.result())
    outcome: Future[U] = Future()
    steps = [start]  # `first` keeps its callbacks for good, and this one may hold a program

    def finish(second: Future[U]) -> None:
        if error := second.exception():
            outcome.set_exception(error)
        else:
            outcome.set_result(second.result())

    def go_on(_: object) -> None:
        try:
            steps.pop()(first.result()).add_done_callback(finish)
        except Exception as error:
            outcome.set_exception(error)

    first.add_done_callback(go_on)
    return outcome
