"""A stamp for each kind of stage: it changes when the code, data or libraries that the stage runs on do."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path

from nemo2onnx.config.reach import reached
from nemo2onnx.workspace import PACKAGE

STAGES = (
    "download", "check", "speech", "convert", "export", "reference", "calibrate", "quantize", "metadata", "parity",
    "package", "evaluate", "report",
)  # fmt: skip
# The libraries that shape outputs, by the name that they are imported under.
LIBRARIES = {
    "av": "av",
    "icu4py": "icu4py",
    "jinja2": "Jinja2",
    "kaldi_native_fbank": "kaldi-native-fbank",
    "kaldialign": "kaldialign",
    "langcodes": "langcodes",
    "nemo": "nemo_toolkit",
    "numpy": "numpy",
    "onnx": "onnx",
    "onnx_asr": "onnx-asr",
    "onnxruntime": "onnxruntime",
    "regex": "regex",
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
    digest, libraries, data = hashlib.sha256(), set(UNSEEN_IMPORTS.get(stage, ())), set[Path]()
    for statement in reached(PACKAGE, f"nemo2onnx.stages.{stage}"):
        digest.update(f"{statement.path.relative_to(PACKAGE).as_posix()} {statement.meaning}".encode())
        libraries.update(name.partition(".")[0] for name in statement.imports)
        if "data" in statement.strings:  # code that names such a folder depends on the files in the one beside it
            data.update(filter(Path.is_file, statement.path.parent.glob("data/[!.]*")))
    for path in sorted(data):
        digest.update(path.relative_to(PACKAGE).as_posix().encode() + path.read_bytes())
    versions = (f"{name} {library_version(name)}" for name in sorted(libraries & set(LIBRARIES)))
    return "\n".join([digest.hexdigest(), *versions, ""])
