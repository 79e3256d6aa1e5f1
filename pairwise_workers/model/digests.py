"""SHA-256 for a worker's hot path."""

import hashlib

_SLICE = 2047  # From 2048 bytes on, hashlib releases the GIL, and getting it back costs more than the hashing.


def sha256(data: bytes) -> bytes:
    digest = hashlib.sha256()
    for start in range(0, len(data), _SLICE):
        digest.update(data[start : start + _SLICE])
    return digest.digest()
