"""Edit `dvc.lock` stage by stage. DVC itself can neither merge it nor drop a generated stage from it."""

from pathlib import Path
from typing import Any

from dvc.utils.serialize import ParseError, dumps_yaml, parse_yaml

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import write_text


def forget_stages(path: Path, names: list[str]) -> None:
    if path.exists() and (stages := _read(path)).keys() & names:
        _write(path, {name: entry for name, entry in stages.items() if name not in names})


def merge(base: Path, ours: Path, theirs: Path) -> list[str]:
    """Merge `theirs` into `ours`, and return the stages that the two changed differently. For those, ours is kept."""
    old, mine, other = map(_read, (base, ours, theirs))
    merged = {}
    contested = []
    for name in mine | other:
        if mine.get(name) == old.get(name):
            merged[name] = other.get(name)
        else:
            merged[name] = mine.get(name)
            if other.get(name) not in (old.get(name), mine.get(name)):
                contested.append(name)
    _write(ours, {name: entry for name, entry in merged.items() if entry})
    return contested


def _read(path: Path) -> dict[str, Any]:
    """Return the stages of a lock file. It may be empty: Git gives an empty base when both sides added the file."""
    try:
        return dict((parse_yaml(path.read_text("utf-8"), str(path)) or {"stages": {}})["stages"])
    except (ParseError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a DVC lock file.") from error


def _write(path: Path, stages: dict[str, Any]) -> None:
    write_text(path, dumps_yaml({"schema": "2.0", "stages": stages}))
