"""Look a model up on the Hugging Face hub, and pin it."""

import httpx2
from huggingface_hub import HfApi
from huggingface_hub.errors import OIDCError

from nemo2onnx.config.settings import Hub
from nemo2onnx.errors import UserError


def pin(repo: str) -> tuple[Hub, str | None]:
    """The repository's one `.nemo` file at today's revision, and the licence on its card."""
    try:
        info = HfApi().model_info(repo, files_metadata=True, timeout=60)
    except (OSError, ValueError, OIDCError, httpx2.HTTPError) as error:
        raise UserError(
            f"{repo} is no file here, and the hub gives no such model: {str(error).strip().splitlines()[0]}\n"
            "If it is private or gated, set HF_TOKEN. Or download its .nemo file and add that."
        ) from error
    files = [file for file in info.siblings or () if file.rfilename.endswith(".nemo")]
    if len(files) != 1 or not info.sha:
        raise UserError(f"{repo} holds {len(files)} .nemo files, not one. Download the one you want and add that.")
    (file,), card = files, info.card_data
    hub = Hub(repo=repo, filename=file.rfilename, revision=info.sha, sha256=file.lfs.sha256 if file.lfs else None)
    return hub, (card.get("license_name") or card.get("license")) if card else None
