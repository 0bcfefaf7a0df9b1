"""Make a recording's rows for the manifest. Every recording gets at least one, even if it is rejected."""

import stat
from collections.abc import Iterator
from pathlib import Path

from nemo2onnx.speech.nemo_manifest import AUDIO_KEYS, SKIP, TEXT_KEYS, Fields, audio_name
from nemo2onnx.tools.curate.folder_names import shareable_fields
from nemo2onnx.tools.curate.journal import Journal, Outcome
from nemo2onnx.tools.curate.label import NOTES, language_fields
from nemo2onnx.tools.curate.recordings import ID, Recording

BAD_ROW = "bad_row"
MISSING = "missing_file"
UNREADABLE = "unreadable"
# These input fields describe the whole recording. On a segment's row, NeMo would apply them to the segment.
RECORDING_KEYS = ("offset", "sampling_rate", "channel_selector", "track_selector", *AUDIO_KEYS, *TEXT_KEYS)


def manifest_rows(recording: Recording, journal: Journal, outcome: Outcome | None) -> Iterator[Fields]:
    row = recording.row
    given = shareable_fields(recording.fields, recording.source_folder)
    for key in ("audio_filepath", "text"):
        given.pop(key, None)
    common: Fields = {ID: recording.id, "original_file": recording.listed_as}
    if recording.id != recording.key or recording.listed_as != audio_name(recording.fields):
        common["original_line"] = row.line  # The file's folder is hidden, so this lets the user find it.
    recording_keys = RECORDING_KEYS + ("channel",) * (row.channel is not None)
    if row.text:
        common["given_wer_pct"] = outcome and outcome.given_wer_pct
    for index, basic in enumerate(_basic_rows(recording, journal, outcome)):
        # Only the first row gets the given transcript. On every row, a long one would make the manifest huge.
        made: Fields = basic | common | ({"given_text": row.text} if row.text and not index else {})
        if outcome and outcome.faults:
            made[NOTES] = made[NOTES] | {"audio": " ".join(outcome.faults)}
        displaced = {
            key: value for key, value in given.items() if key in recording_keys or made.get(key, value) != value
        }
        fields = made | {key: value for key, value in given.items() if key not in displaced}
        if displaced:
            fields["original_fields"] = displaced | {key: given[key] for key in given.keys() & {"original_fields"}}
        yield fields


def _basic_rows(recording: Recording, journal: Journal, outcome: Outcome | None) -> Iterator[Fields]:
    def rejected(reason: str, note: str, seconds: float = 0.0) -> Fields:
        fields = {"audio_filepath": recording.listed_as, "duration": seconds, "text": "", SKIP: reason}
        return fields | language_fields(recording.row.language) | {NOTES: {"recording": note}}

    if recording.mistake:  # The cause may name a folder, so it is only printed.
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
            progress = f" The first {outcome.seconds:g} s were curated." if outcome.seconds else ""
            yield rejected(reason, note + progress)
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
