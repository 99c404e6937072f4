"""Zstandard, for what passes through Redis in bulk: envelopes, and results for those who ask."""

import sys
import threading

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Neither JSON nor a MessagePack map can begin so.
_MAGIC = b"\x28\xb5\x2f\xfd"


class _PerThread(threading.local):
    """Making a compressor costs as much as a small envelope does."""

    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor()


_own = _PerThread()


def compressed(data: bytes) -> bytes:
    return _own.compressor.compress(data, zstd.ZstdCompressor.FLUSH_FRAME)


def uncompressed(data: bytes) -> bytes:
    """Bytes that were not compressed come back as they are."""
    if not data.startswith(_MAGIC):
        return data
    try:
        return zstd.ZstdDecompressor().decompress(data)
    except zstd.ZstdError as error:
        raise ValueError(f"damaged compressed data: {error}") from None
