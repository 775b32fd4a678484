"""What `--registry` names."""

from hotseat.model.errors import InvalidInput
from hotseat.model.references import is_host, is_repository
from hotseat.model.text import quoted
from hotseat.snapshots.docker_config import login_for
from hotseat.wire.agent_calls import RegistryAccess, StoreAccess

# A repository's name ends at 255 characters, of which a seat's own part may take 167.
_MAX_PREFIX_CHARACTERS = 88


def parse_store(url: str, docker_config: bytes | None, ca: bytes | None) -> StoreAccess:
    """Raises InvalidInput."""
    registry, prefix = parse_registry(url, docker_config, ca)
    if len(prefix) > _MAX_PREFIX_CHARACTERS:
        raise InvalidInput(
            "the registry's path leaves no room for a seat's name; "
            f"shorten it to {_MAX_PREFIX_CHARACTERS} characters"
        )
    return StoreAccess(registry=registry, prefix=prefix)


def parse_registry(
    url: str, docker_config: bytes | None, ca: bytes | None
) -> tuple[RegistryAccess, str]:
    """The registry, and the path under which Hotseat's repositories lie. Raises InvalidInput."""
    scheme, _, rest = url.rpartition("://")
    host, _, path = rest.lower().partition("/")
    prefix = path.strip("/")
    if not (scheme in ("", "http", "https") and is_host(host)):
        raise InvalidInput(
            "the registry is not an HTTP(S) URL without credentials; "
            "write it like https://registry.example.com/hotseat"
        )
    if not is_repository(f"{prefix}/code".removeprefix("/")):
        raise InvalidInput(
            f"the registry's path {quoted(path)} cannot begin a repository's name; "
            "write one such as team/hotseat"
        )
    # A reference has no scheme, and its first part is a host only with a dot or a port.
    if ":" not in host.rpartition("]")[2] and (scheme == "http" or "." not in host):
        host += ":80" if scheme == "http" else ":443"
    access = RegistryAccess(
        host=host,
        plain_http=scheme == "http",
        login=login_for(docker_config, host) or login_for(docker_config, host.removesuffix(":80")),
        ca=ca.decode(errors="replace") if ca else None,
    )
    return access, prefix
