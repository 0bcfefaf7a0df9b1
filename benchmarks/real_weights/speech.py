"""Split a LibriSpeech manifest into speech to calibrate on and speech to evaluate on."""

import random
from pathlib import Path

from nemo2onnx.errors import UserError
from nemo2onnx.speech.audio import read_audio
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.manifest import Row, read_manifest

CALIBRATION_SECONDS = 180
LONGEST_SECONDS = 30  # Whisper's window


def split(manifest: Path) -> tuple[list[Clip], list[Clip]]:
    """LibriSpeech's training subsets share no speaker with its dev and test subsets."""
    rows = read_manifest(manifest)
    training, held_out = _within(rows, "train-"), _within(rows, "dev-", "test-")
    if not training or not held_out:
        raise UserError(f"{manifest} must name clips in LibriSpeech's train-* folders and in its dev-* or test-* ones.")
    random.Random(0).shuffle(training)
    calibration: list[Clip] = []
    while training and sum(clip.seconds for clip in calibration) < CALIBRATION_SECONDS:
        calibration.append(_clip(training.pop()))
    return calibration, list(map(_clip, held_out))


def _within(rows: list[Row], *subsets: str) -> list[Row]:
    # A clip lies in subset/speaker/ or subset/speaker/chapter/.
    return [row for row in rows if any(part.startswith(subsets) for part in row.path.parts[-4:-2])]


def _clip(row: Row) -> Clip:
    clip = Clip(row.path.stem, read_audio(row.path, row.offset, row.duration), row.text)
    if clip.seconds > LONGEST_SECONDS:
        raise UserError(f"{row.path} is longer than {LONGEST_SECONDS} s. Leave it out of the manifest.")
    return clip
