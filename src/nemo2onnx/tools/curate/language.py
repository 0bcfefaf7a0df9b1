"""Which language a segment is in, and which bundles know it."""

from collections.abc import Iterable

from nemo2onnx.core.languages import is_language, language_code, language_codes, language_tag
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.tools.curate.recipe import DEFAULT, Language


def code_of(language: str) -> str:
    """Return the code without its region, such as `de` for `de-AT`, or an empty string if it is no language."""
    return language_code(language) if is_language(language) else ""


def known_languages(bundle: Bundle, settings: Language) -> frozenset[str]:
    listed = settings.known.get(bundle.manifest.source.name)
    return language_codes(listed or bundle.languages or settings.known[DEFAULT])


def usable_name(declared: str, bundles: Iterable[Bundle]) -> str:
    """Return the language with its region if a bundle has that prompt, or else without: NeMo refuses `de-AT`."""
    prompts = {language_tag(prompt) for bundle in bundles for prompt in bundle.model.prompts if is_language(prompt)}
    return declared if declared in prompts else code_of(declared)


def differs(detected: str, declared: str) -> bool:
    return bool(detected and declared) and code_of(detected) != code_of(declared)
