"""Run a set of graphs and also keep the conformer's output, which is where an encoder's error is measured.

Prompt layers magnify that error about threefold, and a CTC decoder's log-probabilities hide it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Array, Floats
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.export.calibrate.probe import Probe
from nemo2onnx.export.graph.encoders import CONFORMER_OUTPUT
from nemo2onnx.runtime.encoder import encode_batch
from nemo2onnx.runtime.pieces import SECOND, WHOLE_CLIP
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.stream import transcribe_clip
from nemo2onnx.runtime.windows import Window, new_frames
from nemo2onnx.speech.clips import Clip


class Encoding(NamedTuple):
    frames: Floats  # every valid frame of every window, as the graph gives them
    states: Floats  # the same frames at the end of the conformer
    new_frames: Floats  # those of `frames` that a search reads


class MeasuredRecognizer(Recognizer):
    def __init__(self, model: Architecture, geometry: Geometry, paths: Mapping[str, Path], scratch: Path) -> None:
        self._calls: list[Array] | None = None
        offline = geometry.mode == "offline"
        sessions = {graph: Session(path) for graph, path in paths.items() if graph != "encoder"}
        if model.has_output_layers:
            # The callback must not refer to `self`: that cycle would keep gigabytes until a garbage collection.
            calls: list[Array] = []
            self._calls = calls
            sessions["encoder"] = Probe(
                paths["encoder"], [CONFORMER_OUTPUT], lambda seen: calls.extend(seen.values()), scratch, (), offline
            )
        else:
            sessions["encoder"] = Session(paths["encoder"], any_length=offline)
        super().__init__(model, geometry, sessions)

    def encode(self, *clips: list[Window]) -> list[Encoding]:
        """Encode the windows of several clips as one batch."""
        if self._calls is not None:
            self._calls.clear()
        encodings = []
        for row, (windows, outputs) in enumerate(zip(clips, encode_batch(self.encoder, list(clips)), strict=True)):
            states = frames = np.concatenate(outputs)
            if self._calls is not None:
                states = np.concatenate([call[row, : len(o)] for call, o in zip(self._calls, outputs, strict=False)])
            encodings.append(Encoding(frames, states, new_frames(windows, outputs)))
        return encodings

    def text_of_clip(self, clip: Clip, frames: Floats) -> str:
        """Decode the frames. Transcribe a long clip in pieces instead, as an offline model may skip sentences in it."""
        is_long = self.geometry.mode == "offline" and clip.seconds > WHOLE_CLIP / SECOND
        return transcribe_clip(self, clip) if is_long else self.text(frames)
