"""Keep only valid archives in `artifacts/release/` and its `SHA256SUMS`.

Each archive has a record of its name and hash in `artifacts/packed/`. Git carries the records but not the archives,
which arrive by other means, such as `dvc pull`.
"""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from nemo2onnx.core.checksums import SUMS, read_sums, update_sums
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import ensure_folder, read_json, write_text
from nemo2onnx.core.settings import Params
from nemo2onnx.pipeline.guards.set_aside import set_aside
from nemo2onnx.pipeline.stamps.hash_memo import remembered_hashes
from nemo2onnx.pipeline.workspace import Workspace


def record_archive(workspace: Workspace, params: Params, build: str, sha256: str) -> None:
    name = workspace.archive(params.builds[build].archive).name
    write_text(workspace.archive_record(build), f"{sha256}  {name}\n")
    refresh_listing(workspace, params)


def refresh_listing(workspace: Workspace, params: Params, failed: Collection[str] = ()) -> dict[str, str]:
    """Withdraw the archives of failed, removed and renamed builds, and return the SHA-256 of the others, by name.

    Files and lines of `SHA256SUMS` that the pipeline did not write are left alone.
    """
    if failed:
        from nemo2onnx.pipeline.dvc.lock_file import forget_stages  # DVC is slow to import.

        # Otherwise `dvc checkout` and `dvc pull` would bring the archives back.
        forget_stages(workspace.lock_file, [f"package@{key}" for key in failed])
    archive_names = {key: workspace.archive(build.archive).name for key, build in params.packages.items()}
    failed = {*failed, *(key for key in archive_names if _has_failed(workspace, key, params.packages[key].archive))}
    # A `git pull` can take an archive's record away, so this workspace keeps its own note of what it offered.
    offered = workspace.artifact("offered.sha256")
    reasons_to_withdraw = dict.fromkeys(read_sums(offered), "is gone")
    valid_hashes = _park_records(workspace, archive_names, bool(params.overrides))
    for record in _records(workspace):
        recorded = read_sums(record)
        if record.stem not in failed and list(recorded) == [archive_names.get(record.stem)]:
            valid_hashes |= recorded
        elif _is_record(recorded) or record.stem in archive_names:
            reasons_to_withdraw |= dict.fromkeys(recorded, "is gone")
            record.unlink()
    reasons_to_withdraw |= {archive_names[key]: "failed" for key in failed if key in archive_names}
    for name, reason in reasons_to_withdraw.items():
        if name not in valid_hashes:
            withdraw(workspace, name, f"its build {reason}")

    present = [archive for name in valid_hashes if (archive := workspace.release / name).is_file()]
    hashes = remembered_hashes(present, workspace.artifact("hashes", "release"))
    # An archive that differs from its record is damaged or old. The next build or pull replaces it.
    listed = {archive.name: sha256 for archive, sha256 in hashes.items() if sha256 == valid_hashes[archive.name]}
    update_sums(workspace.release / SUMS, listed, {*reasons_to_withdraw, *valid_hashes})
    update_sums(offered, {archive.name: sha256 for archive, sha256 in hashes.items()}, reasons_to_withdraw)
    return listed


def withdraw(workspace: Workspace, name: str, reason: str) -> None:
    if (archive := workspace.release / Path(name).name).is_file():
        print(f"Withdrawn, as {reason}: {set_aside(workspace, archive, 'withdrawn', Path(archive.name))}")


def _park_records(workspace: Workspace, archive_names: Mapping[str, str], has_overrides: bool) -> dict[str, str]:
    """Keep the records of archives that an override renames or leaves out, and return their hashes by name.

    An override lasts for one command, so those archives stay valid. Their records wait in `artifacts/parked/` until a
    command without overrides puts them back.
    """
    if has_overrides:
        for record in _records(workspace):
            if _is_record(recorded := read_sums(record)) and (name := min(recorded)) != archive_names.get(record.stem):
                record.replace(ensure_folder(workspace.artifact("parked")) / f"{record.stem}@{name}")
                # `dvc checkout` deletes a former output unless its modification time has changed.
                with suppress(FileNotFoundError):
                    os.utime(workspace.release / name)
    parked: dict[str, str] = {}
    for record in sorted(workspace.artifact("parked").glob("*@*.tar.bz2")):
        key, _, name = record.name.partition("@")
        if name == archive_names.get(key):
            ensure_folder(workspace.archive_record(key).parent)
            record.replace(workspace.archive_record(key))
        elif has_overrides:
            parked |= read_sums(record)
        else:
            record.unlink()
    return parked


def _records(workspace: Workspace) -> list[Path]:
    pattern = workspace.archive_record("*")
    return sorted(pattern.parent.glob(pattern.name))


def _is_record(sums: Mapping[str, str]) -> bool:
    return len(sums) == 1 and bool(re.fullmatch(r"[\w.-]+\.tar\.bz2", min(sums)))


def _has_failed(workspace: Workspace, key: str, archive: str) -> bool:
    """Return whether this archive failed its gates. A failure under overrides may be that of another archive."""
    with suppress(FileNotFoundError, UserError, KeyError, TypeError):  # DVC remakes a missing or damaged report.
        report = read_json(workspace.parity(key))
        return not report["passed"] and report.get("archive", archive) == archive
    return False
