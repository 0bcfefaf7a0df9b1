"""Which language a segment is in, and which bundles know it."""

import re

from nemo2onnx.curate.settings import DEFAULT, Language
from nemo2onnx.runtime.bundle import Bundle

TAG = re.compile(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*")
SAME_AS = {"nb": "no", "nn": "no", "iw": "he", "cmn": "zh", "fil": "tl"}


def code_of(language: str) -> str:
    """`de` for `de-AT` and `DE_de`: a model's guess at the region is not held against anyone."""
    code = re.split("[-_]", language.lower())[0]
    return SAME_AS.get(code, code)


def known_languages(bundle: Bundle, settings: Language) -> frozenset[str]:
    listed = settings.known.get(bundle.manifest["source"]["name"])
    return frozenset(map(code_of, listed or bundle.model.prompts or settings.known[DEFAULT]))


def prompt_for(language: str, bundle: Bundle) -> str | None:
    return next((prompt for prompt in bundle.model.prompts if code_of(prompt) == code_of(language)), None)


def differs(detected: str, declared: str) -> bool:
    return bool(detected and declared) and code_of(detected) != code_of(declared)


def contradicts(detected: str, declared: str, seconds: float, settings: Language) -> bool:
    return differs(detected, declared) and seconds >= settings.min_seconds
