"""Stamps for the user's checkpoints, speech and plans. They hash content, so they are the same in every clone."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json, text_sha256, write_json
from nemo2onnx.core.settings import BUILT_IN_SPEECH, Params, Speech
from nemo2onnx.export.calibrate.published_plan import plan_file
from nemo2onnx.export.checkpoint import forms
from nemo2onnx.export.speech_sets.drawing import drawn_rows
from nemo2onnx.pipeline.conf.params import conf_key
from nemo2onnx.pipeline.privacy import private_parts
from nemo2onnx.pipeline.stamps.hash_memo import remembered_hashes
from nemo2onnx.pipeline.workspace import Workspace

# Recordings are hashed until their durations add up to this many times what the speech stage needs.
SPARE_SPEECH = 4
PRIVATE_PART_OF = {"file": "model", "manifest": "speech"}
NOT_SHARED = "`share` in conf/config.yaml keeps it from the remote, so its builds cannot be made here."
type Hasher = Callable[[list[Path]], dict[Path, str]]


@dataclass(frozen=True)
class OutsideInput:
    setting: str  # Its path, as `conf/` gives it.
    fingerprint: Callable[[Hasher], str]  # This raises _Absent if the files are not there.
    texts: Sequence[Path] = ()  # Its small text files, which a clone may have without the rest.


def input_stamps(workspace: Workspace, params: Params, read_only: bool = False) -> dict[str, str]:
    """Return the stamp of each outside input, and record their hashes in `artifacts/sources.json`.

    A clone that lacks an input uses the recorded hash, so that it can pull what was made from it from the remote.
    """
    record = workspace.artifact("sources.json")
    recorded = read_json(record) if record.exists() else {}
    current = {}
    stamps = {}
    absent: dict[str, str] = {}
    for name, source in _outside_inputs(workspace, params).items():
        if source is None:
            stamps[name] = "none\n"  # DVC warns of empty files.
            continue
        texts = {path.name: text_sha256(path) for path in source.texts if path.is_file()}
        try:
            sha256 = source.fingerprint(
                partial(remembered_hashes, memo=workspace.artifact("hashes", name), read_only=read_only)
            )
            current[name] = {"path": source.setting, "sha256": sha256, "texts": texts}
        except _Absent as error:
            from nemo2onnx.pipeline.dvc.repository import has_remote  # DVC is slow to import.

            if recorded.get(name, {}).get("path") != source.setting or not has_remote(workspace):
                raise UserError(str(error)) from error
            if edited := texts.items() - recorded[name].get("texts", {}).items():
                raise UserError(
                    f"{error}\nThe remote's work cannot stand in: {min(edited)[0]} has changed since it was recorded."
                ) from error
            current[name] = recorded[name]
            kind, _, key = name.partition("-")
            is_private = kind in PRIVATE_PART_OF and PRIVATE_PART_OF[kind] in private_parts(params, key)
            absent[source.setting] = NOT_SHARED if is_private else "Going by artifacts/sources.json and the remote."
        stamps[name] = f"{current[name]['sha256']}\n"
    for setting, consequence in sorted(absent.items()):
        print(f"The data of {setting} is not here. {consequence}")
    if current != recorded and not read_only:
        write_json(record, current)
    return stamps


class _Absent(Exception):
    pass


def _outside_inputs(workspace: Workspace, params: Params) -> dict[str, OutsideInput | None]:
    sources: dict[str, OutsideInput | None] = {}
    for key, checkpoint in params.checkpoints.items():
        sources[f"file-{key}"] = sources[f"manifest-{key}"] = None
        if checkpoint.file:
            file = _input_path(workspace, checkpoint.file)
            file = forms.locate(file) if file.exists() else file
            cards = [forms.companion_file(file, card) for card in checkpoint.cards]
            first, *others = *forms.weight_files(file), *forms.setting_files(file), *cards
            fingerprint = partial(_hash_files, [key, "file"], first, others)
            sources[f"file-{key}"] = OutsideInput(checkpoint.file, fingerprint, cards)
        if (speech := params.speech_of(key)).source not in BUILT_IN_SPEECH:
            manifest = _input_path(workspace, speech.source)
            fingerprint = partial(_hash_speech, speech, manifest)
            sources[f"manifest-{key}"] = OutsideInput(speech.source, fingerprint, [manifest])
    for key, quantization in params.quantizations.items():
        sources[f"plan-{key}"] = None
        if setting := params.checkpoints[quantization.checkpoint].plans.get(quantization.precision):
            place = [quantization.checkpoint, "plans"]
            file = plan_file(workspace.path(setting))
            sources[f"plan-{key}"] = OutsideInput(setting, partial(_hash_files, place, file, []))
    return sources


def _input_path(workspace: Workspace, setting: str) -> Path:
    if workspace.is_in_an_output(path := workspace.path(setting)):
        raise UserError(f"{setting} is in a folder that a build deletes and makes anew. Move it out of artifacts/.")
    return path


def _hash_files(place: list[str], file: Path, optional: list[Path], hasher: Hasher) -> str:
    if not file.is_file():
        raise _Absent(f"{conf_key(['checkpoints', *place])}: there is no file {file}.")
    hashes = hasher([file, *filter(Path.is_file, optional)])
    return _digest([hashes.get(path) for path in (file, *optional)])


def _hash_speech(speech: Speech, manifest: Path, hasher: Hasher) -> str:
    if not manifest.exists():
        raise _Absent(f"Cannot read the manifest {manifest}: there is no such file. Check its path.")
    rows = drawn_rows(manifest)
    sizes = {row.path: row.path.stat().st_size for row in rows if row.path.is_file()}
    if not sizes:
        raise _Absent(f"None of the recordings in {manifest} is there, such as {rows[0].path}. Check their paths.")
    to_hash = []
    seconds_left = SPARE_SPEECH * (speech.calibration_minutes + speech.trial_minutes) * 60
    for row in rows:
        if seconds_left > 0 and row.path in sizes and row.text.strip():
            to_hash.append(row.path)
            if row.duration and 1 <= row.duration <= 30:  # Count only clips of a length that the stage is sure to use.
                seconds_left -= row.duration
    contents = sizes | hasher(to_hash)
    return _digest([asdict(row) | {"path": contents.get(row.path)} for row in rows])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
