"""What a process does when it finds itself restored from memory, perhaps as another tenant."""

from collections.abc import Callable

# Called on the event loop with the variables of the new claim, which are in `os.environ` by then,
# and before the first request. One that returns an awaitable is waited for.
ON_RESUME: list[Callable[[dict[str, str]], object]] = []

_held = False


def hold() -> None:
    global _held
    _held = True


def is_held() -> bool:
    """Whether this process can be saved. Its parent then adopts the orphans, and it must not."""
    return _held
