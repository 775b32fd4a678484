"""The headers that tell an instance where a request came from."""

import ipaddress
from collections.abc import Sequence

from hotseat.proxy.heads import Request

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

WITHHELD = (b"x-forwarded-", b"forwarded")


class Origin:
    """One caller's connection. Its own forwarding headers count only if it is a trusted proxy."""

    def __init__(
        self, address: str, trusted_proxies: Sequence[Network], scheme: bytes = b"http"
    ) -> None:
        self._scheme = scheme
        self._address = address.partition("%")[0].encode()
        self._trusted = _is_among(address, trusted_proxies)
        self._host: bytes | None = None
        self._lines = b""

    def headers(self, request: Request, prefix: bytes) -> bytes:
        if self._trusted:
            return _spell(self._continue_chain(request, prefix))
        if request.host != self._host:
            self._host = request.host
            self._lines = _spell(self._this_hop(request.host))
        return self._lines + b"X-Forwarded-Prefix: %b\r\n" % prefix if prefix else self._lines

    def _this_hop(self, host: bytes) -> dict[bytes, bytes]:
        node = b'"[%b]"' % self._address if b":" in self._address else self._address
        return {
            b"x-forwarded-for": self._address,
            b"x-forwarded-host": host,
            b"x-forwarded-proto": self._scheme,
            b"forwarded": b'for=%b;host="%b";proto=%b' % (node, host, self._scheme),
        }

    def _continue_chain(self, request: Request, prefix: bytes) -> dict[bytes, bytes]:
        theirs = {
            name: value.replace(b"\n", b", ")
            for name, value in request.noted.items()
            if name.startswith(WITHHELD) and b"_" not in name and value
        }
        ours = self._this_hop(request.host)
        headers = ours | theirs
        for chain in theirs.keys() & {b"x-forwarded-for", b"forwarded"}:
            headers[chain] += b", " + ours[chain]
        if prefix:
            outer = theirs.get(b"x-forwarded-prefix", b"")
            headers[b"x-forwarded-prefix"] = outer.rstrip(b"/") + prefix
        return headers


def _is_among(address: str, networks: Sequence[Network]) -> bool:
    if not networks:
        return False
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return False
    return any(parsed in network for network in networks)


def _spell(headers: dict[bytes, bytes]) -> bytes:
    return b"".join([b"%b: %b\r\n" % (name.title(), value) for name, value in headers.items()])
