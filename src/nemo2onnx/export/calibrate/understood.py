"""Find speech that the float model gets mostly wrong. Such speech cannot show whether an export is accurate."""

from collections.abc import Mapping

from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors, words


def error_rate(clips: list[Clip], texts: Mapping[str, str]) -> float:
    errors = sum(word_errors(clip.text, texts[clip.name], clip.language) for clip in clips)
    return errors / max(1, sum(len(words(clip.text, clip.language)) for clip in clips))


def is_mostly_wrong(clips: list[Clip], texts: Mapping[str, str]) -> bool:
    return error_rate(clips, texts) > 0.5


def unknown_languages(clips: list[Clip], texts: Mapping[str, str]) -> set[str]:
    """Return the languages in which most words are wrong. `texts` holds the model's text by clip name."""
    spoken = [clip for clip in clips if clip.text]
    languages = {clip.language for clip in spoken}
    return {name for name in languages if is_mostly_wrong([c for c in spoken if c.language == name], texts)}


def refuse_unknown_speech(clips: list[Clip], texts: Mapping[str, str]) -> None:
    if is_mostly_wrong(clips, texts):
        raise UserError(
            f"The float model gets {min(error_rate(clips, texts), 1):.0%} of the words of this speech wrong, so the "
            "speech cannot show whether an export keeps its accuracy.\n"
            "Give a NeMo manifest of transcribed speech in the model's own language: pass it to `nemo2onnx export` as "
            "--speech, or set `speech` in the model's file in conf/checkpoint/."
        )
