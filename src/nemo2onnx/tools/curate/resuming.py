"""Match a source's recordings with the work that the output already holds, so that a run can resume safely."""

import heapq
import json
import os.path
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.tools.curate.journal import Journal, set_aside
from nemo2onnx.tools.curate.origin import Origin
from nemo2onnx.tools.curate.recordings import Recording, in_folder, recordings


class EarlierWork:
    """The work that earlier runs left in `out`, compared with what `source` lists now."""

    def __init__(self, out: Path, source: Path, language: str) -> None:
        self._out = out
        self._source = source
        self._language = language
        self.replaced = self.outdated = self.left_out = 0
        # The comparison is kept in a temporary file, so that memory does not grow with the number of recordings.
        self._database = sqlite3.connect("")
        self._database.executescript(
            """CREATE TABLE listed (name TEXT PRIMARY KEY, is_replaced INTEGER, new_origin TEXT);
            CREATE TABLE removed (path BLOB PRIMARY KEY, sha256 TEXT, renamed_to BLOB);
            CREATE INDEX by_content ON removed (sha256)"""
        )

    def close(self) -> None:
        self._database.close()

    def adopt(self, is_other_source: bool, last_source: str | None) -> None:
        """Take the work over for this source, or raise a UserError and change nothing."""
        has_moved = is_other_source and not (last_source and Path(last_source).exists())
        recognised = sum(self._match(recording, has_moved) for recording in recordings(self._source, self._language))
        unlisted = sum(self._note_if_unlisted(journal, has_moved) for journal in Journal.all_in(self._out))
        if is_other_source and (self.replaced or (unlisted and not (has_moved and recognised))):
            raise UserError(
                f"{self._out} holds recordings from {last_source or 'another source'} that {self._source} lacks.\n"
                "Choose another output folder, or add the new recordings to the first source."
            )
        if (self.replaced or self.left_out) and not recognised:
            raise UserError(
                f"{self._source} no longer has any of the recordings that {self._out} was made from.\n"
                "Choose another output folder, so that they are not lost."
            )
        for name, is_replaced, new_origin in self._database.execute("SELECT * FROM listed"):
            if is_replaced:  # Its segments may be all that is left of the file that was overwritten.
                set_aside(self._out, Journal(self._out, name).folder)
            elif new_origin:
                Journal(self._out, name).set_origin(Origin.model_validate(json.loads(new_origin)))
        for recording in recordings(self._source, self._language):
            journal = Journal(self._out, recording.name)
            if recording.is_wanted and recording.stamp() and journal.is_outdated(recording):
                self.outdated += 1
                set_aside(self._out, journal.folder)

    def with_removed(self) -> Iterator[Recording]:
        """Return the source's recordings, with the curated ones that have left its folder in their old places."""
        listed = recordings(self._source, self._language)
        if not self._database.execute("SELECT 1 FROM removed").fetchone():
            return listed
        for recording in recordings(self._source, self._language):
            journal = Journal(self._out, recording.name)
            if (origin := journal.origin()) and journal.is_finished(recording):
                renamed = [_sortable(recording.listed_as), origin.sha256]
                self._database.execute("UPDATE removed SET renamed_to = ? WHERE sha256 = ?", renamed)
        removed = (
            replace(in_folder(self._source, _path(path), self._language), duplicate_of=renamed and _path(renamed))
            for path, renamed in self._database.execute("SELECT path, renamed_to FROM removed ORDER BY path")
        )
        return heapq.merge(listed, removed, key=lambda recording: _sortable(recording.listed_as))

    def _match(self, recording: Recording, has_moved: bool) -> bool:
        """Note what to do with the recording's earlier work, and return whether it shows the source to be the same."""
        journal = Journal(self._out, recording.name)
        if not journal.holds_work():
            # A line that now chooses a channel is a new recording, but of the same source.
            mixed = Journal(self._out, recording.unselected().name).origin()
            return recording != recording.unselected() and mixed is not None and mixed.place == recording.place
        origin = journal.origin()
        if recording.is_wanted and recording.stamp():
            current = Origin.of(recording, origin)
            if origin and current.sha256 == origin.sha256:
                # The logged rows were made for the old request, so the origin keeps that.
                self._keep(recording, origin, current.model_copy(update={"request": origin.request}))
                return True
            self.replaced += 1
            self._database.execute("REPLACE INTO listed VALUES (?, 1, NULL)", [recording.name])
            # It is still the same source if an unreadable file was repaired, or its origin was lost.
            outcome = journal.outcome(recording)
            return origin is None or bool(outcome and outcome.problem)
        if origin and origin.place == recording.place:
            self._keep(recording, origin, origin)
            return True
        if origin and has_moved and origin.listed_as == recording.listed_as:
            self._keep(recording, origin, origin.model_copy(update={"place": recording.place}))
        return False

    def _keep(self, recording: Recording, origin: Origin, current: Origin) -> None:
        # A rejected line may share its id with a wanted one. The wanted one wins.
        verb = "REPLACE" if recording.is_wanted else "INSERT OR IGNORE"
        new_origin = None if current == origin else json.dumps(current.model_dump())
        self._database.execute(f"{verb} INTO listed VALUES (?, 0, ?)", [recording.name, new_origin])

    def _note_if_unlisted(self, journal: Journal, has_moved: bool) -> bool:
        """Return whether `journal` holds work that the source no longer lists, and note it if so."""
        name = journal.folder.name
        if self._database.execute("SELECT 1 FROM listed WHERE name = ?", [name]).fetchone() or not journal.holds_work():
            return False
        if (origin := journal.origin()) and self._source.is_dir():
            recording = in_folder(self._source, origin.listed_as, self._language)
            if recording.name == name and not os.path.lexists(recording.row.path):
                self._database.execute(
                    "INSERT INTO removed VALUES (?, ?, NULL)", [_sortable(origin.listed_as), origin.sha256]
                )
                self._match(recording, has_moved)
                return True
        self.left_out += 1
        return True


def _sortable(path: str) -> bytes:
    """Return the path as bytes that sort in the order in which a folder is walked."""
    return path.replace("/", "\0").encode(errors="surrogatepass")


def _path(sortable: bytes) -> str:
    return sortable.decode(errors="surrogatepass").replace("\0", "/")
