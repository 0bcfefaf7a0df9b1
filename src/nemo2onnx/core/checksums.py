"""Read and update files in `sha256sum`'s format, which may also hold a user's own lines."""

import codecs
from collections.abc import Collection, Mapping
from pathlib import Path

from nemo2onnx.core.files import temporary_path

SUMS = "SHA256SUMS"


def read_sums(path: Path) -> dict[str, str]:
    """Return the hashes in `path` by bare file name. A missing file lists nothing."""
    return {Path(name).name: sha256 for name, sha256 in map(_parse, _lines(path)) if name}


def update_sums(path: Path, sums: Mapping[str, str], dropped: Collection[str] = ()) -> None:
    """Write the lines for `sums`, and remove those for `dropped`. Every other line stays as it is."""
    lines = _lines(path)
    others = [line for line in lines if _parse(line)[0] not in {*sums, *dropped}]
    wanted = [*others, *(f"{sha256}  {name}".encode() for name, sha256 in sums.items())]
    if sorted(wanted) == sorted(lines):
        return
    if not wanted and not path.is_symlink():
        path.unlink()
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path(path).write_bytes(b"".join(line + b"\n" for line in wanted))
    temporary_path(path).replace(path)


def _lines(path: Path) -> list[bytes]:
    content = path.read_bytes() if path.is_file() else b""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell writes UTF-16.
        content = content.decode("utf-16", "replace").encode()
    return content.removeprefix(codecs.BOM_UTF8).splitlines()


def _parse(line: bytes) -> tuple[str, str]:
    """Return a line's file name and hash. Both are empty for a comment or a malformed line."""
    words = line.decode(errors="replace").strip().split(maxsplit=1)
    if len(words) < 2 or words[0].startswith("#"):
        return "", ""
    return words[1].removeprefix("*").removeprefix("./"), words[0].lower()
