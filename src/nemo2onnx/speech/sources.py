"""What the `speech.source` setting can name."""

import random
from pathlib import Path

from nemo2onnx.speech.manifest import Row, read_manifest

BUILT_IN = ("librispeech", "shipped")
SHIPPED = Path(__file__).parent / "data"
MOST_ROWS = 5000
# Of LibriSpeech clip 2086-149220-0033, the sample when the source is `librispeech`.
SAMPLE_TEXT = (
    "well i don't wish to see it any more observed phoebe turning away her eyes it is certainly very like the old "
    "portrait"
)


def shuffled(rows: list[Row]) -> list[Row]:
    """The same draw every time, so that a manifest sorted by speaker still gives a mixed sample."""
    return random.Random(0).sample(rows, min(len(rows), MOST_ROWS))


def manifest_rows(manifest: Path) -> list[Row]:
    return shuffled(read_manifest(manifest))


def foreign_rows() -> list[Row]:
    """The shipped clips in languages other than English."""
    return read_manifest(SHIPPED / "multilingual.jsonl")
