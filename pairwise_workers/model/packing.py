"""msgpack as this package uses it: any Python string survives, lone surrogates included."""

import zlib
from typing import Any

import msgpack


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors="surrogatepass", buf_size=1024)
    return packed


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, unicode_errors="surrogatepass")


def pack_small(value: Any) -> bytes:
    """`pack`, compressed. Level 3 is a few percent larger than the default on prose, and twice as fast."""
    return zlib.compress(pack(value), 3)


def unpack_small(data: bytes) -> Any:
    return unpack(zlib.decompress(data))


def is_plain(value: object) -> bool:
    """Whether a value arrives on a worker exactly as it left."""
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(is_plain(item) for item in value)  # type: ignore[attr-defined]
    if type(value) is int:
        return -(2**63) <= value < 2**64
    return value is None or type(value) in (str, float, bool, bytes)
