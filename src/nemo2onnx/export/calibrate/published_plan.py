"""Take the plan of a published archive, to rebuild its very bytes on another kind of processor."""

from pathlib import Path

from pydantic import ValidationError

from nemo2onnx.core.errors import UserError
from nemo2onnx.export.quantize.plan import Plan
from nemo2onnx.runtime.manifest import MANIFEST, Manifest
from nemo2onnx.runtime.unpacking import freshly_unpacked


def plan_file(path: Path) -> Path:
    """Return the file that holds the plan of an archive, of a copy of its manifest, or of its unpacked folder."""
    return path / MANIFEST if path.is_dir() else path


def published_plan(path: Path, checkpoint_sha256: str, precision: str, scratch: Path) -> Plan:
    """Return the plan in `path`, which is an archive or a copy of its manifest."""
    if path.suffix == ".json":
        manifest = Manifest.read_packed(path, path)
    else:
        with freshly_unpacked(path, scratch) as folder:
            manifest = Manifest.read_packed(folder / MANIFEST, path)
    if manifest.source.sha256 != checkpoint_sha256:
        raise UserError(f"{path} was made from another checkpoint, whose SHA-256 is {manifest.source.sha256}.")
    if manifest.settings.precision != precision:
        raise UserError(f"{path} is {manifest.settings.precision}, and so holds no {precision} plan.")
    try:
        return Plan.model_validate(manifest.quantization)
    except ValidationError as error:
        raise UserError(
            f"{path} holds a plan that this nemo2onnx cannot read. Use the version that made it."
        ) from error
