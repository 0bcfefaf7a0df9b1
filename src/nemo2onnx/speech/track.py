"""Decode one audio track of a file, and keep to the file's clock."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.faults import AudioFault
from nemo2onnx.speech.samples import HIGHEST_RATE, LOWEST_RATE, flaw_of

RUN_UP_SECONDS = 1  # After a seek, a lossy decoder needs the audio just before the wanted place.
JITTER_SECONDS = 0.1  # Timestamps are rounded, and some containers stamp only every few packets.
LATE_START_SECONDS = 0.01
NOTICEABLE_SECONDS = 0.5  # This much missing audio is enough to lose a word.
# A longer gap means that the clock was reset, and is not silence. Broadcast formats may reset it at any time.
LONGEST_GAP_SECONDS = 3600
LONGEST_BROADCAST_GAP_SECONDS = 60
MOST_SILENCE_SECONDS = 24 * 3600
# In other formats, FFmpeg guesses the length from the bit rate, or reads it off the file's end.
_STATE_THEIR_LENGTH = frozenset("aiff ape asf au flac flv matroska mov nistsphere wv".split())  # noqa: SIM905
_HAVE_NO_GAPS = ("flac", "ogg")  # In these formats, a gap is a stretch that failed its checksum.


@dataclass(frozen=True)
class Block:
    samples: Floats  # It has a column for each channel.
    rate: int


class Track:
    def __init__(self, container: av.container.InputContainer, name: str, number: int | None) -> None:
        """Open the track `number`, or the one that a player would choose if it is None."""
        self._container = container
        self._name = name
        tracks = container.streams.audio
        if not tracks:
            raise UserError(f"{name} has no audio track.")
        if number is not None and number not in range(len(tracks)):
            raise UserError(f"{name} has no audio track {number}. It has {len(tracks)}, counted from 0.")
        default = next((track for track in tracks if track.disposition & av.stream.Disposition.default), tracks[0])
        self._stream = default if number is None else tracks[number]
        if self._stream.cctx is None:
            raise UserError(f"Cannot decode {name}: FFmpeg has no decoder for its audio.")
        self._format = container.format.name.partition(",")[0]
        self._origin = (container.start_time or 0) / av.time_base
        self._frames = self._decode()
        self._read_ahead: list[tuple[av.AudioFrame, Floats]] = []
        self.position = 0.0  # The next block starts at this time, in seconds.
        self._bad_packets = 0
        self._first_bad_time = 0.0
        self._lost_seconds = 0.0
        self._silent_seconds = 0.0
        self._is_at_end = self._is_broken_off = False

    @property
    def channels(self) -> int:
        return self._stream.cctx.channels

    def seek(self, seconds: float) -> bool:
        """Move to some place before `seconds`, and return whether that worked. If not, the file must be reopened."""
        if seconds <= RUN_UP_SECONDS:
            return True
        try:
            place = (self._origin + seconds - RUN_UP_SECONDS) / float(self._stream.time_base or 1)
            self._container.seek(int(place), stream=self._stream)
            self._read_ahead = [next(self._frames)]
        except (av.FFmpegError, StopIteration, OverflowError):
            return False
        if (time := self._read_ahead[0][0].time) is None:
            return False
        self.position = time - self._origin
        self._bad_packets = 0
        self._lost_seconds = 0.0
        # A demuxer that has lost its place counts from zero again.
        return 0 < self.position <= seconds - RUN_UP_SECONDS / 2

    def blocks(self) -> Iterator[Block]:
        """Yield the audio, with silence for a late start and for each gap. Sound whose times overlap is all kept."""
        is_broadcast = self._container.format.flags & av.format.Flags.ts_discont.value
        longest_gap = LONGEST_BROADCAST_GAP_SECONDS if is_broadcast else LONGEST_GAP_SECONDS
        for frames in (self._read_ahead, self._frames):
            for frame, samples in frames:
                gap = 0 if frame.time is None else frame.time - self._origin - self.position
                if not -RUN_UP_SECONDS < gap < longest_gap:
                    self._origin += gap
                elif gap > (JITTER_SECONDS if self.position else LATE_START_SECONDS):
                    yield from self._silence_of(gap, frame.sample_rate, samples.shape[1])
                self.position += len(samples) / frame.sample_rate
                yield Block(samples, frame.sample_rate)
        self._is_at_end = True

    def faults(self, is_cut: bool) -> Iterator[AudioFault]:
        """Yield the faults in what has been decoded. `is_cut` says that the file is shorter than its header states."""
        if self._bad_packets:
            others = f" and {self._bad_packets - 1} more" if self._bad_packets > 1 else ""
            message = f"{self._name} has a damaged packet at {self._first_bad_time:.1f} s{others}. The rest was heard."
            yield AudioFault(message, self._lost_seconds > NOTICEABLE_SECONDS)
        stated = self._stated_end()
        is_early = stated is not None and stated - self.position > NOTICEABLE_SECONDS
        if self._is_at_end and (is_cut or is_early or self._is_broken_off):
            of = f" of {stated:.1f} s" if is_early else ""
            yield AudioFault(f"{self._name} is cut short: it ends after {self.position:.1f} s{of}.", True)

    def _decode(self) -> Iterator[tuple[av.AudioFrame, Floats]]:
        form = None
        to_floats = av.AudioResampler("flt")
        for frame in self._undamaged_frames():
            # A recording that was joined from several may change its format midway.
            if form != (form := (frame.sample_rate, frame.format.name, frame.layout.name)):
                to_floats = av.AudioResampler("flt")
                if not LOWEST_RATE <= frame.sample_rate <= HIGHEST_RATE:
                    raise UserError(f"{self._name} claims a sample rate of {frame.sample_rate} Hz. It is damaged.")
            for converted in to_floats.resample(frame):
                samples = np.asarray(converted.to_ndarray(), np.float32).reshape(converted.samples, -1)
                if not (flaw := flaw_of(samples)):
                    yield frame, samples
                elif self._stream.cctx.codec.name.startswith("pcm_"):
                    raise UserError(f"{self._name} holds samples that {flaw}. Export the recording again.")
                else:
                    self._note_damage(len(samples) / frame.sample_rate)

    def _undamaged_frames(self) -> Iterator[av.AudioFrame]:
        try:
            for packet in self._container.demux(self._stream):
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self._note_damage(float((packet.duration or 0) * (packet.time_base or 0)))
        except av.FFmpegError:
            self._is_broken_off = True

    def _note_damage(self, seconds: float) -> None:
        self._first_bad_time = self._first_bad_time if self._bad_packets else self.position
        self._bad_packets += 1
        self._lost_seconds += seconds

    def _silence_of(self, seconds: float, rate: int, channels: int) -> Iterator[Block]:
        self._silent_seconds += seconds
        if self._silent_seconds > MOST_SILENCE_SECONDS:
            raise UserError(f"{self._name} has more than {MOST_SILENCE_SECONDS // 3600} hours of gaps in its audio.")
        if self._format in _HAVE_NO_GAPS and self.position:
            self._note_damage(seconds)
        count = round(seconds * rate)
        self.position += count / rate
        for start in range(0, count, rate):
            yield Block(np.zeros((min(rate, count - start), channels), np.float32), rate)

    def _stated_end(self) -> float | None:
        stream = self._stream
        container = self._container
        has_frame_count = self._format == "mp3" and stream.start_time  # Both come from the encoder's own header.
        if self._format not in _STATE_THEIR_LENGTH and not has_frame_count:
            return None
        # Matroska states it in a tag.
        if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
            return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) - self._origin
        # These formats state the whole file's length, which may be that of a longer video track.
        if len(container.streams) > 1 and self._format in ("asf", "flv", "matroska"):
            return None
        if stream.duration and stream.time_base:
            return float(((stream.start_time or 0) + stream.duration) * stream.time_base) - self._origin
        return container.duration / av.time_base - self._origin if container.duration else None
