"""Look a model up on the Hugging Face hub, pin it, and download it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi
from huggingface_hub.errors import OIDCError

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.settings import Hub
from nemo2onnx.export.checkpoint import transformers_format
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.checkpoint.fetch import NotFound, fetch_from_hub
from nemo2onnx.export.checkpoint.support import ADAPTERS

TRANSFORMERS_WEIGHTS = (transformers_format.WEIGHTS, transformers_format.SHARD_INDEX)
CARD_KEYS = ("language", "license", "license_name")


def pin(repo: str) -> tuple[Hub, dict[str, Any]]:
    """Return the repository's checkpoint at its latest revision, and what its card says. Prefer a `.nemo` file."""
    try:
        info = HfApi().model_info(repo, files_metadata=True, timeout=60)
    except (OSError, ValueError, OIDCError, httpx2.HTTPError) as error:
        raise UserError(
            f"{repo} is no file here, and the hub gives no such model: {str(error).strip().splitlines()[0]}\n"
            "If it is private or gated, set HF_TOKEN. Or download it another way, and give its path."
        ) from error
    files = [file for file in info.siblings or () if file.rfilename.endswith(".nemo")]
    if not files and any(file.rfilename == transformers_format.ADAPTER_CONFIG for file in info.siblings or ()):
        raise UserError(f"{repo} holds an {transformers_format.ADAPTER_CONFIG}: {ADAPTERS}")
    files = files or [file for file in info.siblings or () if file.rfilename in TRANSFORMERS_WEIGHTS][:1]
    if not files or not info.sha:
        raise UserError(f"{repo} holds neither a .nemo file nor a {transformers_format.WEIGHTS}.")
    if len(files) > 1:
        raise UserError(f"{repo} holds {len(files)} .nemo files. Download the one you want, and give its path.")
    (file,) = files
    hub = Hub(repo=repo, filename=file.rfilename, revision=info.sha, sha256=file.lfs.sha256 if file.lfs else None)
    return hub, {key: info.card_data.get(key) for key in CARD_KEYS} if info.card_data else {}


def fetch_checkpoint(hub: Hub, downloads: Path, advice: str, repin: str = "") -> Path:
    """Download the checkpoint, and return its `.nemo` file or its folder in the Transformers format."""

    def fetch(name: str, sha256: str | None = None) -> Path:
        checksum = sha256 and f"sha256:{sha256}"
        return fetch_from_hub(hub.repo, hub.revision, name, downloads, checksum=checksum, advice=advice, repin=repin)

    if hub.filename not in TRANSFORMERS_WEIGHTS:
        return fetch(hub.filename, hub.sha256)
    folder = fetch(transformers_format.CONFIG).parent
    if not (folder / hub.filename).exists():  # the weights come last, so if they are here the small files are too
        for name in (transformers_format.TOKENIZER, *transformers_format.PROCESSORS):
            with suppress(NotFound):
                fetch(name)
        describe(folder)  # a model of another kind is refused before its gigabytes are fetched
    if hub.filename == transformers_format.WEIGHTS:
        fetch(hub.filename, hub.sha256)
    else:
        fetch(hub.filename)
        for name in transformers_format.shard_names(folder):
            fetch(name)
    return folder
