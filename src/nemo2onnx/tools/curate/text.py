"""Tidy a transcript."""

import re
import unicodedata
from itertools import groupby

from nemo2onnx.tools.curate.language import code_of
from nemo2onnx.tools.curate.recipe import Text

# This matches two or more single letters and an optional plural "s", but not the "I" of "I'm" or the "L" of "L'eau".
SPELLED = re.compile(r"(?<![\w'-])[^\W\d_](?: (?![AI]s\b)[^\W\d_](?!'(?!s\b)\w))+s?(?!\w)")
SENTENCE_ENDS = ".?!"


def clean(text: str, settings: Text) -> str:
    text = unicodedata.normalize("NFC", text)
    for pattern, replacement in settings.substitutions:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def merge_abbreviations(text: str, language: str, settings: Text) -> str:
    """Join capitals that are spelled out, so that `the U S A` becomes `the USA`.

    Small letters stay apart, because `il y a` is three words. So does a text that is all in capitals.
    """
    if not settings.merge_abbreviations or (text.isupper() and re.search(r"\w\w", text)):
        return text

    def merged(run: re.Match[str]) -> str:
        parts = []
        start = run.start()
        for is_capital, group in groupby(run[0].split(" "), lambda letter: letter[0].isupper()):
            spaced = " ".join(group)
            before, after = text[:start].rstrip(), text[start + len(spaced) :]
            if not is_capital or set(spaced) <= {"I", " "}:
                parts.append(spaced)
            elif code_of(language) in ("en", ""):
                parts.append(_join_english(before, spaced, after, settings))
            else:
                parts.append(spaced.replace(" ", ""))
            start += len(spaced) + 1
        return " ".join(parts)

    return SPELLED.sub(merged, text)


def _join_english(before: str, spaced: str, after: str, settings: Text) -> str:
    """Join spelled capitals, but leave out an `I` or `A` that may be a word: swallowing a word does more harm."""
    letters = spaced.replace(" ", "")
    if not after or after[0] in SENTENCE_ENDS + "'-" or letters.removesuffix("s") in settings.abbreviations:
        return letters
    if letters.startswith("A") and (not before or before[-1] in SENTENCE_ENDS):
        return spaced
    head = letters.rstrip("I")
    return " ".join([head, *letters[len(head) :]])
