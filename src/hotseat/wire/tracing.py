"""Spans, as routers and controllers see them. A context travels as a W3C `traceparent`.

Like logging, tracing belongs to the process. Until a tracer is installed, every span is `NO_SPAN`.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from hotseat.model.keys import SeatKey

Attributes = Mapping[str, str | int]


class Span:
    """This one records nothing. Times are monotonic, and 0 means now."""

    context = ""
    recording = False

    def reserve(self) -> str:
        """A context for a child that others must name before it is known when it begins."""
        return ""

    def child(
        self, name: str, at: float = 0, *, reserved: str = "", calls_out: bool = False
    ) -> "Span":
        return self

    def note(self, attributes: Attributes, *, name: str = "") -> None:
        pass

    def link(self, context: str) -> None:
        pass

    def end(self, at: float = 0, *, error: str = "") -> None:
        pass

    @contextlib.contextmanager
    def running(self) -> Iterator["Span"]:
        """Of an error it keeps only the kind, because a message may hold a secret."""
        error = ""
        try:
            yield self
        except Exception as raised:
            error = type(raised).__name__
            raise
        except BaseException:
            self.note({"hotseat.cancelled": True})
            raise
        finally:
            self.end(error=error)

    def step(self, name: str) -> contextlib.AbstractContextManager["Span"]:
        return self.child(name).running()


NO_SPAN = Span()

# Takes a name, the parent's context, a time, and whether the span answers a caller.
Tracer = Callable[[str, str, float, bool], Span]

_tracer: Tracer | None = None


def install(tracer: Tracer | None) -> None:
    global _tracer
    _tracer = tracer


def is_on() -> bool:
    return _tracer is not None


def begin(name: str, parent: str, at: float = 0, *, serves: bool = False) -> Span:
    """A parent that is no valid context begins a new trace."""
    return _tracer(name, parent, at, serves) if _tracer else NO_SPAN


def is_sampled(context: str) -> bool:
    return context.endswith(tuple("13579bdf"))


def trace_id(context: str) -> str:
    return context[3:35]


def of_seat(seat: SeatKey) -> Attributes:
    return {
        "hotseat.namespace": seat.function.namespace,
        "hotseat.function": seat.function.name,
        "hotseat.tenant": seat.tenant,
    }
