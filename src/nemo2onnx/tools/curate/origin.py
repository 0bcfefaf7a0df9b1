"""What a recording's rows were made from, so that its file is known again wherever it has moved."""

from functools import lru_cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel, field_validator

from nemo2onnx.core.files import sha256_of
from nemo2onnx.tools.curate.folder_names import digest
from nemo2onnx.tools.curate.recordings import Recording


class Origin(BaseModel):
    listed_as: str  # in the manifest or the folder
    place: str  # a digest of its path
    stamp: tuple[int, int]
    sha256: str
    request: str

    @field_validator("place")
    @classmethod
    def _as_digest(cls, place: str) -> str:
        """0.2.1 recorded the path itself."""
        return digest(place) if place.startswith("/") else place

    @classmethod
    def of(cls, recording: Recording, earlier: Origin | None = None) -> Self:
        """The file is not read if it looks as it did for `earlier`."""
        place, stamp = recording.place, recording.stamp() or (0, 0)
        is_known = earlier and earlier.sha256 and (earlier.place, earlier.stamp) == (place, stamp)
        try:
            sha256 = earlier.sha256 if earlier and is_known else _checksum(recording.row.path, stamp)
        except OSError:  # the decoder will say why
            sha256 = ""
        return cls(listed_as=recording.listed_as, place=place, stamp=stamp, sha256=sha256, request=recording.request)

    def describes(self, recording: Recording) -> bool:
        return self.place == recording.place and self.request in (recording.request, recording.request_in_first_format)


@lru_cache(maxsize=256)  # a manifest may list many spans of one file
def _checksum(path: Path, _stamp: tuple[int, int]) -> str:
    return sha256_of(path)
