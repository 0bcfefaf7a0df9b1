"""DVC parses `dvc.lock` anew for each target and after each stage, and `params.yaml` for each stage. Once is enough."""

from copy import deepcopy
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import Any, TextIO

from dvc.utils import strictyaml
from dvc.utils.serialize import _yaml, parse_yaml
from dvc.utils.serialize._yaml import _dump

_parsed = lru_cache(maxsize=8)(parse_yaml)
_last_written: dict[str, Any] = {}


def remember_parsed_yaml() -> None:
    """In this process. It goes by the text, so an edit is always seen."""
    _yaml.parse_yaml = strictyaml.parse_yaml = _parse
    _yaml._dump = _write


def _parse(text: str, path: str, typ: str = "safe") -> Any:
    """Callers change what they get, so no two get the same object."""
    if typ == "safe":
        return deepcopy(_parsed(text, path))
    return _last_written.pop(text, None) or parse_yaml(text, path, typ)


def _write(document: Any, stream: TextIO) -> None:
    _dump(document, buffer := StringIO())
    stream.write(text := buffer.getvalue())
    if Path(getattr(stream, "name", "")).name == "dvc.lock":  # DVC's run cache is written in between
        _last_written.clear()
        _last_written[text] = document
