"""From two bundles' predictions for a segment to its transcript, or to the reason that it has none."""

from dataclasses import dataclass

from nemo2onnx.checkpoint.architecture import AUTO
from nemo2onnx.curate.hallucination import hallucinations
from nemo2onnx.curate.language import code_of, contradicts
from nemo2onnx.curate.settings import Choice, Settings
from nemo2onnx.curate.text import clean, merge_abbreviations
from nemo2onnx.speech.manifest import MODEL_LABELLED, SKIP, Fields
from nemo2onnx.speech.words import plain_words, word_errors, words

ROLES = ("primary", "fallback")
NOTES = "additional_notes"
# What rules a prediction out, besides the hallucination rules. Nothing rescues these.
EMPTY, UNSUPPORTED = "empty_prediction", "unsupported_language"


@dataclass(frozen=True)
class Prediction:
    bundle: str
    known_languages: frozenset[str]
    text: str
    language: str = ""  # that a prompted bundle tagged


def wer_pct(expected: str, heard: str, language: str) -> float:
    """Of characters, where the script has no spaces. Against no words at all, any word makes it 100."""
    errors, count = word_errors(expected, heard, language or AUTO), len(words(expected, language or AUTO))
    return round(100 * errors / (count or errors or 1), 2)


def label(predictions: list[Prediction], seconds: float, declared: str, settings: Settings) -> Fields:
    detected = next((prediction.language for prediction in predictions if prediction.language), "")
    is_mismatch = contradicts(detected, declared, seconds, settings.language)
    language = detected if is_mismatch else declared or detected
    flags = [_flags(prediction, seconds, language, settings) for prediction in predictions]
    notes = {role: ", ".join(found) for role, found in zip(ROLES, flags, strict=True) if found}
    primary, fallback = predictions
    cleaned = [clean(prediction.text, settings.text) for prediction in predictions]
    abbreviated = [merge_abbreviations(text) if settings.text.merge_abbreviations else text for text in cleaned]
    difference = wer_pct(abbreviated[0], abbreviated[1], language)
    # A bundle that is given twice is no second opinion.
    best, reason = choose(flags, None if primary.bundle == fallback.bundle else difference, settings.choice)
    if flags[best] and not reason:
        notes["choice"] = "both are flagged, but they agree"
    if is_mismatch:
        reason, notes["language"] = "language_mismatch", f"declared {declared}, heard {detected}"
    return {
        "text": "" if reason else abbreviated[best],
        SKIP: reason,
        MODEL_LABELLED: True,
        "labelled_by": predictions[best].bundle,
        **language_fields(language),
        "detected_lang": detected or None,
        "primary_model_prediction": primary.text,
        "fallback_model_prediction": fallback.text,
        "best_prediction": predictions[best].text,
        "best_prediction_source": ROLES[best],
        "cleaned_text": cleaned[best],
        "abbreviated_text": abbreviated[best],
        "wer_pct": difference,
        NOTES: notes,
    }


def language_fields(language: str) -> Fields:
    """NeMo reads the first, and Granary the others."""
    return dict.fromkeys(("lang", "source_lang", "target_lang"), language) if language else {}


def choose(flags: list[list[str]], difference: float | None, settings: Choice) -> tuple[int, str]:
    """The better prediction's index, and why even that one is rejected, if it is."""
    best = min(range(len(flags)), key=lambda n: (UNSUPPORTED in flags[n], EMPTY in flags[n], bool(flags[n])))
    if flags[best] in ([EMPTY], [UNSUPPORTED]):
        return best, flags[best][0]
    if difference is None or [UNSUPPORTED] in flags:  # there is no second opinion
        return best, "hallucination" if flags[best] else ""
    if flags[best] and ([EMPTY] in flags or difference > settings.rescue_wer_pct):
        return best, "hallucination"
    return best, "disagreement" if settings.max_wer_pct is not None and difference > settings.max_wer_pct else ""


def _flags(prediction: Prediction, seconds: float, language: str, settings: Settings) -> list[str]:
    if language and code_of(language) not in prediction.known_languages:
        return [UNSUPPORTED]
    if not plain_words(clean(prediction.text, settings.text)):
        return [EMPTY]
    return hallucinations(prediction.text, seconds, language, settings.hallucination)
