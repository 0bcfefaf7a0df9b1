"""Open a bundle: an archive, or the folder that it unpacks to."""

import json
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.errors import UserError
from nemo2onnx.files import sha256_of
from nemo2onnx.geometry import Geometry
from nemo2onnx.limits import open_tar

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
MOST_BYTES, MOST_TEXT_BYTES = 16 << 30, 64 << 20


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: dict[str, Any]
    model: Architecture
    geometry: Geometry
    graphs: dict[str, Path]

    @classmethod
    def open(cls, path: Path) -> "Bundle":
        if not path.exists():
            raise UserError(f"There is no bundle at {path}. Give an archive, or the folder that it unpacks to.")
        folder = path if path.is_dir() else _unpacked(path)
        with reading_manifest(folder / MANIFEST, path) as manifest:
            lines = (folder / Path(manifest["tokens"]).name).read_bytes().decode().split("\n")
            *pieces, _ = (line.partition(" ")[0].rstrip("\r") for line in lines if line)
            geometry = Geometry.from_context(manifest["settings"]["mode"], manifest["settings"]["context"])
            graphs = {graph: folder / Path(name).name for graph, name in manifest["graphs"].items()}
            return cls(
                folder, manifest, Architecture(**manifest["architecture"], pieces=tuple(pieces)), geometry, graphs
            )

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    def why_unverified(self) -> str | None:
        """What keeps it from counting as proven, if anything does."""
        if isinstance(gates := self.manifest.get("gates"), dict):
            verdicts = gates
        else:  # a build's folder in artifacts/bundles/, whose gates' report lies in artifacts/parity/
            folder = self.folder.resolve()
            try:
                report = json.loads((folder.parent.parent / "parity" / f"{folder.name}.json").read_bytes())
                verdicts = {name: check["verdict"] for name, check in report["checks"].items()}
                if any(sha256_of(folder / name) != sha256 for name, sha256 in report["files"].items()):
                    return "its files have changed since its gates ran"
            except (OSError, ValueError, KeyError, TypeError, AttributeError):
                verdicts = {}
        if failed := [name for name, verdict in verdicts.items() if verdict not in ("passed", "not applicable")]:
            return f"it failed the gate `{failed[0]}`"
        return None if "passed" in verdicts.values() else "there is no record that its gates ran"


@contextmanager
def reading_manifest(file: Path, shown_as: Path) -> Iterator[dict[str, Any]]:
    """Its values. A wrong one, or a missing file, that the block trips over is the bundle's fault too."""
    try:
        manifest = json.loads(file.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(f"{shown_as} was made by a newer nemo2onnx. Upgrade to read it.")
        yield manifest
    except (FileNotFoundError, IsADirectoryError) as error:
        raise UserError(
            f"{shown_as} has no {Path(error.filename).name}: it is not a whole nemo2onnx bundle."
        ) from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"{shown_as}: its {MANIFEST} is damaged, or not nemo2onnx's.") from error


def cache_folder() -> Path:
    """Where archives are unpacked outside a workspace. Not /tmp, which is often memory."""
    return platformdirs.user_cache_path("nemo2onnx", ensure_exists=True)


def _unpacked(archive: Path) -> Path:
    """Kept in the user's cache folder, because unpacking a full-size archive takes half a minute."""
    folder = cache_folder() / sha256_of(archive)[:32]
    if not folder.exists():
        print(f"Unpacking {archive.name} into {folder}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            top = unpack(archive, Path(scratch))
            if not folder.exists():  # another process may have been quicker
                top.rename(folder)
    return folder


def unpack(archive: Path, empty_folder: Path) -> Path:
    """Returns the archive's own folder."""
    _extract(archive, empty_folder)
    tops = list(empty_folder.iterdir())
    if len(tops) != 1 or not tops[0].is_dir():
        raise UserError(f"{archive} is not a nemo2onnx archive: it does not hold exactly one folder.")
    return tops[0]


def _extract(archive: Path, folder: Path) -> None:
    try:
        with open_tar(archive, MOST_BYTES) as (tar, members):
            for member in members:
                if not (member.isfile() or member.isdir()):
                    raise UserError(f"{archive} holds {member.name}, which is not a plain file.")
                if member.name.endswith((".json", ".txt")) and member.size > MOST_TEXT_BYTES:  # these are read whole
                    raise UserError(
                        f"{archive} holds {member.name}, which passes the limit of {MOST_TEXT_BYTES:,} bytes."
                    )
                tar.extract(member, folder, filter="data")
    except tarfile.TarError as error:
        raise UserError(f"{archive} is damaged, or not an archive: {str(error).splitlines()[0]}") from error
