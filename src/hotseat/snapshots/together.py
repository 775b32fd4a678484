"""Running calls to a store side by side."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_AT_ONCE = 8


async def both(first: Awaitable[T], second: Awaitable[U]) -> tuple[T, U]:
    """Neither outlives the call. If both fail, the error is the first one's."""
    one, other = await asyncio.gather(first, second, return_exceptions=True)
    return _returned(one), _returned(other)


async def each(call: Callable[[T], Awaitable[U]], items: Sequence[T]) -> list[U]:
    """The results in order, from a few calls at a time. None outlives this one."""
    results: list[U] = []
    for start in range(0, len(items), _AT_ONCE):
        calls = map(call, items[start : start + _AT_ONCE])
        results += map(_returned, await asyncio.gather(*calls, return_exceptions=True))
    return results


def _returned(outcome: T | BaseException) -> T:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
