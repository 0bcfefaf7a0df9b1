"""One recording's folder in the output: its origin, its audio, a log of its segments' rows, and how it ended."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

from pydantic import BaseModel

from nemo2onnx.curate.origin import Origin
from nemo2onnx.curate.recordings import Recording
from nemo2onnx.files import sha256_of, write_text
from nemo2onnx.speech.manifest import Fields, manifest_line

AUDIO = "audio"
Record = TypeVar("Record", bound=BaseModel)


class Outcome(BaseModel):
    seconds: float  # that could be read
    segments: int
    given_wer_pct: float | None = None
    problem: str = ""  # why the rest could not be read
    log_sha256: str = ""


def read_record(path: Path, kind: type[Record]) -> Record | None:
    """None if it is missing or damaged."""
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        return None


def write_record(path: Path, record: BaseModel) -> None:
    write_text(path, json.dumps(record.model_dump(), indent=2) + "\n")  # escaped, as a path need not be UTF-8


class Journal:
    def __init__(self, out: Path, name: str) -> None:
        self._out, self.folder = out, out / AUDIO / name[:2] / name
        self._origin, self._outcome = self.folder / "origin.json", self.folder / "outcome.json"
        self._log = self.folder / "rows.jsonl"

    @classmethod
    def all_in(cls, out: Path) -> Iterator[Self]:
        for group in (out / AUDIO).glob("*/"):
            yield from (cls(out, folder.name) for folder in group.glob("*/"))

    def audio(self, index: int) -> Path:
        return self.folder / f"{index:06}.opus"

    def origin(self) -> Origin | None:
        return read_record(self._origin, Origin)

    def set_origin(self, origin: Origin) -> None:
        write_record(self._origin, origin)

    def holds_work(self) -> bool:
        outcome = read_record(self._outcome, Outcome)
        return bool(outcome and not outcome.problem) or any(self.folder.glob("*.opus"))

    def outcome(self, recording: Recording) -> Outcome | None:
        """None unless it is that very recording's, and all that it stands for is there."""
        origin, outcome = self.origin(), read_record(self._outcome, Outcome)
        if not (origin and outcome and origin.describes(recording) and self._log.exists()):
            return None
        has_audio = all(self.audio(index).exists() for index in range(outcome.segments))
        return outcome if has_audio and sha256_of(self._log) == outcome.log_sha256 else None

    def is_finished(self, recording: Recording) -> bool:
        """A file that could not be read is tried again by every run."""
        outcome = self.outcome(recording)
        return outcome is not None and not outcome.problem

    def rows(self) -> Iterator[Fields]:
        with self._log.open("rb") as log:
            yield from map(json.loads, log)

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """The log, for this process alone: a worker that Ray gave up for dead may still be writing."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._log.open("a+b") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            yield log

    def rewind(self, log: BinaryIO, recording: Recording) -> int:
        """How many segments can stay. The last never does: a kill may have torn its row, or a fault cut it short."""
        earlier = self.origin()
        origin = Origin.of(recording, earlier)
        self._outcome.unlink(missing_ok=True)
        log.seek(0)
        count = size = 0
        for line, _ in pairwise(log if origin == earlier else ()):
            if not (self.audio(count).exists() and self._is_row(line, count)):
                break
            count, size = count + 1, size + len(line)
        log.truncate(size)
        if not count:  # any audio here is of another span, or has no row
            for stale in self.folder.glob("*.opus"):
                stale.unlink()
            self.set_origin(origin)
        return count

    def append(self, log: BinaryIO, index: int, fields: Fields) -> None:
        log.write(manifest_line({"audio_filepath": self._relative(index), **fields}))
        log.flush()

    def finish(self, log: BinaryIO, outcome: Outcome) -> None:
        os.fsync(log.fileno())
        write_record(self._outcome, outcome.model_copy(update={"log_sha256": sha256_of(self._log)}))

    def _relative(self, index: int) -> str:
        return self.audio(index).relative_to(self._out).as_posix()

    def _is_row(self, line: bytes, index: int) -> bool:
        try:
            return bool(json.loads(line)["audio_filepath"] == self._relative(index))
        except (ValueError, LookupError, TypeError):
            return False
