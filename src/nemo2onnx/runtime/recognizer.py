"""Run a model's graphs on whole clips, from samples to text."""

from collections.abc import Mapping
from pathlib import Path
from typing import Self

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.runtime.encoder import encode_batch
from nemo2onnx.runtime.search import Heads, search, text_of
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import Window, cut, new_frames
from nemo2onnx.speech.clips import Clip


class Recognizer:
    def __init__(self, model: Architecture, geometry: Geometry, sessions: Mapping[str, Session]) -> None:
        self.model = model
        self.geometry = geometry
        self.sessions = sessions
        self.encoder = sessions["encoder"]
        self.heads = Heads(model, sessions)

    @classmethod
    def load(cls, model: Architecture, geometry: Geometry, paths: Mapping[str, Path], threads: int = 0) -> Self:
        offline = geometry.mode == "offline"
        sessions = {graph: Session(path, threads, offline and graph == "encoder") for graph, path in paths.items()}
        return cls(model, geometry, sessions)

    def frames(self, *clips: Clip) -> list[Floats]:
        """Return the encoder's frames for each clip. Only the offline and cache-aware graphs take several at once."""
        windows = list(map(self.windows, clips))
        return [new_frames(*pair) for pair in zip(windows, encode_batch(self.encoder, windows), strict=True)]

    def windows(self, clip: Clip) -> list[Window]:
        return cut(clip.samples, self.model, self.geometry, clip.language)

    def text(self, frames: Floats) -> str:
        return text_of(search(self.heads, frames), self.model)
