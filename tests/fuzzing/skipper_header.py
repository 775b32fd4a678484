"""`X-Skipper-Function`: a ValueError, or a wish that is spelled back to the same wish."""

import json
import re

from hotseat.compat.skipper import header
from hotseat.model.keys import NAME_PATTERN, SeatKey
from hotseat.model.seat_terms import SeatTerms
from hotseat.model.values import from_json, to_json
from hotseat.proxy.heads import FIELD_VALUE

WORDS = [b"null", b"true", b"1e2", b'"1.0"', b"4294967296", b"\\u0000", b"\\ud800", b"\x7f", b"\\n"]


def seeds():
    names = {"namespace": "default", "deployment": "app", "tenant": "acme"}
    scale = {"minInstances": "1", "max_instances": 2.0, "targetCpuUsageMilli": 500}
    other = {"maxInstances": 3, "target_memory_usage_mib": 64, "targetInFlightRequests": None}
    yield json.dumps({**names, "scale": scale, "metadata": "é"}).encode()
    yield json.dumps({**names, "deployment": "A_b." * 15, "scale": other, "oneshot": True}).encode()


def run(data):
    try:
        wanted = header.read(data)
    except ValueError:
        return False
    assert re.fullmatch(NAME_PATTERN, wanted.pool.name)
    assert re.fullmatch(NAME_PATTERN, wanted.function.name)
    # Terms travel to the controller, whose decoder checks their bounds.
    assert from_json(to_json(wanted.terms), SeatTerms) == wanted.terms
    seat = SeatKey(wanted.function, wanted.tenant)
    spelled = header.spell(seat, wanted.pool, wanted.terms, oneshot=wanted.oneshot).encode()
    assert re.fullmatch(FIELD_VALUE, spelled)
    assert header.read(spelled) == wanted
    return True
