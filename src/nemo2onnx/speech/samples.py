"""Convert samples to what the models take: one channel of floats from -1 to 1, at 16 kHz."""

import numpy as np
import soxr
from numpy.typing import ArrayLike

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError

SAMPLE_RATE = 16000
PCM_SCALE = 32768
LOUDEST = 32  # This is 30 dB over full scale. Float recorders and lossy decoders pass 1, but not this.
LOWEST_RATE, HIGHEST_RATE = 1000, 768_000


def as_floats(samples: ArrayLike) -> Floats:
    """Check the samples and return them as floats. The result is a copy, because audio drivers reuse their buffers."""
    try:
        given = np.asarray(samples)
    except (ValueError, TypeError, RuntimeError) as error:  # The rows are uneven, or it is a tensor on a GPU.
        raise UserError("Samples must be one row of numbers. Give their rate apart, as sample_rate=.") from error
    if given.ndim != 1 or not (given.dtype == np.int16 or given.dtype.kind == "f"):
        raise UserError(f"Samples must be one row of finite floats or of int16, not {given.dtype}{given.shape}.")
    if given.dtype == np.int16:
        return given.astype(np.float32) / np.float32(PCM_SCALE)
    if flaw := flaw_of(given):
        raise UserError(f"These samples {flaw}.")
    return given.astype(np.float32)


def flaw_of(samples: Floats) -> str | None:
    """Return why these floats cannot be sound, as words that follow "samples", or None if they can."""
    peak = np.abs(samples).max(initial=0)
    if not np.isfinite(peak):
        return "are NaN or infinite"
    if peak > LOUDEST:
        return f"reach {peak:.0f}, though floats run from -1 to 1. If they are on the 16-bit scale, divide by 32768"
    return None


class Resampler:
    """Resamples from `rate` to `SAMPLE_RATE`, a packet at a time."""

    def __init__(self, rate: float) -> None:
        if not isinstance(rate, int | float | np.number) or not LOWEST_RATE <= float(rate) <= HIGHEST_RATE:
            raise UserError(f"A sample rate must be from {LOWEST_RATE} to {HIGHEST_RATE} Hz, not {rate!r}.")
        self._stream = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)

    def push(self, samples: Floats) -> Floats:
        return self._stream.resample_chunk(np.ascontiguousarray(samples)) if self._stream else samples

    def finish(self) -> Floats:
        nothing = np.zeros(0, np.float32)
        return self._stream.resample_chunk(nothing, last=True) if self._stream else nothing
