"""Keep `artifacts/release/` and its `SHA256SUMS` to the archives that stand.

Git carries a record for each, in `artifacts/packed/`. The archives come and go by other means, such as `dvc pull`.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from nemo2onnx.config.settings import Params
from nemo2onnx.errors import UserError
from nemo2onnx.files import read_json, write_text
from nemo2onnx.hash_memo import remembered_hashes
from nemo2onnx.workspace import Workspace

SUMS = "SHA256SUMS"


def record_archive(workspace: Workspace, params: Params, build: str, sha256: str) -> None:
    name = workspace.archive(params.builds[build].archive).name
    write_text(workspace.artifact("packed", f"{build}.sha256"), f"{sha256}  {name}\n")
    refresh_listing(workspace, params)


def refresh_listing(workspace: Workspace, params: Params, failed: Collection[str] = ()) -> dict[str, str]:
    """Withdraw the archives of failed, removed and renamed builds, and return the SHA-256 of those on offer, by name.

    Files that the pipeline did not put there stay.
    """
    if failed:
        from nemo2onnx.sharing.lock_file import forget_stages  # DVC is slow to import

        # Or `dvc checkout` and `dvc pull` would bring the archives back.
        forget_stages(workspace.root / "dvc.lock", [f"package@{key}" for key in failed])
    names = {key: workspace.archive(build.archive).name for key, build in params.packages.items()}
    failed = {*failed, *(key for key in names if _has_failed(workspace, key))}
    # A `git pull` can take an archive's record away, so this workspace keeps its own note of what it offered.
    offered, standing = workspace.artifact("offered.sha256"), dict[str, str]()
    reasons = dict.fromkeys(read_sums(offered), "is gone")
    for record in sorted(workspace.artifact("packed").glob("*.sha256")):
        recorded = read_sums(record)
        if record.stem not in failed and list(recorded) == [names.get(record.stem)]:
            standing |= recorded
        else:
            reasons |= dict.fromkeys(recorded, "is gone")
            record.unlink()
    reasons |= {names[key]: "failed" for key in failed if key in names}
    for name, reason in reasons.items():
        if name not in standing and (archive := workspace.artifact("release", name)).is_file():
            print(f"Withdrawn, as its build {reason}: {name}")
            archive.unlink()

    present = [archive for name in standing if (archive := workspace.artifact("release", name)).is_file()]
    hashes = remembered_hashes(present, workspace.artifact("hashes", "release"))
    # One that differs is damaged, or older than its record. The next build or pull replaces it.
    listed = {archive.name: sha256 for archive, sha256 in hashes.items() if sha256 == standing[archive.name]}
    _write_sums(offered, {archive.name: sha256 for archive, sha256 in hashes.items()})
    _write_sums(workspace.artifact("release", SUMS), listed)
    return listed


def read_sums(path: Path) -> dict[str, str]:
    """By bare file name, from a file as `sha256sum` or an editor leaves it. One that is missing lists nothing."""
    lines = path.read_text("utf-8-sig", "replace").splitlines() if path.is_file() else []
    pairs = (pair for line in lines if len(pair := line.strip().split(maxsplit=1)) == 2)
    return {Path(name.removeprefix("*")).name: sha256.lower() for sha256, name in pairs}


def _write_sums(path: Path, sums: dict[str, str]) -> None:
    text = "".join(f"{sha256}  {name}\n" for name, sha256 in sums.items())
    if not text:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_bytes() != text.encode():
        write_text(path, text)


def _has_failed(workspace: Workspace, key: str) -> bool:
    with suppress(FileNotFoundError, UserError, KeyError, TypeError):  # DVC makes such a report anew
        return not read_json(workspace.parity(key))["passed"]
    return False
