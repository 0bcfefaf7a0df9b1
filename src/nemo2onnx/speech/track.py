"""One audio track of a file, decoded on the file's clock."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import av
import numpy as np

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.faults import AudioFault
from nemo2onnx.speech.samples import HIGHEST_RATE, LOWEST_RATE, flaw_of

RUN_UP_SECONDS = 1  # a lossy decoder needs what comes just before the place that it seeks to
JITTER_SECONDS = 0.1  # timestamps are rounded, and some containers stamp only every few packets
LATE_START_SECONDS = 0.01
NOTICEABLE_SECONDS = 0.5  # of missing audio: enough for a word
# A longer leap is a clock that was set anew, not a silence. Broadcast formats may do that at any time.
LONGEST_GAP_SECONDS, LONGEST_BROADCAST_GAP_SECONDS = 3600, 60
MOST_SILENCE_SECONDS = 24 * 3600
# Elsewhere FFmpeg guesses the length from the bit rate, or reads it off the file's end.
_STATE_THEIR_LENGTH = frozenset("aiff ape asf au flac flv matroska mov nistsphere wv".split())  # noqa: SIM905
_HAVE_NO_GAPS = ("flac", "ogg")  # so a gap is a stretch that failed its checksum


@dataclass(frozen=True)
class Block:
    samples: Floats  # a column for each channel
    rate: int


class Track:
    def __init__(self, container: av.container.InputContainer, name: str, number: int | None) -> None:
        """Without a `number`, it is the track that a player would choose."""
        self._container, self._name, tracks = container, name, container.streams.audio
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
        self._ahead: list[tuple[av.AudioFrame, Floats]] = []
        self.position = 0.0  # in seconds, of the next block
        self._bad_packets, self._first_bad, self._lost_seconds, self._silence = 0, 0.0, 0.0, 0.0
        self._is_at_end = self._is_broken_off = False

    @property
    def channels(self) -> int:
        return self._stream.cctx.channels

    def seek(self, seconds: float) -> bool:
        """Go to some place before `seconds`. After False, the place is unknown and the file must be opened again."""
        if seconds <= RUN_UP_SECONDS:
            return True
        try:
            place = (self._origin + seconds - RUN_UP_SECONDS) / float(self._stream.time_base or 1)
            self._container.seek(int(place), stream=self._stream)
            self._ahead = [next(self._frames)]
        except av.FFmpegError, StopIteration, OverflowError:
            return False
        if (time := self._ahead[0][0].time) is None:
            return False
        self.position, self._bad_packets, self._lost_seconds = time - self._origin, 0, 0.0
        # A demuxer that has lost its place counts from zero again.
        return 0 < self.position <= seconds - RUN_UP_SECONDS / 2

    def blocks(self) -> Iterator[Block]:
        """With silence for a late start and for each gap. Sound is never dropped, even where its times overlap."""
        is_broadcast = self._container.format.flags & av.format.Flags.ts_discont.value
        longest_gap = LONGEST_BROADCAST_GAP_SECONDS if is_broadcast else LONGEST_GAP_SECONDS
        for frames in (self._ahead, self._frames):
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
        """Of what has been decoded. `is_cut` is what the file's own structure says."""
        if self._bad_packets:
            place = f"at {self._first_bad:.1f} s" + (f" and {self._bad_packets - 1} more" * (self._bad_packets > 1))
            message = f"{self._name} has a damaged packet {place}. The rest was heard."
            yield AudioFault(message, self._lost_seconds > NOTICEABLE_SECONDS)
        stated = self._stated_end()
        is_early = stated is not None and stated - self.position > NOTICEABLE_SECONDS
        if self._is_at_end and (is_cut or is_early or self._is_broken_off):
            of = f" of {stated:.1f} s" if is_early else ""
            yield AudioFault(f"{self._name} is cut short: it ends after {self.position:.1f} s{of}.", True)

    def _decode(self) -> Iterator[tuple[av.AudioFrame, Floats]]:
        form, to_floats = None, av.AudioResampler("flt")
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
        self._first_bad = self._first_bad if self._bad_packets else self.position
        self._bad_packets += 1
        self._lost_seconds += seconds

    def _silence_of(self, seconds: float, rate: int, channels: int) -> Iterator[Block]:
        self._silence += seconds
        if self._silence > MOST_SILENCE_SECONDS:
            raise UserError(f"{self._name} has more than {MOST_SILENCE_SECONDS // 3600} hours of gaps in its audio.")
        if self._format in _HAVE_NO_GAPS and self.position:
            self._note_damage(seconds)
        count = round(seconds * rate)
        self.position += count / rate
        for start in range(0, count, rate):
            yield Block(np.zeros((min(rate, count - start), channels), np.float32), rate)

    def _stated_end(self) -> float | None:
        stream, container = self._stream, self._container
        has_frame_count = self._format == "mp3" and stream.start_time  # both come from the encoder's own header
        if self._format not in _STATE_THEIR_LENGTH and not has_frame_count:
            return None
        if clock := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # in Matroska
            return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]) - self._origin
        # The file's own length, which ASF gives for each stream, may be that of a longer picture.
        if len(container.streams) > 1 and self._format in ("asf", "flv", "matroska"):
            return None
        if stream.duration and stream.time_base:
            return float(((stream.start_time or 0) + stream.duration) * stream.time_base) - self._origin
        return container.duration / av.time_base - self._origin if container.duration else None
