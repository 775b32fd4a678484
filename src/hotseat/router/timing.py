"""`Server-Timing`, for a request that waited. It is a line of its own, beside any of the app's."""

from hotseat.model.instances import Start

_METRICS = {
    Start.CLAIMED: b"claim",
    Start.COLD: b"claim",
    Start.WOKEN: b"wake",
    Start.RECOVERED: b"wake",
}


def header(began: float, ended: float, start: Start = Start.REUSED, came_at: float = 0) -> bytes:
    """A start is the part of the wait before its instance came."""
    line = b"Server-Timing: queue;dur=%.1f" % ((ended - began) * 1000)
    if start in _METRICS:
        line += b", %b;dur=%.1f" % (_METRICS[start], max(came_at - began, 0) * 1000)
    return line + b"\r\n"
