"""Stop `dvc push` from uploading the user's own speech and checkpoints, or any output that holds them.

An output's `push` flag must be a constant in `dvc.yaml`, but its `remote` can come from `params.yaml`. So each private
output gets the remote `stays-home`, which is a folder in the workspace.
"""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import write_text
from nemo2onnx.core.installation import TEMPLATE
from nemo2onnx.core.settings import BUILT_IN_SPEECH, Params, Share
from nemo2onnx.pipeline.workspace import STAGES, Workspace

PRIVATE_REMOTE = "stays-home"
# Any other hub model may be private or gated, so it is treated as the user's own.
PUBLIC_MODELS = {
    "nvidia/nemotron-3.5-asr-streaming-0.6b",
    "nvidia/nemotron-speech-streaming-en-0.6b",
    "nvidia/parakeet-ctc-0.6b",
    "nvidia/parakeet-tdt-0.6b-v2",
    "nvidia/parakeet-tdt-0.6b-v3",
    "nvidia/parakeet-unified-en-0.6b",
    "nvidia/parakeet_realtime_eou_120m-v1",
}
NAMES_IN_PATHS = {"checkpoint", "variant", "precision", "archive"}


def private_parts(params: Params, key: str) -> set[str]:
    """Return which of a checkpoint's "speech", "model" and "archive" must not be uploaded."""
    return _private_parts(key, params.checkpoints[key].model_dump(), params.speech_of(key).source, params.share)


def stage_items(params: Params) -> dict[str, dict[str, dict[str, str | None]]]:
    """Return the `stages` section of `params.yaml`: for each stage, the names in its paths and its outputs' remote.

    No stage lists this section among its params, so a change to `share` reruns nothing.
    """
    items: dict[str, dict[str, dict[str, str | None]]] = {}
    for kind, stage in STAGES.items():
        if not (stage.runs_for and stage.may_hold):
            continue
        items[kind] = {}
        for key, item in getattr(params, stage.runs_for).items():
            names = {} if stage.runs_for == "checkpoints" else item.model_dump(include=NAMES_IN_PATHS)
            if stage.runs_for == "variants":
                del names["archive"]  # A variant's `archive` is a pattern, and not yet a name.
            is_private = private_parts(params, names.get("checkpoint", key)).intersection(stage.may_hold)
            items[kind][key] = names | {"remote": PRIVATE_REMOTE if is_private else None}
    quotes_own_speech = any("speech" in private_parts(params, key) for key in params.checkpoints)
    return items | {"report": {"all": {"remote": PRIVATE_REMOTE if quotes_own_speech else None}}}


def note_what_stays_home(params: Params, has_remote: bool) -> None:
    """Tell the user what `dvc push` will leave out, since DVC does not."""
    if not params.stages:
        print("This workspace's `dvc push` uploads your own speech and checkpoints until you run: nemo2onnx configure")
        return
    names = {"speech": "speech", "model": "checkpoint", "archive": "archives"}
    for key in params.checkpoints if has_remote else ():
        if parts := private_parts(params, key):
            listed = ", ".join(name for part, name in names.items() if part in parts)
            print(f"`dvc push` leaves these of {key} at home: {listed}. See `share` in conf/config.yaml.")


def prepare_private_remote(workspace: Workspace, params: Params) -> None:
    """Add the remote for private outputs to DVC's config, and refuse a `dvc.yaml` that would upload them.

    If that remote is later removed from the config, `dvc push` fails and so leaks nothing.
    """
    private = {kind: [key for key, item in items.items() if item["remote"]] for kind, items in params.stages.items()}
    _refresh_push_list(workspace, str(private))
    if not any(private.values()):
        return
    stages = yaml.load((workspace.root / "dvc.yaml").read_bytes(), yaml.CSafeLoader)["stages"]
    if any(_always_pushes_an_output(stages.get(kind, {})) for kind, keys in private.items() if keys):
        raise UserError(
            "With this dvc.yaml, `dvc push` would upload your own speech or checkpoints. "
            f"Give its outputs a `remote` as in {TEMPLATE / 'dvc.yaml'}, "
            "or list them under `share` in conf/config.yaml."
        )
    config = workspace.root / ".dvc/config"
    text = config.read_text("utf-8") if config.exists() else ""
    if f'remote "{PRIVATE_REMOTE}"' not in text:
        write_text(config, f"""{text.rstrip()}\n['remote "{PRIVATE_REMOTE}"']\n    url = tmp/{PRIVATE_REMOTE}\n""")


def _always_pushes_an_output(stage: Mapping[str, Any]) -> bool:
    """Return whether a stage of `dvc.yaml` sends some output to the default remote, whatever that output holds."""
    flags: list[dict[str, Any]] = [
        next(iter(out.values())) if isinstance(out, dict) else {} for out in stage.get("do", stage).get("outs", ())
    ]
    return any(each.get("cache", True) and each.get("push", True) and "remote" not in each for each in flags)


def _refresh_push_list(workspace: Workspace, private: str) -> None:
    """Clear DVC's cached list of what to push if the private stages have changed. DVC notices only new hashes."""
    record = workspace.root / ".dvc/tmp/private-outputs"
    if not record.exists() or record.read_text() != private:
        if workspace.lock_file.exists():
            from nemo2onnx.pipeline.dvc.repository import forget_what_to_push

            forget_what_to_push(workspace)
        write_text(record, private)


def forget_outputs_of_unknown_origin(workspace: Workspace) -> None:
    """Drop from `dvc.lock` the stages whose inputs have changed, and all that follow them.

    This is for a workspace of version 0.2.1, where such outputs may have been made from private inputs.
    """
    from nemo2onnx.pipeline.dvc.lock_file import forget_stages
    from nemo2onnx.pipeline.dvc.repository import stages_with_changed_inputs

    if stale := stages_with_changed_inputs(workspace):
        stages = yaml.load(workspace.lock_file.read_bytes(), yaml.CSafeLoader)["stages"]
        forget_stages(workspace.lock_file, [made for name in stale for made in _stages_downstream_of(stages, name)])


def forget_private_outputs(lock_file: Path, params: Params) -> None:
    """Drop from `dvc.lock` the private outputs that the current settings would let `dvc push` upload.

    They were made under other settings, such as an override that named the user's own speech.
    """
    try:
        stages = dict(yaml.load(lock_file.read_bytes(), yaml.CSafeLoader)["stages"])
        exposed = [
            name for name in _stages_with_private_outputs(stages, params.share) if not _has_private_remote(name, params)
        ]
    # DVC cannot push from a missing or damaged lock file either.
    except FileNotFoundError, yaml.YAMLError, LookupError, TypeError:
        return
    if exposed:
        from nemo2onnx.pipeline.dvc.lock_file import forget_stages  # DVC is slow to import.

        forget_stages(lock_file, exposed)


def _private_parts(key: str, checkpoint: Mapping[str, Any] | None, speech: str | None, share: Share) -> set[str]:
    parts = {"speech"} if speech and speech not in BUILT_IN_SPEECH and key not in share.speech else set()
    if checkpoint and not _is_public(checkpoint) and key not in share.checkpoints:
        parts |= {"model"} if key in share.archives else {"model", "archive"}
    return parts


def _is_public(checkpoint: Mapping[str, Any]) -> bool:
    if checkpoint.get("file"):
        return False
    return checkpoint.get("kind") != "real" or (checkpoint.get("hub") or {}).get("repo") in PUBLIC_MODELS


def _has_private_remote(stage: str, params: Params) -> bool:
    kind, _, key = stage.partition("@")
    return params.stages[kind].get(key or "all", {}).get("remote") == PRIVATE_REMOTE


def _stages_with_private_outputs(stages: Mapping[str, Any], share: Share) -> set[str]:
    """Return the stages of `dvc.lock` whose outputs are private, judging by the settings recorded there."""
    found = set()
    for name, stage in stages.items():
        kind, _, key = name.partition("@")
        if kind in ("download", "speech"):
            values = stage.get("params", {}).get("params.yaml", {})
            speech = values.get(f"checkpoints.{key}.speech") or values.get("speech", {}).get("source")
            if parts := _private_parts(key, values.get(f"checkpoints.{key}"), speech, share):
                kinds = {kind for kind, each in STAGES.items() if parts.intersection(each.may_hold)}
                found |= {made for made in _stages_downstream_of(stages, name) if made.partition("@")[0] in kinds}
    return found


def _stages_downstream_of(stages: Mapping[str, Any], first: str) -> set[str]:
    """Return `first` and every stage of `dvc.lock` that reads its outputs, directly or through other stages."""
    readers: dict[str, set[str]] = {}
    for name, stage in stages.items():
        for path in (PurePosixPath(dep["path"]) for dep in stage.get("deps", ())):
            for holder in (path, path.parent):
                readers.setdefault(str(holder), set()).add(name)
    found = set()
    pending = {first}
    while pending:
        found.add(name := pending.pop())
        pending |= {reader for out in stages[name].get("outs", ()) for reader in readers.get(out["path"], ())} - found
    return found
