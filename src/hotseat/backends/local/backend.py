"""Opening the local backend."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator

import msgspec

from hotseat.backends.local.database import DiskFault, open_database
from hotseat.backends.local.instances import LocalInstances
from hotseat.backends.local.ports import Ports
from hotseat.backends.local.state_folder import StateFolder
from hotseat.backends.local.store import LocalStore
from hotseat.model.errors import HotseatError


@contextlib.asynccontextmanager
async def open_backend(
    folder: StateFolder, ports: Ports | None = None
) -> AsyncIterator[tuple[LocalStore, LocalInstances]]:
    """Adopt the instances of a state folder that this process holds. Leaving stops none of them."""
    with contextlib.closing(open_database(folder.database)) as db:
        instances = LocalInstances(db, folder, ports or Ports())
        try:
            try:
                store = LocalStore(db)
                await instances.adopt()
            except DiskFault:
                raise
            except (msgspec.DecodeError, sqlite3.Error) as error:
                raise HotseatError(
                    f"cannot read {folder.database}: {error}; "
                    "restore it, or choose another --state-dir"
                ) from None
            yield store, instances
        finally:
            await instances.close()
