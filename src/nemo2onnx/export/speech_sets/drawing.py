"""Draw rows from a source of speech, in the same order every time."""

import random
from pathlib import Path

from nemo2onnx.speech.nemo_manifest import Row, read_manifest

MOST_ROWS = 5000


def shuffled(rows: list[Row]) -> list[Row]:
    """Shuffle with a fixed seed, so that a manifest sorted by speaker gives a mixed sample, and always the same one."""
    return random.Random(0).sample(rows, min(len(rows), MOST_ROWS))


def drawn_rows(manifest: Path) -> list[Row]:
    return shuffled(read_manifest(manifest))
