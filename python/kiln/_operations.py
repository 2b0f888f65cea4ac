"""Ways to wait for a native operation. Leaving early, for any reason, cancels it."""

import asyncio
import contextlib
import queue
import time
from collections.abc import AsyncGenerator, Callable, Generator
from concurrent.futures import Future, InvalidStateError
from typing import Any, TypeVar

from ._native import Operation

T = TypeVar("T")

# How long a cancelled operation gets to end, which includes cancelling a job on a farm.
GRACE_SECONDS = 2.0


def _late(timeout: float | None) -> TimeoutError:
    return TimeoutError(f"still waiting after {timeout} seconds")


def items(operation: Operation, timeout: float | None = None) -> Generator[Any, None, None]:
    events: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
    deadline = None if timeout is None else time.monotonic() + timeout
    operation.start(lambda *event: events.put(event))
    kind = "item"
    try:
        while kind == "item":
            left = None if deadline is None else max(0.0, deadline - time.monotonic())
            try:
                kind, value = events.get(timeout=left)
            except queue.Empty:
                raise _late(timeout) from None
            if kind == "error":
                raise value
            if kind == "item":
                yield value
    except KeyboardInterrupt:
        # The program may be about to exit.
        operation.cancel()
        with contextlib.suppress(queue.Empty):
            while kind == "item":
                kind, _ = events.get(timeout=GRACE_SECONDS)
        raise
    finally:
        operation.cancel()


def result(operation: Operation, timeout: float | None = None) -> Any:
    (value,) = items(operation, timeout)
    return value


async def async_items(
    operation: Operation, timeout: float | None = None
) -> AsyncGenerator[Any, None]:
    events: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    operation.start(lambda *event: loop.call_soon_threadsafe(events.put_nowait, event))
    late = ("error", _late(timeout))
    alarm = None if timeout is None else loop.call_later(timeout, events.put_nowait, late)
    try:
        while True:
            kind, value = await events.get()
            if kind == "error":
                raise value
            if kind == "end":
                return
            yield value
    finally:
        operation.cancel()
        if alarm:
            alarm.cancel()


async def async_result(operation: Operation, timeout: float | None = None) -> Any:
    (value,) = [item async for item in async_items(operation, timeout)]
    return value


def future(operation: Operation, finish: Callable[[Any], T]) -> Future[T]:
    """The operation's result, after `finish`."""
    outcome: Future[T] = Future()

    def settle(kind: str, value: Any) -> None:
        with contextlib.suppress(InvalidStateError):
            try:
                if kind == "error":
                    raise value
                if kind == "item":
                    outcome.set_result(finish(value))
            except Exception as error:  # noqa: BLE001 - the future raises it
                outcome.set_exception(error)

    outcome.add_done_callback(lambda _: operation.cancel())
    operation.start(settle)
    return outcome
