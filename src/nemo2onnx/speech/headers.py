"""Compare a file's length with its header, in the formats where FFmpeg ignores a difference."""

import os
import re
import struct
from typing import IO, Literal, TypeAlias

Length: TypeAlias = Literal["right", "short", "long"]
_MOST_CHUNKS = 1000
_LONGEST_OGG_PAGE = 65307
# FFmpeg, arecord, SoX and GStreamer write one of these sizes when they cannot go back to fill in the header.
_UNKNOWN_SIZES = (0xFFFFFFFF, 0x80000000, 0x7FFFFFFF, 0x7FFFF000, 0x7FFF0000)
# AVI, RF64, BW64 and Wave64 state the file's size in a field with this offset and length.
_SIZE_FIELDS = {b"RIFF": (4, 4), b"RF64": (20, 8), b"BW64": (20, 8), b"riff": (16, 8)}
_SLACK_BYTES = 512  # Some programs count their header as audio, or pad the file.


def length_against_header(file: IO[bytes]) -> Length:
    size = file.seek(0, os.SEEK_END)
    head = _read(file, 0, 12)
    try:
        if head[:4] == b"RIFF" and head[8:] == b"WAVE":
            return _wav_length(file, size)
        if field := _SIZE_FIELDS.get(head[:4]):
            stated = int.from_bytes(_read(file, *field), "little")
            is_known = stated not in _UNKNOWN_SIZES and stated < 1 << 62
            return "short" if is_known and stated > size + _SLACK_BYTES else "right"
        return "short" if head[:4] == b"OggS" and _ends_inside_ogg_page(file, size) else "right"
    finally:
        file.seek(0)


def is_finished_wav(head: bytes) -> bool:
    """Return whether a WAV header has a real length. An unfinished one states nothing, or about 2 or 4 GB."""
    return head[:4] == b"RIFF" and 64 < int.from_bytes(head[4:8], "little") < min(_UNKNOWN_SIZES)


def is_chained_ogg(file: IO[bytes]) -> bool:
    """Return whether an Ogg file is several in one, like a radio stream. Each has its own serial number and clock."""
    head = _read(file, 0, 18)
    is_chained = head[:4] == b"OggS" and _last_ogg_page(file, file.seek(0, os.SEEK_END))[14:18] != head[14:]
    file.seek(0)
    return is_chained


def _wav_length(file: IO[bytes], size: int) -> Length:
    end = 12
    for _ in range(_MOST_CHUNKS):
        kind, length = struct.unpack("<4sI", _read(file, end, 8).ljust(8, b"\0"))
        end += 8 + length + length % 2
        if kind == b"data":
            if length in _UNKNOWN_SIZES or abs(end - size) <= _SLACK_BYTES:
                return "right"
            return "short" if end > size else "right" if _holds_tags(file, end - length % 2, size) else "long"
    return "right"


def _holds_tags(file: IO[bytes], start: int, size: int) -> bool:
    """Return whether a WAV's stated audio is followed by another chunk or a tag, and not by more audio."""
    after = _read(file, start, 9).removeprefix(b"\0")
    is_chunk = re.match(rb"(?!RIFF)[ -~]{4}", after) and start + 8 + int.from_bytes(after[4:8], "little") <= size
    return bool(is_chunk) or after.startswith((b"ID3", b"APETAGEX"))


def _ends_inside_ogg_page(file: IO[bytes], size: int) -> bool:
    page = _last_ogg_page(file, size)
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _last_ogg_page(file: IO[bytes], size: int) -> bytes:
    tail = _read(file, max(0, size - _LONGEST_OGG_PAGE), _LONGEST_OGG_PAGE)
    return tail[tail.rfind(b"OggS\0") :]


def _read(file: IO[bytes], start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)
