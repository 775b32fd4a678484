"""Which chunks the store has already, and how much of each old pack is still in use."""

from collections.abc import Sequence

from hotseat.snapshots.workspace.format import KEY_BYTES, Addresses, Pack
from hotseat.snapshots.workspace.packing import Packer
from hotseat.snapshots.workspace.table import Table

# About 75 MB. Chunks past it are stored, and only not recognised again.
_MAX_KNOWN = 2_300_000
_IN_USE = 1


class Chunks:
    """`retired` has the positions of old packs that the new snapshot must do without."""

    def __init__(self, old: Sequence[Pack], packer: Packer) -> None:
        self.live_bytes = [0] * len(old)
        self.retired: set[int] = set()
        self._addresses = Addresses(old)
        self._packer = packer
        # An address, doubled, plus _IN_USE.
        self._table = Table(KEY_BYTES, _MAX_KNOWN)

    def learn(self, key: bytes, address: int) -> None:
        self._table.put(key, address << 1)

    def reuse(self, key: bytes, length: int) -> int | None:
        """The chunk's address, if it need not be sent."""
        if (known := self._table.get(key)) is None:
            return None
        address = known >> 1
        if address < self._addresses.end:
            position = self._addresses.pack_of(address, length)
            if position in self.retired:
                return None
            if not known & _IN_USE:
                self._table.put(key, known | _IN_USE)
                self.live_bytes[position] += length
        return address

    def place(self, key: bytes, data: bytes | memoryview) -> int:
        if (address := self.reuse(key, len(data))) is None:
            address = self._packer.address
            self._table.put(key, address << 1 | _IN_USE)
            self._packer.add(data)
        return address
