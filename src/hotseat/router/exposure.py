"""The warning that functions without `auth: token` are within a network's reach."""

import asyncio
import ipaddress
import logging

from hotseat.model.keys import Key

_GATHER_SECONDS = 0.2
_MAX_NAMED = 5

log = logging.getLogger(__name__)


def is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


class Exposure:
    """Each open function is told of once, and those that come together share a line."""

    def __init__(self) -> None:
        self._address: str | None = None
        self._open: set[Key] = set()
        self._untold: set[Key] = set()
        self._telling: asyncio.TimerHandle | None = None

    def listen_on(self, address: str) -> None:
        self._address = None if is_loopback(address) else address
        self._tell()

    def note(self, function: Key, *, is_open: bool) -> None:
        if not is_open:
            self._open.discard(function)
            self._untold.discard(function)
        elif function not in self._open:
            self._open.add(function)
            self._untold.add(function)
            if self._address and self._telling is None:
                self._telling = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._tell)

    def _tell(self) -> None:
        self._telling = None
        if self._address is None or not self._untold:
            return
        untold, self._untold = sorted(self._untold), set()
        names = ", ".join(f'"{key}"' for key in untold[:_MAX_NAMED])
        if len(untold) > _MAX_NAMED:
            names += f" and {len(untold) - _MAX_NAMED} more"
        log.warning(
            "listening on %s, so whoever reaches this port can call %s as any tenant; "
            'give each "auth: token", or admit only a proxy that sets the tenant '
            "(see docs/security.md)",
            self._address,
            names,
        )
