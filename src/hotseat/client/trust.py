"""Which certificates a client believes."""

import functools
import os
import re
import ssl
from pathlib import Path
from urllib.parse import urlsplit

from hotseat.backends.local.state_folder import StateFolder
from hotseat.model.errors import InvalidInput

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", re.DOTALL)
_NO_CHECK_TIME = 0x200000  # OpenSSL's, for which Python has no name


class Trust:
    """The authorities in `ca`, or else the system's.

    The `up` of `folder` is known by its very certificate, which need not name the local address.
    """

    def __init__(
        self, ca: str | os.PathLike[str] | None = None, folder: StateFolder | None = None
    ) -> None:
        self._ca, self._folder = ca, folder

    def context_for(self, host: str, port: int | None) -> ssl.SSLContext:
        """Raises InvalidInput."""
        announced = self._folder.running() if self._folder else None
        if announced and announced.certificate:
            own = [urlsplit(url) for url in (announced.api, announced.router)]
            host = "127.0.0.1" if host == "localhost" else host
            if any((url.hostname, url.port) == (host, port) for url in own):
                return _pinned(Path(announced.certificate))
        return self._by_authority

    @functools.cached_property
    def _by_authority(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._ca)
        except OSError as error:
            cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise InvalidInput(f"{self._ca}: {cause}; name an authority's, in PEM") from None


def _pinned(chain: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN | _NO_CHECK_TIME
    try:
        # Only the first: its issuers have signed other people's too.
        leaves = _CERTIFICATE.findall(chain.read_text(errors="replace"))
        context.load_verify_locations(cadata="".join(leaves[:1]))
    except (OSError, ValueError, TypeError):
        raise InvalidInput(
            f'{chain}, the certificate of "up", cannot be read; restore it'
        ) from None
    return context


def advice(error: BaseException, url: str) -> str:
    """The cure, if this failure has to do with TLS."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return "use a name that its certificate has, and give its authority as HOTSEAT_CA"
    if isinstance(error, ssl.SSLError) and error.reason == "WRONG_VERSION_NUMBER":
        return "it speaks no TLS, so write http://"
    if isinstance(error, ConnectionResetError) and not url.startswith("https:"):
        return 'is "hotseat up" running? If it speaks TLS, write https://'
    return ""
