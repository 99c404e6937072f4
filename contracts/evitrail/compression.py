"""Zstandard, for what passes through Redis in bulk: envelopes, and results for those who ask."""

import sys

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Neither JSON nor a MessagePack map can begin so.
_MAGIC = b"\x28\xb5\x2f\xfd"


def compressed(data: bytes) -> bytes:
    return zstd.compress(data)


def uncompressed(data: bytes) -> bytes:
    """Bytes that were not compressed come back as they are."""
    try:
        return zstd.decompress(data) if data.startswith(_MAGIC) else data
    except zstd.ZstdError as error:
        raise ValueError(f"damaged compressed data: {error}") from None
