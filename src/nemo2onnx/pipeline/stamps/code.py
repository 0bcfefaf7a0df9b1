"""A stamp for each kind of stage: a hash of the modules and data that it imports, and its libraries' versions."""

import ast
import hashlib
from functools import cache
from importlib.metadata import version
from importlib.util import resolve_name
from pathlib import Path

from nemo2onnx.core.clutter import files_in
from nemo2onnx.core.files import text_sha256
from nemo2onnx.core.installation import PACKAGE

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
# No import shows these: parity runs the stock runtimes in another process, and the manifest lists every version.
UNSEEN_IMPORTS = {"parity": {"sherpa_onnx", "onnx_asr"}, "package": set(LIBRARIES)}


@cache
def library_version(module: str) -> str:
    return version(LIBRARIES[module]).partition("+")[0]  # torch's CPU and CUDA builds give the same outputs.


def stamp(stage: str, package: Path = PACKAGE) -> str:
    """Return the text of the stage's stamp. A package's data is whatever lies in its folder `data`."""
    names = imported_names(f"{package.name}.stages.{stage}", package)
    modules = {file for name in names if (file := _module_file(name, package))}
    data = (file for folder in {module.parent for module in modules} for file in files_in(folder / "data").values())
    hashes = sorted(f"{file.relative_to(package).as_posix()} {text_sha256(file)}" for file in (*modules, *data))
    libraries = sorted(LIBRARIES.keys() & {*names, *UNSEEN_IMPORTS.get(stage, ())})
    digest = hashlib.sha256("\n".join(hashes).encode()).hexdigest()
    return "\n".join([digest, *(f"{name} {library_version(name)}" for name in libraries), ""])


def imported_names(module: str, package: Path) -> set[str]:
    """Return the dotted names of all that `module` imports, directly or through the package's other modules."""
    found: set[str] = set()
    pending = [module]
    while pending:
        if (name := pending.pop()) and name not in found:
            found.add(name)
            pending.append(name.rpartition(".")[0])  # Importing a module imports its package first.
            if file := _module_file(name, package):
                pending += _imports_in(file.read_bytes(), ".".join(file.parent.relative_to(package.parent).parts))
    return found


@cache
def _module_file(name: str, package: Path) -> Path | None:
    top, *parts = name.split(".")
    candidates = (package.joinpath(*parts, "__init__.py"), package.joinpath(*parts).with_suffix(".py"))
    return next(filter(Path.is_file, candidates), None) if top == package.name else None


@cache
def _imports_in(source: bytes, own_package: str) -> list[str]:
    """List what a module imports, inside its functions too. A name after `from ... import` may be a module."""
    names: list[str] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), own_package)
            names += (f"{origin}.{alias.name}" for alias in node.names)
    return names
