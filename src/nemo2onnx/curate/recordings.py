"""The recordings of a manifest or a folder, one at a time."""

import hashlib
import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from nemo2onnx.curate.language import TAG
from nemo2onnx.errors import UserError
from nemo2onnx.languages import AUTO
from nemo2onnx.speech.folders import recordings_in
from nemo2onnx.speech.manifest import SKIP, Fields, Row, audio_name, stream_manifest

ID = "audio_item_id"
RECIPE = "curation.json"  # marks a folder as curate's output


@dataclass(frozen=True)
class Recording:
    row: Row
    fields: Fields  # as given
    id: str | int
    duplicate_of: str | None = None

    @property
    def name(self) -> str:
        """Safe as a file name, whatever the id holds."""
        readable = re.sub(r"[^A-Za-z0-9_-]+", "_", self.row.path.stem)[:40]
        return f"{digest(self.id)}-{readable}"

    @property
    def is_wanted(self) -> bool:
        return self.duplicate_of is None and not self.fields.get(SKIP)

    @property
    def request(self) -> str:
        """It changes with whatever shapes the recording's rows, besides its file."""
        return digest(self.row.offset, self.row.duration, self.row.language, self.row.text)

    @property
    def place(self) -> str:
        """The same however the source was reached, and after the file has gone."""
        path = self.row.path
        return str(path if "\0" in str(path) else Path(os.path.realpath(path.parent), path.name))

    def stamp(self) -> tuple[int, int] | None:
        """Its file's size and time, if that is a plain file."""
        if not os.path.isfile(self.row.path):  # noqa: PTH113, as Path.is_file raises on some names
            return None
        status = self.row.path.stat()
        return status.st_size, status.st_mtime_ns


def in_folder(root: Path, relative: str, language: str) -> Recording:
    row = Row(root.absolute() / relative, "", 0.0, None, 0, language)
    return Recording(row, {"audio_filepath": relative}, relative)


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:20]


def recordings(source: Path, language: str, ignored: Counter[str] | None = None) -> Iterator[Recording]:
    """`language` is for those that declare none. `ignored` counts, by kind, what a folder holds besides."""
    rows = (
        _walk(source, Counter() if ignored is None else ignored) if source.is_dir() else stream_manifest(source, False)
    )
    # What has been seen is kept in a temporary file, so that memory does not grow with the manifest.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE seen (id TEXT PRIMARY KEY, span TEXT UNIQUE, line INTEGER)")
        for row, fields in rows:
            place = f"{source}, line {row.line}"
            declared = row.language if row.language.lower() not in ("", AUTO) else language
            if declared and not TAG.fullmatch(declared):
                raise UserError(f"{place}: {declared!r} is not a language code, such as de or de-DE.")
            recording = Recording(replace(row, language=declared), fields, _id(row, fields, place))
            if recording.is_wanted:
                path = row.path if "\0" in str(row.path) else os.path.realpath(row.path)
                key, span = json.dumps(recording.id), digest(str(path), row.offset, row.duration)
                if first := seen.execute("SELECT id FROM seen WHERE span = ?", [span]).fetchone():
                    recording = replace(recording, duplicate_of=str(json.loads(first[0])))
                elif first := seen.execute("SELECT line FROM seen WHERE id = ?", [key]).fetchone():
                    raise UserError(f'{place}: line {first[0]} has the same "{ID}", {key}. Make each one unique.')
                else:
                    seen.execute("INSERT INTO seen VALUES (?, ?, ?)", [key, span, row.line])
            yield recording


def _id(row: Row, fields: Fields, place: str) -> str | int:
    given = fields.get(ID)
    if given in (None, ""):
        span = f"#t={row.offset},{round(row.offset + row.duration, 6) if row.duration else ''}"
        return audio_name(fields) + (span if row.offset or row.duration else "")
    if not isinstance(given, str | int):
        raise UserError(f'{place}: "{ID}" must be a string or a whole number, not {json.dumps(given)}.')
    return given


def _walk(root: Path, ignored: Counter[str]) -> Iterator[tuple[Row, Fields]]:
    """Without earlier output."""
    root = root.absolute()
    for number, path in enumerate(recordings_in(root, ignored, lambda folder: (folder / RECIPE).exists()), start=1):
        found = in_folder(root, path.relative_to(root).as_posix(), "")
        yield replace(found.row, line=number), found.fields
