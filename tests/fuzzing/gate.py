"""A claim header, and then what a router says on its line. Terms are refused or are spelled back
the same, and a gate answers alike however the line is cut."""

from fuzzing.cutting import cut
from hotseat.decisions.gatekeeper import Gatekeeper

WORDS = [
    *b"limit= turn= confirm=1 call=line call=state patience= nan inf -1 1e999 1_0".split(),
    *(b"wait a\n", b"drop a\n", b"wait ", b"a" * 64),
]

_SECRET = "secret"


class _Outlet:
    def __init__(self):
        self.written, self.closed = b"", False

    def write(self, data):
        self.written += data

    def close(self):
        self.closed = True


def seeds():
    yield b"\x20secret\n"
    yield b"\x20secret limit=2 turn=a confirm=1\n"
    yield b"\x20secret limit=1 call=line patience=0.5\nwait a\nwait b\ndrop a\nwait " + b"c" * 240


def run(data):
    claim, _, said = data[1:].partition(b"\n")
    terms = _keeper().read(claim)
    if terms is None:
        return False
    assert claim.split(b" ")[0] == _SECRET.encode()
    assert min(terms.patience_seconds, terms.limit) >= 0
    assert _keeper().read(terms.header(_SECRET).partition(b": ")[2].removesuffix(b"\r\n")) == terms
    assert _answers(terms, [said]) == _answers(terms, cut(said, data[0]))
    return True


def _keeper():
    return Gatekeeper(_SECRET, lambda holder: False, lambda: 0, lambda seconds, work: None)


def _answers(terms, pieces):
    """None if the gate hung up."""
    keeper, outlet = _keeper(), _Outlet()
    line = keeper.open_line(outlet, terms)
    for piece in pieces:
        keeper.hear(line, piece)
        assert not terms.limit or len(keeper.slots.reservations) <= terms.limit
    answers = None if outlet.closed else outlet.written
    keeper.hang_up(line)
    assert not keeper.slots.reservations
    return answers
