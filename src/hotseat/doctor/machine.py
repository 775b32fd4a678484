"""All checks of one machine, with this process's own user, environment and limits."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from hotseat.doctor import open_files, registry
from hotseat.doctor.folder import check_folder
from hotseat.doctor.jails import check_jails
from hotseat.doctor.rounds import in_thread, side_by_side, unused
from hotseat.model.checks import Check
from hotseat.model.pools import Pool
from hotseat.snapshots.vault import RegistrySite

_MORE_FILES = (
    'raise the hard limit: "ulimit -n 65536" as root before "hotseat up", '
    "nofile in /etc/security/limits.conf, or LimitNOFILE=65536 in its systemd unit"
)


async def check_machine(
    state: Path, pools: Collection[Pool], site: RegistrySite | None
) -> list[Check]:
    basics = {
        "state-folder": in_thread(lambda: check_folder(state)),
        open_files.NAME: open_files.check_open_files(_MORE_FILES),
        registry.PUSH: _check_site(site),
    }
    first, second = await asyncio.gather(side_by_side(basics), check_jails(pools))
    return [*first, *second]


async def _check_site(site: RegistrySite | None) -> list[Check]:
    if site is None:
        return [unused(registry.PUSH, "there is no --registry; snapshots stay in the state folder")]
    store = site.access()
    return await registry.check_registry(await site.access_to(store.registry.host), store.prefix)
