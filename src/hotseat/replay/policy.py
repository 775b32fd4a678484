"""An `idleTimeout` to replay."""

from typing import NamedTuple

from hotseat.model.values import IdleTimeout


class Policy(NamedTuple):
    """Keeps the user's `spelling`, by which a program finds its item: `1m`, not `60s`."""

    spelling: str
    timeout: IdleTimeout

    @classmethod
    def of(cls, text: str) -> "Policy":
        return cls(text.strip().lower(), IdleTimeout(text))

    @property
    def is_auto(self) -> bool:
        return self.timeout == "auto"
