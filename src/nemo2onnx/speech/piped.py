"""Read audio from a pipe, which cannot be read twice, and tell an audio file from raw samples."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import av
import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.headers import is_finished_wav
from nemo2onnx.speech.samples import PCM_SCALE

HEAD_BYTES = 8192  # This is a quarter of a second of raw samples, or seven of MP3's longest frames at 44.1 kHz.
# These formats keep what the decoder needs first at their end, or far apart.
_NEEDS_SEEKING = re.compile(rb"(?s)....(ftyp|moov|mdat|wide|free)|caff|FORM|MAC |wvpk")
# These formats are known by their signatures, because their headers may be too long for FFmpeg to probe the head.
_SIGNED = re.compile(rb"RIF[FX]|riff|RF64|BW64|OggS|fLaC|ID3[\x02-\x04]|FLV\x01|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75")
_TRANSPORT_STREAM = re.compile(rb"(?s)(G.{187}){20}|(.{4}G.{187}){20}")
# FFmpeg probes only for these formats. Otherwise it mistakes one in 200 pieces of quiet raw speech for a file.
_PROBED = {"format_whitelist": "aac,ac3,amr,au,dts,eac3,ircam,loas,mp3,mpeg,nistsphere,nut,rm,sox,tta,voc"}
# Quiet samples have control bytes. Text has none.
_TEXT = re.compile(rb"(?=.*[ -~]{4})[^\x00-\x08\x0e-\x1a\xff]{8,}", re.DOTALL)
_FRAMES_TO_BELIEVE = 3


class Pipe(io.RawIOBase):
    """A pipe whose first bytes can be inspected as `head` and still be read. A read returns whatever has arrived."""

    def __init__(self, source: IO[bytes]) -> None:
        self._read_some = getattr(source, "read1", source.read)
        self.name = getattr(source, "name", None)
        self.head = b""
        while len(self.head) < HEAD_BYTES and (more := self._read_some(HEAD_BYTES - len(self.head))):
            self.head += more
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unread.read(len(buffer)) or self._read_some(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    @property
    def needs_seeking(self) -> bool:
        """Whether decoding needs a seekable copy. A finished WAV does, as only its end tells tags from extra audio."""
        return _NEEDS_SEEKING.match(self.head) is not None or is_finished_wav(self.head)

    @property
    def is_audio_file(self) -> bool:
        if any(pattern.match(self.head) for pattern in (_NEEDS_SEEKING, _SIGNED, _TRANSPORT_STREAM)):
            return True
        # Raw samples can look like the start of an MP3, but they do not decode as one.
        with suppress(av.FFmpegError, IndexError), av.open(io.BytesIO(self.head), "r", options=_PROBED) as file:
            frames = list(islice(file.decode(audio=0), _FRAMES_TO_BELIEVE))
            return len(frames) == _FRAMES_TO_BELIEVE or file.streams.audio[0].cctx.codec.name.startswith("pcm_")
        return False

    def raw_samples(self) -> Iterator[Floats]:
        """Yield the bytes as mono samples, read as 16-bit little-endian."""
        if _TEXT.fullmatch(self.head):
            raise UserError(f"Standard input is text, not audio: {self.head[:60].decode(errors='replace')!r}")
        data = b""
        is_checked = False
        start = np.zeros(0, np.float32)
        while more := self.read(1 << 16):
            data += more
            samples = np.frombuffer(data, "<i2", len(data) // 2) / np.float32(PCM_SCALE)
            data = data[len(samples) * 2 :]
            if not is_checked:  # Silence is zeros in every format, so the first sound decides.
                start = np.concatenate([start, samples[samples != 0]])
                if is_checked := len(start) >= HEAD_BYTES // 2:
                    _refuse_static(start)
            yield samples


def _refuse_static(samples: Floats) -> None:
    """Refuse a hiss near full scale. No microphone gives one, but compressed data, floats and wider samples do."""
    power = np.square(samples).mean()
    if power > 0.1 and np.square(np.diff(samples)).mean() > power:
        raise UserError(
            "Standard input is neither an audio file that can be decoded nor raw 16-bit little-endian samples. "
            "Give the file's path, or convert it to those samples."
        )
