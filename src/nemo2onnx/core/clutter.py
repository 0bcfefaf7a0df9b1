"""Recognise and skip clutter: the files that macOS and Windows leave in folders and archives."""

import re
from pathlib import Path, PurePath

_CLUTTER = re.compile(
    r"\._.*|\.DS_Store|__MACOSX|\.AppleDouble|\.localized|Icon\r|\.Spotlight-V100|\.Trashes|\.fseventsd"
    r"|\.TemporaryItems|(eh)?Thumbs\.db(:encryptable)?|desktop\.ini|\$RECYCLE\.BIN"
    r"|System Volume Information|.*[:\uf03a]Zone\.Identifier",
    re.IGNORECASE,
)


def is_clutter(relative: PurePath | str) -> bool:
    """Return whether the path is clutter, or lies in a folder that is."""
    return any(map(_CLUTTER.fullmatch, PurePath(relative).parts))


def entries_in(folder: Path) -> dict[str, Path]:
    """Return everything under `folder` except clutter, sorted, by its relative POSIX path."""
    entries = sorted((path.relative_to(folder).as_posix(), path) for path in folder.rglob("*"))
    return {name: path for name, path in entries if not is_clutter(name)}


def files_in(folder: Path) -> dict[str, Path]:
    return {name: path for name, path in entries_in(folder).items() if path.is_file()}
