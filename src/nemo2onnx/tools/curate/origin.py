"""Record what a recording's rows were made from, so that its file is recognised even after a move."""

from functools import lru_cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel, field_validator

from nemo2onnx.core.files import sha256_of
from nemo2onnx.tools.curate.folder_names import digest
from nemo2onnx.tools.curate.recordings import Recording


class Origin(BaseModel):
    listed_as: str  # The file's name in the source manifest or folder.
    place: str  # A digest of the file's path.
    stamp: tuple[int, int]  # The file's size and modification time.
    sha256: str
    request: str

    @field_validator("place")
    @classmethod
    def _as_digest(cls, place: str) -> str:
        """Turn the plain path that version 0.2.1 recorded into its digest."""
        return digest(place) if place.startswith("/") else place

    @classmethod
    def of(cls, recording: Recording, recorded: Origin | None = None) -> Self:
        """Return the recording's origin. Its file is hashed only if it looks different from `recorded`."""
        place = recording.place
        stamp = recording.stamp() or (0, 0)
        is_known = recorded and recorded.sha256 and (recorded.place, recorded.stamp) == (place, stamp)
        try:
            sha256 = recorded.sha256 if recorded and is_known else _checksum(recording.row.path, stamp)
        except OSError:  # The decoder will report the cause.
            sha256 = ""
        return cls(listed_as=recording.listed_as, place=place, stamp=stamp, sha256=sha256, request=recording.request)

    def describes(self, recording: Recording) -> bool:
        return self.place == recording.place and self.request in (recording.request, recording.request_of_0_2_1)


@lru_cache(maxsize=256)  # A manifest may list many spans of one file.
def _checksum(path: Path, _stamp: tuple[int, int]) -> str:
    return sha256_of(path)
