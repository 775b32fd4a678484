"""`hotseat apply`, `delete` and `restart`"""

from pathlib import Path

import click

from hotseat.cli import options
from hotseat.cli.connecting import Server, with_server
from hotseat.cli.options import option
from hotseat.client.applying import Applier, wait_until_gone, wait_until_ready, with_source
from hotseat.model.errors import InvalidInput, NotFound
from hotseat.model.keys import Key, SeatKey
from hotseat.model.manifest import ANY_KIND, Declared, read_paths
from hotseat.model.resources import BY_PLURAL, KINDS, Pool, Resource
from hotseat.model.values import Duration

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
    for applied in applier.apply(server.admin, declared):
        click.echo(applied)
    if wait:
        wanted = [(type(item.resource), item.resource.key) for item in declared]
        wait_until_ready(server.admin, wanted, wait_timeout.seconds)


@click.command()
@click.argument("kind", type=options.Kind(*BY_PLURAL, "seats"), required=False)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@_files
@options.namespace
@options.tenant
@option("--purge", is_flag=True, help="Remove snapshots too; this release has none.")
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
    """Delete pools, functions, hibernations, or a seat. Open requests finish first.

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
    keys = [options.key_of(name, namespace) for name in names]
    if kind == "seats":
        if tenant is None:
            raise click.UsageError("name the seat's tenant with --tenant")
        for key in keys:
            server.admin.delete_seat(SeatKey(key, tenant))
            click.echo(f"seat/{key}/{tenant} deleted")
        return
    if kind:
        doomed = [(BY_PLURAL[kind], key) for key in keys]
    else:
        doomed = [(type(item.resource), item.resource.key) for item in _read(files)]
    missing = []
    for resource_kind, key in sorted(doomed, key=lambda each: -KINDS.index(each[0])):
        try:
            deleted = server.admin.delete(resource_kind, key)
            wait_until_gone(server.admin, deleted, wait_timeout.seconds)
            _say(resource_kind, key, "deleted")
        except NotFound as error:
            missing.append(str(error))
    if missing:
        raise NotFound("\n".join(missing))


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
    key = options.key_of(name, namespace)
    server.admin.restart(BY_PLURAL[kind], key)
    _say(BY_PLURAL[kind], key, "restarted")
    if wait:
        wait_until_ready(server.admin, [(BY_PLURAL[kind], key)], wait_timeout.seconds)
        if BY_PLURAL[kind] is Pool:
            functions = server.admin.items("functions", {"namespace": key.namespace})
            users = [f["metadata"]["name"] for f in functions if f["spec"]["pool"] == key.name]
            wanted = [(BY_PLURAL["functions"], Key(key.namespace, user)) for user in users]
            wait_until_ready(server.admin, wanted, wait_timeout.seconds)
