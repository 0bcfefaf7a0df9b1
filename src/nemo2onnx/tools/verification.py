"""Check an archive against its manifest, and run its sample.

The graphs run in this package's own runtime. `example.py` is code from the archive, so it is hashed and never run.
"""

from pathlib import Path

from nemo2onnx.api import Model
from nemo2onnx.core.checksums import SUMS, read_sums
from nemo2onnx.core.clutter import entries_in
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of
from nemo2onnx.core.installation import cache_folder
from nemo2onnx.core.languages import AUTO
from nemo2onnx.core.settings import WordBudget
from nemo2onnx.runtime.manifest import MANIFEST, Manifest
from nemo2onnx.runtime.unpacking import freshly_unpacked
from nemo2onnx.speech.words import word_errors, words

# This is the gates' widest default. The manifest's limits are not used, as an archive must not set its own test.
SAMPLE_BUDGET = WordBudget(share=0.15, floor=3)
NAMES_SHOWN = 3


def verify(archive: Path) -> list[str]:
    """Check an archive, and return a sentence about each check. The first failure raises a `UserError`."""
    findings = [_check_sum(archive)] if archive.is_file() else []
    with freshly_unpacked(archive, cache_folder()) as folder:
        present = _plain_files(folder, archive)
        manifest = Manifest.read_packed(folder / MANIFEST, archive)
        findings += [_check_files(present, manifest, archive), _check_gates(manifest, archive)]
        findings.append(_check_sample(folder, manifest, archive))
    if manifest.source.kind != "real":
        findings.append("Not the real model: it was made from a stand-in or a twin. Do not ship it.")
    return findings


def _check_sum(archive: Path) -> str:
    """Compare the archive with the SHA256SUMS beside it, because its manifest cannot vouch for itself."""
    sha256 = sha256_of(archive)
    listed = read_sums(archive.with_name(SUMS)).get(archive.name)
    if listed is None:
        return f"SHA-256 {sha256}. No {SUMS} beside it lists it: compare that with its publisher's."
    if listed != sha256:
        raise UserError(f"{archive} does not have the SHA-256 that the {SUMS} beside it lists. Download both again.")
    return f"SHA-256 {sha256}, as {SUMS} lists it."


def _plain_files(folder: Path, archive: Path) -> dict[str, Path]:
    entries = entries_in(folder)
    for name, path in entries.items():
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            raise UserError(f"{archive} holds {name!r}, which is not a plain file.")
    return {name: path for name, path in entries.items() if path.is_file() and name != MANIFEST}


def _check_files(present: dict[str, Path], manifest: Manifest, archive: Path) -> str:
    listed = manifest.files
    needed = {*manifest.graphs.values(), manifest.tokens, manifest.sample.file}
    problems = {
        "changed": [name for name in present if name in listed and sha256_of(present[name]) != listed[name]],
        "missing": sorted((needed | listed.keys()) - present.keys()),
        "not listed": [name for name in present if name not in listed],
    }
    if found := [f"{problem}: {_first_names(names)}" for problem, names in problems.items() if names]:
        raise UserError(f"{archive} does not match its manifest ({'; '.join(found)}). Download it again.")
    return f"Its {len(listed)} files match the manifest."


def _check_gates(manifest: Manifest, archive: Path) -> str:
    verdicts = manifest.gates or {}
    failed = [name for name, verdict in verdicts.items() if verdict not in ("passed", "not applicable")]
    passed = list(verdicts.values()).count("passed")
    if failed or not passed:
        raise UserError(f"{archive} did not pass its gates: {_first_names(failed) or 'it lists none'}.")
    return f"It records {passed} gates as passed."


def _check_sample(folder: Path, manifest: Manifest, archive: Path) -> str:
    model = Model(folder)
    sample = manifest.sample
    language = sample.language if model.bundle.model.prompts else AUTO
    text = model.transcribe(folder / sample.file, language).text
    if sample.heard is None:
        return "Its sample runs. A twin has random weights, so its text is not compared."
    # A real model may mishear a synthetic sample even in float. Its text then depends on chance.
    nemo_errors = word_errors(sample.text, sample.heard, sample.language)
    if manifest.source.kind == "real" and nemo_errors > SAMPLE_BUDGET.allowed(len(words(sample.text))):
        return f"Its sample runs, and gives {text!r}. NeMo mishears it too, so its text is not compared."
    count = len(words(sample.heard, sample.language))
    errors = word_errors(sample.heard, text, sample.language)
    if errors > SAMPLE_BUDGET.allowed(count) or (count and not text):
        raise UserError(f"{archive} mishears its sample: {text!r}\nExpected: {sample.heard!r}")
    return f"Its sample gives {text!r}: {errors} word errors in {count}."


def _first_names(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + more
