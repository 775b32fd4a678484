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
        if (at := bucket.find(key)) < 0 or not (at := self._value_at(bucket, key, at)):
            return None
        return int.from_bytes(bucket[at : at + _VALUE_BYTES])

    def put(self, key: bytes, value: int) -> None:
        bucket = self._buckets[hash(key) & _BUCKET_MASK]
        if (at := bucket.find(key)) >= 0 and (at := self._value_at(bucket, key, at)):
            bucket[at : at + _VALUE_BYTES] = value.to_bytes(_VALUE_BYTES)
        elif self._room:
            self._room -= 1
            bucket += key + value.to_bytes(_VALUE_BYTES)

    def _value_at(self, bucket: bytearray, key: bytes, at: int) -> int:
        """Where the key's value is, or 0. The match at `at` may span two records."""
        while at > 0 and at % self._record_bytes:
            at = bucket.find(key, at + 1)
        return at + self._key_bytes if at >= 0 else 0
