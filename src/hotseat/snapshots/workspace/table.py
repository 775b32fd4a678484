"""A map that holds millions of keys in little more than their own bytes."""

import collections

_BUCKET_MASK = 0x3FFF
_VALUE_BYTES = 8


class Table:
    """From keys of one length to numbers below 2**64. Once it is full, new keys are dropped."""

    def __init__(self, key_bytes: int, capacity: int) -> None:
        self._key_bytes = key_bytes
        self._record_bytes = key_bytes + _VALUE_BYTES
        self._room = capacity
        self._buckets: dict[int, bytearray] = collections.defaultdict(bytearray)

    def get(self, key: bytes) -> int | None:
        bucket = self._buckets[hash(key) & _BUCKET_MASK]
        at = self._find(bucket, key) if key in bucket else 0
        return int.from_bytes(bucket[at : at + _VALUE_BYTES]) if at else None

    def put(self, key: bytes, value: int) -> None:
        bucket = self._buckets[hash(key) & _BUCKET_MASK]
        if key in bucket and (at := self._find(bucket, key)):
            bucket[at : at + _VALUE_BYTES] = value.to_bytes(_VALUE_BYTES)
        elif self._room:
            self._room -= 1
            bucket += key + value.to_bytes(_VALUE_BYTES)

    def _find(self, bucket: bytearray, key: bytes) -> int:
        """Where the key's value is, or 0."""
        at = bucket.find(key)
        while at > 0 and at % self._record_bytes:
            at = bucket.find(key, at + 1)
        return at + self._key_bytes if at >= 0 else 0
