"""How another system's way of calling is plugged into a router."""

from collections.abc import Mapping
from typing import Protocol

from hotseat.model.keys import Key
from hotseat.model.pools import Runtime
from hotseat.proxy.heads import Request
from hotseat.wire.messages import Policy

# The function, the tenant's bytes, and the prefix that was removed from the path.
Address = tuple[Policy, bytes, bytes]


class Dialect(Protocol):
    """A token is checked after `address`, so no dialect can lead around it."""

    runtime: Runtime
    withheld: tuple[bytes, ...]  # prefixes of headers that are noted, and not passed on

    def address(self, request: Request, policies: Mapping[Key, Policy]) -> Address | None:
        """None unless the request is in this dialect. Raises Problem.

        Asked for each request that neither a host's route nor X-Hotseat-Function addresses.
        """

    def prepare(self, request: Request, policy: Policy, sent_target: bytes) -> bytes:
        """Header lines to add, for any request to a function of `runtime`. Raises Problem."""
