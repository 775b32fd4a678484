"""The name of an artifact in an OCI registry."""

import ipaddress
import re
from typing import NamedTuple

DIGEST_PATTERN = r"sha256:[0-9a-f]{64}"

_LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_HOST = re.compile(rf"({_LABEL}(?:\.{_LABEL})*|\[[0-9a-f:]+\])(?::([1-9][0-9]{{0,4}}))?")
_COMPONENT = re.compile(r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[-.\w]{0,127}", re.ASCII)
_MAX_NAME_LENGTH = 255
_FORM = "write it like registry.example.com/team/app@sha256:DIGEST"


class Reference(NamedTuple):
    """Pinned by digest, so it means the same bytes to every instance. `host` includes any port."""

    host: str
    repository: str
    digest: str

    def __str__(self) -> str:
        return f"{self.host}/{self.repository}@{self.digest}"


def parse_reference(text: str) -> Reference:
    """Raises ValueError, whose message follows the text itself. A tag beside the digest is only
    for the reader."""
    if "://" in text:
        raise ValueError(f"has a scheme; {_FORM}")
    name, pinned, digest = text.partition("@")
    host, _, path = name.partition("/")
    repository, tagged, tag = path.partition(":")
    host = host.lower()
    if not (path and is_host(host) and (host == "localhost" or "." in host or ":" in host)):
        raise ValueError(f"does not begin with a registry's host; {_FORM}")
    if not is_repository(repository) or (tagged and not _TAG.fullmatch(tag)):
        raise ValueError(f"has no valid repository and tag; {_FORM}, in lower case")
    if not pinned:
        raise ValueError("has no digest, and a tag can move; add @sha256:DIGEST")
    if not re.fullmatch(DIGEST_PATTERN, digest):
        raise ValueError("has no valid digest; end it with @sha256: and 64 hexadecimal digits")
    return Reference(host, repository, digest)


def is_host(text: str) -> bool:
    match = _HOST.fullmatch(text) if len(text) <= _MAX_NAME_LENGTH else None
    if match and text.startswith("["):
        try:
            ipaddress.IPv6Address(match[1][1:-1])
        except ValueError:
            return False
    return match is not None and int(match[2] or 0) <= 65535


def is_repository(text: str) -> bool:
    return len(text) <= _MAX_NAME_LENGTH and all(map(_COMPONENT.fullmatch, text.split("/")))


def is_loopback(host: str) -> bool:
    match = _HOST.fullmatch(host)
    name = match[1].strip("[]") if match else ""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
