"""Opening the local backend."""

import contextlib
from collections.abc import AsyncIterator

from hotseat.backends.local.database import open_database
from hotseat.backends.local.instances import LocalInstances
from hotseat.backends.local.ports import Ports
from hotseat.backends.local.state_folder import StateFolder
from hotseat.backends.local.store import LocalStore


@contextlib.asynccontextmanager
async def open_backend(
    folder: StateFolder, ports: Ports | None = None
) -> AsyncIterator[tuple[LocalStore, LocalInstances]]:
    """Adopt the instances of a state folder that this process holds. Leaving stops none of them."""
    with contextlib.closing(open_database(folder.database)) as db:
        instances = LocalInstances(db, folder, ports or Ports())
        try:
            await instances.adopt()
            yield LocalStore(db), instances
        finally:
            await instances.close()
