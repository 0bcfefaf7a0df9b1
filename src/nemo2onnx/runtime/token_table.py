"""Read a bundle's table of pieces. A damaged one would give wrong text and no error, so it is checked first."""

import hashlib
from pathlib import Path

from nemo2onnx.core.errors import UserError

BLANK = "<blk>"


def read_pieces(file: Path, sha256: str | None, shown_as: Path) -> tuple[str, ...]:
    """Return the pieces without the blank, after checking them against the manifest's `sha256`, if it has one.

    Each line is `piece id`, or the piece alone in the six-port format.
    """
    data = file.read_bytes().replace(b"\r\n", b"\n")  # Git may rewrite line endings.
    lines = data.decode(errors="replace").removesuffix("\n").split("\n")
    pieces = lines if lines[-1] == BLANK else [line.removesuffix(f" {index}") for index, line in enumerate(lines)]
    is_in_order = lines[-1] == BLANK or all(piece != line for piece, line in zip(pieces, lines, strict=True))
    if pieces[-1] != BLANK or not is_in_order or len(pieces) < 2:
        cause = "is cut short or out of order"
    elif sha256 not in (None, hashlib.sha256(data).hexdigest()):
        cause = "does not have the hash in its manifest"
    else:
        return tuple(pieces[:-1])
    raise UserError(f"{shown_as} is damaged: its {file.name} {cause}. Download, unpack or build it again.")
