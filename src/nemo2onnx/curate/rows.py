"""A recording's rows in the manifest: at least one, whatever became of it."""

import stat
from collections.abc import Iterator
from pathlib import Path

from nemo2onnx.curate.journal import Journal, Outcome
from nemo2onnx.curate.label import NOTES, language_fields
from nemo2onnx.curate.recordings import ID, Recording
from nemo2onnx.speech.manifest import SKIP, Fields

MISSING, UNREADABLE = "missing_file", "unreadable"
# Given fields that describe the whole recording's audio. NeMo would apply them to a segment.
OF_THE_WHOLE = ("offset", "sampling_rate", "audio_filename")


def manifest_rows(recording: Recording, journal: Journal, outcome: Outcome | None) -> Iterator[Fields]:
    row, given = recording.row, dict(recording.fields)
    for key in ("audio_filepath", "text"):
        given.pop(key, None)
    common: Fields = {ID: recording.id, "original_file": str(row.path)}
    if row.text:
        common["given_wer_pct"] = outcome and outcome.given_wer_pct
    for index, own in enumerate(_own_rows(recording, journal, outcome)):
        # On every row, a long recording's transcript would take room by the square of its length.
        made = own | common | ({"given_text": row.text} if row.text and not index else {})
        displaced = {key: value for key, value in given.items() if key in OF_THE_WHOLE or made.get(key, value) != value}
        fields = made | {key: value for key, value in given.items() if key not in displaced}
        if displaced:
            fields["original_fields"] = displaced | {key: given[key] for key in given.keys() & {"original_fields"}}
        yield fields


def _own_rows(recording: Recording, journal: Journal, outcome: Outcome | None) -> Iterator[Fields]:
    def rejected(reason: str, note: str, seconds: float = 0.0) -> Fields:
        fields = {"audio_filepath": str(recording.row.path), "duration": seconds, "text": "", SKIP: reason}
        return fields | language_fields(recording.row.language) | {NOTES: {"recording": note}}

    if recording.fields.get(SKIP):
        yield rejected("already_rejected", f"the input says: {recording.fields[SKIP]}")
    elif recording.duplicate_of is not None:
        yield rejected("duplicate", f"the same audio as {recording.duplicate_of}")
    elif outcome is None:
        yield rejected(*_why_not_read(recording.row.path))
    else:
        yield from journal.rows()
        if outcome.problem:
            reason, note = (UNREADABLE, outcome.problem) if recording.stamp() else _why_not_read(recording.row.path)
            yield rejected(
                reason, note + (f" The first {outcome.seconds:g} s were curated." if outcome.seconds else "")
            )
        elif not outcome.segments:
            yield rejected("vad_empty", "no speech was found", outcome.seconds)


def _why_not_read(path: Path) -> tuple[str, str]:
    try:
        is_folder = stat.S_ISDIR(path.stat().st_mode)
    except PermissionError:
        return UNREADABLE, "Its folder cannot be opened."
    except (OSError, ValueError):
        return MISSING, "There is no such file."
    if is_folder:
        return UNREADABLE, "It is a folder, and was not searched."
    return UNREADABLE, "It is not a plain file, or it appeared during the run."
