"""The workspace that `nemo2onnx export` keeps for one model in the user's cache folder, and the builds in it."""

import hashlib
import os
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import ensure_folder, write_text
from nemo2onnx.core.installation import cache_folder
from nemo2onnx.pipeline.conf.adding import CheckpointSource, ConfFiles
from nemo2onnx.pipeline.conf.params import conf_hash
from nemo2onnx.pipeline.guards.set_aside import set_aside
from nemo2onnx.pipeline.new_workspace import fill_workspace, write_settings
from nemo2onnx.pipeline.wiring import update_wiring
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.nemo_manifest import Row, read_manifest, write_manifest


def workspace_of(source: CheckpointSource) -> Workspace:
    digest = hashlib.sha256(os.fsencode(source.local or source.text.lower())).hexdigest()
    return Workspace(cache_folder() / "exports" / f"{source.name}-{digest[:8]}")


def manifest_for_stages(manifest: Path, rows: list[Row], workspace: Workspace) -> Path:
    """Return a speech manifest that the stages can read from the workspace, where they run.

    If the manifest's paths only work from the user's current folder, this is a copy with absolute paths.
    """
    manifest = manifest.absolute()
    with chdir(workspace.root), suppress(UserError):
        if read_manifest(manifest) == rows:
            return manifest
    write_manifest(copy := workspace.artifact("speech.jsonl"), rows)
    return copy


def create_workspace(workspace: Workspace) -> None:
    """Create the workspace if it is missing. It is renamed into place last, so Ctrl-C cannot leave half of one."""
    workspace.refuse_unusable_path()
    if not workspace.root.exists():
        with tempfile.TemporaryDirectory(dir=ensure_folder(workspace.root.parent)) as scratch:
            new = Workspace(Path(scratch, "new"))
            fill_workspace(new, "release", None, empty=True)
            update_wiring(new)
            new.root.rename(workspace.root)


def write_conf(workspace: Workspace, settings: ConfFiles) -> None:
    """Write `conf/` anew, so that it matches the installed nemo2onnx. Its variants are built only on request."""
    record = workspace.artifact("written-conf")
    if record.exists() and record.read_text() != conf_hash(workspace.conf):
        kept = set_aside(workspace, workspace.conf, "kept", Path("conf"))
        print(f"export writes conf/ anew, and takes changes through --set. The edited one is now {kept}.")
    record.unlink(missing_ok=True)
    write_settings(workspace, "release", None, empty=True)
    on_request = {key: {**variant, "precisions": []} for key, variant in settings.variants.items()}
    files = ConfFiles(settings.checkpoints, on_request).files(workspace)
    for path in [*workspace.conf.glob("checkpoint/*.yaml"), *workspace.conf.glob("variant/*.yaml")]:
        path.unlink()
    for path, text in files.items():
        write_text(path, text)
    write_text(record, conf_hash(workspace.conf))


def chosen_builds(settings: ConfFiles, key: str, tiers: list[str], target: str, precisions: list[str]) -> list[str]:
    """Return the keys of the builds that the options ask for. This also adds variants for onnx-asr to `settings`."""
    variants = settings.variants
    for name, variant in list(variants.items()):
        if variant["target"] == "onnx-asr":  # A shipped onnx-asr variant would duplicate the one added below.
            del variants[name]
        elif variant["mode"] == "offline":
            variants[f"{name}-onnx-asr"] = variant | {"target": "onnx-asr"}
    offered = {_tier(name, key): name for name, variant in variants.items() if variant["target"] == target}
    if not offered:
        targets = ", ".join(dict.fromkeys(variant["target"] for variant in variants.values()))
        raise UserError(f"{target} cannot run this model. Choose --target from: {targets}")
    default_tiers = [tier for tier, name in offered.items() if variants[name]["precisions"]]
    asked = [f"{tier}ms" if tier.isdecimal() else tier for tier in ("".join(t.lower().split()) for t in tiers)]
    if unknown := [tier for tier in asked if tier not in offered]:
        raise UserError(f"This model has no tier {unknown[0]} for {target}. Choose --tier from: {', '.join(offered)}")
    names = [offered[tier] for tier in asked or default_tiers]
    return list(dict.fromkeys(f"{n}-{p}" for n in names for p in precisions or variants[n]["precisions"] or ["int8"]))


def _tier(variant: str, key: str) -> str:
    """Return the variant's tier as `--tier` names it, such as `560ms`, `560ms-cached`, `offline` or `ctc`."""
    return variant.removeprefix(f"{key}-").removesuffix("-onnx-asr").removesuffix("-six-port")
