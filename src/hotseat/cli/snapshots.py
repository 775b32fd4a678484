"""`hotseat snapshot list`, `restore`, `export` and `import`"""

import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from hotseat.cli import options
from hotseat.cli.options import option
from hotseat.cli.progress import Work, working
from hotseat.cli.seat_options import with_seat
from hotseat.cli.tables import age, size, table
from hotseat.client.seats import Seat
from hotseat.model.errors import InvalidInput, NotFound
from hotseat.model.functions import Function
from hotseat.model.reports import SeatPhase, SnapshotReport
from hotseat.model.text import quoted
from hotseat.model.values import to_plain

_PATH = click.Path(path_type=Path, allow_dash=True, readable=False)


@click.group()
def snapshot() -> None:
    """List, restore, export and import a seat's snapshots."""


@snapshot.command("list")
@click.argument("function")
@options.output
@with_seat
def list_snapshots(seat: Seat, output: str) -> None:
    """List a seat's states, newest first."""
    items = to_plain(seat.snapshots())
    if not items:
        seat.admin.get(Function, seat.key.function)  # A slip in its name should not look like none.
    if output != "table":
        from hotseat.cli.showing import dump

        dump({"items": items}, output)
    elif items:
        click.echo("\n".join(table("snapshots", items)))
        for problem in filter(None, (item["problem"] for item in items)):
            _note(problem)
    else:
        _note("no snapshots")


@snapshot.command()
@click.argument("function")
@click.argument("tag")
@with_seat
def restore(seat: Seat, tag: str) -> None:
    """Go back to an older state. The present one is saved first, and stays in the list.

    \b
      hotseat snapshot restore notes 3-1 --tenant acme
    """
    with working(f"restoring {seat}"):
        restored = seat.restore(tag)
    click.echo(f"{seat} restored from {tag} as snapshot {restored}")


@snapshot.command()
@click.argument("function")
@click.argument("file", type=_PATH, default="-")
@option("--tag", help="The snapshot. Default: the newest.")
@with_seat
def export(seat: Seat, file: Path, tag: str | None) -> None:
    """Write a snapshot as a tar archive, to FILE or standard output.

    A name that ends in .gz or .tgz is compressed. An awake seat is not saved first. A file that
    exists is replaced only if it is a tar archive, or empty.

    \b
      hotseat snapshot export notes acme.tar.gz --tenant acme
    """
    from hotseat.client.targets import STDOUT, open_target

    if file != STDOUT:
        _require_replaceable(file)
    # So that being terminated also removes what is half written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    states = seat.snapshots()
    if not tag:
        tag = _newest(seat, states)
    total = next((state.workspace_bytes for state in states if state.tag == tag), None)
    with open_target(file) as target, working(f"exporting {seat}") as work:
        for piece in _counted(seat.export_tar(tag), work, total):
            target.write(piece)
    if file != STDOUT:
        click.echo(f"{seat} exported from snapshot {tag} to {click.format_filename(file)}")


def _require_replaceable(file: Path) -> None:
    import tarfile
    import zlib

    name = quoted(str(file))
    try:
        if not file.is_file() or not (size_bytes := file.stat().st_size):
            return
        with suppress(tarfile.TarError, EOFError, zlib.error), tarfile.open(file) as archive:
            # Whatever begins with a block of zeros opens as an archive without entries.
            if archive.next() or size_bytes <= tarfile.RECORDSIZE:
                return
    except OSError as error:
        raise InvalidInput(f"{name} cannot be read: {error.strerror}; name another file") from None
    raise InvalidInput(
        f"{name} exists and is not a tar archive, which is what an export is; "
        "name another file, such as export.tar, or remove this one"
    )


def _newest(seat: Seat, states: list[SnapshotReport]) -> str:
    report = seat.report()
    awake = report is not None and (report.instances or report.phase is SeatPhase.HIBERNATING)
    if not states:
        seat.admin.get(Function, seat.key.function)
        cure = '"hotseat hibernate" makes one' if awake else '"hotseat get seats" lists the seats'
        raise NotFound(f"{seat} has no snapshot; {cure}")
    newest = states[0]
    if awake and newest.saved_at:
        _note(
            f"{seat} is awake, and snapshot {newest.tag} is {age(newest.saved_at.isoformat())} "
            'old; for the writes since then, run "hotseat hibernate" first'
        )
    return newest.tag


@snapshot.command("import")
@click.argument("function")
@click.argument("source", metavar="FOLDER|FILE|-", type=_PATH)
@option("--as", "name", metavar="PATH", help="Import it as one file, under this name.")
@options.deliberate("--replace", help="Replace the seat's state, which stays as a snapshot.")
@with_seat
def import_snapshot(seat: Seat, source: Path, name: str | None, replace: bool) -> None:
    """Make a folder's entries, an archive's, or one file a seat's workspace.

    An archive is a zip or a tar, which may be compressed. A SQLite file brings its -wal.

    \b
      hotseat snapshot import notes ./old.db --as notes.db --tenant acme
      tar -C data -c . | hotseat snapshot import notes - --tenant acme
    """
    from hotseat.client.sources import STDIN, open_source

    if source == STDIN and sys.stdin.isatty():
        raise InvalidInput("standard input is a terminal; pipe an archive, or name a file")
    state_dir = click.get_current_context().params["state_dir"]
    with open_source(source, name, state_dir, _note) as opened, working(f"sending {seat}") as work:

        def tar() -> Iterator[bytes]:
            yield from _counted(opened.tar, work, opened.size_bytes)
            work.doing, work.fraction = f"storing {seat}", None

        imported = seat.import_tar(tar(), replace=replace)
    names = ", ".join(imported.top) or "nothing"
    more = f" ({imported.entries:,} entries in all)" * (imported.entries > len(imported.top))
    amount = size(imported.workspace_bytes)
    click.echo(f"{seat} imported as snapshot {imported.tag}, {amount}: {names}{more}")


def _counted(pieces: Iterator[bytes], work: Work, total_bytes: int | None) -> Iterator[bytes]:
    doing, done_bytes = work.doing, 0
    for piece in pieces:
        yield piece
        done_bytes += len(piece)
        work.doing = f"{doing}, {size(done_bytes)}"
        work.fraction = min(done_bytes / total_bytes, 1) if total_bytes else None


def _note(text: str) -> None:
    click.echo(text, err=True)
