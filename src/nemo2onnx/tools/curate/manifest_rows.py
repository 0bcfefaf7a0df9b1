"""A recording's rows in the manifest: at least one, whatever became of it."""

import stat
from collections.abc import Iterator
from pathlib import Path

from nemo2onnx.speech.nemo_manifest import AUDIO_KEYS, SKIP, TEXT_KEYS, Fields, audio_name
from nemo2onnx.tools.curate.folder_names import shareable_fields
from nemo2onnx.tools.curate.journal import Journal, Outcome
from nemo2onnx.tools.curate.label import NOTES, language_fields
from nemo2onnx.tools.curate.recordings import ID, Recording

BAD_ROW, MISSING, UNREADABLE = "bad_row", "missing_file", "unreadable"
# Given fields that describe the whole recording's audio. NeMo would apply them to a segment.
OF_THE_WHOLE = ("offset", "sampling_rate", "channel_selector", "track_selector", *AUDIO_KEYS, *TEXT_KEYS)


def manifest_rows(recording: Recording, journal: Journal, outcome: Outcome | None) -> Iterator[Fields]:
    row, given = recording.row, shareable_fields(recording.fields, recording.source_folder)
    for key in ("audio_filepath", "text"):
        given.pop(key, None)
    common: Fields = {ID: recording.id, "original_file": recording.listed_as}
    if recording.id != recording.key or recording.listed_as != audio_name(recording.fields):
        common["original_line"] = row.line  # the way back to a file whose folder is not named
    of_the_whole = OF_THE_WHOLE + ("channel",) * (row.channel is not None)
    if row.text:
        common["given_wer_pct"] = outcome and outcome.given_wer_pct
    for index, own in enumerate(_own_rows(recording, journal, outcome)):
        # On every row, a long recording's transcript would take room by the square of its length.
        made: Fields = own | common | ({"given_text": row.text} if row.text and not index else {})
        if outcome and outcome.faults:
            made[NOTES] = made[NOTES] | {"audio": " ".join(outcome.faults)}
        displaced = {key: value for key, value in given.items() if key in of_the_whole or made.get(key, value) != value}
        fields = made | {key: value for key, value in given.items() if key not in displaced}
        if displaced:
            fields["original_fields"] = displaced | {key: given[key] for key in given.keys() & {"original_fields"}}
        yield fields


def _own_rows(recording: Recording, journal: Journal, outcome: Outcome | None) -> Iterator[Fields]:
    def rejected(reason: str, note: str, seconds: float = 0.0) -> Fields:
        fields = {"audio_filepath": recording.listed_as, "duration": seconds, "text": "", SKIP: reason}
        return fields | language_fields(recording.row.language) | {NOTES: {"recording": note}}

    if recording.mistake:  # the cause may name a folder, so only the terminal gets it
        yield rejected(BAD_ROW, f"Line {recording.row.line} of the input has a mistake.")
    elif recording.fields.get(SKIP):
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
    except OSError, ValueError:
        return MISSING, "There is no such file."
    if is_folder:
        return UNREADABLE, "It is a folder, and was not searched."
    return UNREADABLE, "It is not a plain file, or it appeared during the run."
