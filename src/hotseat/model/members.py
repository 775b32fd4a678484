"""One controller among several."""

from hotseat.model.declared import Value


class Member(Value, frozen=True, kw_only=True):
    """Other controllers reach its link at `host` and `port`. It and its routers trust the
    signing keys that `keys` names."""

    name: str
    host: str
    port: int
    keys: tuple[str, ...] = ()
