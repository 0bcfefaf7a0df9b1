"""Gather the output folder's recordings into its manifests."""

import os.path
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of, temporary_path, write_json
from nemo2onnx.speech.nemo_manifest import SKIP, manifest_line
from nemo2onnx.tools.curate.journal import Journal, read_record, set_aside
from nemo2onnx.tools.curate.manifest_rows import manifest_rows
from nemo2onnx.tools.curate.recordings import Recording
from nemo2onnx.tools.curate.summary import Tally

MANIFEST = "manifest.jsonl"
KEPT = "kept.jsonl"
SUMMARY = "summary.json"


class Checksums(BaseModel):
    sha256: dict[str, str]


def refuse_edits(out: Path) -> None:
    """Raise a UserError if a manifest in `out` was edited after curate wrote it."""
    if not os.path.lexists(out / SUMMARY):
        return
    if not (written := read_record(out / SUMMARY, Checksums)):
        raise UserError(
            f"{out / SUMMARY} is damaged, so edits to {MANIFEST} and {KEPT} would go unnoticed.\n"
            f"Rename either if you edited it. Then delete {SUMMARY}, and run again: no work is redone."
        )
    for name in (MANIFEST, KEPT):
        if (out / name).exists() and sha256_of(out / name) != written.sha256.get(name):
            raise UserError(f"{out / name} was edited, and would be overwritten. Rename it, and run again.")


def gather(out: Path, recordings: Iterable[Recording], warn: Callable[[str], object]) -> dict[str, Any]:
    """Write the manifests in the input's order, and return the summary."""
    tally = Tally()
    parts = {name: temporary_path(out / name) for name in (MANIFEST, KEPT)}
    try:
        with parts[MANIFEST].open("wb") as every, parts[KEPT].open("wb") as kept:
            for recording in recordings:
                journal = Journal(out, recording.name)
                outcome = journal.outcome(recording) if recording.is_wanted else None
                tally.add_recording(outcome)
                for fault in outcome.faults if outcome else ():
                    warn(fault)
                for row in manifest_rows(recording, journal, outcome):
                    tally.add(row)
                    for file in (every,) if row[SKIP] else (every, kept):
                        file.write(manifest_line(row))
        checksums = {name: sha256_of(part) for name, part in parts.items()}
        refuse_edits(out)  # Check again, because the run may have taken days.
        for name, checksum in checksums.items():
            # Without a summary's checksums, a manifest that differs may be the user's own.
            if not (out / SUMMARY).exists() and (out / name).exists() and sha256_of(out / name) != checksum:
                warn(f"{name} may not be curate's own, so it was moved to {set_aside(out, out / name)}.")
        (out / SUMMARY).unlink(missing_ok=True)  # Its old checksums would make the new files look edited.
        for name, part in parts.items():
            part.replace(out / name)
    finally:
        for part in parts.values():
            part.unlink(missing_ok=True)
    write_json(out / SUMMARY, summary := tally.summary() | {"sha256": checksums})
    return summary
