"""The signals that stop `hotseat up`, from its first line to its last."""

import os
import signal
from collections.abc import Callable
from types import FrameType

_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _handle(handler: Callable[[int, FrameType | None], object] | signal.Handlers) -> None:
    for number in _STOPPING:
        # `nohup` asks for this by ignoring SIGHUP.
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, handler)


def exit_on_stop_signal() -> None:
    """For as long as nothing has been started."""
    _handle(lambda number, frame: os._exit(0))


class StopSignals:
    """Keeps the signals that come before anyone listens, and ignores those after the block.

    An event loop's own handlers would leave a gap before it runs and after it closes.
    """

    def __init__(self) -> None:
        self._unheard = 0
        self._listener: Callable[[], object] | None = None

    def __enter__(self) -> "StopSignals":
        _handle(self._caught)
        return self

    def __exit__(self, *error: object) -> None:
        _handle(signal.SIG_IGN)

    def listen(self, listener: Callable[[], object]) -> None:
        """It is called once for each signal, between any two lines of the main thread."""
        self._listener = listener
        for _ in range(self._unheard):
            listener()

    def _caught(self, number: int, frame: FrameType | None) -> None:
        if self._listener is None:
            self._unheard += 1
        else:
            self._listener()
