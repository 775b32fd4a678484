"""Ending TLS: a certificate that follows its files, and a caller's connection under it."""

import contextlib
import logging
import os
import socket
import ssl
from pathlib import Path
from time import monotonic

from hotseat.proxy.caller import Caller

_RETRY_SECONDS = 1

log = logging.getLogger(__name__)


class Unusable(Exception):
    """The message says what is wrong with the files."""


class Certificate:
    """Each handshake looks at the files, so a renewal counts at once and cuts no connection."""

    def __init__(self, chain: Path, key: Path) -> None:
        """Raises Unusable."""
        self.chain, self.key = chain.absolute(), key.absolute()
        self._seen = self._stamps()
        self._failed = self._seen, 0.0
        self.context = self._newest = self._load()
        # OpenSSL calls this for a caller that names no host, too.
        self.context.sni_callback = self._choose

    def _choose(
        self, connection: ssl.SSLSocket | ssl.SSLObject, host: object, first: object
    ) -> None:
        if (stamps := self._stamps()) != self._seen:
            self._renew(stamps)
        connection.context = self._newest

    def _renew(self, stamps: list[tuple[int, int, int]]) -> None:
        """Sound files may fail to open too, as when descriptors run out, so it is tried again."""
        tried, at = self._failed
        if stamps == tried and monotonic() - at < _RETRY_SECONDS:
            return
        try:
            self._newest, self._seen = self._load(), stamps
            log.info("the renewed certificate %s is in use", self.chain)
        except Unusable as error:
            if stamps != tried:
                log.warning("the last certificate stays in use: %s", error)
            self._failed = stamps, monotonic()

    def _stamps(self) -> list[tuple[int, int, int]]:
        try:
            return [
                (s.st_ino, s.st_ctime_ns, s.st_size) for s in map(os.stat, (self.chain, self.key))
            ]
        except OSError:
            return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.options |= ssl.OP_NO_RENEGOTIATION
        context.set_alpn_protocols(["http/1.1"])
        try:
            # Without a password, an encrypted key would ask the terminal for one.
            context.load_cert_chain(self.chain, self.key, password="")
        except ssl.SSLError as error:
            if error.reason in (
                "KEY_VALUES_MISMATCH",
                "KEY_TYPE_MISMATCH",
                "NO_CERTIFICATE_ASSIGNED",
            ):
                raise Unusable(f"{self.key} is not the key of {self.chain}; give a pair") from None
            raise Unusable(
                f"{self.chain} and {self.key} are not a certificate and its key; "
                "give both in PEM, and the key unencrypted"
            ) from None
        except OSError as error:
            raise Unusable(f"cannot read {self.chain} or {self.key}: {error.strerror}") from None
        return context


class TlsCaller(Caller):
    scheme = b"https"
    can_splice = False
    _closed_since = 0.0

    def tick(self, now: float) -> None:
        if not self.transport.is_closing():
            super().tick(now)
            return
        self._closed_since = self._closed_since or now
        waited, timeouts = now - self._closed_since, self.proxy.timeouts
        if waited > timeouts.stall:
            self.transport.abort()
        elif (
            self.proxy.draining or waited > timeouts.linger
        ) and not self.transport.get_write_buffer_size():
            self._stop_listening()

    def _stop_listening(self) -> None:
        """A closing transport awaits the caller's farewell, which an idle one never sends. Unlike
        an abort, this lets the bytes go out that the transport below it still has."""
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(self.descriptor())) as own:
            own.shutdown(socket.SHUT_RD)

    def end_writing(self) -> None:
        # There is no half-close. This flushes, and discards what comes until the caller closes too.
        self.transport.close()

    def cut_off(self) -> None:
        # Closing would tell the caller, under TLS's seal, that it has had everything.
        self.flush()
        self.reset_on_close()
        self.transport.abort()
        super().cut_off()
