"""Choose a segment's transcript from two bundles' predictions, or find the reason to reject the segment."""

from dataclasses import dataclass

from nemo2onnx.speech.nemo_manifest import MODEL_LABELLED, SKIP, Fields
from nemo2onnx.speech.words import plain_words
from nemo2onnx.tools.curate.hallucination import hallucinations
from nemo2onnx.tools.curate.language import code_of, differs
from nemo2onnx.tools.curate.recipe import Choice, Settings
from nemo2onnx.tools.curate.text import clean, merge_abbreviations
from nemo2onnx.tools.curate.wer import disagreement_pct, verbatim_wer_pct, wer_pct

ROLES = ("primary", "fallback")
NOTES = "additional_notes"
# These two flags rule a prediction out even if the other bundle agrees with it.
EMPTY = "empty_prediction"
UNSUPPORTED = "unsupported_language"
UNCONFIRMED = "the other bundle disagrees, but may not know the language"


@dataclass(frozen=True)
class Prediction:
    bundle: str
    known_languages: frozenset[str]
    text: str
    language: str = ""  # The language that the bundle detected, if it has language prompts.


def label(predictions: list[Prediction], seconds: float, declared: str, settings: Settings) -> Fields:
    """Return the fields of a segment's row: its text, or the reason to skip it, and the evidence."""
    detected = next((prediction.language for prediction in predictions if prediction.language), "")
    trusted = detected if seconds >= settings.language.min_seconds else ""
    is_mismatch = differs(trusted, declared)
    language = trusted if is_mismatch else declared or trusted
    flags = [_flags(prediction, seconds, language, settings) for prediction in predictions]
    notes = {role: ", ".join(found) for role, found in zip(ROLES, flags, strict=True) if found}
    primary, fallback = predictions
    cleaned = [clean(prediction.text, settings.text) for prediction in predictions]
    abbreviated = [merge_abbreviations(text, language, settings.text) for text in cleaned]
    difference = wer_pct(abbreviated[0], abbreviated[1], language)
    agree = verbatim_wer_pct(abbreviated[0], abbreviated[1]) <= settings.choice.rescue_wer_pct
    # A bundle that is given twice is no second opinion.
    best, reason = choose(flags, None if primary.bundle == fallback.bundle else difference, agree, settings.choice)
    # A short segment's detected language may be right or wrong. If it is right, a bundle that lacks the language
    # wrote nonsense. If it is wrong, the bundle that detected it did. So the text counts only if both agree.
    is_unknown_to_one = any(code_of(detected) not in prediction.known_languages for prediction in predictions)
    if detected and not language and is_unknown_to_one and not agree and not reason:
        reason = "uncertain_language"
        notes["language"] = f"too short to trust {detected}, and the bundles disagree"
    disagreement = disagreement_pct(abbreviated[0], abbreviated[1], language)
    limit = settings.choice.max_disagreement_pct
    has_second_opinion = primary.bundle != fallback.bundle and [UNSUPPORTED] not in flags
    if limit is not None and disagreement > limit and has_second_opinion and not reason:
        may_be_foreign = predictions[best].known_languages - predictions[1 - best].known_languages
        if may_be_foreign and not (language or detected):
            notes["choice"] = UNCONFIRMED
        else:
            reason = "disagreement"
    if flags[best] and not reason:
        notes["choice"] = "both are flagged, but they agree"
    if is_mismatch:
        reason = "language_mismatch"
        notes["language"] = f"declared {declared}, heard {detected}"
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
        "disagreement_pct": disagreement,
        NOTES: notes,
    }


def language_fields(language: str) -> Fields:
    """Return the language under the key that NeMo reads, `lang`, and the two that Granary reads."""
    return dict.fromkeys(("lang", "source_lang", "target_lang"), language) if language else {}


def choose(flags: list[list[str]], difference: float | None, agree: bool, settings: Choice) -> tuple[int, str]:
    """Return the index of the better prediction, and the reason to reject it or an empty string."""
    best = min(range(len(flags)), key=lambda n: (UNSUPPORTED in flags[n], EMPTY in flags[n], bool(flags[n])))
    if flags[best] in ([EMPTY], [UNSUPPORTED]):
        return best, flags[best][0]
    if difference is None or [UNSUPPORTED] in flags:  # There is no second opinion.
        return best, "hallucination" if flags[best] else ""
    if flags[best] and ([EMPTY] in flags or not agree):
        return best, "hallucination"
    return best, "disagreement" if settings.max_wer_pct is not None and difference > settings.max_wer_pct else ""


def _flags(prediction: Prediction, seconds: float, language: str, settings: Settings) -> list[str]:
    if language and code_of(language) not in prediction.known_languages:
        return [UNSUPPORTED]
    if not plain_words(clean(prediction.text, settings.text)):
        return [EMPTY]
    return hallucinations(prediction.text, seconds, language, settings.hallucination)
