"""Keep `artifacts/release/` and its `SHA256SUMS` to the archives that stand."""

from collections.abc import Collection

from nemo2onnx.config.settings import Params
from nemo2onnx.files import write_text
from nemo2onnx.workspace import Workspace


def record_archive(workspace: Workspace, params: Params, build: str, sha256: str) -> None:
    name = workspace.archive(params.builds[build].archive).name
    write_text(workspace.artifact("packed", f"{build}.sha256"), f"{sha256}  {name}\n")
    refresh_listing(workspace, params)


def refresh_listing(workspace: Workspace, params: Params, failed: Collection[str] = ()) -> None:
    """Withdraw the archives of failed, removed and renamed builds. Files that the pipeline did not put there stay."""
    lines = []
    for record in sorted(workspace.artifact("packed").glob("*.sha256")):
        line, build = record.read_text("utf-8"), params.packages.get(record.stem)
        archive = workspace.archive(line.split()[-1].rpartition("/")[2].removesuffix(".tar.bz2"))
        if build is None or record.stem in failed or archive != workspace.archive(build.archive):
            print(f"Withdrawn, as its build {'failed' if record.stem in failed else 'is gone'}: {archive.name}")
            archive.unlink(missing_ok=True)
            record.unlink()
        elif archive.exists():
            lines.append(line)
    sums = workspace.artifact("release", "SHA256SUMS")
    if not lines:
        sums.unlink(missing_ok=True)
    elif not sums.exists() or sums.read_text("utf-8") != "".join(lines):
        write_text(sums, "".join(lines))
