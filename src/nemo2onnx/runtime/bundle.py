"""Open a bundle: an archive, or the folder that it unpacks to."""

import json
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from nemo2onnx.checkpoint.architecture import Architecture
from nemo2onnx.clutter import files_in, is_clutter
from nemo2onnx.errors import UserError
from nemo2onnx.files import sha256_of
from nemo2onnx.geometry import Geometry
from nemo2onnx.languages import AUTO, language_code, language_codes
from nemo2onnx.limits import open_tar
from nemo2onnx.runtime.token_table import read_pieces

MANIFEST = "manifest.json"
FORMAT_VERSION = 1
MOST_BYTES, MOST_TEXT_BYTES = 16 << 30, 64 << 20
# By checkpoint, for archives and conf/ folders of 0.2.1, which list none of a model's languages or only some.
PUBLISHED_LANGUAGES = {
    "nemotron-speech-streaming-en-0.6b": "en",
    "parakeet-ctc-0.6b": "en",
    "parakeet-realtime-eou-120m": "en",
    "parakeet-tdt-0.6b-v2": "en",
    "parakeet-tdt-0.6b-v3": "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk",
    "parakeet-unified-en-0.6b": "en",
}


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: dict[str, Any]
    model: Architecture
    geometry: Geometry
    graphs: dict[str, Path]

    @classmethod
    def open(cls, path: Path) -> Bundle:
        if not path.exists():
            raise UserError(f"There is no bundle at {path}. Give an archive, or the folder that it unpacks to.")
        folder = path if path.is_dir() else _unpacked(path)
        with reading_manifest(folder / MANIFEST, path) as manifest:
            table = Path(manifest["tokens"]).name
            pieces = read_pieces(folder / table, manifest.get("files", {}).get(table), path)
            geometry = Geometry.from_context(manifest["settings"]["mode"], manifest["settings"]["context"])
            graphs = {graph: folder / Path(name).name for graph, name in manifest["graphs"].items()}
            return cls(folder, manifest, Architecture(**manifest["architecture"], pieces=pieces), geometry, graphs)

    @property
    def name(self) -> str:
        return str(self.manifest["name"])

    @cached_property
    def languages(self) -> frozenset[str]:
        """The codes of those that the model knows, or none if that is not recorded."""
        if self.model.prompts:
            return language_codes(self.model.prompts)
        source = self.manifest["source"]
        if "derived_from" in source:  # it has its parent's name and settings, and may have learned any language
            return frozenset()
        listed = [*self.manifest.get("listed_languages", ()), *PUBLISHED_LANGUAGES.get(source["name"], "").split()]
        return language_codes([*listed, *self.manifest.get("languages", {}).get("tested", ())] if listed else ())

    def knows(self, language: str) -> bool:
        """True also for `auto`, and if its languages are not recorded. What is no language is a UserError."""
        if language in self.model.prompts:
            return True
        code = language_code(language)
        return code == AUTO or not self.languages or code in self.languages

    def check_language(self, language: str) -> None:
        if not self.knows(language):
            choices = ", ".join([AUTO, *sorted(self.languages)])
            raise UserError(f"{self.name} has no language {language!r}. Choose from: {choices}")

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
            except OSError, ValueError, KeyError, TypeError, AttributeError:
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
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"{shown_as}: its {MANIFEST} is damaged, or not nemo2onnx's.") from error


def cache_folder() -> Path:
    """Where archives are unpacked outside a workspace. Not /tmp, which is often memory."""
    return platformdirs.user_cache_path("nemo2onnx", ensure_exists=True)


def _unpacked(archive: Path) -> Path:
    """Kept in the user's cache folder until it is damaged, because a full-size archive takes half a minute."""
    folder = cache_folder() / sha256_of(archive)[:32]
    record = folder.with_suffix(".json")
    if _is_intact(folder, record):
        return folder
    print(f"Unpacking {archive.name} into {folder}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        files = files_in(unpack(archive, Path(scratch)))
        new_record = Path(scratch, record.name)
        new_record.write_text(json.dumps({name: sha256_of(path) for name, path in files.items()}))
        # File by file, so that another process which is reading the folder never misses one.
        for name, path in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(folder / name)
        new_record.replace(record)
    return folder


def _is_intact(folder: Path, record: Path) -> bool:
    """By content, because a power cut can leave a file's size and times and lose its data."""
    try:
        hashes = json.loads(record.read_bytes())
        return bool(hashes) and all(sha256_of(folder / name) == sha256 for name, sha256 in hashes.items())
    except OSError, ValueError, AttributeError:
        return False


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
                if is_clutter(member.name):
                    continue
                if not (member.isfile() or member.isdir()):
                    raise UserError(f"{archive} holds {member.name}, which is not a plain file.")
                if member.name.endswith((".json", ".txt")) and member.size > MOST_TEXT_BYTES:  # these are read whole
                    raise UserError(
                        f"{archive} holds {member.name}, which passes the limit of {MOST_TEXT_BYTES:,} bytes."
                    )
                tar.extract(member, folder, filter="data")
    except tarfile.TarError as error:
        raise UserError(f"{archive} is damaged, or not an archive: {str(error).splitlines()[0]}") from error
