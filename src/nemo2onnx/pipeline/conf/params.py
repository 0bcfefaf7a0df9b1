"""Read and write `params.yaml`, which is generated from `conf/`, and notice when it was edited by hand."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import write_text
from nemo2onnx.core.installation import CURATE_SETTINGS
from nemo2onnx.core.settings import Params

HEADER = "# Generated from conf/ by the configure stage. Edit conf/, not this file.\n"
RESET_ADVICE = "To drop the edit, run: nemo2onnx configure --reset"
DERIVED_SECTIONS = ("builds", "quantizations", "packages")


def conf_key(path: Sequence[str]) -> str:
    """Return the file and key in `conf/` that a path into the settings comes from."""
    if len(path) > 1 and path[0] in ("variants", "checkpoints"):
        return ": ".join(filter(None, [f"conf/{path[0][:-1]}/{path[1]}.yaml", ".".join(path[2:])]))
    if path and path[0] in (*DERIVED_SECTIONS, "stages"):
        return "conf/variant/: a variant's `precisions` and `archive`, or its checkpoint's `name`"
    return f"conf/config.yaml: {'.'.join(path)}"


def conf_hash(folder: Path) -> str:
    """Hash the settings files in `folder`. Line endings are ignored, since Git rewrites them on Windows."""
    found = {path for path in folder.rglob("*.y*ml") if not path.name.startswith(".")}
    files = sorted(found - {folder / CURATE_SETTINGS})
    parts = (path.relative_to(folder).as_posix().encode() + path.read_bytes().replace(b"\r", b"") for path in files)
    return "sha256:" + hashlib.sha256(b"\0".join(parts)).hexdigest()


def _digests(values: dict[str, Any]) -> dict[str, str]:
    texts = {key: json.dumps(section, sort_keys=True, default=str) for key, section in values.items()}
    return {key: "x" + hashlib.sha256(text.encode()).hexdigest()[:12] for key, text in texts.items()}


def read_values(path: Path) -> tuple[dict[str, Any], set[str]]:
    """Return the file's values, and the names of the sections that were edited since `write_params`."""
    try:
        values = yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except FileNotFoundError as error:
        raise UserError("params.yaml is missing. Write it anew with: nemo2onnx configure") from error
    except yaml.YAMLError:
        values = None
    if not isinstance(values, dict):
        raise UserError(f"params.yaml was edited and is no longer valid YAML. {RESET_ADVICE}")
    written = values.pop("digests", None)
    found = _digests(values)
    return values, {key for key, _ in found.items() ^ (written.items() if isinstance(written, dict) else ())}


def read_params(path: Path) -> Params:
    try:
        return Params.model_validate(read_values(path)[0])
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"params.yaml: {'.'.join(map(str, first['loc']))}: {first['msg']}. {RESET_ADVICE}") from error


def write_params(path: Path, params: Params) -> None:
    values = params.model_dump(mode="json")
    text = HEADER + yaml.safe_dump(
        values | {"digests": _digests(values)}, sort_keys=False, default_flow_style=None, width=120
    )
    if not path.exists() or path.read_bytes() != text.encode():
        write_text(path, text)


def refuse_lost_edit(values: dict[str, Any], edited: set[str], composed: Params) -> None:
    """Refuse to overwrite an edited section of `params.yaml`, unless `conf/` now says the same."""
    settings = [path for path in _differences(values, composed.model_dump(mode="json")) if path[0] in edited]
    if settings:
        places = "; ".join(dict.fromkeys(map(conf_key, settings[:3])))
        raise UserError(f"params.yaml was edited, but it is generated. Make the change in {places}.\n{RESET_ADVICE}")


def _differences(left: Any, right: Any) -> Iterator[list[str]]:
    if isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            yield from ([str(key), *rest] for rest in _differences(left.get(key), right.get(key)))
    elif left != right:
        yield []
