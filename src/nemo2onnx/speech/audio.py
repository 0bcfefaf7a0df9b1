"""Audio files to and from the mono 16 kHz samples that the models take."""

import wave
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

from nemo2onnx.errors import UserError

SAMPLE_RATE = 16000
# Manifests round durations, at worst to a tenth of a second. A span that ends this near the file's end means the end.
_ROUNDING_SECONDS = 0.051
_PCM_SCALE = 32768


def read_audio(path: Path, offset: float = 0.0, duration: float | None = None) -> NDArray[np.float32]:
    """Mono samples at `SAMPLE_RATE`, from `offset` seconds on, for `duration` seconds or up to the end of the file."""
    channels, rate = _read_span(path, offset, duration)
    if not np.isfinite(channels).all():
        raise UserError(f"{path} holds samples that are NaN or infinite. Export the recording again.")
    samples = channels.mean(axis=1)
    if rate != SAMPLE_RATE:
        samples = soxr.resample(samples, rate, SAMPLE_RATE)
    if len(samples) == 0:
        raise UserError(f"{path} holds no audio samples at {offset:g} s. Check the recording and its duration.")
    return np.asarray(samples, dtype=np.float32)


def write_wav(path: Path, samples: ArrayLike) -> None:
    """Write mono samples at `SAMPLE_RATE` as 16-bit PCM, clipping them at full scale."""
    pcm = np.clip(np.rint(np.asarray(samples, dtype=np.float64) * _PCM_SCALE), -_PCM_SCALE, _PCM_SCALE - 1)
    with path.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setnchannels(1)
        wav.setsampwidth(2)
        wav.setframerate(SAMPLE_RATE)
        wav.writeframes(pcm.astype(np.int16).tobytes())


def _read_span(path: Path, offset: float, duration: float | None) -> tuple[NDArray[np.float32], int]:
    try:
        # libsndfile reports a missing file, a folder and a lack of permission all as "System error".
        with path.open("rb") as file:
            if not file.read(1):
                raise UserError(f"{path} is empty (0 bytes). Copy or record it again.")
        with soundfile.SoundFile(path) as sound:
            rate = sound.samplerate
            length = sound.frames / rate
            start = round(offset * rate)
            if start:
                if start >= sound.frames:
                    raise UserError(f"{path} is {length:g} s long, so it has nothing at {offset:g} s. Fix the offset.")
                sound.seek(start)
            frames = sound.frames - start
            if duration is not None and offset + duration < length - _ROUNDING_SECONDS:
                frames = round(duration * rate)
            return sound.read(frames, dtype="float32", always_2d=True), rate
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its path.") from error
    except soundfile.LibsndfileError as error:
        raise UserError(
            f"Cannot decode {path}: {error.error_string}\n"
            "If it plays elsewhere, convert it to WAV or FLAC, for example with ffmpeg."
        ) from error
