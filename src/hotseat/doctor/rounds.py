"""Running checks side by side, each within its time."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import TypeVar

from hotseat.model.checks import Check, Outcome
from hotseat.model.errors import HotseatError

T = TypeVar("T")

CHECK_SECONDS = 40

_MAX_NAMED = 3


async def side_by_side(
    checks: Mapping[str, Awaitable[Sequence[Check]]], seconds: float = CHECK_SECONDS
) -> list[Check]:
    """One that raises or runs out of time has failed, under the name that it has here."""

    async def bounded(name: str, work: Awaitable[Sequence[Check]]) -> Sequence[Check]:
        try:
            async with asyncio.timeout(seconds):
                return await work
        except TimeoutError:
            cure = "see whether what it tries is stuck or overloaded, and run this again"
            return [failed(name, f"it did not end within {seconds:g} s", cure)]
        except (HotseatError, OSError) as error:
            return [failed(name, *cause_and_cure(error, "remove the cause, and run this again"))]

    results = await asyncio.gather(*(bounded(name, work) for name, work in checks.items()))
    return [check for result in results for check in result]


async def in_thread(work: Callable[[], T]) -> T:
    """In one that nothing waits for at exit: a call to a disk that has gone may never return."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(done)


def _check(name: str, outcome: Outcome, *texts: str) -> Check:
    # A path may have bytes that JSON cannot carry.
    summary, cure = (text.encode(errors="backslashreplace").decode() for text in texts)
    return Check(name=name, outcome=outcome, summary=summary, cure=cure)


def passed(name: str, summary: str) -> Check:
    return _check(name, Outcome.PASSED, summary, "")


def unused(name: str, summary: str, cure: str = "") -> Check:
    return _check(name, Outcome.UNUSED, summary, cure)


def warning(name: str, summary: str, cure: str) -> Check:
    return _check(name, Outcome.WARNING, summary, cure)


def failed(name: str, summary: str, cure: str) -> Check:
    return _check(name, Outcome.FAILED, summary, cure)


def lacking(name: str, summary: str, cure: str, users: Sequence[str]) -> Check:
    """Of an optional feature: a failure only if something uses it."""
    if not users:
        return unused(name, summary, cure)
    return failed(name, f"{summary}\nneeded by {some(users)}", cure)


def cause_and_cure(error: Exception, otherwise: str) -> tuple[str, str]:
    """Hotseat's errors have their cure after a semicolon."""
    cause, _, cure = str(error).partition("; ")
    return cause, cure or otherwise


def some(names: Sequence[str], most: int = _MAX_NAMED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
