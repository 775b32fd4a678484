import json
from datetime import UTC, datetime

import pytest

from hotseat.model.keys import Key, SeatKey
from hotseat.snapshots.snapshot import Origin, Snapshot, decode, encode
from hotseat.snapshots.stores.protocol import SnapshotCorrupt


def decoded(name, value):
    at, seat = datetime(2025, 1, 1, tzinfo=UTC), SeatKey(Key("default", "f"), "acme")
    sound = Snapshot(seat=seat, origin=Origin.SAVED, saved_at=at, written_at=at)
    manifest = json.loads(encode(sound))
    manifest["annotations"][f"dev.hotseat.snapshot.{name}"] = value
    return decode(json.dumps(manifest).encode(), "1-1", "here")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("workspace-bytes", "-1"),
        ("workspace-bytes", str(2**63)),
        ("saved-at", "0001-01-01T00:00:00+01:00"),
        ("written-at", "9999-12-31T23:59:59-01:00"),
    ],
)
def test_a_size_or_a_time_that_cannot_be_is_damage(name, value):
    with pytest.raises(SnapshotCorrupt, match="damaged annotations"):
        decoded(name, value)


def test_a_time_is_read_into_utc_which_messages_say_it_is():
    assert str(decoded("saved-at", "2025-01-01T03:00:00+02:00").saved_at) == (
        "2025-01-01 01:00:00+00:00"
    )
