"""`hotseat import`"""

import json
from pathlib import Path

import click
import yaml

from hotseat.cli.options import option
from hotseat.compat.fission.importing import import_fission


@click.group("import")
def import_() -> None:
    """Turn another system's resources into Hotseat's."""


@import_.command()
@click.argument("path", type=click.Path(path_type=Path, allow_dash=True))
@option(
    "--save-archives",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Where to write the packages that are embedded and are not text.",
)
def fission(path: Path, save_archives: Path | None) -> None:
    """Print Fission's resources as Pools and Functions.

    PATH is a specs folder, a file that "kubectl get -o yaml" wrote, or - for standard input. What
    does not carry over is listed on standard error. Paths in the result are relative to the current
    folder.
    """
    manifests, notes = import_fission(path, save_archives)
    # Through JSON, or YAML would give an anchor to what two resources share.
    click.echo(yaml.safe_dump_all(json.loads(json.dumps(manifests)), sort_keys=False), nl=False)
    for note in notes:
        click.echo(note, err=True)
