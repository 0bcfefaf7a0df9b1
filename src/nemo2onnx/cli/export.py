"""`nemo2onnx export`: one model to its archives, through a workspace of its own in the user's cache folder."""

import hashlib
import os
import shlex
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

from nemo2onnx.cli.init import make_repository, write_settings
from nemo2onnx.cli.pipeline import run_builds
from nemo2onnx.config.adding import Settings, Source, settings_for
from nemo2onnx.config.builds import Extras
from nemo2onnx.config.compose import compose
from nemo2onnx.config.params import conf_hash
from nemo2onnx.config.template import update_wiring
from nemo2onnx.errors import UserError
from nemo2onnx.files import expand_home, write_text
from nemo2onnx.guard.aside import set_aside
from nemo2onnx.guard.lock import owned
from nemo2onnx.release.delivery import deliver
from nemo2onnx.release.sums import SUMS
from nemo2onnx.runtime.bundle import cache_folder
from nemo2onnx.speech.manifest import Row, read_manifest, write_manifest
from nemo2onnx.stages.configure import configure
from nemo2onnx.stages.context import EXPORT_VARIABLE
from nemo2onnx.workspace import Workspace


def run(
    checkpoint: str,
    out: Path,
    speech: Path | None,
    precisions: list[str],
    tiers: list[str],
    target: str,
    name: str | None,
    overrides: list[str],
) -> None:
    source, out = Source.parse(checkpoint, name), expand_home(out).absolute()
    rows = read_manifest(expand_home(speech)) if speech else []
    _refuse_unusable_folder(out)
    workspace = workspace_of(source)
    print(f"Working in {workspace.root}", flush=True)
    create_workspace(workspace)
    with owned(workspace):
        settings = settings_for(source, speech and _for_stages(expand_home(speech), rows, workspace), workspace)
        keys = chosen_builds(settings, source.key, tiers, target, precisions)
        _write_conf(workspace, settings)
        # Builds that an earlier run asked for stay in the pipeline, so that asking for them again costs nothing.
        extras = Extras.read(workspace.params)
        extras.requested.update(keys)
        params = configure(workspace, compose(workspace.conf, overrides), overrides, extras)
        os.environ[EXPORT_VARIABLE] = shlex.join(["nemo2onnx", *sys.argv[1:]])
        outcome = run_builds(workspace, params, keys, pack=True)
        archives = [workspace.archive(params.builds[key].archive) for key in outcome.built]
        deliver(archives, out, workspace.artifact("delivered.sha256"))
    if archives:
        print(f"Archives and {SUMS}: {out}")
    if outcome.has_report:
        print(f"Report: {workspace.artifact('report.html')}")
    print(f"The same command resumes from {workspace.root}. Delete that folder once you have all that you need.")
    outcome.raise_any_failure()


def workspace_of(source: Source) -> Workspace:
    digest = hashlib.sha256(os.fsencode(source.local or source.text.lower())).hexdigest()
    return Workspace(cache_folder() / "exports" / f"{source.name}-{digest[:8]}")


def _for_stages(manifest: Path, rows: list[Row], workspace: Workspace) -> Path:
    """Stages run in the workspace, so a manifest with paths from the user's current folder gets a copy without them."""
    manifest = manifest.absolute()
    with chdir(workspace.root), suppress(UserError):
        if read_manifest(manifest) == rows:
            return manifest
    write_manifest(copy := workspace.artifact("speech.jsonl"), rows)
    return copy


def _refuse_unusable_folder(out: Path) -> None:
    """Now, and not after the minutes that a build takes."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise UserError(f"Cannot write in {out}: {error.strerror}. Give another folder as --out.") from error


def create_workspace(workspace: Workspace) -> None:
    """It appears whole or not at all, whenever the command is interrupted."""
    workspace.refuse_unusable_path()
    if not workspace.root.exists():
        workspace.root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=workspace.root.parent) as scratch:
            new = Workspace(Path(scratch, "new"))
            make_repository(new)
            write_settings(new, "release", None, empty=True)
            update_wiring(new)
            new.root.rename(workspace.root)


def _write_conf(workspace: Workspace, settings: Settings) -> None:
    """Anew each time, so that it follows the installed nemo2onnx. No variant is built unless it is asked for."""
    record = workspace.artifact("written-conf")
    if record.exists() and record.read_text() != conf_hash(workspace.conf):
        kept = set_aside(workspace, workspace.conf, "kept", Path("conf"))
        print(f"export writes conf/ anew, and takes changes through --set. The edited one is now {kept}.")
    record.unlink(missing_ok=True)
    write_settings(workspace, "release", None, empty=True)
    on_request = {key: {**variant, "precisions": []} for key, variant in settings.variants.items()}
    files = Settings(settings.checkpoints, on_request).files(workspace)
    for path in [*workspace.conf.glob("checkpoint/*.yaml"), *workspace.conf.glob("variant/*.yaml")]:
        path.unlink()
    for path, text in files.items():
        write_text(path, text)
    write_text(record, conf_hash(workspace.conf))


def chosen_builds(settings: Settings, key: str, tiers: list[str], target: str, precisions: list[str]) -> list[str]:
    """The builds that the options ask for. Variants for onnx-asr are added to `settings`."""
    variants = settings.variants
    for name, variant in list(variants.items()):
        if variant["target"] == "onnx-asr":  # a ready config's own, which would make the same archives
            del variants[name]
        elif variant["mode"] == "offline":
            variants[f"{name}-onnx-asr"] = variant | {"target": "onnx-asr"}
    offered = {_tier(name, key): name for name, variant in variants.items() if variant["target"] == target}
    if not offered:
        targets = ", ".join(dict.fromkeys(variant["target"] for variant in variants.values()))
        raise UserError(f"{target} cannot run this model. Choose --target from: {targets}")
    usual = [tier for tier, name in offered.items() if variants[name]["precisions"]]
    asked = [f"{tier}ms" if tier.isdecimal() else tier for tier in ("".join(t.lower().split()) for t in tiers)]
    if unknown := [tier for tier in asked if tier not in offered]:
        raise UserError(f"This model has no tier {unknown[0]} for {target}. Choose --tier from: {', '.join(offered)}")
    names = [offered[tier] for tier in asked or usual]
    return list(dict.fromkeys(f"{n}-{p}" for n in names for p in precisions or variants[n]["precisions"] or ["int8"]))


def _tier(variant: str, key: str) -> str:
    """`560ms`, `560ms-cached`, `offline` or `ctc`."""
    return variant.removeprefix(f"{key}-").removesuffix("-onnx-asr").removesuffix("-six-port")
