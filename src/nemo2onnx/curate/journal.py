"""One recording's folder in the output: its audio, a log of its segments' rows, and how it ended."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, ValidationError

from nemo2onnx.curate.recordings import Recording
from nemo2onnx.files import read_json, write_text
from nemo2onnx.speech.manifest import Fields, manifest_line

AUDIO = "audio"


class Outcome(BaseModel):
    fingerprint: str
    seconds: float  # that could be read
    segments: int
    given_wer_pct: float | None = None
    problem: str = ""  # why the rest could not be read


class Journal:
    def __init__(self, out: Path, recording: Recording) -> None:
        self._out, self._folder = out, out / AUDIO / recording.name[:2] / recording.name
        self._outcome = self._folder / "outcome.json"

    def audio(self, index: int) -> Path:
        return self._folder / f"{index:06}.opus"

    def outcome(self) -> Outcome | None:
        """None unless all that it stands for is there."""
        try:
            outcome = Outcome.model_validate(read_json(self._outcome))
        except (FileNotFoundError, json.JSONDecodeError, ValidationError):
            return None
        files = chain([self._log(outcome.fingerprint)], map(self.audio, range(outcome.segments)))
        return outcome if all(map(Path.exists, files)) else None

    def is_finished(self, fingerprint: str) -> bool:
        """A file that could not be read is tried again by every run."""
        outcome = self.outcome()
        return outcome is not None and outcome.fingerprint == fingerprint and not outcome.problem

    def rows(self, fingerprint: str) -> Iterator[Fields]:
        with self._log(fingerprint).open("rb") as log:
            yield from map(json.loads, log)

    @contextmanager
    def opened(self, fingerprint: str) -> Iterator[BinaryIO]:
        """The log, for this process alone: a worker that Ray gave up for dead may still be writing."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._log(fingerprint).open("a+b") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            yield log

    def rewind(self, log: BinaryIO) -> int:
        """How many segments can stay. The last never does: a kill may have torn its row, or a fault cut it short."""
        self._outcome.unlink(missing_ok=True)
        log.seek(0)
        count = size = 0
        for line, _ in pairwise(log):
            if not self.audio(count).exists():
                break
            count, size = count + 1, size + len(line)
        log.truncate(size)
        if not count:  # anything else here is of the recording as it was before a change
            for stale in set(self._folder.iterdir()) - {Path(log.name)}:
                stale.unlink()
        return count

    def append(self, log: BinaryIO, index: int, fields: Fields) -> None:
        log.write(manifest_line({"audio_filepath": self.audio(index).relative_to(self._out).as_posix(), **fields}))
        log.flush()

    def finish(self, log: BinaryIO, outcome: Outcome) -> None:
        os.fsync(log.fileno())
        write_text(self._outcome, json.dumps(outcome.model_dump()))

    def _log(self, fingerprint: str) -> Path:
        return self._folder / f"{fingerprint}.jsonl"
