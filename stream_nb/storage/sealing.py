"""The stored form of a model or a delta: a header, then MessagePack. Data only, never code.

| Bytes | Content |
|---|---|
| 8 | `STREAMNB` |
| 4 | format version, little-endian |
| 4 | CRC-32 of the rest |
"""

import struct
import zlib
from collections.abc import Iterator
from compression import zstd
from contextlib import contextmanager
from typing import Any

import msgspec

from stream_nb.errors import ModelFileError
from stream_nb.packing import Saved
from stream_nb.storage.upgrades import SEALED

_LARGE = 2**21  # Bytes, as a delta of many words has, from which time counts for more than size.
_MAGIC = b"STREAMNB"
_HEADER = struct.Struct("<8sII")


def sealed(content: Saved, compress: bool = False) -> bytes:
    """The stored form of plain data."""
    body = msgspec.msgpack.encode(content)
    if compress:
        body = msgspec.msgpack.encode(
            {"zstd": zstd.compress(body, level=1 if len(body) > _LARGE else 3)}
        )
    return _HEADER.pack(_MAGIC, SEALED.version, zlib.crc32(body)) + body


@contextmanager
def unsealed(data: bytes, origin: str) -> Iterator[Saved]:
    """Yield the content, in today's format. Whatever is found wrong is a ModelFileError."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise ModelFileError(f"{origin} is not a stream-nb model, or is cut short")
    _, version, checksum = _HEADER.unpack_from(data)
    SEALED.check(version, origin)
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise ModelFileError(f"{origin} is damaged or cut short: its checksum does not match")
    try:
        content = msgspec.msgpack.decode(body, type=dict[str, Any])
        if "zstd" in content:
            content = msgspec.msgpack.decode(zstd.decompress(content["zstd"]), type=dict[str, Any])
        yield SEALED.upgraded((version, content), origin)[1]
    except (
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        RecursionError,
        msgspec.MsgspecError,
        zstd.ZstdError,
    ) as error:
        raise ModelFileError(f"{origin} is malformed: {error}") from None
