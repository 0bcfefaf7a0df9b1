"""A stamp for each kind of stage: it changes when the code, data or libraries that the stage runs on do."""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
STAGES = (
    "download", "check", "speech", "convert", "export", "reference", "calibrate", "quantize", "metadata", "parity",
    "package", "evaluate", "report",
)  # fmt: skip
# The libraries that shape outputs, by the name that they are imported under.
LIBRARIES = {
    "av": "av",
    "jinja2": "Jinja2",
    "kaldi_native_fbank": "kaldi-native-fbank",
    "nemo": "nemo_toolkit",
    "numpy": "numpy",
    "onnx": "onnx",
    "onnx_asr": "onnx-asr",
    "onnxruntime": "onnxruntime",
    "sentencepiece": "sentencepiece",
    "sherpa_onnx": "sherpa-onnx",
    "soundfile": "soundfile",
    "soxr": "soxr",
    "torch": "torch",
    "whisper_normalizer": "whisper_normalizer",
}
# Parity runs the stock runtimes in another process, and the manifest lists every version.
UNSEEN_IMPORTS = {"parity": {"sherpa_onnx", "onnx_asr"}, "package": set(LIBRARIES)}


@cache
def library_version(module: str) -> str:
    return version(LIBRARIES[module]).partition("+")[0]  # torch's CPU and CUDA builds give the same bytes here


def stamp(stage: str) -> str:
    files, libraries = set(), set(UNSEEN_IMPORTS.get(stage, ()))
    pending = [f"nemo2onnx.stages.{stage}"]
    while pending:
        top, *parts = pending.pop().split(".")
        if top != PACKAGE.name:
            libraries.add(top)
            continue
        for path in (PACKAGE.joinpath(*parts).with_suffix(".py"), PACKAGE.joinpath(*parts, "__init__.py")):
            if path not in files and path.is_file():
                files.add(path)
                pending += _imports(path)
    # A module that names a "data" folder depends on the files in the one beside it.
    for folder in {path.parent / "data" for path in files if '"data"' in _source(path)}:
        files.update(path for path in folder.glob("*") if path.is_file())
    digest = hashlib.sha256()
    for path in sorted(files):
        digest.update(path.relative_to(PACKAGE).as_posix().encode() + path.read_bytes())
    versions = (f"{name} {library_version(name)}" for name in sorted(libraries & set(LIBRARIES)))
    return "\n".join([digest.hexdigest(), *versions, ""])


@cache
def _source(path: Path) -> str:
    return path.read_text("utf-8")


@cache
def _imports(path: Path) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(_source(path))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
