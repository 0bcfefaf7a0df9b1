"""List the recordings of a manifest or a folder, one at a time, and read their audio."""

import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError, show_traceback
from nemo2onnx.core.languages import AUTO, language_tag
from nemo2onnx.speech.faults import AudioFault
from nemo2onnx.speech.folders import recordings_in
from nemo2onnx.speech.nemo_manifest import SKIP, BadRow, Fields, Row, audio_name, stream_manifest
from nemo2onnx.speech.progress import with_progress
from nemo2onnx.tools.curate.folder_names import digest, shareable

ID = "audio_item_id"
RECIPE = "curation.json"  # This file marks a folder as curate's output.


@dataclass(frozen=True)
class Recording:
    row: Row
    fields: Fields  # Its line of the input, unchanged.
    source_folder: Path
    default_language: str  # The value of --language, as it was typed.
    duplicate_of: str | None = None
    mistake: str = ""  # What is wrong with its line of the input.

    @property
    def listed_as(self) -> str:
        """Return the name of its file, without the user's folders."""
        return shareable(audio_name(self.fields), self.source_folder)

    @property
    def id(self) -> str | int:
        """Return its id for the output, without the user's folders."""
        given = self._id(self.listed_as)
        return shareable(given, self.source_folder) if isinstance(given, str) else given

    @property
    def key(self) -> str | int:
        """Return its full id, which tells it from the source's other recordings."""
        return self._id(audio_name(self.fields))

    @property
    def name(self) -> str:
        """Return the name of its folder in the output, which is safe whatever the id holds."""
        readable = re.sub(r"[^A-Za-z0-9_-]+", "_", self.row.path.stem)[:40]
        return f"{digest(self.key)}-{readable}"

    @property
    def is_wanted(self) -> bool:
        return self.duplicate_of is None and not self.mistake and not self.fields.get(SKIP)

    @property
    def request(self) -> str:
        """Return a digest of everything that shapes its rows, except the file itself."""
        row = self.row
        return digest(row.offset, row.duration, row.language, row.text, row.channel, row.track)

    @property
    def request_of_0_2_1(self) -> str | None:
        """Return `request` as version 0.2.1 computed it, or None for a channel or track, which it could not choose."""
        if self != self.unselected():
            return None
        language = str(self.fields.get("lang") or self.fields.get("source_lang") or "").strip()
        language = self.default_language if language.lower() in ("", AUTO) else language
        return digest(self.row.offset, self._stated_duration, language, self.fields.get("text") or "")

    @property
    def place(self) -> str:
        """Return a digest of its file's path. Links to folders are resolved, and the file need not exist."""
        return digest(str(Path(_real(self.row.path.parent), self.row.path.name)))

    def unselected(self) -> Recording:
        """Return the same recording without a choice of channel or track."""
        return replace(self, row=replace(self.row, channel=None, track=None))

    def stamp(self) -> tuple[int, int] | None:
        """Return its file's size and modification time, or None if that is not a plain file."""
        if not self.row.path.is_file():
            return None
        status = self.row.path.stat()
        return status.st_size, status.st_mtime_ns

    @property
    def _stated_duration(self) -> float | None:
        """Return the duration in the input, even that of a whole file. Ids hold it, and must not change."""
        return float(str(self.fields.get("duration") or 0).strip() or 0) or None

    def _id(self, file: str) -> str | int:
        given: str | int | None = self.fields.get(ID)
        if given is not None and given != "":
            return given
        row = self.row
        duration = self._stated_duration
        parts = []
        if row.offset or duration:
            parts.append(f"t={row.offset},{round(row.offset + duration, 6) if duration else ''}")
        parts += [f"{name}={n}" for name, n in (("track", row.track), ("channel", row.channel)) if n is not None]
        return f"{file}#{'&'.join(parts)}" if parts else file


def in_folder(root: Path, relative: str, language: str) -> Recording:
    row = Row(root.absolute() / relative, "", 0.0, None, 0, _tag(language))
    return Recording(row, {"audio_filepath": relative}, root.absolute(), language)


def recordings(source: Path, language: str, ignored: Counter[str] | None = None) -> Iterator[Recording]:
    """Yield the recordings of `source`, with duplicates and mistaken lines marked as such.

    `language` is for recordings that declare none. `ignored` counts a folder's other files by suffix.
    """
    ignored = Counter() if ignored is None else ignored
    # What has been seen is kept in a temporary file, so that memory does not grow with the manifest.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE seen (key TEXT PRIMARY KEY, span TEXT UNIQUE, id TEXT, line INTEGER)")
        for recording in _walk(source, language, ignored) if source.is_dir() else _listed(source, language):
            if recording.is_wanted:
                row = recording.row
                key = json.dumps(recording.key)
                span = digest(_real(row.path), row.offset, row.duration, row.channel, row.track)
                if first := seen.execute("SELECT id FROM seen WHERE span = ?", [span]).fetchone():
                    recording = replace(recording, duplicate_of=str(json.loads(first[0])))
                elif first := seen.execute("SELECT line FROM seen WHERE key = ?", [key]).fetchone():
                    recording = _mistaken(source, row.line, f'line {first[0]} has the same "{ID}", {key}.')
                else:
                    seen.execute(
                        "INSERT INTO seen VALUES (?, ?, ?, ?)", [key, span, json.dumps(recording.id), row.line]
                    )
            yield recording


def _listed(manifest: Path, language: str) -> Iterator[Recording]:
    bad_rows: list[BadRow] = []

    def skipped() -> Iterator[Recording]:
        yield from (_mistaken(manifest, error.line, error.cause) for error in bad_rows)
        bad_rows.clear()

    for row, fields in stream_manifest(manifest, False, bad_rows.append):
        yield from skipped()
        try:
            if not isinstance(fields.get(ID), str | int | None):
                raise UserError(f'"{ID}" must be a string or a whole number, not {json.dumps(fields[ID])}.')
            declared = replace(row, language=_tag(row.language) or _tag(language))
        except UserError as error:
            yield _mistaken(manifest, row.line, str(error))
        else:
            yield Recording(declared, fields, manifest.absolute().parent, language)
    yield from skipped()


def _mistaken(manifest: Path, line: int, cause: str) -> Recording:
    """Return a placeholder for a line that cannot be used, so that the output has a row for it too."""
    fields = {"audio_filepath": manifest.name, ID: f"{manifest.name}#line={line}"}
    return Recording(Row(manifest.absolute(), "", 0.0, None, line), fields, manifest.absolute().parent, "", None, cause)


def _walk(root: Path, language: str, ignored: Counter[str]) -> Iterator[Recording]:
    """Yield the recordings in a folder, and skip any folder that is curate's own output."""
    root = root.absolute()
    for path in recordings_in(root, ignored, lambda folder: (folder / RECIPE).exists()):
        yield in_folder(root, path.relative_to(root).as_posix(), language)


def _tag(language: str) -> str:
    return "" if (tag := language_tag(language)) == AUTO else tag


def _real(path: Path) -> str:
    with suppress(ValueError):  # Python refuses a name that no file can have.
        return os.path.realpath(path)
    return str(path)


class Reading:
    """Reads as much of a recording as can be read, and notes what was wrong with it."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.problem = ""  # Why the rest could not be read.
        self.faults: list[str] = []
        self.is_whole = True

    def packets(self) -> Iterator[Floats]:
        """Yield the recording's audio. An error only ends it early, because the speech before is worth keeping."""
        row = self._recording.row
        try:
            yield from with_progress(row.packets(self._note), row.path.name)
        except UserError as error:
            show_traceback(error)
            self.problem = self._shareable(error)
            self.is_whole = False

    def _note(self, fault: AudioFault) -> None:
        self.faults.append(self._shareable(fault))
        self.is_whole &= not fault.is_missing_audio

    def _shareable(self, message: Exception) -> str:
        return str(message).replace(str(self._recording.row.path), self._recording.listed_as)
