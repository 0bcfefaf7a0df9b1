"""Work out the `conf/` files for a checkpoint that a user names by a path or a hub id."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import metadata_load

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import expand_home
from nemo2onnx.core.installation import TEMPLATE
from nemo2onnx.core.languages import is_language, language_code, language_codes
from nemo2onnx.core.settings import Conf
from nemo2onnx.export.checkpoint import forms
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.checkpoint.hub import fetch_checkpoint, pin
from nemo2onnx.pipeline.conf.compose import compose, escape_for_hydra
from nemo2onnx.pipeline.conf.presets import preset_variants
from nemo2onnx.pipeline.workspace import Workspace

CARDS = ["bias.md", "explainability.md", "privacy.md", "safety.md"]
USUAL_LANGUAGES = ["de", "es", "hi", "ru"]  # A multilingual model is tested in these if its card names none.
YAML_STYLE: dict[str, Any] = {"sort_keys": False, "default_flow_style": None, "allow_unicode": True}
CTC_TIER = "ctc"  # This suffix names a hybrid model's CTC branch.


@dataclass(frozen=True)
class CheckpointSource:
    text: str  # The path or hub id, as the user typed it.
    local: Path | None  # This is None for a hub id.
    name: str
    shipped_key: str | None  # The key of its config among those that ship with nemo2onnx, if it has one.

    @classmethod
    def parse(cls, text: str, name: str | None) -> CheckpointSource:
        path = expand_home(text)
        local = None
        if path.exists():
            local = forms.locate(path.parent.resolve() / path.name if path.is_file() else path.resolve())
        elif text.endswith((".nemo", ".ckpt", ".safetensors")) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", text):
            raise UserError(f"There is no file or folder {text}. Give a checkpoint, or a hub id such as OWNER/NAME.")
        default_name = re.sub(r"[^A-Za-z0-9._-]+", "-", (local or path).name.removesuffix(".nemo")).strip("-._").lower()
        shipped_key = _shipped_checkpoint(text, local, name or default_name)
        if name is None:
            name = _shipped_conf().checkpoints[shipped_key].name if shipped_key else default_name
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", name):
            raise UserError(f"{name!r} cannot name an archive. Give a --name of letters, digits, dots, - and _.")
        return cls(text, local, name, shipped_key)

    @property
    def key(self) -> str:
        return self.name.replace(".", "_")  # DVC would read a dot in a key as a separator.


@dataclass(frozen=True)
class ConfFiles:
    """The values of new files in `conf/checkpoint/` and `conf/variant/`, by each file's key."""

    checkpoints: dict[str, dict[str, Any]]
    variants: dict[str, dict[str, Any]]

    def files(self, workspace: Workspace) -> dict[Path, str]:
        return {
            workspace.conf / group / f"{key}.yaml": yaml.safe_dump(values, **YAML_STYLE)
            for group, by_key in (("checkpoint", self.checkpoints), ("variant", self.variants))
            for key, values in by_key.items()
        }


def conf_files_for(source: CheckpointSource, speech: Path | None, workspace: Workspace) -> ConfFiles:
    """Return the settings of a checkpoint and its variants.

    A model with a shipped config takes its pin, licence and tiers from that. For any other they come from the
    checkpoint itself, which is downloaded if need be.
    """
    checkpoint: dict[str, Any] = {"name": source.name, "kind": "real"}
    if source.local:
        checkpoint["file"] = escape_for_hydra(workspace.setting_for(source.local))
    if speech:
        checkpoint["speech"] = escape_for_hydra(workspace.setting_for(expand_home(speech)))
    shipped_key = source.shipped_key
    if shipped_key and not source.local:
        tiers = _shipped_tiers(shipped_key)
        has_ctc_branch = False
    else:
        local = source.local
        path, card = (local, _local_card(local)) if local else _fetch(source, checkpoint, workspace)
        model, _ = describe(path)
        forms.refuse_unsound_weights(path)
        tiers = _shipped_tiers(shipped_key) if shipped_key else preset_variants(model)
        has_ctc_branch = forms.has_ctc_branch(forms.read_config(path)) and () in model.contexts
        if not shipped_key:
            checkpoint |= _from_card(card, model.prompts)
    if shipped_key:
        shipped = _shipped_conf().checkpoints[shipped_key]
        checkpoint = shipped.model_dump(mode="json", exclude_defaults=True, exclude={"standin", "file"}) | checkpoint
    variants = {f"{source.key}-{tier}": {**variant, "checkpoint": source.key} for tier, variant in tiers.items()}
    settings = ConfFiles({source.key: checkpoint}, variants)
    if has_ctc_branch:
        key = f"{source.key}-{CTC_TIER}"
        settings.checkpoints[key] = checkpoint | {"name": f"{source.name}-{CTC_TIER}", "ctc_branch": True}
        settings.variants[key] = {"checkpoint": key, "target": "sherpa-onnx", "mode": "offline", "precisions": []}
    return settings


def _shipped_checkpoint(text: str, local: Path | None, name: str) -> str | None:
    """Return the key of the shipped config for this hub id, for these weights, or for a model of this name."""
    known = _shipped_conf().checkpoints
    if local is None:
        return next((key for key, c in known.items() if c.hub and c.hub.repo.lower() == text.lower()), None)
    sha256 = forms.weights_sha256(local)
    pinned = (key for key, c in known.items() if c.hub and c.hub.sha256 == sha256)
    named = (key for key, c in known.items() if c.hub and name in (c.name, Path(c.hub.repo).name))
    return next(chain(pinned, named), None)


def _shipped_tiers(checkpoint: str) -> dict[str, dict[str, Any]]:
    """Return a shipped checkpoint's variants by tier. If none is built by default, all become int8 defaults."""
    variants = {key: v for key, v in _shipped_conf().variants.items() if v.checkpoint == checkpoint}
    default_precision = {} if any(variant.precisions for variant in variants.values()) else {"precisions": ["int8"]}
    return {
        key.removeprefix(f"{checkpoint}-"): variant.model_dump(mode="json", exclude_defaults=True) | default_precision
        for key, variant in variants.items()
    }


@cache
def _shipped_conf() -> Conf:
    return compose(TEMPLATE / "conf", ["profile=release"])


def _fetch(source: CheckpointSource, checkpoint: dict[str, Any], workspace: Workspace) -> tuple[Path, dict[str, Any]]:
    """Download a hub model and add its pin to `checkpoint`. Return its path and the metadata of its model card."""
    hub, card = pin(source.text)
    path = fetch_checkpoint(hub, workspace.downloads, "Or download it another way, and give its path.")
    checkpoint["hub"] = hub.model_dump() | {"sha256": hub.sha256 or forms.weights_sha256(path)}
    return path, card


def _local_card(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, yaml.YAMLError):
        return metadata_load(path / "README.md") or {}
    return {}


def _from_card(card: dict[str, Any], prompts: dict[str, int]) -> dict[str, Any]:
    settings: dict[str, Any] = {"cards": CARDS}
    if licence := card.get("license_name") or card.get("license"):
        settings["licence"] = {"name": escape_for_hydra(str(licence))}
    listed = card.get("language") or []
    languages = [str(name) for name in (listed if isinstance(listed, list) else [listed])]
    languages = [name for name in languages if is_language(name)]
    if prompts:
        prompted = language_codes(prompts)
        languages = [name for name in languages or USUAL_LANGUAGES if language_code(name) in prompted]
    return settings | ({"languages": languages} if languages else {})
