"""What is said to a gate, and what it answers. The runtime imports this: standard library only.

The claim header holds the claim's secret and then any `name=value` terms. A gate refuses a term
that it does not know, so an older one never runs a request without its limit. Whatever a gate says
for itself has the refusal header, which it removes from the server's answers.

A router that waits for slots keeps a *line* to the gate: a call whose two bodies never end, and
carry lines of text. The router says `wait TURN` and `drop TURN`. The gate says `go TURN` once it
has reserved a slot, or `now TURN` if one was free; and `stuck` or `unstuck`.
"""

from typing import NamedTuple

from hotseat.wire.control import CLAIM_HEADER, REFUSED_HEADER

# Calls that are for the gate itself. Each is answered under its own name.
STATE = b"state"
LINE = b"line"

# Values of the refusal header. After the first three the server has not seen the request.
WRONG_CLAIM = b"claim"
FULL = b"full"
UNREACHABLE = b"unreachable"
CLOSED = b"closed"
MALFORMED = b"malformed"

WAIT, DROP = b"wait", b"drop"
GO, NOW, STUCK, UNSTUCK = b"go", b"now", b"stuck", b"unstuck"

WRONG_CLAIM_TEXT = b"This instance answers only its own seat's requests. Send them to the router.\n"
ADMITTED = b"HTTP/1.1 100 Continue\r\n%b: no\r\n\r\n" % REFUSED_HEADER
LINE_OPENED = b"HTTP/1.1 200 OK\r\n%b: %b\r\n\r\n" % (REFUSED_HEADER, LINE)

_ENDLESS_BYTES = 2**60
_MAX_WORDS_BYTES = 256


class Terms(NamedTuple):
    """`turn` names a reservation. With `confirm`, the gate says `ADMITTED` ahead of the server."""

    limit: int = 0
    turn: bytes = b""
    confirm: bool = False
    call: bytes = b""
    patience_seconds: float = 0

    def header(self, secret: str) -> bytes:
        words = [secret.encode()]
        if self.limit:
            words.append(b"limit=%d" % self.limit)
        if self.turn:
            words.append(b"turn=" + self.turn)
        if self.confirm:
            words.append(b"confirm=1")
        if self.call:
            words.append(b"call=" + self.call)
        if self.patience_seconds:
            words.append(b"patience=%r" % self.patience_seconds)
        return b"%b: %b\r\n" % (CLAIM_HEADER, b" ".join(words))


def read_terms(text: bytes) -> Terms | None:
    """What follows the secret; None unless all of it is understood."""
    try:
        given = dict(word.split(b"=") for word in text.split())
        terms = Terms(
            limit=int(given.pop(b"limit", 0)),
            turn=given.pop(b"turn", b""),
            confirm=given.pop(b"confirm", None) is not None,
            call=given.pop(b"call", b""),
            patience_seconds=float(given.pop(b"patience", 0)),
        )
    except ValueError:
        return None
    is_sound = terms.limit >= 0 and terms.patience_seconds >= 0 and terms.call in (b"", STATE, LINE)
    return terms if is_sound and not given else None


def state_call(secret: str) -> bytes:
    claim = Terms(call=STATE).header(secret)
    return b"GET / HTTP/1.1\r\nHost: gate\r\nConnection: close\r\n%b\r\n" % claim


def line_call(secret: str, limit: int, patience_seconds: float) -> bytes:
    claim = Terms(limit, call=LINE, patience_seconds=patience_seconds).header(secret)
    return b"POST / HTTP/1.1\r\nHost: gate\r\nContent-Length: %d\r\n%b\r\n" % (
        _ENDLESS_BYTES,
        claim,
    )


def say(verb: bytes, turn: bytes = b"") -> bytes:
    return b"%b %b\n" % (verb, turn)


class Listener:
    """Cuts what arrives on a line into what was said."""

    def __init__(self) -> None:
        self._partial = b""

    def hear(self, data: bytes) -> list[tuple[bytes, bytes]]:
        """Verbs, each with its turn. Raises ValueError."""
        *said, self._partial = lines = (self._partial + data).split(b"\n")
        if max(map(len, lines)) > _MAX_WORDS_BYTES:
            raise ValueError("a line is too long")
        return [words.partition(b" ")[::2] for words in said]
