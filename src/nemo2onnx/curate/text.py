"""Tidy a transcript."""

import re
import unicodedata
from itertools import groupby

from nemo2onnx.curate.settings import Text

# Two or more letters that each stand alone, perhaps with a plural. The "I" of "I'm" and the "L" of "L'eau" are not.
SPELLED = re.compile(r"(?<![\w'-])[^\W\d_](?: (?![AI]s\b)[^\W\d_](?!'(?!s\b)\w))+s?(?!\w)")


def clean(text: str, settings: Text) -> str:
    text = unicodedata.normalize("NFC", text)
    for pattern, replacement in settings.substitutions:
        text = pattern.sub(replacement, text)
    return " ".join(text.split())


def merge_abbreviations(text: str) -> str:
    """`the U S A` becomes `the USA`. Only capitals, and not in text that is all capitals: `il y a` is three words."""
    if text.isupper() and re.search(r"\w\w", text):
        return text
    return SPELLED.sub(lambda run: _join_capitals(run[0].split()), text)


def _join_capitals(letters: list[str]) -> str:
    parts = []
    for is_capital, group in groupby(letters, lambda letter: letter[0].isupper()):
        run = list(group)
        parts.append(("" if is_capital and set(run) != {"I"} else " ").join(run))
    return " ".join(parts)
