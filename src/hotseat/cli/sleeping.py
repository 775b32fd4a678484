"""`hotseat hibernate`, `wake` and `fork`"""

import dataclasses

import click

from hotseat.cli import options
from hotseat.cli.connecting import Server, with_server
from hotseat.cli.options import option
from hotseat.cli.progress import working
from hotseat.cli.seat_options import with_seat
from hotseat.client import holds
from hotseat.client.seats import Seat
from hotseat.model.keys import SeatKey, parse_key
from hotseat.model.values import Duration


@click.command()
@click.argument("function")
@option("--hold", is_flag=True, help="Refuse its requests until `hotseat wake`.")
@with_seat
def hibernate(seat: Seat, hold: bool) -> None:
    """Save a seat and stop its instance. Its next request wakes it, unless it is held.

    \b
      hotseat hibernate notes --tenant acme
    """
    with working(f"hibernating {seat}"):
        holder = holds.hold(seat) if hold else None
        tag = holder.status.snapshot if holder else seat.hibernate()
    done = f"{seat} hibernated as snapshot {tag}" if tag else f"{seat} without state"
    click.echo(f"{done}, and held by hibernation/{holder.key}" if holder else done)


@click.command()
@click.argument("function")
@options.duration("--for", "keep_for", default="0s", help="Keep it awake for at least this long.")
@with_seat
def wake(seat: Seat, keep_for: Duration) -> None:
    """Wake a seat ahead of its next request, and lift the hold that `hibernate --hold` made.

    \b
      hotseat wake notes --tenant acme --for 30m
    """
    with working(f"waking {seat}"):
        lifted = holds.lift(seat)
    if lifted:
        click.echo(f"hibernation/{lifted.key} deleted")
    with working(f"waking {seat}"):
        if lifted:
            holds.wake_after_lifting(seat, keep_for)
        else:
            seat.wake(keep_for)
    click.echo(f"{seat} awake" + (f" for {keep_for}" if keep_for.seconds else ""))


@click.command()
@click.argument("function", metavar="FUNCTION|group")
@click.argument("group", metavar="[NAME]", required=False)
@option(
    "--to", type=options.read_tenant, metavar="NEW", required=True, help="The new tenant or group."
)
@options.tenant
@options.namespace
@options.duration("--wait-timeout", default="30m", help="The longest wait for the server.")
@with_server
def fork(
    server: Server,
    function: str,
    group: str | None,
    to: str,
    tenant: str | None,
    namespace: str | None,
    wait_timeout: Duration,
) -> None:
    """Give a new tenant a copy of a seat's state, or copy a whole group.

    A tenant that has state is refused. A group sleeps while it is copied, and its requests wait.

    \b
      hotseat fork notes --tenant acme --to acme-trial
      hotseat fork group research --to research-2
    """
    if group is None:
        if tenant is None:
            raise click.UsageError("name the seat's tenant with --tenant")
        key = SeatKey(parse_key(function, namespace), tenant)
        _fork_seat(Seat(server.admin, key, wait_timeout.seconds), to)
    elif function.lower() not in ("group", "groups") or options.was_typed("tenant"):
        raise click.UsageError('give either FUNCTION --tenant T, or "group" and its name')
    else:
        source = parse_key(group, namespace)
        with working(f"forking group/{source}"):
            copy = server.admin.fork_group(source, to, wait_timeout.seconds)
        click.echo(f"group/{copy.key} forked from group/{source}")


def _fork_seat(seat: Seat, to: str) -> None:
    with working(f"forking {seat}"):
        tag = seat.fork(to)
    copy = dataclasses.replace(seat, key=seat.key._replace(tenant=to))
    click.echo(f"{copy} forked from {seat} as snapshot {tag}")
