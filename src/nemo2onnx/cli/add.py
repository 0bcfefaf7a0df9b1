"""`nemo2onnx add`: write the `conf/` files for a checkpoint of the user's own."""

import re
from pathlib import Path
from typing import Any

import yaml

from nemo2onnx.checkpoint.describe import describe
from nemo2onnx.checkpoint.download import fetch_from_hub
from nemo2onnx.checkpoint.hub import pin
from nemo2onnx.config.compose import compose
from nemo2onnx.config.presets import preset_variants
from nemo2onnx.errors import UserError
from nemo2onnx.files import expand_home, write_text
from nemo2onnx.guard.lock import owning_workspace
from nemo2onnx.speech.sources import foreign_rows
from nemo2onnx.stages.configure import configure
from nemo2onnx.workspace import Workspace

CARDS = ["bias.md", "explainability.md", "privacy.md", "safety.md"]


@owning_workspace
def run(workspace: Workspace, checkpoint: str, name: str | None, manifest: Path | None) -> None:
    local = expand_home(checkpoint)
    if name is None:
        name = re.sub(r"[^A-Za-z0-9._-]+", "-", local.name.removesuffix(".nemo")).strip("-._").lower()
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", name):
        raise UserError(f"{name!r} cannot name an archive. Give a --name of letters, digits, dots, - and _.")
    key = name.replace(".", "_")  # DVC reads a dot in a key as a path
    _refuse_existing(workspace, [workspace.conf / "checkpoint" / f"{key}.yaml"])
    for other, known in compose(workspace.conf, []).checkpoints.items():
        if known.name == name:
            raise UserError(
                f"conf/checkpoint/{other}.yaml is {name} already. Build that with `nemo2onnx build {other}` "
                "(set its `file` to use a local copy), or give this one another --name."
            )

    licence = None
    if local.is_file():
        source: dict[str, Any] = {"file": _as_setting(local, workspace)}
    elif checkpoint.endswith(".nemo") or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", checkpoint):
        raise UserError(f"There is no file {checkpoint}. Give a .nemo file, or a hub id such as OWNER/NAME.")
    else:
        hub, licence = pin(checkpoint)
        local = fetch_from_hub(
            hub.repo,
            hub.revision,
            hub.filename,
            workspace.artifact("downloads"),
            checksum=hub.sha256 and f"sha256:{hub.sha256}",
            advice="Or download it another way, and add the file.",
        )
        source = {"hub": hub.model_dump()}
    model, _ = describe(local)

    settings = {"name": name, "kind": "real", **source, "cards": CARDS}
    if licence:
        settings["licence"] = {"name": _literal(licence)}
    if manifest:
        settings["speech"] = _as_setting(expand_home(manifest), workspace)
    elif model.prompts:
        settings["languages"] = sorted({row.language for row in foreign_rows()} & set(model.prompts))
    files = {workspace.conf / "checkpoint" / f"{key}.yaml": settings}
    for tier, variant in preset_variants(model).items():
        files[workspace.conf / "variant" / f"{key}-{tier}.yaml"] = {"checkpoint": key, **variant}
    _write_all_or_none(workspace, files)
    for path in files:
        print(f"Wrote {path.relative_to(workspace.root)}")
    print(f"Build it with `dvc repro` or `nemo2onnx build`. Before you publish, check `licence` in {key}.yaml.")


def _write_all_or_none(workspace: Workspace, files: dict[Path, dict[str, Any]]) -> None:
    _refuse_existing(workspace, list(files))
    try:
        for path, values in files.items():
            write_text(path, yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True))
        configure(workspace, compose(workspace.conf, []))
    except BaseException:
        for path in files:
            path.unlink(missing_ok=True)
        raise


def _refuse_existing(workspace: Workspace, paths: list[Path]) -> None:
    for path in paths:
        if path.exists():
            raise UserError(
                f"{path.relative_to(workspace.root)} exists already. Choose another --name. "
                "A newer .nemo saved over the old one needs no adding: the next build picks it up."
            )


def _as_setting(path: Path, workspace: Workspace) -> str:
    """Relative where it is inside the workspace, so that the workspace can move."""
    path = path.parent.resolve() / path.name
    root = workspace.root.resolve()
    return _literal(f"./{path.relative_to(root).as_posix()}" if path.is_relative_to(root) else path.as_posix())


def _literal(text: str) -> str:
    return text.replace("${", "\\${")  # or Hydra would expand it
