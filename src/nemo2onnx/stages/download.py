"""Put a checkpoint, as one `.nemo` file, and its model cards in the workspace, from wherever its settings say."""

import shutil
from pathlib import Path

from nemo2onnx.core.files import ensure_folder, link_or_copy, write_json, write_text
from nemo2onnx.core.heavy_imports import import_nemo
from nemo2onnx.core.settings import Hub
from nemo2onnx.export.checkpoint import forms
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.checkpoint.fetch import NotFound, fetch_from_hub
from nemo2onnx.export.checkpoint.hub import fetch_checkpoint
from nemo2onnx.pipeline.conf.params import conf_key
from nemo2onnx.runtime.manifest import Provenance
from nemo2onnx.stages.context import Context
from nemo2onnx.standins import standin_file


def run(context: Context) -> None:
    checkpoint = context.params.checkpoints[context.key]
    folder = ensure_folder(context.workspace.output_of("download", context.key))
    nemo_file = context.workspace.nemo_file(context.key)
    if checkpoint.file:
        source = forms.locate(context.workspace.path(checkpoint.file))
    elif checkpoint.kind == "real":
        assert checkpoint.hub
        source = _from_hub(context, checkpoint.hub, checkpoint.cards)
    else:
        assert checkpoint.standin
        source = nemo_file
        _write_test_checkpoint(checkpoint.standin, checkpoint.kind, nemo_file)
        for card in checkpoint.cards:
            write_text(folder / card, f"An archive of the real {checkpoint.name} holds its {card} here.\n")
    if source != nemo_file:
        _write_nemo_file(context, source, nemo_file)
        for card in checkpoint.cards:
            if (path := forms.companion_file(source, card)).is_file():
                shutil.copyfile(path, folder / card)

    sha256 = forms.weights_sha256(source)
    hub = checkpoint.hub
    origin = {}
    if hub and (hub.sha256.lower() == sha256 if hub.sha256 else not checkpoint.file and checkpoint.kind == "real"):
        origin = hub.model_dump(exclude={"sha256"})
        if not hub.sha256:
            setting = conf_key(["checkpoints", context.key])
            print(f"{hub.repo} is not pinned. To pin it, set hub.sha256: {sha256} in {setting}.")
    elif hub and checkpoint.kind == "real":
        origin = {"derived_from": hub.repo}
        print(f"{checkpoint.file} is not the pinned file of {hub.repo}. Its archives will say that it is derived.")
    provenance = Provenance(name=checkpoint.name, kind=checkpoint.kind, sha256=sha256, **origin)
    write_json(context.workspace.provenance(context.key), provenance.as_json())


def _write_nemo_file(context: Context, source: Path, nemo_file: Path) -> None:
    checkpoint = context.params.checkpoints[context.key]
    if source.is_dir() or checkpoint.ctc_branch:
        describe(source, checkpoint.ctc_branch)
        forms.repack(source, checkpoint.ctc_branch, nemo_file, context.scratch)
    elif checkpoint.file:
        # A link will not do: DVC would make the user's file read-only, and saving over it would damage the cache.
        shutil.copyfile(source, nemo_file)
    else:
        link_or_copy(source, nemo_file)


def _from_hub(context: Context, hub: Hub, cards: tuple[str, ...]) -> Path:
    downloads = context.workspace.downloads
    setting = conf_key(["checkpoints", context.key])
    advice = f"Or get {hub.filename} another way, and give its path as `file` in {setting}."
    repin = f"If you trust it, put that hash, without `sha256:`, as hub.sha256 in {setting}."
    source = fetch_checkpoint(hub, downloads, advice, repin)
    for card in cards:
        try:
            path = fetch_from_hub(hub.repo, hub.revision, card, downloads, checksum=None, advice=advice)
        except NotFound:
            print(f"{hub.repo} has no {card}, so its archives will have none.")
        else:
            shutil.copyfile(path, context.workspace.nemo_file(context.key).with_name(card))
    return source


def _write_test_checkpoint(family: str, kind: str, nemo_file: Path) -> None:
    if kind == "twin":
        import_nemo()
        from nemo2onnx.standins.twin import write_twin

        write_twin(family, nemo_file)
    else:
        shutil.copyfile(standin_file(family), nemo_file)
