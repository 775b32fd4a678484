"""Addresses a request by `X-Skipper-Function`. A header that was seen before costs two lookups."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from hotseat.compat.skipper import header
from hotseat.model.keys import Key
from hotseat.model.pools import Runtime
from hotseat.model.problems import ErrorCode, Problem
from hotseat.model.text import quoted
from hotseat.proxy.heads import Request
from hotseat.router.dialects import Address
from hotseat.wire.messages import Policy

MAX_CACHED_BYTES = 32 << 20

_HEADER = header.HEADER.lower().encode()
_ENTRY_BYTES = 1024  # besides its text, of which it holds two copies


class _Known(NamedTuple):
    """It holds for as long as `policy` is the function's."""

    function: Key
    policy: Policy
    address: Address


class SkipperDialect:
    runtime = Runtime.SKIPPER
    withheld: tuple[bytes, ...] = (_HEADER,)

    def __init__(self) -> None:
        # Two generations: forgetting the oldest one by one is slow in a dict.
        self._known: dict[bytes, _Known] = {}
        self._older: dict[bytes, _Known] = {}
        self._known_bytes = 0

    def address(self, request: Request, policies: Mapping[Key, Policy]) -> Address | None:
        text = request.noted.get(_HEADER)
        if text is None:
            return None
        known = self._known.get(text)
        if known is None or policies.get(known.function) is not known.policy:
            known = self._learn(text, policies)
        return known.address

    def prepare(self, request: Request, policy: Policy, sent_target: bytes) -> bytes:
        return b""

    def _learn(self, text: bytes, policies: Mapping[Key, Policy]) -> _Known:
        known = self._older.get(text)
        if known is None or policies.get(known.function) is not known.policy:
            known = _resolve(text, policies)
        if self._known_bytes >= MAX_CACHED_BYTES // 2:
            self._known, self._older, self._known_bytes = {}, self._known, 0
        self._known[text] = known
        self._known_bytes += _ENTRY_BYTES + 2 * len(text)
        return known


def _resolve(text: bytes, policies: Mapping[Key, Policy]) -> _Known:
    try:
        wanted = header.read(text)
    except ValueError as error:
        cause = "it is repeated; send it once" if b"\n" in text else error
        raise Problem(ErrorCode.BAD_REQUEST, f"{header.HEADER} is invalid: {cause}") from None
    policy = policies.get(wanted.function)
    # The header chooses tenant and scale, so it leads nowhere but to what is meant for it.
    if not (
        policy is not None
        and policy.runtime is Runtime.SKIPPER
        and policy.direct
        and (policy.pool, policy.oneshot) == (wanted.pool.name, wanted.oneshot)
    ):
        raise Problem(ErrorCode.UNKNOWN_FUNCTION, _out_of_reach(wanted))
    scales = policy.scales or (bool(wanted.terms.scale.target_in_flight) and not policy.oneshot)
    own = replace(policy, terms=wanted.terms, scales=scales)
    return _Known(policy.key, policy, (own, wanted.tenant.encode(), b""))


def _out_of_reach(wanted: header.Wanted) -> str:
    kind = "oneshot and direct" if wanted.oneshot else "direct"
    return (
        f"{header.HEADER} reaches no pool {quoted(str(wanted.pool))}; it takes a pool with runtime "
        f"skipper and, if that has Functions, one named {quoted(wanted.function.name)} that is "
        f'{kind}; "hotseat get pools" lists them'
    )
