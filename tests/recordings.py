"""Audio and video files, made with FFmpeg's own encoders."""

from fractions import Fraction

import av
import numpy as np
import soxr

# For each file name, its codec and sample rate.
KINDS = {
    "a.wav": ("pcm_s24le", 48000),
    "a.w64": ("pcm_s16le", 16000),
    "a.aiff": ("pcm_s16be", 16000),
    "a.au": ("pcm_mulaw", 16000),
    "a.caf": ("pcm_s16le", 16000),
    "a.flac": ("flac", 44100),
    "a.wv": ("wavpack", 16000),
    "a.mp3": ("libmp3lame", 44100),
    "a.mp2": ("mp2", 44100),
    "a.aac": ("aac", 44100),
    "a.ac3": ("ac3", 48000),
    "a.m4a": ("aac", 44100),
    "a.mka": ("aac", 16000),
    "a.webm": ("libopus", 48000),
    "a.opus": ("libopus", 48000),
    "a.wma": ("wmav2", 44100),
    "a.flv": ("aac", 44100),
    "a.avi": ("libmp3lame", 44100),
    "a.ts": ("aac", 48000),
    "a.mpg": ("mp2", 44100),
}


def write(path, samples, kind=None, options=None):
    """`samples` are at 16 kHz, with a row for each channel."""
    (codec, rate), samples = kind or KINDS[f"a{path.suffix}"], np.atleast_2d(samples)
    with av.open(path, "w", options=options or {}) as container:
        track = container.add_stream(codec, rate, layout=("mono", "stereo")[len(samples) - 1], bit_rate=64000)
        _encode(container, track, soxr.resample(samples.T, 16000, rate), 0)
        container.mux(track.encode(None))
    return path


def video(path, seconds, tracks, default=0):
    """Each of `tracks` maps the times at which its pieces start to their samples."""
    with av.open(path, "w") as container:
        picture = container.add_stream("mpeg4", 25, width=16, height=16)
        streams = [container.add_stream("aac", 16000, layout="mono") for _ in tracks]
        streams[default].disposition = av.stream.Disposition.default.value
        for number in range(seconds * 25):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), "rgb24")
            frame.pts = number
            container.mux(picture.encode(frame))
        container.mux(picture.encode(None))
        for stream, pieces in zip(streams, tracks, strict=True):
            for start, samples in pieces.items():
                _encode(container, stream, samples[:, None], start)
            container.mux(stream.encode(None))
    return path


def _encode(container, track, samples, start):
    for at in range(0, len(samples), 1024):
        frame = av.AudioFrame.from_ndarray(np.float32(samples[at : at + 1024]).reshape(1, -1), "flt", track.cctx.layout)
        frame.sample_rate, frame.time_base = track.cctx.rate, Fraction(1, track.cctx.rate)
        frame.pts = at + round(start * track.cctx.rate)
        container.mux(track.encode(frame))
