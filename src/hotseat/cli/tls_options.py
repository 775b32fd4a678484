"""The options with which a server speaks TLS."""

from pathlib import Path

from hotseat.cli.options import FILE, option
from hotseat.model.errors import InvalidInput
from hotseat.proxy.tls import Certificate, Unusable

cert = option("--tls-cert", type=FILE, help="Speak TLS, with this chain in PEM. It may be renewed.")
key = option("--tls-key", type=FILE, help="Its private key, in PEM.")


def read(chain: Path | None, private_key: Path | None) -> Certificate | None:
    if chain is None and private_key is None:
        return None
    if chain is None or private_key is None:
        raise InvalidInput("--tls-cert and --tls-key go together; give both")
    try:
        return Certificate(chain, private_key)
    except Unusable as error:
        raise InvalidInput(str(error)) from None
