"""Open a bundle: an archive, or the folder that it unpacks to."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.core.languages import AUTO, language_code, language_codes
from nemo2onnx.runtime.manifest import MANIFEST, Manifest, lacks_file
from nemo2onnx.runtime.token_table import read_pieces
from nemo2onnx.runtime.unpacking import cached_folder

# Archives and conf/ folders of 0.2.1 list only some of a model's languages, or none. This table fills the gap.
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
    manifest: Manifest
    model: Architecture
    geometry: Geometry
    graphs: dict[str, Path]

    @classmethod
    def open(cls, path: Path) -> Self:
        if not path.exists():
            raise UserError(f"There is no bundle at {path}. Give an archive, or the folder that it unpacks to.")
        folder = path if path.is_dir() else cached_folder(path)
        manifest = Manifest.read(folder / MANIFEST, path)
        if not (table := folder / Path(manifest.tokens).name).is_file():
            raise lacks_file(path, table)
        model = Architecture(
            **dict(manifest.architecture), pieces=read_pieces(table, manifest.files.get(table.name), path)
        )
        geometry = Geometry.from_context(manifest.settings.mode, manifest.settings.context)
        graphs = {graph: folder / Path(name).name for graph, name in manifest.graphs.items()}
        return cls(folder, manifest, model, geometry, graphs)

    @property
    def name(self) -> str:
        return self.manifest.name

    @cached_property
    def languages(self) -> frozenset[str]:
        """The codes of the languages that the model knows. It is empty if they are not recorded."""
        if self.model.prompts:
            return language_codes(self.model.prompts)
        source = self.manifest.source
        if source.derived_from:  # A fine-tuned model keeps its parent's name, but may have learned any language.
            return frozenset()
        listed = [*self.manifest.listed_languages, *PUBLISHED_LANGUAGES.get(source.name, "").split()]
        return language_codes([*listed, *self.manifest.languages.tested] if listed else ())

    def knows(self, language: str) -> bool:
        """Return whether the model accepts `language`. It accepts `auto`, and any language if none is recorded.

        A name that is not a language raises a `UserError`.
        """
        if language in self.model.prompts:
            return True
        code = language_code(language)
        return code == AUTO or not self.languages or code in self.languages

    def check_language(self, language: str) -> None:
        if not self.knows(language):
            choices = ", ".join([AUTO, *sorted(self.languages)])
            raise UserError(f"{self.name} has no language {language!r}. Choose from: {choices}")

    def why_unverified(self) -> str | None:
        """Return the reason why the bundle does not count as verified, or None if it passed its gates."""
        if self.manifest.gates is not None:
            verdicts = self.manifest.gates
        else:  # This is a build's folder in artifacts/bundles/. Its gates' report is in artifacts/parity/.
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
