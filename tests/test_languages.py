"""The names of languages, the prompts that they choose, and the languages that a bundle knows."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.languages import is_language, language_code, language_tag
from nemo2onnx.runtime.bundle import PUBLISHED_LANGUAGES, Bundle
from nemo2onnx.runtime.manifest import Manifest
from nemo2onnx.runtime.unpacking import unpack

ROOT = Path(__file__).parents[1]
ENGLISH = ["en", "EN", "eng", "English", "english", "en_US", "en-AU", " en-us ", "en_US.UTF-8", "English (US)"]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return Bundle.open(unpack(ROOT / "tests/released/archive-0.2.1.tar.bz2", tmp_path_factory.mktemp("released")))


@pytest.fixture(scope="module")
def prompted(released):
    config = yaml.safe_load((ROOT / "src/nemo2onnx/standins/data/nemotron.yaml").read_text("utf-8"))
    prompts = config["model_defaults"]["prompt_dictionary"]
    return replace(released, model=released.model.model_copy(update={"prompts": prompts}))


@pytest.mark.parametrize(
    "code, spellings",
    {
        "en": [*ENGLISH, "enGB"],
        "de": ["deu", "ger", "German", "Deutsch", "DE_de", "de_DE@euro", "de_DE.ISO-8859-1"],
        "zh": ["cmn", "cmn_hans_cn", "zh-TW", "Mandarin", "中文"],
        "no": ["nb", "nn-NO", "nob", "Norwegian"],
        "he": ["iw", "heb"],
        "auto": ["", "AUTO", "und"],
    }.items(),
)
def test_every_spelling_gives_one_code(code, spellings):
    assert {typed: language_code(typed) for typed in spellings} == dict.fromkeys(spellings, code)


@pytest.mark.parametrize(
    "typed", ["xx", "jp", "Englsh", "en,de", "en de", "en--", "English, German", "n/a", "1", 1, None]
)
def test_what_is_no_language_is_refused_and_not_guessed(typed):
    with pytest.raises(UserError, match="is not a language"):
        language_tag(typed)


@pytest.mark.parametrize(
    "locale, spellings",
    {
        "en-US": ENGLISH,
        "en-GB": ["en_gb", "enGB", "eng-GB", "en-UK", "en-Latn-GB"],
        "de-DE": ["de-AT", "German"],
        "hi-IN": ["hi", "hi-HI", "hin"],
        "zh-CN": ["zh", "cmn_hans_cn", "zh-SG"],
        "zh-TW": ["zh-Hant", "zh-HK"],
        "nb-NO": ["nb", "nob"],
        "no-NO": ["Norwegian"],
        "pt-BR": ["pt_BR", "Brazilian Portuguese"],
        "th-TH": ["th", "Thai"],
        "auto": ["Auto", "", "und"],
    }.items(),
)
def test_a_spelling_chooses_its_prompt(prompted, locale, spellings):
    assert {typed: prompted.model.locale(typed) for typed in spellings} == dict.fromkeys(spellings, locale)
    assert all(map(prompted.knows, spellings))


def test_each_prompt_keeps_its_own_number_and_a_language_without_one_is_refused(prompted):
    model = prompted.model
    assert {name: model.prompts[model.locale(name)] for name in model.prompts} == model.prompts
    assert [name for name in model.prompts if not is_language(name)] == ["auto"]
    assert not prompted.knows("Welsh")
    for typed in ("Welsh", "Englsh"):
        with pytest.raises(UserError, match=rf"no language '{typed}'.*de-DE"):
            model.locale(typed)


def test_an_old_archive_of_an_english_model_knows_english_alone(released):
    assert all(map(released.knows, [*ENGLISH, "auto", ""]))
    with pytest.raises(UserError, match=r"no language 'German'\. Choose from: auto, en$"):
        released.check_language("German")


@pytest.mark.parametrize(
    "changes, known",
    [
        ({"source": {"name": "parakeet-tdt-0.6b-v3"}}, "en de fr"),
        ({"source": {"name": "parakeet-tdt-0.6b-v3"}, "listed_languages": ["de-DE"]}, "en de fr"),
        ({"source": {"name": "mine"}, "listed_languages": ["de-DE"], "languages": {"tested": ["ja"]}}, "de ja"),
        ({"source": {"name": "mine"}, "listed_languages": [], "languages": {"tested": ["en"]}}, "en de fr ja"),
        (
            {"source": {"name": "parakeet-ctc-0.6b", "derived_from": "nvidia/a"}, "listed_languages": ["en"]},
            "en de fr ja",
        ),
    ],
)
def test_a_bundle_lacks_a_language_only_if_its_own_are_recorded(released, changes, known):
    values = released.manifest.as_json()
    source = values["source"] | changes["source"]
    bundle = replace(released, manifest=Manifest.model_validate(values | changes | {"source": source}))
    assert list(filter(bundle.knows, ["en", "de", "fr", "ja"])) == known.split()


def test_the_published_languages_agree_with_conf():
    checkpoints = [yaml.safe_load(path.read_bytes()) for path in (ROOT / "conf/checkpoint").glob("*.yaml")]
    listed = {checkpoint["name"]: checkpoint.get("languages", ["en"]) for checkpoint in checkpoints}
    for name, languages in PUBLISHED_LANGUAGES.items():
        assert languages.split() == sorted(listed[name])
