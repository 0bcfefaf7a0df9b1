"""Which language a segment is in, and which bundles know it."""

import re
from collections.abc import Iterable

from nemo2onnx.curate.settings import DEFAULT, Language
from nemo2onnx.runtime.bundle import Bundle

TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")
# Other codes for a language, mostly those of ISO 639-3.
SAME_AS = {
    "ara": "ar", "bul": "bg", "ces": "cs", "cmn": "zh", "dan": "da", "deu": "de", "ell": "el", "eng": "en", "est": "et",
    "fil": "tl", "fin": "fi", "fra": "fr", "heb": "he", "hin": "hi", "hrv": "hr", "hun": "hu", "ita": "it", "iw": "he",
    "jpn": "ja", "kor": "ko", "lav": "lv", "lit": "lt", "mlt": "mt", "nb": "no", "nld": "nl", "nn": "no", "nno": "no",
    "nob": "no", "nor": "no", "pol": "pl", "por": "pt", "ron": "ro", "rus": "ru", "slk": "sk", "slv": "sl", "spa": "es",
    "swe": "sv", "tha": "th", "tur": "tr", "ukr": "uk", "vie": "vi", "zho": "zh",
}  # fmt: skip


def code_of(language: str) -> str:
    """`de` for `de-AT` and `DE_de`: a model's guess at the region is not held against anyone."""
    code = re.split("[-_]", language.lower())[0]
    return SAME_AS.get(code, code)


def known_languages(bundle: Bundle, settings: Language) -> frozenset[str]:
    listed = settings.known.get(bundle.manifest["source"]["name"])
    return frozenset(map(code_of, listed or bundle.model.prompts or settings.known[DEFAULT]))


def usable_name(declared: str, bundles: Iterable[Bundle]) -> str:
    """As declared if a bundle has that prompt, and otherwise the bare code: `evaluate` takes `de`, but not `de-AT`."""
    prompts = {prompt.lower() for bundle in bundles for prompt in bundle.model.prompts}
    return declared if declared.lower().replace("_", "-") in prompts else code_of(declared)


def prompt_for(language: str, bundle: Bundle) -> str | None:
    return next((prompt for prompt in bundle.model.prompts if code_of(prompt) == code_of(language)), None)


def differs(detected: str, declared: str) -> bool:
    return bool(detected and declared) and code_of(detected) != code_of(declared)
