"""Thousands of sleeping seats in a snapshot folder, in less time than saving each would take."""

import json

from msgspec.structs import replace

from hotseat.model.keys import SeatKey
from hotseat.snapshots import seat_index, snapshot
from hotseat.snapshots.oci import digest_of


def add_sleepers(folder, model, tag, tenants):
    """Copies of the snapshot `tag` of the seat `model`. They can be listed, but have no layers
    to wake from."""
    source = folder / seat_index.repository_name(model.function, model.digest())
    index = json.loads((source / "index.json").read_text())
    (entry,) = (each for each in index["manifests"] if tag in each["annotations"].values())
    body = (source / "blobs" / entry["digest"].replace(":", "/")).read_bytes()
    saved = snapshot.decode(body, tag, str(source))
    for tenant in tenants:
        seat = SeatKey(model.function, tenant)
        body, name = snapshot.encode(replace(saved, seat=seat)), seat.digest()
        own = entry | {"digest": digest_of(body), "size": len(body)}
        files = {
            f"{name}/blobs/{own['digest'].replace(':', '/')}": body,
            f"{name}/index.json": json.dumps(index | {"manifests": [own]}).encode(),
            f"index/{name[:2]}/{name}": tenant.encode(),
        }
        for path, content in files.items():
            (file := source.parent / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
