"""Granary's rules for a transcript that a model made up."""

from nemo2onnx.speech.words import UNSPACED, plain_words, without_punctuation
from nemo2onnx.tools.curate.language import code_of
from nemo2onnx.tools.curate.recipe import DEFAULT, Hallucination


def hallucinations(text: str, seconds: float, language: str, settings: Hallucination) -> list[str]:
    """Return the names of the rules that `text` breaks."""
    broken = {
        "character_rate": len("".join(text.split())) > settings.max_characters_per_second * seconds,
        "stock_phrase": _is_stock_phrase(text, settings),
    }
    words = list(filter(None, (without_punctuation(word, "") for word in text.casefold().split())))
    if words and not UNSPACED.search(text):
        code = code_of(language)
        longest, *others = sorted(map(len, words), reverse=True)
        stands_out = bool(others) and longest >= settings.long_word_ratio * others[0]
        broken |= {
            "repetition": len(set(words)) / len(words) <= settings.distinct_word_share,
            "long_word": longest >= settings.long_word.get(code, settings.long_word[DEFAULT]),
            "relative_long_word": stands_out and code not in settings.compounding_languages,
        }
    return [rule for rule, is_broken in broken.items() if is_broken]


def _is_stock_phrase(text: str, settings: Hallucination) -> bool:
    said = plain_words(text)
    return any(
        (said[: len(stock)] if len(phrase) >= settings.phrase_prefix_characters else said) == stock
        for phrase in settings.phrases
        if (stock := plain_words(phrase))
    )
