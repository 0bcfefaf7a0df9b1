"""Reuse compressed blocks from the other archives in a folder. This saves time, as tiers share most of their bytes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field, NonNegativeInt, TypeAdapter

from nemo2onnx.core.files import write_text
from nemo2onnx.export.pack import bzip2


class _Place(NamedTuple):
    first_bit: NonNegativeInt
    bit_count: Annotated[int, Field(ge=0, le=16 * bzip2.PIECE_BYTES)]
    crc: int
    digest: str


_INDEX = TypeAdapter(dict[str, _Place])


class SharedBlocks:
    """Finds blocks through `indexes`, which say where each archive holds them. A stale entry is ignored."""

    def __init__(self, indexes: Path, archive: Path) -> None:
        self._index = indexes / f"{archive.name}.json"
        self._known: list[tuple[Path, dict[str, _Place]]] = []
        for index in sorted(indexes.glob("*.json")):
            if (neighbour := archive.with_name(index.stem)).exists():
                with suppress(ValueError):
                    self._known.append((neighbour, _INDEX.validate_json(index.read_bytes())))

    def block(self, piece: bytes) -> tuple[str, bzip2.Block]:
        """Return the piece's key and its compressed block. Several threads may call this."""
        key = hashlib.sha256(piece).hexdigest()
        for archive, places in self._known:
            if place := places.get(key):
                block = bzip2.read_block(archive, place.first_bit, place.bit_count, place.crc)
                if _digest(key, block) == place.digest:
                    return key, block
        return key, bzip2.compress_block(piece)

    def recorded(self, blocks: Iterable[tuple[str, bzip2.Block]]) -> Iterator[bzip2.Block]:
        """Pass on an archive's blocks, in order, and write its index after the last."""
        places = {}
        position = bzip2.FIRST_BIT
        for key, block in blocks:
            places[key] = _Place(position, block.bit_count, block.crc, _digest(key, block))
            position += block.bit_count
            yield block
        write_text(self._index, _INDEX.dump_json(places).decode())


def _digest(key: str, block: bzip2.Block) -> str:
    label = f"{key} {bzip2.LEVEL} {block.bit_count} {block.crc}".encode()
    return hashlib.sha256(label + block.bits.to_bytes(block.bit_count // 8 + 1)).hexdigest()
