"""A set of graphs, from samples to text."""

from collections.abc import Mapping
from pathlib import Path

from nemo2onnx.arrays import Floats
from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.geometry import Geometry
from nemo2onnx.runtime.encoder import encode, encode_batch
from nemo2onnx.runtime.search import Heads, search, text_of
from nemo2onnx.runtime.session import Session
from nemo2onnx.runtime.windows import cut, new_frames


class Recognizer:
    def __init__(self, model: Architecture, geometry: Geometry, sessions: Mapping[str, Session]) -> None:
        self.model, self.geometry, self.sessions = model, geometry, sessions
        self.encoder = sessions["encoder"]
        self.heads = Heads(model, sessions)

    @classmethod
    def load(cls, model: Architecture, geometry: Geometry, paths: Mapping[str, Path]) -> "Recognizer":
        return cls(model, geometry, {graph: Session(path) for graph, path in paths.items()})

    def frames(self, samples: Floats) -> Floats:
        windows = cut(samples, self.model, self.geometry)
        return new_frames(windows, encode(self.encoder, windows))

    def batch_frames(self, clips: list[Floats]) -> list[Floats]:
        """For the offline and cache-aware modes, whose graphs take batches."""
        return encode_batch(self.encoder, [cut(samples, self.model, self.geometry) for samples in clips])

    def text(self, frames: Floats) -> str:
        return text_of(search(self.heads, frames), self.model)
