"""Build one bzip2 stream from blocks that are compressed separately.

Parallel compressors usually concatenate streams, and several readers stop after the first. But a stream is only a
header, independent blocks that are not byte-aligned, and a trailer with a CRC of the blocks' CRCs. So each piece is
compressed alone, and its single block is spliced into the one stream.
"""

import bz2
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

# On int8 weights, levels 3 and 4 are the fastest, and within 0.1% of the size at level 9.
LEVEL = 4
# A block holds LEVEL * 100,000 bytes less a few, counted after run-length coding, which can turn 4 bytes into 5.
PIECE_BYTES = (LEVEL * 100_000 - 100) * 4 // 5

_HEADER = b"BZh%d" % LEVEL
FIRST_BIT = 8 * len(_HEADER)
_END_MAGIC = 0x177245385090
_MAGIC_BYTES = 6
_TRAILER_BITS = 80


class Block(NamedTuple):
    bits: int
    bit_count: int
    crc: int


def stream(blocks: Iterable[Block]) -> Iterator[bytes]:
    yield _HEADER
    crc = spare = spare_count = 0
    for block in blocks:
        crc = ((crc << 1 | crc >> 31) & 0xFFFFFFFF) ^ block.crc
        bits = spare << block.bit_count | block.bits
        byte_count, spare_count = divmod(spare_count + block.bit_count, 8)
        spare = bits & ((1 << spare_count) - 1)
        yield (bits >> spare_count).to_bytes(byte_count)
    padding = -spare_count % 8
    ending = (spare << _TRAILER_BITS | _trailer(crc)) << padding
    yield ending.to_bytes((spare_count + _TRAILER_BITS + padding) // 8)


def read_block(path: Path, first_bit: int, bit_count: int, crc: int) -> Block:
    end = first_bit + bit_count
    with path.open("rb") as file:
        file.seek(first_bit // 8)
        data = file.read(-(-end // 8) - first_bit // 8)
    return Block(int.from_bytes(data) >> -end % 8 & (1 << bit_count) - 1, bit_count, crc)


def compress_block(piece: bytes) -> Block:
    if len(piece) > PIECE_BYTES:
        raise ValueError(f"A piece of {len(piece)} bytes may not fit one bzip2 block")
    body = bz2.compress(piece, LEVEL)[len(_HEADER) :]
    crc = int.from_bytes(body[_MAGIC_BYTES : _MAGIC_BYTES + 4])
    # A stream of one block ends with that block's CRC, which shows how many bits of padding follow.
    tail = int.from_bytes(body[-(_TRAILER_BITS // 8 + 1) :])
    (padding,) = (count for count in range(8) if (tail >> count) % (1 << _TRAILER_BITS) == _trailer(crc))
    dropped = _TRAILER_BITS + padding
    return Block(int.from_bytes(body) >> dropped, 8 * len(body) - dropped, crc)


def _trailer(crc: int) -> int:
    return _END_MAGIC << 32 | crc
