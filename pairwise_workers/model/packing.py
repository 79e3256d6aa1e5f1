"""msgpack as this package uses it: any Python string survives, lone surrogates included."""

import sys
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import msgpack

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_WORTH_COMPRESSING = 400
_ZSTD, _ZLIB = 0x28, 0x78
"""The first byte tells Zstandard, format 1's zlib, and a plain list or map apart."""


def pack(value: Any) -> bytes:
    packed: bytes = msgpack.packb(value, unicode_errors="surrogatepass", buf_size=1024)
    return packed


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, unicode_errors="surrogatepass")


def pack_small(value: list[Any] | Sequence[bytes] | dict[str, Any]) -> bytes:
    """`pack`, compressed unless it is short."""
    return compressor()(pack(value))


def compressor() -> Callable[[bytes], bytes]:
    """For one thread. It turns `pack`'s bytes into `pack_small`'s, and leaves those as they are."""
    context = None

    def compress(packed: bytes) -> bytes:
        nonlocal context
        if len(packed) < _WORTH_COMPRESSING or packed[0] == _ZSTD:
            return packed
        context = context or zstd.ZstdCompressor(1)  # Making one costs half as much as compressing 10 KB.
        return context.compress(packed, context.FLUSH_FRAME)

    return compress


def unpack_small(data: bytes) -> Any:
    return unpack(zstd.decompress(data) if data[0] == _ZSTD else zlib.decompress(data) if data[0] == _ZLIB else data)


def is_plain(value: object) -> bool:
    """Whether a value arrives on a worker exactly as it left."""
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(is_plain(item) for item in value)  # type: ignore[attr-defined]
    if type(value) is int:
        return -(2**63) <= value < 2**64
    return value is None or type(value) in (str, float, bool, bytes)
