"""Read tar archives that may unpack to far more than their size suggests."""

import lzma
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from nemo2onnx.core.errors import UserError

MOST_MEMBERS = 1000
MOST_HEADER_BYTES = 64 << 10
MOST_PADDING_BYTES = 4 << 20
# Weights hardly compress, so a high ratio is suspect. Below the allowance, any ratio is accepted.
MOST_EXPANSION = 100
EXPANSION_ALLOWANCE = 128 << 20


@contextmanager
def open_tar(path: Path, most_bytes: int) -> Iterator[tuple[tarfile.TarFile, Iterator[tarfile.TarInfo]]]:
    """Open an archive, and yield it with an iterator over its members that enforces the limits.

    Damage of any kind raises a `TarError`.
    """
    limit = min(most_bytes, EXPANSION_ALLOWANCE + MOST_EXPANSION * path.stat().st_size)
    try:
        with _ShortHeaders.open(path) as archive:
            yield archive, _members(archive, path, limit)
    except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):  # The system failed. The errors of gzip and bzip2 have no number.
            raise
        raise tarfile.ReadError(str(error)) from error


def _members(archive: tarfile.TarFile, path: Path, limit: int) -> Iterator[tarfile.TarInfo]:
    size = 0
    for count, member in enumerate(archive, 1):
        size += member.size
        if max(size, archive.offset) > limit:
            raise UserError(f"{path} unpacks to more than {limit:,} bytes, the limit for a file of its size.")
        if count > MOST_MEMBERS:
            raise UserError(f"{path} holds more than the limit of {MOST_MEMBERS} files.")
        yield member
    # tarfile stops at the last member, and the checksum of a compressed stream comes after that.
    if archive.fileobj and len(archive.fileobj.read(MOST_PADDING_BYTES)) == MOST_PADDING_BYTES:
        raise tarfile.ReadError("it goes on after its last member")


class _ShortHeaders(tarfile.TarFile):
    """A `TarFile` that limits the size of headers, which tarfile would read into memory whatever their size."""

    fileobj: Any

    def next(self) -> tarfile.TarInfo | None:
        file = self.fileobj
        self.fileobj = _HeaderReader(file)
        try:
            if (member := super().next()) is None and any(self.fileobj.last_block):
                raise ValueError  # tarfile mistakes a bad header for the archive's end.
            return member
        except ValueError as error:
            raise tarfile.ReadError("a header is malformed") from error
        finally:
            self.fileobj = file


class _HeaderReader:
    def __init__(self, file: IO[bytes]) -> None:
        self.seek = file.seek
        self.tell = file.tell
        self._file = file
        self._bytes_left = MOST_HEADER_BYTES
        self.last_block = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self._bytes_left:
            raise tarfile.ReadError(f"a header is longer than {MOST_HEADER_BYTES:,} bytes")
        self._bytes_left -= size
        data = self._file.read(size)
        self.last_block = data if size == tarfile.BLOCKSIZE else b""
        return data
