"""Pack a bundle, if it is the very one that passed its gates."""

from pathlib import Path
from typing import Any

from nemo2onnx.core.clutter import files_in
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import file_hashes, read_json
from nemo2onnx.export.pack.archive import write_archive
from nemo2onnx.pipeline.release_folder import record_archive
from nemo2onnx.pipeline.stamps.code import LIBRARIES, library_version
from nemo2onnx.runtime.manifest import MANIFEST, LanguageCoverage, Manifest
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    workspace = context.workspace
    name = context.params.builds[context.key].archive
    bundle = workspace.bundle(context.key)
    parity = read_json(workspace.parity(context.key))
    if not parity["passed"] or parity["files"] != file_hashes(bundle):
        raise UserError(
            f"These files of {context.key} have not passed their gates. Run: dvc repro package@{context.key}"
        )
    manifest = _completed(Manifest.read(bundle / MANIFEST, bundle), parity)
    files: dict[str, Path | bytes] = {**files_in(bundle), MANIFEST: manifest.text().encode()}
    sha256 = write_archive(files, name, workspace.archive(name), workspace.artifact("blocks"), context.scratch)
    record_archive(workspace, context.params, context.key, sha256)


def _completed(draft: Manifest, parity: dict[str, Any]) -> Manifest:
    """Return the draft manifest with the gates' results and the libraries' versions added."""
    additions = {
        "sample": draft.sample.model_copy(update={"heard": parity["nemo_sample_text"]}),
        "libraries": {name: library_version(module) for module, name in LIBRARIES.items()},
        "files": {name: sha256 for name, sha256 in parity["files"].items() if name != MANIFEST},
        "gates": {name: check["verdict"] for name, check in parity["checks"].items()},
        "languages": LanguageCoverage(**parity["languages"]),
        "thresholds": parity["thresholds"],
    }
    return draft.model_copy(update=additions)
