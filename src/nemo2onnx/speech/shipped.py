"""The synthetic clips that ship with the package, for the stand-ins and twins."""

from pathlib import Path

from nemo2onnx.speech.nemo_manifest import Row, read_manifest

SHIPPED = Path(__file__).parent / "data"


def non_english_rows() -> list[Row]:
    return read_manifest(SHIPPED / "multilingual.jsonl")
