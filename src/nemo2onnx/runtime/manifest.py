"""The schema of a bundle's `manifest.json`, which everything that writes or reads one goes through.

It holds choices, verdicts and hashes. Measurements vary between runs, so they stay out.
"""

from __future__ import annotations

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, JsonValue, model_validator

from nemo2onnx.core.architecture import Dimensions
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import json_text
from nemo2onnx.core.geometry import Geometry, Mode
from nemo2onnx.core.settings import Kind, Licence, Precision

MANIFEST = "manifest.json"
FORMAT_VERSION = 1


class Part(BaseModel):
    model_config = ConfigDict(frozen=True)

    def as_json(self) -> dict[str, JsonValue]:
        """Return the values that were given, without the defaults of those that were not."""
        return self.model_dump(mode="json", exclude_unset=True)


class Provenance(Part):
    """The checkpoint that a bundle was made from."""

    name: str
    kind: Kind
    # These three are set if it is the very file that the hub has.
    repo: str | None = None
    filename: str | None = None
    revision: str | None = None
    derived_from: str | None = None  # It has the name of this repository's model, but other weights.
    sha256: str


class BuildSettings(Part):
    target: str
    mode: Mode
    context: tuple[int, ...]
    allow_untrained_context: bool = False
    precision: Precision

    @model_validator(mode="after")
    def _context_fits_mode(self) -> BuildSettings:
        Geometry.from_context(self.mode, self.context)
        return self


class Sample(Part):
    file: str
    text: str
    language: str
    # This is NeMo's text in float, because a quantized model decides near-ties differently on each CPU. A twin has
    # none.
    heard: str | None = None


class LanguageCoverage(Part):
    tested: tuple[str, ...] = ()
    not_tested: tuple[str, ...] = ()


class Manifest(Part):
    """The contents of `manifest.json`. A build's bundle has only a draft.

    Packing adds `libraries`, `gates`, `languages`, `thresholds` and all `files`.
    """

    format_version: int
    name: str
    source: Provenance
    licence: Licence
    settings: BuildSettings
    architecture: Dimensions
    graphs: dict[str, str]  # This maps each graph to its file.
    tokens: str  # This names the file with the token table.
    sample: Sample
    listed_languages: tuple[str, ...] = ()
    libraries: dict[str, str] = {}
    files: dict[str, str] = {}  # This maps each file to its SHA-256.
    gates: dict[str, str] | None = None  # This maps each gate to its verdict.
    languages: LanguageCoverage = LanguageCoverage()
    # Running a bundle needs neither of these. They are the settings' `gates`, and the quantizer's `Plan`.
    thresholds: dict[str, JsonValue] = {}
    quantization: dict[str, JsonValue] | None

    @classmethod
    def read(cls, file: Path, shown_as: Path) -> Manifest:
        """Read and check `file`. Errors call the bundle `shown_as`."""
        try:
            values = json.loads(file.read_bytes())
            if values["format_version"] > FORMAT_VERSION:
                raise UserError(f"{shown_as} was made by a newer nemo2onnx. Upgrade to read it.")
            return cls.model_validate(values)
        except (FileNotFoundError, IsADirectoryError) as error:
            raise lacks_file(shown_as, file) from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise UserError(f"{shown_as}: its {MANIFEST} is damaged, or not nemo2onnx's.") from error

    @classmethod
    def read_packed(cls, file: Path, shown_as: Path) -> Manifest:
        """Read the manifest of an archive, and refuse the draft of a bundle that has not been packed."""
        if (manifest := cls.read(file, shown_as)).gates is None:
            raise UserError(f"{shown_as} lists no gates: it is a bundle that has not been packed. Give its archive.")
        return manifest

    def text(self) -> str:
        return json_text(self.as_json())


def lacks_file(bundle: Path, file: Path) -> UserError:
    return UserError(f"{bundle} has no {file.name}: it is not a whole nemo2onnx bundle.")
