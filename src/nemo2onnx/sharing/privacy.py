"""Keep the user's own speech and checkpoints from `dvc push`, with everything that holds them.

DVC takes an output's `push` flag only as a constant, but its `remote` from `params.yaml`. So each private output is
given a remote that is a folder in the workspace.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from nemo2onnx.config.settings import Params, Share
from nemo2onnx.errors import UserError
from nemo2onnx.files import write_text
from nemo2onnx.speech.sources import BUILT_IN
from nemo2onnx.workspace import TEMPLATE, Workspace

HOME = "stays-home"
# Any other may be private or gated.
PUBLIC_MODELS = {
    "nvidia/nemotron-3.5-asr-streaming-0.6b",
    "nvidia/nemotron-speech-streaming-en-0.6b",
    "nvidia/parakeet-ctc-0.6b",
    "nvidia/parakeet-tdt-0.6b-v2",
    "nvidia/parakeet-tdt-0.6b-v3",
    "nvidia/parakeet-unified-en-0.6b",
    "nvidia/parakeet_realtime_eou_120m-v1",
}
# What each kind of stage is run for, and what its cached outputs may hold. Git gets the others, which hold neither.
STAGES = {
    "download": ("checkpoints", {"model"}),
    "check": ("checkpoints", {"model"}),
    "speech": ("checkpoints", {"speech"}),
    "convert": ("checkpoints", {"model"}),
    "export": ("variants", {"model"}),
    "reference": ("variants", {"model", "speech"}),
    "calibrate": ("quantizations", {"model"}),
    "quantize": ("quantizations", {"model"}),
    "metadata": ("builds", {"model"}),
    "evaluate": ("builds", {"speech"}),
    "package": ("packages", {"archive"}),
}
NAMES_IN_PATHS = {"checkpoint", "variant", "precision", "archive"}


def private_parts(params: Params, key: str) -> set[str]:
    return _private(key, params.checkpoints[key].model_dump(), params.speech_of(key).source, params.share)


def stage_items(params: Params) -> dict[str, dict[str, dict[str, str | None]]]:
    """The `stages` of `params.yaml`. They are apart from the settings, so that asking to share reruns nothing."""
    items: dict[str, dict[str, dict[str, str | None]]] = {kind: {} for kind in STAGES}
    for kind, (group, holds) in STAGES.items():
        for key, item in getattr(params, group).items():
            names = {} if group == "checkpoints" else item.model_dump(include=NAMES_IN_PATHS)
            if group == "variants":
                del names["archive"]  # a pattern, and no name
            is_private = holds & private_parts(params, names.get("checkpoint", key))
            items[kind][key] = names | {"remote": HOME if is_private else None}
    quotes_own_speech = any("speech" in private_parts(params, key) for key in params.checkpoints)
    return items | {"report": {"all": {"remote": HOME if quotes_own_speech else None}}}


def prepare_home(workspace: Workspace, params: Params) -> None:
    """DVC refuses a remote that its config lacks, so a push without this one fails and leaks nothing."""
    home = {kind: [key for key, item in items.items() if item["remote"]] for kind, items in params.stages.items()}
    _refresh_push_list(workspace, str(home))
    if not any(home.values()):
        return
    stages = yaml.load((workspace.root / "dvc.yaml").read_bytes(), yaml.CSafeLoader)["stages"]
    if any(_has_open_output(stages.get(kind, {})) for kind, keys in home.items() if keys):
        raise UserError(
            "With this dvc.yaml, `dvc push` would upload your own speech or checkpoints. "
            f"Give its outputs a `remote` as in {TEMPLATE / 'dvc.yaml'}, "
            "or list them under `share` in conf/config.yaml."
        )
    config = workspace.root / ".dvc/config"
    text = config.read_text("utf-8") if config.exists() else ""
    if f'remote "{HOME}"' not in text:
        write_text(config, f"""{text.rstrip()}\n['remote "{HOME}"']\n    url = tmp/{HOME}\n""")


def _has_open_output(stage: Mapping[str, Any]) -> bool:
    """Whether a stage of `dvc.yaml` has one that goes to the default remote, whatever it holds."""
    flags: list[dict[str, Any]] = [
        next(iter(out.values())) if isinstance(out, dict) else {} for out in stage.get("do", stage).get("outs", ())
    ]
    return any(each.get("cache", True) and each.get("push", True) and "remote" not in each for each in flags)


def _refresh_push_list(workspace: Workspace, private: str) -> None:
    """DVC remembers what goes to each remote by the outputs' hashes, and so misses a change of their remotes."""
    record = workspace.root / ".dvc/tmp/private-outputs"
    if not record.exists() or record.read_text() != private:
        if (workspace.root / "dvc.lock").exists():
            from dvc.repo import Repo  # slow to import

            with Repo(str(workspace.root)) as repo:
                repo.drop_data_index()
        write_text(record, private)


def forget_outputs_of_unknown_origin(workspace: Workspace) -> None:
    """For a lock of 0.2.1. An output whose inputs have changed since may have been made from private ones."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    from nemo2onnx.sharing.lock_file import forget_stages

    lock_file = workspace.root / "dvc.lock"
    with suppress(DvcException), Repo(str(workspace.root)) as repo:  # it pushes nothing by files that it cannot read
        stale = [
            stage.addressing
            for stage in repo.index.stages
            for dep in stage.deps
            if dep.hash_info and "stamps" not in dep.def_path and "modified" in dep.workspace_status().values()
        ]
        stages = yaml.load(lock_file.read_bytes(), yaml.CSafeLoader)["stages"] if stale else {}
        forget_stages(lock_file, [made for name in stale for made in _made_from(stages, name)])


def forget_private_outputs(lock_file: Path, params: Params) -> None:
    """`dvc.lock` keeps outputs of earlier settings, as of an override, and `dvc push` goes by today's."""
    try:
        stages = dict(yaml.load(lock_file.read_bytes(), yaml.CSafeLoader)["stages"])
        exposed = [name for name in _made_private(stages, params.share) if not _is_home(name, params)]
    except FileNotFoundError, yaml.YAMLError, LookupError, TypeError:  # DVC pushes nothing by such a file either
        return
    if exposed:
        from nemo2onnx.sharing.lock_file import forget_stages  # DVC is slow to import

        forget_stages(lock_file, exposed)


def _private(key: str, checkpoint: Mapping[str, Any] | None, speech: str | None, share: Share) -> set[str]:
    parts = {"speech"} if speech and speech not in BUILT_IN and key not in share.speech else set()
    if checkpoint and not _is_public(checkpoint) and key not in share.checkpoints:
        parts |= {"model"} if key in share.archives else {"model", "archive"}
    return parts


def _is_public(checkpoint: Mapping[str, Any]) -> bool:
    if checkpoint.get("file"):
        return False
    return checkpoint.get("kind") != "real" or (checkpoint.get("hub") or {}).get("repo") in PUBLIC_MODELS


def _is_home(stage: str, params: Params) -> bool:
    kind, _, key = stage.partition("@")
    return params.stages[kind].get(key or "all", {}).get("remote") == HOME


def _made_private(stages: Mapping[str, Any], share: Share) -> set[str]:
    """The stages of a lock whose outputs are private, going by the settings that it records."""
    found = set()
    for name, stage in stages.items():
        kind, _, key = name.partition("@")
        if kind in ("download", "speech"):
            values = stage.get("params", {}).get("params.yaml", {})
            speech = values.get(f"checkpoints.{key}.speech") or values.get("speech", {}).get("source")
            if parts := _private(key, values.get(f"checkpoints.{key}"), speech, share):
                kinds = {kind for kind, (_, holds) in STAGES.items() if holds & parts}
                kinds |= {"report"} if "speech" in parts else set()
                found |= {made for made in _made_from(stages, name) if made.partition("@")[0] in kinds}
    return found


def _made_from(stages: Mapping[str, Any], first: str) -> set[str]:
    readers: dict[str, set[str]] = {}
    for name, stage in stages.items():
        for path in (PurePosixPath(dep["path"]) for dep in stage.get("deps", ())):
            for holder in (path, path.parent):
                readers.setdefault(str(holder), set()).add(name)
    found, pending = set(), {first}
    while pending:
        found.add(name := pending.pop())
        pending |= {reader for out in stages[name].get("outs", ()) for reader in readers.get(out["path"], ())} - found
    return found
