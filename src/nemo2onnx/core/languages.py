"""Parse and compare the names of languages."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from nemo2onnx.core.errors import UserError

AUTO = "auto"  # No language is named, so the model decides.
_UNDETERMINED = (None, "und", "mul")
# Models and corpora name either written standard of Norwegian, or neither, for the same speech.
_SAME_AS = {"nb": "no", "nn": "no"}


def language_tag(typed: object) -> str:
    """Return the standard tag: `en` for en, EN, eng and English, `en-US` for en_us, and AUTO for auto or nothing."""
    if tag := _tag(typed) if isinstance(typed, str) else None:
        return tag
    raise UserError(f"{typed!r} is not a language. Give a code such as de or de-DE, a name such as German, or {AUTO}.")


def language_code(typed: object) -> str:
    """Return the language without its script and region: `de` for de-AT, DE_de, deu and German."""
    code = language_tag(typed).partition("-")[0]
    return _SAME_AS.get(code, code)


def is_language(name: str) -> bool:
    """Return whether `name`, such as a model's prompt or a tag of its card, is a language. AUTO is not one."""
    return _tag(name) not in (None, AUTO)


def language_codes(names: Iterable[str]) -> frozenset[str]:
    """Return the codes of those `names` that are languages."""
    return frozenset(language_code(name) for name in names if is_language(name))


def script_of(typed: str) -> str:
    """Return the ISO 15924 code of the script that the language names or usually has: `Hant` for zh-TW."""
    import langcodes

    tag = language_tag(typed)
    return "Zzzz" if tag == AUTO else langcodes.Language.get(tag).maximize().script or "Zzzz"


def closest_language(typed: str, names: Iterable[str]) -> str | None:
    """Return the name that best matches the language `typed`, or None if none is of that language.

    A region that is not among `names` is treated like the bare code.
    """
    wanted = language_tag(typed).split("-")

    def distance(name: str) -> tuple[bool, ...]:
        language, *rest = language_tag(name).split("-")
        is_other_script = script_of(name) != script_of(typed)
        return language != wanted[0], is_other_script, not set(rest) & set(wanted[1:]), bool(rest)

    candidates = (name for name in sorted(names) if _tag(name) and language_code(name) == language_code(typed))
    return min(candidates, key=distance, default=None)


@lru_cache(maxsize=4096)
def _tag(typed: str) -> str | None:
    name = typed.strip().removeprefix("\ufeff")
    if name.lower() in ("", AUTO):
        return AUTO
    import langcodes  # It is imported late, so that a run which names no language does not wait for it.

    # Nemotron writes enGB for en-GB, and a POSIX locale ends in its encoding.
    code = re.sub(r"^([a-z]{2})([A-Z]{2})$", r"\1-\2", re.sub(r"(?<=_[A-Z]{2})[.@].+", "", name))
    with suppress(ValueError):
        # Only the language need be registered: Nemotron's prompts have regions such as hi-HI.
        language = langcodes.Language.get(langcodes.standardize_tag(code, macro=True))
        if re.fullmatch("[a-z]{2,3}", bare := language.language or "und") and langcodes.tag_is_valid(bare):
            return AUTO if language.language in _UNDETERMINED else language.to_tag()
    # The search by name ignores punctuation, and would read `en,de` as Ende. Three letters are a code, not a name.
    if re.search(r"[,;/+&|]|\d", name) or (name.isascii() and not re.search("[A-Za-z]{4}", name)):
        return None
    for named_in in ("en", None):  # Try English names first, and then those in any language.
        with suppress(LookupError, ValueError):
            return _tag(langcodes.find(name, named_in).to_tag())
    return None
