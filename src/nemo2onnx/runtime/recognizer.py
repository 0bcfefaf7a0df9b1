"""A set of graphs, from samples to text."""

from collections.abc import Mapping
from pathlib import Path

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
        self.model, self.geometry, self.sessions = model, geometry, sessions
        self.encoder = sessions["encoder"]
        self.heads = Heads(model, sessions)

    @classmethod
    def load(cls, model: Architecture, geometry: Geometry, paths: Mapping[str, Path], threads: int = 0) -> Recognizer:
        offline = geometry.mode == "offline"
        sessions = {graph: Session(path, threads, offline and graph == "encoder") for graph, path in paths.items()}
        return cls(model, geometry, sessions)

    def frames(self, *clips: Clip) -> list[Floats]:
        """Several clips make one batch, which the offline and cache-aware graphs take."""
        windows = list(map(self.windows, clips))
        return list(map(new_frames, windows, encode_batch(self.encoder, windows), strict=True))

    def windows(self, clip: Clip) -> list[Window]:
        return cut(clip.samples, self.model, self.geometry, clip.language)

    def text(self, frames: Floats) -> str:
        return text_of(search(self.heads, frames), self.model)
