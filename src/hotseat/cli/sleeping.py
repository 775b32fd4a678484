"""`hotseat hibernate`, `wake` and `fork`"""

import dataclasses

import click

from hotseat.cli import options
from hotseat.cli.options import option
from hotseat.cli.progress import working
from hotseat.cli.seat_options import with_seat
from hotseat.client import holds
from hotseat.client.seats import Seat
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
@click.argument("function")
@option("--to", type=options.read_tenant, metavar="TENANT", required=True, help="The new tenant.")
@with_seat
def fork(seat: Seat, to: str) -> None:
    """Give a new tenant a copy of a seat's files. A tenant that has state is refused.

    \b
      hotseat fork notes --tenant acme --to acme-trial
    """
    with working(f"forking {seat}"):
        tag = seat.fork(to)
    copy = dataclasses.replace(seat, key=seat.key._replace(tenant=to))
    click.echo(f"{copy} forked from {seat} as snapshot {tag}")
