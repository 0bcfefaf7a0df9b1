"""Match a source with the work that its output holds already, so that none is lost, redone or taken for another's."""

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
    def __init__(self, out: Path, source: Path, language: str) -> None:
        self._out, self._source, self._language = out, source, language
        self.replaced = self.outdated = self.left_out = 0
        # A temporary file, so that memory does not grow with the number of recordings.
        self._notes = sqlite3.connect("")
        self._notes.executescript(
            """CREATE TABLE listed (name TEXT PRIMARY KEY, is_replaced INTEGER, new_origin TEXT);
            CREATE TABLE removed (path BLOB PRIMARY KEY, sha256 TEXT, renamed_to BLOB);
            CREATE INDEX by_content ON removed (sha256)"""
        )

    def close(self) -> None:
        self._notes.close()

    def adopt(self, is_elsewhere: bool, made_from: str | None) -> None:
        """Take it over for this source, or refuse and change nothing. `made_from` is the last run's source."""
        has_moved = is_elsewhere and not (made_from and Path(made_from).exists())
        recognised = sum(self._match(recording, has_moved) for recording in recordings(self._source, self._language))
        unlisted = sum(self._note_if_unlisted(journal, has_moved) for journal in Journal.all_in(self._out))
        if is_elsewhere and (self.replaced or (unlisted and not (has_moved and recognised))):
            raise UserError(
                f"{self._out} holds recordings from {made_from or 'another source'} that {self._source} lacks.\n"
                "Choose another output folder, or add the new recordings to the first source."
            )
        if (self.replaced or self.left_out) and not recognised:
            raise UserError(
                f"{self._source} no longer has any of the recordings that {self._out} was made from.\n"
                "Choose another output folder, so that they are not lost."
            )
        for name, is_replaced, new_origin in self._notes.execute("SELECT * FROM listed"):
            if is_replaced:  # its segments may be all that is left of the file that was overwritten
                set_aside(self._out, Journal(self._out, name).folder)
            elif new_origin:
                Journal(self._out, name).set_origin(Origin.model_validate(json.loads(new_origin)))
        for recording in recordings(self._source, self._language):
            journal = Journal(self._out, recording.name)
            if recording.is_wanted and recording.stamp() and journal.is_outdated(recording):
                self.outdated += 1
                set_aside(self._out, journal.folder)

    def with_removed(self) -> Iterator[Recording]:
        """The source's recordings, and in their old places those that have gone from its folder."""
        listed = recordings(self._source, self._language)
        if not self._notes.execute("SELECT 1 FROM removed").fetchone():
            return listed
        for recording in recordings(self._source, self._language):
            journal = Journal(self._out, recording.name)
            if (origin := journal.origin()) and journal.is_finished(recording):
                renamed = [_sortable(recording.listed_as), origin.sha256]
                self._notes.execute("UPDATE removed SET renamed_to = ? WHERE sha256 = ?", renamed)
        removed = (
            replace(in_folder(self._source, _path(path), self._language), duplicate_of=renamed and _path(renamed))
            for path, renamed in self._notes.execute("SELECT path, renamed_to FROM removed ORDER BY path")
        )
        return heapq.merge(listed, removed, key=lambda recording: _sortable(recording.listed_as))

    def _match(self, recording: Recording, has_moved: bool) -> bool:
        """Note what is to become of its earlier work. True if it shows that the source is the same."""
        journal = Journal(self._out, recording.name)
        if not journal.holds_work():
            # A line that now chooses a channel is a new recording, but of the same source.
            mixed = Journal(self._out, recording.unselected().name).origin()
            return recording != recording.unselected() and mixed is not None and mixed.place == recording.place
        origin = journal.origin()
        if recording.is_wanted and recording.stamp():
            now = Origin.of(recording, origin)
            if origin and now.sha256 == origin.sha256:
                # What is logged still answers the earlier request.
                self._keep(recording, origin, now.model_copy(update={"request": origin.request}))
                return True
            self.replaced += 1
            self._notes.execute("REPLACE INTO listed VALUES (?, 1, NULL)", [recording.name])
            # Repairing an unreadable file, or losing its record, does not make the source another.
            outcome = journal.outcome(recording)
            return origin is None or bool(outcome and outcome.problem)
        if origin and origin.place == recording.place:
            self._keep(recording, origin, origin)
            return True
        if origin and has_moved and origin.listed_as == recording.listed_as:
            self._keep(recording, origin, origin.model_copy(update={"place": recording.place}))
        return False

    def _keep(self, recording: Recording, origin: Origin, now: Origin) -> None:
        # A rejected line may share its id with a wanted one, which then has the say.
        verb = "REPLACE" if recording.is_wanted else "INSERT OR IGNORE"
        new_origin = None if now == origin else json.dumps(now.model_dump())
        self._notes.execute(f"{verb} INTO listed VALUES (?, 0, ?)", [recording.name, new_origin])

    def _note_if_unlisted(self, journal: Journal, has_moved: bool) -> bool:
        name = journal.folder.name
        if self._notes.execute("SELECT 1 FROM listed WHERE name = ?", [name]).fetchone() or not journal.holds_work():
            return False
        if (origin := journal.origin()) and self._source.is_dir():
            recording = in_folder(self._source, origin.listed_as, self._language)
            if recording.name == name and not os.path.lexists(recording.row.path):
                self._notes.execute(
                    "INSERT INTO removed VALUES (?, ?, NULL)", [_sortable(origin.listed_as), origin.sha256]
                )
                self._match(recording, has_moved)
                return True
        self.left_out += 1
        return True


def _sortable(path: str) -> bytes:
    """Bytes that sort as a folder is walked."""
    return path.replace("/", "\0").encode(errors="surrogatepass")


def _path(sortable: bytes) -> str:
    return sortable.decode(errors="surrogatepass").replace("\0", "/")
