"""Checks callers' tokens. A signature is verified once; later requests cost one lookup."""

import json
import re
from collections.abc import Mapping
from time import time
from typing import NamedTuple

from hotseat.model.keys import Key, SeatKey
from hotseat.model.problems import ErrorCode, Problem
from hotseat.proxy.heads import Request
from hotseat.proxy.terms import Reply
from hotseat.router.dialects import Address
from hotseat.wire.control import GRANT_HEADER
from hotseat.wire.messages import GroupView, Policy, Update
from hotseat.wire.passes import GROUP_PATH, PORT_PATH, GroupPass, Pass, Reader, SeatPass

PATH_PREFIX = b"/_hotseat/"
MAX_CACHED = 50_000

_HEADER = b"x-hotseat-token"
_TOKEN = r"([-\w.]+)"
_PORT_PATH = re.compile(f"{PORT_PATH}{_TOKEN}(?=[/?]|$)".encode())
_GROUP_PATH = re.compile(f"{GROUP_PATH}{_TOKEN}(?:/([^/?]+))?(?=[/?]|$)".encode())
_REFERER = re.compile(rf"(?im)^referer: *https?://[^/\r]+({PORT_PATH}{_TOKEN})/".encode())
_WHOLE_SEAT = GRANT_HEADER + b": seat\r\n"


class _Known(NamedTuple):
    """A verified token. Only a seat's has a `function`."""

    function: Key | None
    tenant: bytes
    expires: float
    grant: bytes
    content: Pass


class Admission:
    def __init__(self) -> None:
        self._keys: tuple[str, ...] = ()
        self._reader: Reader | None = None
        self._groups: dict[Key, GroupView] = {}
        # Two generations: forgetting the oldest one by one is slow in a dict.
        self._known: dict[bytes, _Known] = {}
        self._older: dict[bytes, _Known] = {}

    def update(self, update: Update) -> None:
        if update.token_keys and update.token_keys != self._keys:
            self._keys, self._reader = update.token_keys, Reader(update.token_keys)
            self._known, self._older = {}, {}
        if update.complete:
            unread = update.unread_namespaces
            self._groups = {key: g for key, g in self._groups.items() if key.namespace in unread}
        for key in update.removed_groups:
            self._groups.pop(key, None)
        self._groups.update((group.key, group) for group in update.groups)

    def admit(self, request: Request, policy: Policy, named: bytes) -> tuple[bytes, bytes]:
        """The tenant, and the header line that tells the instance so. Raises Problem."""
        token = request.noted.get(_HEADER)
        if token is None:
            raise _unauthenticated(f'function "{policy.key}" needs a token in X-Hotseat-Token')
        function, tenant, expires, grant, content = self._known.get(token) or self._verify(token)
        if function == policy.key:
            if expires < time():
                raise _unauthenticated("the token has expired")
            return tenant, grant
        if isinstance(content, GroupPass):
            seat = SeatKey(policy.key, named.decode(errors="replace"))
            if any(seat == member for _, member in self._group(content).members.values()):
                return named, grant
        raise Problem(ErrorCode.FORBIDDEN, f'the token is not for this seat of "{policy.key}"')

    def by_path(self, request: Request, policies: Mapping[Key, Policy]) -> Address | Reply | None:
        """Address a request whose path begins with a token. Raises Problem."""
        match = _PORT_PATH.match(request.target) or _GROUP_PATH.match(request.target)
        if match is None:
            return None
        content = (self._known.get(match[1]) or self._verify(match[1])).content
        if isinstance(content, SeatPass) and content.port and match.re is _PORT_PATH:
            seat = content.seat
        elif isinstance(content, GroupPass) and match.re is _GROUP_PATH:
            group = self._group(content)
            if match[2] is None:
                return _roll_call(group)
            seat = _member(group, match[2].decode(errors="replace"))
        else:
            raise Problem(ErrorCode.FORBIDDEN, "the token is not of this kind")
        policy = policies.get(seat.function)
        if policy is None:
            raise Problem(ErrorCode.UNKNOWN_FUNCTION, f'there is no function "{seat.function}"')
        if isinstance(content, SeatPass) and not policy.needs_token:
            raise Problem(ErrorCode.FORBIDDEN, f'function "{seat.function}" is no sandbox')
        request.noted[_HEADER] = match[1]
        rest = request.target[match.end() :]
        request.target = rest if rest.startswith(b"/") else b"/" + rest
        # A member of a group is not shown the caller's token as its prefix.
        return policy, seat.tenant.encode(), match[0] if match.re is _PORT_PATH else b""

    def _verify(self, token: bytes) -> _Known:
        known = self._older.get(token)
        if known is None:
            content = self._reader.read(token) if self._reader else None
            if content is None:
                raise _unauthenticated(
                    "the token is damaged, from another installation, or of a retired key"
                )
            known = _digest(content)
        if len(self._known) >= MAX_CACHED // 2:
            self._known, self._older = {}, self._known
        self._known[token] = known
        return known

    def _group(self, content: GroupPass) -> GroupView:
        group = self._groups.get(content.group)
        if group is None or group.uid != content.uid:
            raise Problem(ErrorCode.FORBIDDEN, f'the token\'s group "{content.group}" has gone')
        return group


def back_to_its_port(request: Request, sent_target: bytes) -> Reply | None:
    """A page behind a port's path asks for `/app.js`, and means its own."""
    referer = _REFERER.search(request.lines)
    if referer is None or not sent_target.startswith(b"/") or sent_target.startswith(PATH_PREFIX):
        return None
    headers = b"Location: %b%b\r\nCache-Control: no-store\r\n" % (referer[1], sent_target)
    return Reply(307, headers, b"")


def _digest(content: Pass) -> _Known:
    if isinstance(content, GroupPass):
        return _Known(None, b"", 0, _WHOLE_SEAT, content)
    grant = b"%b: %d\r\n" % (GRANT_HEADER, content.port) if content.port else _WHOLE_SEAT
    return _Known(content.seat.function, content.seat.tenant.encode(), content.exp, grant, content)


def _member(group: GroupView, name: str) -> SeatKey:
    if name not in group.members:
        detail = f'group "{group.key}" has no member "{name[:63]}"; HOTSEAT_GROUP_URL lists them'
        raise Problem(ErrorCode.UNKNOWN_FUNCTION, detail)
    return group.members[name][1]


def _roll_call(group: GroupView) -> Reply:
    members = [
        {"name": name, "role": role, "function": seat.function.name, "tenant": seat.tenant}
        for name, (role, seat) in group.members.items()
    ]
    body = json.dumps({"group": group.key.name, "members": members}).encode()
    return Reply(200, b"Content-Type: application/json\r\n", body + b"\n")


def _unauthenticated(cause: str) -> Problem:
    return Problem(
        ErrorCode.UNAUTHENTICATED,
        f'{cause}; "hotseat token" issues one',
        headers={"WWW-Authenticate": "Hotseat"},
    )
