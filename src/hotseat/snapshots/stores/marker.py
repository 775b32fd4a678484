"""The id that tells the right store from an empty or mistyped one."""

import re
import secrets

from hotseat.snapshots.stores.protocol import SnapshotUnavailable


def new_marker() -> str:
    return secrets.token_hex(16)


def parse_marker(store: str, text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", text):
        raise SnapshotUnavailable(
            f"the marker of {store} is damaged or not Hotseat's; "
            "correct the store's address, or restore the marker from a backup"
        )
    return text


def require_marker(store: str, shown: str | None, expected: str | None) -> None:
    if expected is None:
        raise SnapshotUnavailable(
            f"this installation has recorded no marker for {store} yet; try again once it has"
        )
    adopting = (
        f"to use it all the same, start with --adopt-store {expected} "
        "(in the chart, registry.adoptStore), and seats without a snapshot there start empty"
    )
    if shown is None:
        raise SnapshotUnavailable(
            f"{store} has no marker: is --registry missing or mistyped? Give the one that this "
            "installation last ran with, if any; if this is the "
            f"right store, it was emptied, so restore its contents; {adopting}"
        )
    if shown != expected:
        raise SnapshotUnavailable(
            f"{store} has the marker {shown}, but this installation's snapshots are in the store "
            f"with {expected}; see whether --registry is missing or mistyped; {adopting}"
        )
