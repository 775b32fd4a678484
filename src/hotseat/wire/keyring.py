"""The signing keys of an installation: one file of PEM blocks, newest first.

Every key in it is trusted. The libraries are imported at first use, as `up` starts without them.
"""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from hotseat.model.errors import InvalidInput

if TYPE_CHECKING:
    from hotseat.wire.tokens import Signer

# A router tries each of them on a token that it has not seen.
MAX_KEYS = 8

_MAX_REMEMBERED = 64
_BEGINNING = re.compile(rb"(?=-----BEGIN )")


def id_of(public_pem: str) -> str:
    return hashlib.sha256(public_pem.encode()).hexdigest()[:12]


def read_signers(pem: bytes) -> list["Signer"]:
    """At least one. Raises InvalidInput."""
    from hotseat.wire.tokens import Signer

    blocks = [b for b in _BEGINNING.split(pem)[1:] if not b.startswith(b"-----BEGIN PUBLIC ")]
    if len(blocks) > MAX_KEYS:
        raise InvalidInput(f'there are over {MAX_KEYS} signing keys; see "hotseat keys retire"')
    return list({signer.id: signer for signer in map(Signer, blocks or [pem])}.values())


class Keyring:
    def __init__(self, path: Path, prepare: Callable[[], None] | None = None) -> None:
        """The file is read at first use, after `prepare`."""
        self.path = path
        self._prepare = prepare
        self._pem = b""
        self._signers: list[Signer] = []
        self._signing = ""
        # Retired ones too, so that the pods that trust one can still be told to save.
        self._remembered: dict[str, Signer] = {}

    @property
    def is_loaded(self) -> bool:
        return bool(self._signers)

    @property
    def signers(self) -> list["Signer"]:
        """Newest first."""
        if not self._signers:
            if self._prepare:
                self._prepare()
            self.reload()
        return self._signers

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(signer.id for signer in self.signers)

    @property
    def current(self) -> "Signer":
        """The one that signs."""
        return next((s for s in self.signers if s.id == self._signing), self._signers[0])

    def reload(self) -> bool:
        """Whether the keys have changed. Raises OSError or InvalidInput, and then keeps them.

        The key that signs goes on signing until `agree` or its removal.
        """
        pem = self.path.read_bytes()
        if self._signers and pem == self._pem:
            return False
        self._signers, self._pem = read_signers(pem), pem
        self._signing = self.current.id
        for signer in self._signers:
            self._remembered[signer.id] = self._remembered.pop(signer.id, signer)
        while len(self._remembered) > _MAX_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return True

    def agree(self, others: Iterable[Collection[str]]) -> None:
        """Sign with the newest key that each of these holds too, if there is one. One that names
        no keys is of a release that had a single key, which is the oldest here."""
        ids = self.ids
        held = [set(each or ids[-1:]) for each in others]
        self._signing = next((i for i in ids if all(i in each for each in held)), self._signing)

    def trusted_by(self, key_id: str) -> "Signer":
        """The key of an instance. One that names none is from before the first rotation."""
        oldest = self.signers[-1]
        return self._remembered.get(key_id, oldest)
