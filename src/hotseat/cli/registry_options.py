"""The options with which `up` and `doctor` describe a registry."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from hotseat.cli.options import FILE, option
from hotseat.model.errors import InvalidInput

if TYPE_CHECKING:
    from hotseat.snapshots.vault import RegistrySite

config = option("--registry-config", type=FILE, help="Its credentials. Default: Docker's config.")


def check(url: str | None, config: Path | None, ca: Path | None) -> None:
    if not url and (config or ca):
        raise InvalidInput("--registry-config and --registry-ca describe a --registry; name one")


def read(url: str, config: Path | None, ca: Path | None) -> "RegistrySite":
    from hotseat.snapshots.vault import RegistrySite

    usual = docker_config()
    config = config or (usual if os.path.isfile(usual) else None)
    try:
        logins, authority = (path.read_bytes() if path else None for path in (config, ca))
    except OSError as error:
        raise InvalidInput(f"cannot read {error.filename}: {error.strerror}") from None
    return RegistrySite(url, logins, authority, run_helpers=True)


def docker_config() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json")
