"""`hotseat down`"""

import asyncio
import signal
from pathlib import Path

import click

from hotseat.backends.local.backend import open_backend
from hotseat.backends.local.processes import Process
from hotseat.backends.local.state_folder import StateFolder
from hotseat.cli import machine, options


@click.command()
@options.state_dir
def down(state_dir: Path) -> None:
    """Stop whatever a state folder still has running. Its resources and logs are kept."""
    folder = StateFolder(state_dir)
    if not folder.database.exists():
        click.echo(f"nothing to stop: {folder.root} is not a state folder")
        return
    machine.raise_open_file_limit()
    asyncio.run(_stop_everything(folder))


async def _stop_everything(folder: StateFolder) -> None:
    if announced := folder.running():
        click.echo(f'stopping "hotseat up" (pid {announced.pid})')
        server = Process(announced.pid, announced.started)
        server.signal(signal.SIGTERM)
        server.signal(signal.SIGCONT)
        await server.wait()
    with folder.hold():
        async with open_backend(folder) as (_, instances):
            left = sum(not instance.ended for instance in instances.watch().values())
            await instances.release_all(asyncio.Event())
            unsaved = len(instances.parking)
    click.echo(f"stopped; instances that had been left running: {left}" if left else "stopped")
    if unsaved:
        click.echo(
            f'workspaces that the next "hotseat up" will save: {unsaved}; '
            f"until then they are only in {folder.workspaces}"
        )
