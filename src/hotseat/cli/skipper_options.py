"""The options of `up` and `controller` that concern Skipper."""

from pathlib import Path
from typing import TYPE_CHECKING

from hotseat.cli.options import FILE, option
from hotseat.model.errors import InvalidInput

if TYPE_CHECKING:
    from hotseat.compat.skipper.tokens import SkipperKey

key = option(
    "--skipper-key",
    type=FILE,
    help="Signs Skipper's assign calls; Ed25519 in PEM. Default: a generated one.",
)
deployments = option(
    "--skipper-deployments",
    is_flag=True,
    help="Use the Deployments labelled skipper/deployment as pools.",
)


def read_key(path: Path | None) -> "SkipperKey | None":
    if path is None:
        return None
    from hotseat.compat.skipper.tokens import SkipperKey

    try:
        return SkipperKey.given(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
