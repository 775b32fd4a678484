"""`python -m benchmarks`"""

import http.client
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import psutil

from benchmarks import report
from benchmarks.errors import CannotMeasure
from benchmarks.figures import Figure, Run
from benchmarks.parts import ONLY_WHEN_NAMED, PARTS
from benchmarks.peers import Peers
from benchmarks.processes import INTERRUPTS

_CACHE = Path(__file__).resolve().parents[1] / ".cache" / "benchmarks"
_FAILURES = (
    CannotMeasure,
    OSError,
    http.client.HTTPException,
    psutil.Error,
    subprocess.TimeoutExpired,
)


@click.command(epilog=f"Parts: {', '.join(PARTS)}. The long ones: {', '.join(ONLY_WHEN_NAMED)}.")
@click.argument("parts", metavar="[PART]...", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--quick", is_flag=True, help="Fewer and shorter rounds.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option(
    "--trace",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The calls that the idling part replays.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, 24 * 60, min_open=True),
    help="How long the churn part runs. Default: 30.",
)
def main(
    parts: tuple[str, ...], quick: bool, as_json: bool, trace: Path | None, minutes: float | None
) -> None:
    """Measure Hotseat beside nginx, Traefik and uvicorn; by default all but the long parts.

    Exits with 1 if something could not be measured. A missed target is only reported.
    """
    if not sys.platform.startswith("linux"):
        raise click.ClickException("the benchmarks need Linux, to pin processes and to read PSS")
    for number in INTERRUPTS:
        signal.signal(number, _interrupt)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    peers = Peers(_CACHE)
    results: dict[str, list[Figure]] = {}
    try:
        for part in dict.fromkeys(parts or (name for name in PARTS if name not in ONLY_WHEN_NAMED)):
            results[part] = _measure(part, peers, quick, trace, minutes)
    finally:
        if results:
            render = report.as_json if as_json else report.as_table
            click.echo(render(results, peers.versions, quick))


def _measure(
    part: str, peers: Peers, quick: bool, trace: Path | None, minutes: float | None
) -> list[Figure]:
    click.echo(f"measuring {part}", err=True)
    with tempfile.TemporaryDirectory(prefix="hotseat-bench-") as folder:
        try:
            return PARTS[part](Run(Path(folder), peers, quick, trace, minutes))
        except _FAILURES as error:
            raise click.ClickException(f"{part}: {str(error) or repr(error)}") from None


def _interrupt(*_: object) -> None:
    # A second Ctrl-C must not cut the cleaning up short.
    for number in INTERRUPTS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


if __name__ == "__main__":
    main(prog_name="./run bench")
