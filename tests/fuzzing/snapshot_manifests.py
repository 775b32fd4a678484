"""A line of tags and a manifest, as a store gives them: SnapshotCorrupt, or a snapshot that can be
written again."""

from datetime import UTC, datetime

import msgspec

from hotseat.model.keys import Key, SeatKey
from hotseat.snapshots import snapshot
from hotseat.snapshots.oci import digest_of
from hotseat.snapshots.stores.protocol import Layer, SnapshotCorrupt
from hotseat.snapshots.tags import ALIAS, Tags, fence_tag

WORDS = [b"null", b"[]", b"9" * 20, b"-1", b"0001-01-01", b"9999-12-31", b"+23:59", b"\\ud800"]


def seeds():
    at = datetime(2025, 1, 1, 23, 59, 59, 5, UTC)
    seat = SeatKey(Key("default", "f"), "acme")
    for layers in ((), (Layer("a/b", digest_of(b""), 0), Layer("a/c", digest_of(b"c"), 1))):
        made = snapshot.Snapshot(
            seat=seat,
            origin=snapshot.Origin.SAVED,
            layers=layers,
            saved_at=at,
            written_at=at,
            notes={"a": "b"},
        )
        yield f"1-2 10-0 {ALIAS} {fence_tag(11, 'h')} mine\n".encode() + snapshot.encode(made)


def run(data):
    listing, _, body = data.partition(b"\n")
    tags = Tags(frozenset(listing.decode(errors="replace").split(" ")))
    assert {*tags.snapshots, *tags.fences, *tags.foreign} - {ALIAS} == tags.names - {ALIAS}
    assert all(position <= tags.newest for position in tags.positions)
    assert tags.epoch >= tags.newest.epoch
    try:
        found = snapshot.decode(body, tags.newest.tag, "here")
    except SnapshotCorrupt as error:
        assert str(error).isprintable()  # noqa: PT017
        return False
    assert (found.epoch, found.digest) == (tags.newest.epoch, digest_of(body))
    # Listings show these, in UTC.
    assert min(found.workspace_bytes, found.stored_bytes) >= 0
    found.saved_at.astimezone(UTC), found.written_at.astimezone(UTC)
    again = snapshot.decode(snapshot.encode(found), found.tag, "here")
    assert msgspec.structs.replace(again, digest=found.digest) == found
    return True
