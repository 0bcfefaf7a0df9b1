"""Read a published archive afresh: to check it, or to take its plan."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from nemo2onnx.errors import UserError
from nemo2onnx.quantize.plan import Plan
from nemo2onnx.runtime.bundle import MANIFEST, reading_manifest, unpack


class Source(BaseModel):
    kind: str
    sha256: str


class Settings(BaseModel):
    precision: str


class Sample(BaseModel):
    file: str
    text: str
    language: str
    heard: str | None = None  # by NeMo. The first archives have only the true text.


class Manifest(BaseModel):
    """The parts that are read here."""

    name: str
    source: Source
    settings: Settings
    sample: Sample
    graphs: dict[str, str]
    tokens: str
    files: dict[str, str]
    gates: dict[str, str]
    quantization: dict[str, object] | None


@contextmanager
def as_folder(path: Path, scratch: Path) -> Iterator[Path]:
    """Never the copy that `transcribe` keeps, which may have changed since it was unpacked."""
    if not path.exists():
        raise UserError(f"There is nothing at {path}. Give an archive, or the folder that it unpacks to.")
    if path.is_dir():
        yield path
        return
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        yield unpack(path, Path(folder))


def read_published(file: Path, shown_as: Path) -> Manifest:
    with reading_manifest(file, shown_as) as values:
        if "settings" in values and "gates" not in values:
            raise UserError(f"{shown_as} lists no gates: it is a bundle that has not been packed. Give its archive.")
        return Manifest.model_validate(values)


def published_plan(path: Path, checkpoint_sha256: str, precision: str, scratch: Path) -> Plan:
    """`path` is an archive, or a copy of its manifest."""
    if path.suffix == ".json":
        manifest = read_published(path, path)
    else:
        with as_folder(path, scratch) as folder:
            manifest = read_published(folder / MANIFEST, path)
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
