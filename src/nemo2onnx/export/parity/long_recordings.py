"""The gate for long recordings: clips joined end to end must not lose words that they have one by one."""

import math
from itertools import accumulate

from tqdm import tqdm

from nemo2onnx.export.calibrate.checks import Check, added_errors
from nemo2onnx.export.calibrate.understood import refuse_unknown_speech
from nemo2onnx.export.parity.candidate import Candidate
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.stream import transcribe_clip
from nemo2onnx.speech.clips import join_clips, read_clips
from nemo2onnx.speech.words import words

LONG_RECORDINGS = "long recordings"
PAUSES = (0, 1, 0.3)  # seconds between the clips, in turn
LEAST_SECONDS = 60  # a streaming tier hears little more than this, because its short steps are slow


def long_recordings(candidate: Candidate, recognizer: Recognizer) -> Check:
    """Transcribe the clips alone and joined, as `nemo2onnx transcribe` does, and compare their word errors."""
    if not candidate.has_text:
        return Check.needs_text(LONG_RECORDINGS)
    blueprint = candidate.blueprint
    clips = read_clips(candidate.speech / "joined")
    if blueprint.geometry.mode != "offline":
        starts = accumulate((clip.seconds for clip in clips), initial=0.0)
        clips = [clip for clip, start in zip(clips, starts, strict=False) if start < LEAST_SECONDS]
    alone = {
        clip.name: transcribe_clip(recognizer, clip) for clip in tqdm(clips, LONG_RECORDINGS, leave=False, disable=None)
    }
    if blueprint.checkpoint.kind == "real" and blueprint.precision == "fp32":  # otherwise the trial checked this
        refuse_unknown_speech(clips, alone)
    clips *= math.ceil(LEAST_SECONDS / sum(clip.seconds for clip in clips))  # repeat, or it is too short to be cut
    joined = join_clips("joined", clips, PAUSES)
    text_alone = {joined.name: " ".join(alone[clip.name] for clip in clips)}
    text_joined = {joined.name: transcribe_clip(recognizer, joined)}
    before, after, by_chance = added_errors([joined], text_alone, text_joined, candidate.noise_deviations)
    count = len(words(joined.text, joined.language))
    limit = max(candidate.gates.long_recordings.allowed(count), by_chance)
    note = f"errors alone {before}, joined {after}, of {count} words"
    return Check(LONG_RECORDINGS, limit, after - before, note=note)
