"""Save a segment as Ogg Opus."""

import os
from pathlib import Path

import av

from nemo2onnx.core.arrays import Floats
from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.tools.curate.recipe import Opus


def write_opus(path: Path, samples: Floats, settings: Opus) -> None:
    frame = av.AudioFrame.from_ndarray(samples[None].clip(-1, 1), "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    frame.pts = 0
    with path.open("wb") as file:
        # Without `bitexact`, each file gets a random serial number.
        with av.open(file, "w", "ogg", options={"fflags": "+bitexact"}) as container:
            options = {"b": f"{settings.kilobits}k", "compression_level": str(settings.complexity)}
            track = container.add_stream("libopus", SAMPLE_RATE, options, layout="mono")
            container.mux([*track.encode(frame), *track.encode(None)])
        file.flush()
        os.fsync(file.fileno())  # Otherwise a power cut could leave a row without its audio.
