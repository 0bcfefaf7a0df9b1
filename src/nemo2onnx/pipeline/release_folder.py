"""Keep `artifacts/release/` and its `SHA256SUMS` to the archives that stand.

Git carries a record for each, in `artifacts/packed/`. The archives come and go by other means, such as `dvc pull`.
"""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from nemo2onnx.core.checksums import SUMS, read_sums, update_sums
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import created, read_json, write_text
from nemo2onnx.core.settings import Params
from nemo2onnx.pipeline.guards.set_aside import set_aside
from nemo2onnx.pipeline.stamps.hash_memo import remembered_hashes
from nemo2onnx.pipeline.workspace import Workspace


def record_archive(workspace: Workspace, params: Params, build: str, sha256: str) -> None:
    name = workspace.archive(params.builds[build].archive).name
    write_text(workspace.archive_record(build), f"{sha256}  {name}\n")
    refresh_listing(workspace, params)


def refresh_listing(workspace: Workspace, params: Params, failed: Collection[str] = ()) -> dict[str, str]:
    """Withdraw the archives of failed, removed and renamed builds, and return the SHA-256 of those on offer, by name.

    Files and lines that the pipeline did not put there stay.
    """
    if failed:
        from nemo2onnx.pipeline.dvc.lock_file import forget_stages  # DVC is slow to import

        # Or `dvc checkout` and `dvc pull` would bring the archives back.
        forget_stages(workspace.lock_file, [f"package@{key}" for key in failed])
    names = {key: workspace.archive(build.archive).name for key, build in params.packages.items()}
    failed = {*failed, *(key for key in names if _has_failed(workspace, key, params.packages[key].archive))}
    # A `git pull` can take an archive's record away, so this workspace keeps its own note of what it offered.
    offered = workspace.artifact("offered.sha256")
    reasons = dict.fromkeys(read_sums(offered), "is gone")
    standing = _park_records(workspace, names, bool(params.overrides))
    for record in _records(workspace):
        recorded = read_sums(record)
        if record.stem not in failed and list(recorded) == [names.get(record.stem)]:
            standing |= recorded
        elif _is_record(recorded) or record.stem in names:
            reasons |= dict.fromkeys(recorded, "is gone")
            record.unlink()
    reasons |= {names[key]: "failed" for key in failed if key in names}
    for name, reason in reasons.items():
        if name not in standing:
            withdraw(workspace, name, f"its build {reason}")

    present = [archive for name in standing if (archive := workspace.release / name).is_file()]
    hashes = remembered_hashes(present, workspace.artifact("hashes", "release"))
    # One that differs is damaged, or older than its record. The next build or pull replaces it.
    listed = {archive.name: sha256 for archive, sha256 in hashes.items() if sha256 == standing[archive.name]}
    update_sums(workspace.release / SUMS, listed, {*reasons, *standing})
    update_sums(offered, {archive.name: sha256 for archive, sha256 in hashes.items()}, reasons)
    return listed


def withdraw(workspace: Workspace, name: str, reason: str) -> None:
    if (archive := workspace.release / Path(name).name).is_file():
        print(f"Withdrawn, as {reason}: {set_aside(workspace, archive, 'withdrawn', Path(archive.name))}")


def _park_records(workspace: Workspace, names: Mapping[str, str], has_overrides: bool) -> dict[str, str]:
    """An override lasts for one command, so the archives that it renames or leaves out still stand. Returns those.

    Their records wait in `artifacts/parked/`, as the override's own builds take their place.
    """
    if has_overrides:
        for record in _records(workspace):
            if _is_record(recorded := read_sums(record)) and (name := min(recorded)) != names.get(record.stem):
                record.replace(created(workspace.artifact("parked")) / f"{record.stem}@{name}")
                with suppress(FileNotFoundError):  # `dvc checkout` deletes a former output unless its time has changed
                    os.utime(workspace.release / name)
    waiting: dict[str, str] = {}
    for record in sorted(workspace.artifact("parked").glob("*@*.tar.bz2")):
        key, _, name = record.name.partition("@")
        if name == names.get(key):
            created(workspace.archive_record(key).parent)
            record.replace(workspace.archive_record(key))
        elif has_overrides:
            waiting |= read_sums(record)
        else:
            record.unlink()
    return waiting


def _records(workspace: Workspace) -> list[Path]:
    pattern = workspace.archive_record("*")
    return sorted(pattern.parent.glob(pattern.name))


def _is_record(sums: Mapping[str, str]) -> bool:
    return len(sums) == 1 and bool(re.fullmatch(r"[\w.-]+\.tar\.bz2", min(sums)))


def _has_failed(workspace: Workspace, key: str, archive: str) -> bool:
    """The report may be of a build with overrides, which has the same key and another archive."""
    with suppress(FileNotFoundError, UserError, KeyError, TypeError):  # DVC makes such a report anew
        report = read_json(workspace.parity(key))
        return not report["passed"] and report.get("archive", archive) == archive
    return False
