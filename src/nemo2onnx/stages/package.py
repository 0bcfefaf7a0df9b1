"""Pack a bundle, if it is the very one that passed its gates."""

from pathlib import Path

from nemo2onnx.clutter import files_in
from nemo2onnx.errors import UserError
from nemo2onnx.files import json_text, read_json
from nemo2onnx.release.archive import write_archive
from nemo2onnx.release.listing import record_archive
from nemo2onnx.release.manifest import complete_manifest, file_hashes
from nemo2onnx.runtime.bundle import MANIFEST
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace, name = context.workspace, context.params.builds[context.key].archive
    bundle, parity = workspace.artifact("bundles", context.key), read_json(workspace.parity(context.key))
    if not parity["passed"] or parity["files"] != file_hashes(bundle):
        raise UserError(
            f"These files of {context.key} have not passed their gates. Run: dvc repro package@{context.key}"
        )
    manifest = json_text(complete_manifest(read_json(bundle / MANIFEST), parity)).encode()
    workspace.output("release")
    files: dict[str, Path | bytes] = {**files_in(bundle), MANIFEST: manifest}
    sha256 = write_archive(files, name, workspace.archive(name), workspace.artifact("blocks"), context.scratch)
    record_archive(workspace, context.params, context.key, sha256)
