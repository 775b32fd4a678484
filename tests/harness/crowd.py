"""Thousands of sleeping seats in a snapshot folder, in less time than saving each would take."""

import json
import os
import shutil

from msgspec.structs import replace

from hotseat.model.keys import SeatKey
from hotseat.snapshots import seat_index, snapshot
from hotseat.snapshots.oci import digest_of

_MOST_LINKS = 30_000  # to one file; ext4 allows 65,000


def add_sleepers(folder, model, tag, tenants, *, whole=False):
    """Copies of the snapshot `tag` of the seat `model`. They can be listed, but only `whole` ones
    have the layers to wake from."""
    source = folder / seat_index.repository_name(model.function, model.digest())
    index = json.loads((source / "index.json").read_text())
    (entry,) = (each for each in index["manifests"] if tag in each["annotations"].values())
    body = (source / "blobs" / entry["digest"].replace(":", "/")).read_bytes()
    saved = snapshot.decode(body, tag, str(source))
    root = str(source.parent)
    blobs = (json.loads(body)["config"], *json.loads(body)["layers"])
    shared = {"oci-layout", *(f"blobs/{blob['digest'].replace(':', '/')}" for blob in blobs)}
    for group in range(256):
        os.makedirs(f"{root}/index/{group:02x}", exist_ok=True)
    for number, tenant in enumerate(tenants):
        seat = SeatKey(model.function, tenant)
        body, name = snapshot.encode(replace(saved, seat=seat)), seat.digest()
        own = entry | {"digest": digest_of(body), "size": len(body)}
        files = {
            f"{name}/blobs/{own['digest'].replace(':', '/')}": body,
            f"{name}/index.json": json.dumps(index | {"manifests": [own]}).encode(),
            f"index/{name[:2]}/{name}": tenant.encode(),
        }
        for part in ("", "blobs", "blobs/sha256"):
            os.mkdir(f"{root}/{name}/{part}")
        for path, content in files.items():
            with open(f"{root}/{path}", "wb", buffering=0) as file:
                file.write(content)
        if whole:
            copies = number % _MOST_LINKS == 0
            for path in shared:
                (shutil.copyfile if copies else os.link)(
                    f"{source}/{path}", f"{root}/{name}/{path}"
                )
            source = f"{root}/{name}"
