"""The output folder: claim it for one recipe, and gather its recordings into the manifest."""

import os.path
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from nemo2onnx.curate.journal import AUDIO, Journal, read_record, write_record
from nemo2onnx.curate.recordings import RECIPE, Recording
from nemo2onnx.curate.rows import manifest_rows
from nemo2onnx.curate.summary import Tally
from nemo2onnx.errors import UserError
from nemo2onnx.files import partial_of, sha256_of, write_json
from nemo2onnx.speech.manifest import SKIP, manifest_line

MANIFEST, KEPT, SUMMARY, LOCK = "manifest.jsonl", "kept.jsonl", "summary.json", ".lock"


class Claim(BaseModel):
    source: str
    recipe: dict[str, Any]  # all that shapes the rows, besides the recordings


class Written(BaseModel):
    sha256: dict[str, str]


@contextmanager
def claimed(out: Path, source: Path, recipe: dict[str, Any], adopt: Callable[[str], None]) -> Iterator[None]:
    """One folder never mixes two recipes. `adopt` is given the last run's source, and may refuse."""
    claim = Claim(source=os.path.realpath(source), recipe=recipe)
    is_new = not out.exists() or (
        out.is_dir() and all(path.name in (LOCK, partial_of(out / RECIPE).name) for path in out.iterdir())
    )
    if not is_new and not (out / RECIPE).exists():
        raise UserError(f"{out} is neither empty nor the output of curate. Choose another, so that nothing is lost.")
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / LOCK, blocking=False).acquire()
    except Timeout as error:
        raise UserError(f"Another curate is writing to {out}. Wait for it, or choose another folder.") from error
    with lock:
        if not (out / AUDIO).exists():  # no work is done yet, so any recipe will do
            write_record(out / RECIPE, claim)
        if not (before := read_record(out / RECIPE, Claim)):
            raise UserError(f"{out / RECIPE} is damaged. Restore it from a copy, or choose another output folder.")
        if changed := [key for key in recipe if before.recipe.get(key) != recipe[key]]:
            raise UserError(
                f"{out} was made with other settings for: {', '.join(changed)}.\n"
                f"Use those in its {RECIPE} to resume, or choose another folder."
            )
        _refuse_edits(out)
        adopt(before.source)
        write_record(out / RECIPE, claim)
        yield


def _refuse_edits(out: Path) -> None:
    if not (out / SUMMARY).exists():
        return
    if not (written := read_record(out / SUMMARY, Written)):
        raise UserError(
            f"{out / SUMMARY} is damaged, so edits to {MANIFEST} and {KEPT} would go unnoticed.\n"
            f"Rename either if you edited it. Then delete {SUMMARY}, and run again: no work is redone."
        )
    for name, checksum in written.sha256.items():
        if (out / name).exists() and sha256_of(out / name) != checksum:
            raise UserError(f"{out / name} was edited, and would be overwritten. Rename it, and run again.")


def gather(out: Path, recordings: Iterable[Recording]) -> dict[str, Any]:
    """Write the manifests in the input's order, and return the summary."""
    tally, parts = Tally(), {name: out / f"{name}.part" for name in (MANIFEST, KEPT)}
    with parts[MANIFEST].open("wb") as every, parts[KEPT].open("wb") as kept:
        for recording in recordings:
            journal = Journal(out, recording.name)
            outcome = journal.outcome(recording) if recording.is_wanted else None
            tally.recordings += 1
            tally.audio_seconds += outcome.seconds if outcome else 0
            for row in manifest_rows(recording, journal, outcome):
                tally.add(row)
                for file in (every,) if row[SKIP] else (every, kept):
                    file.write(manifest_line(row))
    summary = tally.summary() | {"sha256": {name: sha256_of(part) for name, part in parts.items()}}
    _refuse_edits(out)  # again, as the run may have taken days
    (out / SUMMARY).unlink(missing_ok=True)  # its checksums must never be held against newer files
    for name, part in parts.items():
        part.replace(out / name)
    write_json(out / SUMMARY, summary)
    return summary
