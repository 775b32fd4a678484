"""One controller among several."""

from hotseat.model.resources import Value


class Member(Value, frozen=True, kw_only=True):
    """Other controllers reach its link at `host` and `port`."""

    name: str
    host: str
    port: int
