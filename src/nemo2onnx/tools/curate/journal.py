"""Read and write one recording's folder in the output: its origin, segments, log of rows and outcome."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, islice, pairwise
from pathlib import Path
from typing import BinaryIO, Self

from pydantic import BaseModel

from nemo2onnx.core.files import sha256_of, write_text
from nemo2onnx.speech.nemo_manifest import Fields, manifest_line
from nemo2onnx.tools.curate.folder_names import shareable
from nemo2onnx.tools.curate.origin import Origin
from nemo2onnx.tools.curate.recordings import Recording

AUDIO = "audio"
REPLACED = "replaced"
type Span = tuple[int, int]  # A segment's start and end, in milliseconds.


class Outcome(BaseModel):
    seconds: float  # The length of the audio that could be read.
    segments: int
    given_wer_pct: float | None = None
    problem: str = ""  # Why the rest could not be read.
    faults: list[str] = []  # The faults in the audio that did not stop the reading.
    log_sha256: str = ""


def read_record[Record: BaseModel](path: Path, kind: type[Record]) -> Record | None:
    """Return the record in a JSON file, or None if the file is missing or damaged."""
    try:
        return kind.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError, IsADirectoryError, ValueError, RecursionError:
        return None


def write_record(path: Path, record: BaseModel) -> None:
    write_text(path, json.dumps(record.model_dump(), indent=2) + "\n")  # json escapes a path that is not UTF-8.


def set_aside(out: Path, path: Path) -> str:
    """Move `path` to an unused name in `replaced/`, and return that name relative to `out`."""
    (out / REPLACED).mkdir(exist_ok=True)
    places = (f"{REPLACED}/{path.name}.{number}" for number in count(1))
    place = next(place for place in places if not os.path.lexists(out / place))
    path.rename(out / place)
    return place


class Journal:
    def __init__(self, out: Path, name: str, folder: Path | None = None) -> None:
        self._out = out
        self.folder = folder or out / AUDIO / name[:2] / name
        self._origin = self.folder / "origin.json"
        self._outcome = self.folder / "outcome.json"
        self._log = self.folder / "rows.jsonl"

    @classmethod
    def all_in(cls, out: Path, with_set_aside: bool = False) -> Iterator[Self]:
        for group in [*(out / AUDIO).glob("??/"), *[out / REPLACED] * with_set_aside]:
            yield from (cls(out, folder.name, folder) for folder in group.glob(f"{'[0-9a-f]' * 20}-*/"))

    def audio(self, index: int) -> Path:
        return self.folder / f"{index:06}.opus"

    def origin(self) -> Origin | None:
        return read_record(self._origin, Origin)

    def set_origin(self, origin: Origin) -> None:
        write_record(self._origin, origin)

    def holds_work(self) -> bool:
        outcome = read_record(self._outcome, Outcome)
        return bool(outcome and not outcome.problem) or any(self._segments())

    def is_outdated(self, recording: Recording) -> bool:
        """Return whether its work cannot be resumed, because the request changed or the records were damaged."""
        origin = self.origin()
        is_intact = not self._outcome.exists() or self.outcome(recording)
        return self.holds_work() and not (origin and origin.describes(recording) and is_intact)

    def remove_paths(self) -> None:
        """Remove the user's paths from records that version 0.2.1 wrote."""
        if origin := self.origin():
            listed_as = shareable(origin.listed_as, Path("/"))
            self.set_origin(origin.model_copy(update={"listed_as": listed_as}))
        if (outcome := read_record(self._outcome, Outcome)) and outcome.problem:
            write_record(self._outcome, outcome.model_copy(update={"problem": "It could not be read to its end."}))

    def outcome(self, recording: Recording) -> Outcome | None:
        """Return the saved outcome, if it belongs to `recording` and its log and segments are intact."""
        origin = self.origin()
        outcome = read_record(self._outcome, Outcome)
        if not (origin and outcome and origin.describes(recording) and self._log.exists()):
            return None
        has_audio = all(self.audio(index).exists() for index in range(outcome.segments))
        return outcome if has_audio and sha256_of(self._log) == outcome.log_sha256 else None

    def is_finished(self, recording: Recording) -> bool:
        """Return whether the recording was curated to its end. If not, every run tries it again."""
        outcome = self.outcome(recording)
        return outcome is not None and not outcome.problem

    def rows(self) -> Iterator[Fields]:
        with self._log.open("rb") as log:
            yield from map(json.loads, log)

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """Open the log and lock it, because a worker that Ray gave up for dead may still be writing to it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._log.open("a+b") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            yield log

    def rewind(self, log: BinaryIO, recording: Recording) -> list[Span]:
        """Cut the log back to the segments that a resumed run can keep, and return their spans.

        The last segment is never kept. A kill may have torn its row, or a fault may have cut its audio short.
        """
        recorded = self.origin()
        origin = Origin.of(recording, recorded)
        is_same = recorded and recorded.describes(recording) and recorded.sha256 == origin.sha256
        self._outcome.unlink(missing_ok=True)
        log.seek(0)
        spans: list[Span] = []
        for line, _ in pairwise(log if is_same else ()):
            if not (self.audio(len(spans)).exists() and (span := self._span_in(line, len(spans)))):
                break
            spans.append(span)
        self.keep_first(log, len(spans))
        self.set_origin(origin)
        return spans

    def keep_first(self, log: BinaryIO, segments: int) -> None:
        """Keep the first `segments` segments, and delete the rows and audio of the others."""
        log.seek(0)
        log.truncate(sum(map(len, islice(log, segments))))
        for path in list(self._segments()):
            if int(path.stem) >= segments:
                path.unlink()

    def append(self, log: BinaryIO, index: int, fields: Fields) -> None:
        log.write(manifest_line({"audio_filepath": self._relative(index), **fields}))
        log.flush()

    def finish(self, log: BinaryIO, outcome: Outcome) -> None:
        os.fsync(log.fileno())
        write_record(self._outcome, outcome.model_copy(update={"log_sha256": sha256_of(self._log)}))

    def _relative(self, index: int) -> str:
        return self.audio(index).relative_to(self._out).as_posix()

    def _segments(self) -> Iterator[Path]:
        return self.folder.glob(f"{'[0-9]' * 6}.opus")

    def _span_in(self, line: bytes, index: int) -> Span | None:
        try:
            row = json.loads(line)
            return (row["start_ms"], row["end_ms"]) if row["audio_filepath"] == self._relative(index) else None
        except ValueError, LookupError, TypeError:
            return None
