"""Audio files to and from the mono 16 kHz samples that the models take."""

import wave
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
import soxr
from numpy.typing import ArrayLike

from nemo2onnx.arrays import Floats
from nemo2onnx.errors import UserError

SAMPLE_RATE = 16000
PCM_SCALE = 32768
# Manifests round durations, at worst to a tenth of a second. A span that ends this near the file's end means the end.
ROUNDING_SECONDS = 0.051
RUN_UP_SECONDS = 1  # a lossy decoder needs what comes just before the place that it seeks to


def read_audio(path: Path, offset: float = 0.0, duration: float | None = None) -> Floats:
    """From `offset` seconds on, for `duration` seconds or up to the end of the file."""
    return np.concatenate(list(stream_span(path, offset, duration)))


def stream_span(path: Path, offset: float, duration: float | None) -> Iterator[Floats]:
    """What `read_audio` gives, in small packets."""
    if duration is None:
        yield from stream_audio(path, offset)
        return
    left, beyond = round(duration * SAMPLE_RATE), np.zeros(0, np.float32)
    for packet in stream_audio(path, offset):
        yield packet[:left]
        left, beyond = max(0, left - len(packet)), np.concatenate([beyond, packet[left:]])
        if len(beyond) > ROUNDING_SECONDS * SAMPLE_RATE:
            return
    yield beyond


def stream_audio(path: Path, offset: float = 0.0) -> Iterator[Floats]:
    """The file in small packets, whatever its length."""
    try:
        with path.open("rb") as file:
            if not file.peek(1):
                raise UserError(f"{path} is empty (0 bytes). Copy or record it again.")
            # A playlist in disguise must not make FFmpeg open other files or addresses.
            with av.open(file, "r", options={"protocol_whitelist": "none"}, metadata_errors="ignore") as container:
                if not container.streams.audio:
                    raise UserError(f"{path} has no audio track.")
                count = 0
                for packet in _decode(container, offset):
                    if not np.isfinite(packet).all():
                        raise UserError(f"{path} holds samples that are NaN or infinite. Export the recording again.")
                    count += len(packet)
                    yield packet
    except av.FFmpegError as error:
        raise UserError(f"Cannot decode {path}: {error.strerror}. It is damaged, or not audio.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its path.") from error
    if not count:
        raise UserError(f"{path} holds no audio" + (f" at {offset:g} s. Fix the offset." if offset else "."))


def _decode(container: av.container.InputContainer, offset: float) -> Iterator[Floats]:
    track = container.streams.audio[0]
    unit, origin = float(track.time_base or 1), track.start_time or 0
    if seeks := offset > RUN_UP_SECONDS:
        container.seek(origin + int((offset - RUN_UP_SECONDS) / unit), stream=track)
    skip = None
    # A recording that was joined from several may change its format midway.
    for (rate, *_), alike in groupby(container.decode(track), lambda f: (f.sample_rate, f.format.name, f.layout.name)):
        first = next(alike)
        if skip is None:
            position = ((first.pts or 0) - origin) * unit if seeks else 0
            skip = max(0, round((offset - position) * SAMPLE_RATE))
        for packet in resampled(_mono(chain([first], alike)), rate):
            yield packet[skip:]
            skip = max(0, skip - len(packet))


def _mono(frames: Iterable[av.AudioFrame]) -> Iterator[Floats]:
    to_float = av.AudioResampler("flt")
    for frame in frames:
        for converted in to_float.resample(frame):
            yield converted.to_ndarray().reshape(converted.samples, -1).mean(axis=1, dtype=np.float32)


def resampled(packets: Iterable[Floats], rate: int) -> Iterator[Floats]:
    if rate == SAMPLE_RATE:
        yield from packets
        return
    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1)
    yield from map(resampler.resample_chunk, packets)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def write_wav(path: Path, samples: ArrayLike) -> None:
    """Write mono samples at `SAMPLE_RATE` as 16-bit PCM, clipping them at full scale."""
    pcm = np.clip(np.rint(np.asarray(samples, dtype=np.float64) * PCM_SCALE), -PCM_SCALE, PCM_SCALE - 1)
    with path.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setnchannels(1)
        wav.setsampwidth(2)
        wav.setframerate(SAMPLE_RATE)
        wav.writeframes(pcm.astype(np.int16).tobytes())
