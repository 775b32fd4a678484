"""`hotseat apply`, `delete` and `restart`"""

from pathlib import Path

import click

from hotseat.cli import options
from hotseat.cli.connecting import Server, with_server
from hotseat.cli.options import option
from hotseat.cli.progress import working
from hotseat.client import seats
from hotseat.client.admin import Admin
from hotseat.client.applying import Applier, with_source
from hotseat.client.waiting import (
    serving,
    wait_until_gone,
    wait_until_moved,
    wait_until_ready,
    written,
)
from hotseat.model.errors import HotseatError, InvalidInput, NotFound
from hotseat.model.functions import Function
from hotseat.model.hibernations import Desire
from hotseat.model.keys import Key, SeatKey, parse_key
from hotseat.model.manifest import ANY_KIND, Declared, read_paths
from hotseat.model.pools import Pool
from hotseat.model.resources import BY_PLURAL, KINDS, Resource
from hotseat.model.values import Duration

_Named = tuple[type[Resource], Key]

_files = option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    metavar="FILE|DIR|-",
    type=click.Path(path_type=Path, allow_dash=True),
    help="A manifest, a folder of them, or - for standard input.",
)
_wait = option(
    "--wait",
    is_flag=True,
    help="Return when no new request can meet the old version or desire.",
)


def _read(files: tuple[Path, ...]) -> list[Declared]:
    declared = read_paths(files)
    if not declared:
        raise InvalidInput(f"{', '.join(map(str, files))}: there is no {ANY_KIND} here")
    return declared


def _say(kind: type[Resource], key: Key, what: str) -> None:
    click.echo(f"{kind.__name__.lower()}/{key} {what}")


@click.command()
@_files
@_wait
@options.duration("--wait-timeout", default="5m", help="The longest that --wait waits.")
@with_server
def apply(server: Server, files: tuple[Path, ...], wait: bool, wait_timeout: Duration) -> None:
    """Create or change resources, and upload their code."""
    if not files:
        raise click.UsageError("name a manifest with -f")
    # A copy made from `get -o yaml` names the file of its original, which never declared it.
    declared = [with_source(item, None) for item in _read(files)]
    applier = Applier([server.folder.root])
    applier.check(declared)
    outcomes = applier.apply(server.admin, declared)
    for applied in outcomes:
        click.echo(applied)
    if wait:
        wait_until_ready(server.admin, map(written, outcomes), wait_timeout.seconds)


@click.command()
@click.argument("kind", type=options.Kind(*BY_PLURAL, "seats"), required=False)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@_files
@options.namespace
@options.tenant
@options.deliberate("--purge", help="Remove the snapshots of all a function's seats too.")
@options.duration("--wait-timeout", default="5m", help="The longest wait for each to go.")
@with_server
def delete(
    server: Server,
    kind: str | None,
    names: tuple[str, ...],
    files: tuple[Path, ...],
    namespace: str | None,
    tenant: str | None,
    purge: bool,
    wait_timeout: Duration,
) -> None:
    """Delete pools, functions, groups, hibernations, or a seat. Open requests finish first.

    A seat's snapshots go with it. A function's stay, unless --purge is given, which also works
    on a function that is already gone.

    \b
      hotseat delete function hello
      hotseat delete seat hello --tenant acme
      hotseat delete -f hotseat.yaml
    """
    if bool(files) == bool(kind) or (kind and not names):
        raise click.UsageError("give either KIND NAME or -f FILE")
    if kind != "seats" and options.was_typed("tenant"):
        raise click.UsageError('--tenant goes only with "delete seat FUNCTION"')
    if files and options.was_typed("namespace"):
        raise click.UsageError("with -f, the file names the namespaces; leave out --namespace")
    keys = [parse_key(name, namespace) for name in names]
    if kind == "seats":
        if tenant is None:
            raise click.UsageError("name the seat's tenant with --tenant")
        for key in keys:
            _delete_seat(seats.Seat(server.admin, SeatKey(key, tenant), wait_timeout.seconds))
        return
    if kind:
        doomed = [(BY_PLURAL[kind], key) for key in keys]
    else:
        doomed = [(type(item.resource), item.resource.key) for item in _read(files)]
    missing = _delete_all(server.admin, doomed, wait_timeout.seconds)
    functions = [key for each, key in doomed if each is Function]
    if purge and not functions:
        click.echo("no snapshots were purged: --purge goes with functions", err=True)
    for key in functions if purge else ():
        # A purge that was cut short is run again, and then finds the resources gone.
        if _purge(server.admin, key, wait_timeout.seconds) or files:
            missing = {k: v for k, v in missing.items() if not files and k != (Function, key)}
    if missing:
        raise NotFound("\n".join(missing.values()))


def _delete_seat(seat: seats.Seat) -> None:
    with working(f"deleting {seat}"):
        seat.delete()
    click.echo(f"{seat} deleted")
    for hold in seat.hibernations()[:1]:
        if hold.spec.desire is Desire.HIBERNATE:
            click.echo(f"{hold.title} stays, and still refuses this tenant's requests", err=True)


def _delete_all(admin: Admin, doomed: list[_Named], seconds: float) -> dict[_Named, str]:
    """Gives those that were not there, each with its message."""
    missing = {}
    for kind, key in sorted(doomed, key=lambda each: -KINDS.index(each[0])):
        try:
            wait_until_gone(admin, admin.delete(kind, key), seconds)
            _say(kind, key, "deleted")
        except NotFound as error:
            missing[kind, key] = str(error)
    return missing


def _purge(admin: Admin, function: Key, seconds: float) -> int:
    count = 0
    try:
        with working(f"purging function/{function}") as work:
            for count in seats.purge(admin, function, seconds):
                work.doing = f"purging function/{function}, {count:,} seats so far"
    except HotseatError as error:
        raise HotseatError(f"{error}\nthe purge is not finished; run this command again") from None
    _say(Function, function, f"purged of {count:,} seat{'s' * (count != 1)}")
    return count


@click.command()
@click.argument("kind", metavar="pool|function", type=options.Kind("pools", "functions"))
@click.argument("name")
@options.namespace
@_wait
@options.duration("--wait-timeout", default="5m", help="The longest that --wait waits.")
@with_server
def restart(
    server: Server, kind: str, name: str, namespace: str | None, wait: bool, wait_timeout: Duration
) -> None:
    """Replace instances with new ones, failing no request."""
    key = parse_key(name, namespace)
    old = serving(server.admin, key) if wait and BY_PLURAL[kind] is Pool else set()
    restarted = server.admin.restart(BY_PLURAL[kind], key)
    _say(BY_PLURAL[kind], key, "restarted")
    if wait:
        wait_until_ready(server.admin, [written(restarted)], wait_timeout.seconds)
        if BY_PLURAL[kind] is Pool:
            wait_until_moved(server.admin, key, old, wait_timeout.seconds)
