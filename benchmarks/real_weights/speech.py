"""Split a manifest into speech to export with and speech to measure on."""

from pathlib import Path

from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.nemo_manifest import Row, read_manifest, write_manifest


def split(manifest: Path, for_export: Path) -> list[Clip]:
    """Write the manifest `for_export`, and return the clips that it leaves out.

    Those are the clips in a `test-other` folder if there are any, and otherwise every third clip.
    """
    rows = read_manifest(manifest)
    held_out = [row for row in rows if "test-other" in row.path.parts] or rows[::3]
    write_manifest(for_export, [row for row in rows if row not in held_out])
    return load(held_out)


def load(rows: list[Row]) -> list[Clip]:
    return [Clip(f"{row.line}", row.samples(), row.text, row.language or "en") for row in rows]
