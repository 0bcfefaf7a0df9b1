"""The one place that parses the name of a language."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from nemo2onnx.errors import UserError

AUTO = "auto"  # no language is named: the model decides
_UNDETERMINED = (None, "und", "mul")
# Models and corpora name one written standard of Norwegian, or neither, and mean the same speech.
_SAME_AS = {"nb": "no", "nn": "no"}


def language_tag(typed: object) -> str:
    """The standard tag: `en` for en, EN, eng and English, `en-US` for en_us, and AUTO for auto or nothing."""
    if tag := _tag(typed) if isinstance(typed, str) else None:
        return tag
    raise UserError(f"{typed!r} is not a language. Give a code such as de or de-DE, a name such as German, or {AUTO}.")


def language_code(typed: object) -> str:
    """The language without its script and region: `de` for de-AT, DE_de, deu and German."""
    code = language_tag(typed).partition("-")[0]
    return _SAME_AS.get(code, code)


def is_language(name: str) -> bool:
    """For names that need not be one, such as a model's prompts and the tags of its card. AUTO is not."""
    return _tag(name) not in (None, AUTO)


def language_codes(names: Iterable[str]) -> frozenset[str]:
    """Of those among `names` that are languages."""
    return frozenset(language_code(name) for name in names if is_language(name))


@lru_cache(maxsize=4096)
def _tag(typed: str) -> str | None:
    name = typed.strip()
    if name.lower() in ("", AUTO):
        return AUTO
    import langcodes  # only now, so that a run which names no language does not wait for it

    # Nemotron writes enGB for en-GB, and a POSIX locale ends in its encoding.
    code = re.sub(r"^([a-z]{2})([A-Z]{2})$", r"\1-\2", re.sub(r"(?i)\.utf-?8$", "", name))
    with suppress(ValueError):
        # Only the language need be registered: Nemotron's prompts have regions such as hi-HI.
        language = langcodes.Language.get(langcodes.standardize_tag(code, macro=True))
        if re.fullmatch("[a-z]{2,3}", bare := language.language or "und") and langcodes.tag_is_valid(bare):
            return AUTO if language.language in _UNDETERMINED else language.to_tag()
    for named_in in ("en", None):  # English names first, then those in any language
        with suppress(LookupError, ValueError):
            if len(name) > 3 or not name.isascii():  # a shorter one was meant as a code
                return _tag(langcodes.find(name, named_in).to_tag())
    return None
