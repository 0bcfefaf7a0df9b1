"""An archive's `manifest.json`: choices, verdicts and hashes. Measurements vary between runs, so they stay out."""

from pathlib import Path
from typing import Any

from nemo2onnx.clutter import files_in
from nemo2onnx.config.stamps import LIBRARIES, library_version
from nemo2onnx.files import sha256_of
from nemo2onnx.runtime.bundle import MANIFEST


def file_hashes(folder: Path) -> dict[str, str]:
    return {name: sha256_of(path) for name, path in files_in(folder).items()}


def complete_manifest(draft: dict[str, Any], parity: dict[str, Any]) -> dict[str, Any]:
    """The draft says what the bundle is; this adds what it passed, on which versions."""
    head = {key: value for key, value in draft.items() if key not in ("files", "quantization")}
    return {
        **head,
        # NeMo's float text, not this build's: a quantized near-tie falls differently from one CPU to the next.
        "sample": draft["sample"] | {"heard": parity.get("nemo_sample_text")},
        "libraries": {name: library_version(module) for module, name in LIBRARIES.items()},
        "files": {name: sha256 for name, sha256 in parity["files"].items() if name != MANIFEST},
        "gates": {name: check["verdict"] for name, check in parity["checks"].items()},
        "languages": parity["languages"],
        "thresholds": parity["thresholds"],
        "quantization": draft["quantization"],
    }
