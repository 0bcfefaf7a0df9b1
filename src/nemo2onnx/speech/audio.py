"""Read and write audio files as the mono 16 kHz samples that the models take. Files are read as a player plays them."""

import shutil
import tempfile
import wave
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import IO, TypeAlias, cast

import av
import numpy as np
from numpy.typing import ArrayLike

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.channels import Mixer
from nemo2onnx.speech.faults import AudioFault, Report, warn
from nemo2onnx.speech.headers import is_chained_ogg, length_against_header
from nemo2onnx.speech.piped import Pipe
from nemo2onnx.speech.samples import PCM_SCALE as PCM_SCALE
from nemo2onnx.speech.samples import SAMPLE_RATE as SAMPLE_RATE
from nemo2onnx.speech.samples import Resampler
from nemo2onnx.speech.track import Block, Track

Source: TypeAlias = Path | IO[bytes]
# Manifests round durations, at worst to a tenth of a second. A span that ends this near the file's end runs to it.
ROUNDING_SECONDS = 0.051
SAFE_OPTIONS = {"protocol_whitelist": "none"}  # A playlist in disguise must not make FFmpeg open files or addresses.


def read_audio(path: Path, offset: float = 0.0, duration: float | None = None) -> Floats:
    """Return the samples from `offset` seconds on, for `duration` seconds or up to the end of the file."""
    with closing(stream_audio(path, offset)) as packets:
        return np.concatenate(list(first_seconds(packets, duration)))


def first_seconds(
    packets: Iterable[Floats], seconds: float | None, slack: float = ROUNDING_SECONDS
) -> Iterator[Floats]:
    """Yield the first `seconds` of `packets`, or all of them if no more than `slack` seconds follow."""
    if seconds is None:
        yield from packets
        return
    remaining = round(seconds * SAMPLE_RATE)
    beyond = np.zeros(0, np.float32)
    for packet in packets:
        yield packet[:remaining]
        beyond = np.concatenate([beyond, packet[remaining:]])
        remaining = max(0, remaining - len(packet))
        if len(beyond) > slack * SAMPLE_RATE:
            return
    yield beyond


def stream_audio(
    source: Source, offset: float = 0.0, channel: int | None = None, track: int | None = None, report: Report = warn
) -> Generator[Floats]:
    """Yield a recording of any length in small packets. Without a `channel`, all channels are mixed."""
    name = name_of(source)
    count = 0
    with _opened(source, track, offset, report) as opened:
        skip = round((offset - opened.position) * SAMPLE_RATE)
        for packet in _mono(opened.blocks(), channel, name):
            count += len(packet[skip:])
            yield packet[skip:]
            skip = max(0, skip - len(packet))
        if not count:
            raise UserError(f"{name} holds no audio" + (f" at {offset:g} s. Fix the offset." if offset else "."))


def each_channel(source: Source, track: int | None = None, report: Report = warn) -> Iterator[Iterator[Floats]]:
    """Yield an iterator over the packets of each channel. Read each to its end before taking the next."""
    with ExitStack() as stack:
        source = file if _is_seekable(file := _file(source, stack)) else _copy(file, stack)
        with _opened(source, track, 0, _ignore) as opened:
            count = opened.channels
        for channel in range(count):
            yield stream_audio(source, 0, channel, track, _ignore if channel else report)


def name_of(source: Source) -> str:
    name = source if isinstance(source, Path) else getattr(source, "name", None)
    return str(name) if isinstance(name, str | Path) else "The audio"


def _ignore(fault: AudioFault) -> None:
    """Drop a fault that another pass over the same file reports."""


@contextmanager
def _opened(source: Source, number: int | None, offset: float, report: Report) -> Iterator[Track]:
    """Open a track, seek to a place before `offset`, and report the file's faults afterwards."""
    name = name_of(source)
    with ExitStack() as stack:
        file = _file(source, stack)
        if not _is_seekable(file):  # It is a pipe, or a file that must be read from its current position.
            pipe = Pipe(file)
            file = cast(IO[bytes], pipe)
            file = _copy(file, stack) if pipe.needs_seeking or not pipe.head or offset else file
        if file.seekable():
            stack.callback(file.seek, 0)
            if not file.read(1):
                raise UserError(f"{name} is empty (0 bytes). Copy or record it again.")
        # A recorder that writes to a pipe cannot know its length.
        length = length_against_header(file) if file.seekable() else None
        options = SAFE_OPTIONS | ({"ignore_length": "1"} if length in ("long", None) else {})

        def track() -> Track:
            return Track(stack.enter_context(av.open(file, "r", options=options)), name, number)

        try:
            place = 0 if offset and is_chained_ogg(file) else offset
            if not (opened := track()).seek(place):
                file.seek(0)
                opened = track()
        except av.FFmpegError as error:
            raise UserError(f"Cannot decode {name}: {error.strerror}. It is damaged, or not audio.") from error
        if length == "long":
            report(AudioFault(f"{name} is longer than its header says. All of it was heard."))
        with suppress(GeneratorExit):  # A reader that stops early is still told of damage in what it read.
            yield opened
        for fault in opened.faults(is_cut=length == "short"):
            report(fault)


def _file(source: Source, stack: ExitStack) -> IO[bytes]:
    if not isinstance(source, Path):
        return source
    try:
        return stack.enter_context(source.open("rb"))
    except (OSError, ValueError) as error:  # A ValueError means a name that no file can have.
        raise UserError(f"Cannot read {source}: {getattr(error, 'strerror', error)}. Check its path.") from error


def _is_seekable(file: IO[bytes]) -> bool:
    return hasattr(file, "seekable") and file.seekable() and not file.tell()


def _copy(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _mono(blocks: Iterable[Block], channel: int | None, name: str) -> Iterator[Floats]:
    for (rate, count), group in groupby(blocks, lambda block: (block.rate, block.samples.shape[1])):
        if channel is not None and channel not in range(count):
            raise UserError(f"{name} has no channel {channel}. It has {count}, counted from 0.")
        mix = Mixer(rate, count)
        resampler = Resampler(rate)
        for block in group:
            yield resampler.push(mix(block.samples) if channel is None else block.samples[:, channel])
        yield resampler.finish()


def write_wav(path: Path, samples: ArrayLike) -> None:
    """Write mono samples at `SAMPLE_RATE` as 16-bit PCM, clipping them at full scale."""
    pcm = np.clip(np.rint(np.asarray(samples, dtype=np.float64) * PCM_SCALE), -PCM_SCALE, PCM_SCALE - 1)
    with path.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setnchannels(1)
        wav.setsampwidth(2)
        wav.setframerate(SAMPLE_RATE)
        wav.writeframes(pcm.astype(np.int16).tobytes())
