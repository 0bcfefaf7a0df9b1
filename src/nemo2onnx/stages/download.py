"""Put a checkpoint and its model cards in the workspace, from wherever its settings say."""

import shutil
from pathlib import Path

from nemo2onnx.checkpoint.download import NotFound, fetch_from_hub
from nemo2onnx.config.params import conf_key
from nemo2onnx.config.settings import Hub
from nemo2onnx.files import link_or_copy, sha256_of, write_json, write_text
from nemo2onnx.heavy_imports import import_nemo
from nemo2onnx.stages.context import Context


def run(context: Context) -> None:
    checkpoint = context.params.checkpoints[context.key]
    folder, nemo_file = context.workspace.output("checkpoints", context.key), context.workspace.nemo_file(context.key)
    if checkpoint.file:
        # Copied, not linked: DVC makes its outputs read-only, and saving over a linked file would damage its cache.
        local = context.workspace.path(checkpoint.file)
        shutil.copyfile(local, nemo_file)
        for card in checkpoint.cards:
            if local.with_name(card).is_file():
                shutil.copyfile(local.with_name(card), folder / card)
    elif checkpoint.kind == "real":
        assert checkpoint.hub
        _from_hub(context, checkpoint.hub, checkpoint.cards, nemo_file)
    else:
        assert checkpoint.standin
        _substitute(checkpoint.standin, checkpoint.kind, nemo_file)
        for card in checkpoint.cards:
            write_text(folder / card, f"An archive of the real {checkpoint.name} holds its {card} here.\n")
    sha256, hub = sha256_of(nemo_file), checkpoint.hub
    pinned = (
        hub.model_dump()
        if hub and (hub.sha256.lower() == sha256 if hub.sha256 else not checkpoint.file and checkpoint.kind == "real")
        else {}
    )
    write_json(folder / "source.json", {"name": checkpoint.name, "kind": checkpoint.kind, **pinned, "sha256": sha256})


def _from_hub(context: Context, hub: Hub, cards: tuple[str, ...], nemo_file: Path) -> None:
    downloads, setting = context.workspace.artifact("downloads"), conf_key(["checkpoints", context.key])
    advice = f"Or get {hub.filename} another way, and give its path as `file` in {setting}."
    repin = f"If you trust it, put that hash, without `sha256:`, as hub.sha256 in {setting}."
    checksum = hub.sha256 and f"sha256:{hub.sha256}"
    link_or_copy(
        fetch_from_hub(hub.repo, hub.revision, hub.filename, downloads, checksum=checksum, advice=advice, repin=repin),
        nemo_file,
    )
    if not hub.sha256:
        print(f"{hub.repo} is not pinned. To pin it, set hub.sha256: {sha256_of(nemo_file)} in {setting}.")
    for card in cards:
        try:
            path = fetch_from_hub(hub.repo, hub.revision, card, downloads, checksum=None, advice=advice)
        except NotFound:
            print(f"{hub.repo} has no {card}, so its archives will have none.")
        else:
            shutil.copyfile(path, nemo_file.with_name(card))


def _substitute(family: str, kind: str, nemo_file: Path) -> None:
    if kind == "twin":
        import_nemo()
        from nemo2onnx.standins.twin import write_twin

        write_twin(family, nemo_file)
    else:
        shutil.copyfile(Path(__file__).parents[1] / "standins" / "data" / f"{family}.nemo", nemo_file)
