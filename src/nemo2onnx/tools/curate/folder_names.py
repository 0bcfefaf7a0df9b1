"""Keep the names of the user's folders out of the output, which is made to be shared."""

import hashlib
import json
import os.path
import re
from contextlib import suppress
from pathlib import Path, PurePath, PureWindowsPath

import platformdirs

from nemo2onnx.core.files import write_text
from nemo2onnx.speech.nemo_manifest import Fields

_NAMES_A_PATH = re.compile(r"(?i)file|path|dir|folder|audio_item_id")
# This matches a path that is at least three folders deep, or a shallower one with a file suffix.
_LOOKS_LIKE_A_PATH = re.compile(r"\S*[/\\]\w\S*[/\\](\S+[/\\]\S+|.*\.\w{1,5})")


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:20]


def shareable(name: str, source_folder: Path) -> str:
    """Return `name` without the user's folders in it.

    An absolute path becomes relative to the source. If it lies elsewhere, a digest stands for its folder.
    """
    if (path := _absolute(name)) is None:
        return name
    for folder in (source_folder, Path(os.path.realpath(source_folder))):
        # A path relative to the root would still name the user's home.
        if folder != folder.parent and path.is_relative_to(folder) and ".." not in path.parts:
            return path.relative_to(folder).as_posix()
    return f"{digest(str(path.parent))[:8]}/{path.name}"


def shareable_fields(fields: Fields, source_folder: Path) -> Fields:
    """Return `fields` with the user's folders taken out of every path.

    Text may start with a slash too. So a value is a path only if its key or its form says so, or the file exists.
    """

    def cleaned(key: str, value: object) -> object:
        if isinstance(value, dict):
            return shareable_fields(value, source_folder)
        if isinstance(value, list):
            return [cleaned(key, item) for item in value]
        if isinstance(value, str) and value.strip("/") and _absolute(value):
            is_path = _NAMES_A_PATH.search(key) or _LOOKS_LIKE_A_PATH.fullmatch(value) or os.path.lexists(value)
            return shareable(value, source_folder) if is_path else value
        return value

    return {key: cleaned(key, value) for key, value in fields.items()}


def remember_source(path: str) -> None:
    """Save the source's path in the user's cache, so that the next run can tell whether the source has moved."""
    with suppress(OSError):
        write_text(_cache_file(digest(path)), json.dumps(path))


def remembered_source(source_digest: str) -> str | None:
    with suppress(OSError, ValueError):
        return str(json.loads(_cache_file(source_digest).read_bytes()))
    return None


def _cache_file(source_digest: str) -> Path:
    return platformdirs.user_cache_path("nemo2onnx") / "curated" / f"{Path(source_digest).name}.json"


def _absolute(name: str) -> PurePath | None:
    name = re.sub(r"^file://(/(?=[A-Za-z]:))?", "", name)
    if name.startswith(("/", "~/")):
        return Path(os.path.expanduser(name))  # noqa: PTH111, because Path.expanduser raises if there is no home
    return PureWindowsPath(name) if re.match(r"[A-Za-z]:[\\/]|\\\\", name) else None
