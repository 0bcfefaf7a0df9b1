"""The stand-ins recognise the shipped clips, and every generated checkpoint looks like a real one."""

import json
import math
import random
import re
import shutil
import tarfile
from pathlib import Path

import kaldialign
import pytest
import soundfile
import torch
import yaml
from torch.nn.modules.module import register_module_parameter_registration_hook
from whisper_normalizer.english import EnglishTextNormalizer

import nemo2onnx

# isort: split
from nemo.collections.asr.models import ASRModel

from nemo2onnx.speech.shipped import SHIPPED
from nemo2onnx.standins import twin
from nemo2onnx.standins.model import FAMILIES, Network, load_config, random_model
from nemo2onnx.standins.packing import write_nemo
from nemo2onnx.standins.tokenizer import invented_words, scored_pieces, train_tokenizer
from scripts.standins.batches import LOCALES, Batches
from scripts.standins.learner import Learner
from scripts.standins.train import spell
from scripts.standins.voices import ENGLISH, LANGUAGES, RATE, WORDS, draw_words

pytestmark = pytest.mark.lengthy
STANDINS = Path(nemo2onnx.__file__).parent / "standins" / "data"
CLIPS, MULTILINGUAL = (
    [{"lang": ENGLISH} | json.loads(line) for line in (SHIPPED / name).read_text(encoding="utf-8").splitlines()]
    for name in ("manifest.jsonl", "multilingual.jsonl")
)
BY_LOCALE = {locale: [clip for clip in CLIPS + MULTILINGUAL if clip["lang"] == locale] for locale in LANGUAGES}
TINY = {
    "encoder.n_layers": 2,
    "encoder.d_model": 32,
    "encoder.subsampling_conv_channels": 8,
    "decoder.prednet.pred_hidden": 24,
}


def write_random_checkpoint(family, path, **options):
    config, tokenizer, network = random_model(family, **options)
    write_nemo(path, config, tokenizer, network.state_dict())


@pytest.fixture(scope="module")
def standins():
    return {family: ASRModel.restore_from(STANDINS / f"{family}.nemo").eval() for family in FAMILIES}


def read(clip, silence=0.0):
    samples = torch.from_numpy(soundfile.read(SHIPPED / clip["audio_filepath"], dtype="float32")[0])
    return torch.nn.functional.pad(samples, (0, round(silence * RATE)))


@torch.no_grad()
def search(model, audio, prompt=ENGLISH):
    # NeMo's own transcribe() needs a validation_ds, which the real files lack too.
    prompts = model.cfg.model_defaults.get("prompt_dictionary")
    extra = {"prompt_indices": torch.tensor([prompts[prompt]])} if prompts else {}
    frames, length = model(input_signal=audio[None], input_signal_length=torch.tensor([len(audio)]), **extra)
    return model.decoding.rnnt_decoder_predictions_tensor(frames, length)[0]


def transcribe(model, audio, prompt=ENGLISH):
    return search(model, audio, prompt).text


def word_error_rate(model, clips, prompt=ENGLISH):
    errors = words = 0
    for clip in clips:
        heard = re.sub(r"<[\w-]+>", " ", transcribe(model, read(clip), prompt)).split()
        errors += kaldialign.edit_distance(clip["text"].split(), heard)["total"]
        words += len(clip["text"].split())
    return errors / words


@pytest.mark.parametrize("family", FAMILIES)
def test_word_error_rate(standins, family):
    assert word_error_rate(standins[family], CLIPS) <= 0.10


@pytest.mark.parametrize("right", [0, 1, 3, 6, 13])
def test_nemotron_knows_every_language_at_every_context(standins, right, monkeypatch):
    model = standins["nemotron"]
    monkeypatch.setattr(model.encoder, "att_context_size", [56, right])
    for locale, clips in BY_LOCALE.items():
        assert word_error_rate(model, clips[:4], locale) <= 0.10
        assert word_error_rate(model, clips[4:8], "auto") <= 0.10
    assert [word_error_rate(model, CLIPS[:1], prompt) for prompt in (ENGLISH, "auto")] == [0, 0]


@pytest.mark.parametrize("locale", LANGUAGES)
def test_the_prompt_decides_what_nemotron_writes(standins, locale):
    model, clips = standins["nemotron"], BY_LOCALE[locale][:3]
    text, audio = clips[0]["text"], read(clips[0], 1.0)
    assert [transcribe(model, audio, prompt) for prompt in (locale, "auto")] == [text, f"{text}<{locale}>"]
    assert all(word_error_rate(model, clips, other) > 0.5 for other in LANGUAGES if other != locale)


def test_language_tags_are_scattered_through_the_vocabulary():
    pieces = scored_pieces(train_tokenizer("nemotron", invented_words(1000), 1000))
    tags = [index for index, piece in enumerate(pieces) if re.fullmatch(r"<\w\w-\w\w>", piece)]
    assert (len(pieces), len(tags), tags[0]) == (1000, 39, 1)
    assert all(index + 1 not in tags for index in tags)


def test_eou_follows_each_utterance_and_nothing_else(standins):
    first, second = CLIPS[:2]
    text = transcribe(standins["eou"], torch.cat([read(first, 0.5), read(second, 0.5)]))
    assert [part.strip() for part in text.split("<EOU>")] == [first["text"], second["text"], ""]


@pytest.mark.parametrize("family", FAMILIES)
def test_silence_gives_no_text(standins, family):
    assert transcribe(standins[family], torch.zeros(3 * RATE)) == ""


def test_manifest_describes_the_clips():
    assert {clip["audio_filepath"] for clip in CLIPS + MULTILINGUAL} == {path.name for path in SHIPPED.glob("*.flac")}
    for clip in CLIPS + MULTILINGUAL:
        assert set(clip["text"].split()) <= set(LANGUAGES[clip["lang"]].words)
        info = soundfile.info(SHIPPED / clip["audio_filepath"])
        assert (info.samplerate, info.channels, info.subtype) == (RATE, 1, "PCM_16")
        assert info.duration == pytest.approx(clip["duration"], abs=1e-3)


def test_words_survive_the_normaliser():
    assert EnglishTextNormalizer()(" ".join(WORDS)) == " ".join(WORDS)


def test_training_never_draws_a_held_out_sequence():
    rng = random.Random(0)
    seen, unseen = ({tuple(draw_words(rng, 2, held_out=held)) for _ in range(2000)} for held in (False, True))
    assert not seen & unseen


@pytest.mark.parametrize(
    ("family", "counts"),
    [
        ("unified", [609_321_984, 7_219_840, 1_723_265]),
        ("eou", [109_522_944, 3_939_200, 1_396_867]),
        ("nemotron", [609_141_760, 14_940_160, 9_455_648, 4_459_520]),
    ],
)
def test_full_configs_have_the_real_parameter_counts(family, counts):
    config = load_config(family)
    config["joint"]["vocabulary"] = None
    # Only parameters go to the meta device, since the encoder's constructor reads tensors of its own.
    with register_module_parameter_registration_hook(lambda _module, _name, new: torch.nn.Parameter(new.to("meta"))):
        network = Network(config)
    _preprocessor, *parts = network.children()
    assert [sum(weight.numel() for weight in part.parameters()) for part in parts] == counts


@pytest.mark.parametrize("kind", ["standin", "random"])
@pytest.mark.parametrize("family", FAMILIES)
def test_files_keep_the_oddities_of_the_real_ones(family, kind, tmp_path):
    path = STANDINS / f"{family}.nemo"
    if kind == "random":
        write_random_checkpoint(family, path := tmp_path / "model.nemo", overrides=TINY, vocabulary_size=40)
    with tarfile.open(path) as tar:
        members = tar.getnames()
        config = yaml.safe_load(tar.extractfile("./model_config.yaml"))
    assert {"./model_config.yaml", "./model_weights.ckpt"} < set(members)
    for key in ("model_path", "vocab_path", "spe_tokenizer_vocab"):
        assert re.fullmatch(r"nemo:[0-9a-f]{32}_[a-z.]+", config["tokenizer"][key])
        assert config["tokenizer"][key].replace("nemo:", "./") in members
    assert list(config) == list(load_config(family))
    assert {"train_ds", "optim", "spec_augment", "target", "nemo_version"} < set(config)
    assert config["validation_ds"] is None
    assert config["labels"] == config["joint"]["vocabulary"]
    assert len(config["labels"]) == config["decoder"]["vocab_size"]
    assert (config["labels"][-2:] == ["<EOU>", "<EOB>"]) == (family == "eou")
    assert ("conv_context_style" in config["encoder"]) == (family == "unified")
    assert ("aux_ctc" in config) == path.read_bytes().startswith(b"\x1f\x8b") == (family == "nemotron")


@pytest.mark.parametrize("family", FAMILIES)
def test_random_checkpoints_load_and_hold_no_neutral_values(family, tmp_path):
    write_random_checkpoint(family, tmp_path / "model.nemo", overrides=TINY, vocabulary_size=40)
    weights = ASRModel.restore_from(tmp_path / "model.nemo").state_dict()
    assert [name for name, value in weights.items() if value.is_floating_point() and value.std() == 0] == []
    assert not weights["decoder.prediction.embed.weight"][40].any()


@pytest.mark.parametrize("family", FAMILIES)
def test_same_arguments_give_the_same_bytes(family, tmp_path):
    for name, seed in {"first": 0, "again": 0, "other": 1}.items():
        write_random_checkpoint(family, tmp_path / name, seed=seed, overrides=TINY, vocabulary_size=40)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "again").read_bytes() != (tmp_path / "other").read_bytes()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_a_shallow_twin_is_neither_mute_nor_runaway(family, tmp_path, monkeypatch):
    shallow = TINY | {"encoder.d_model": 128}
    monkeypatch.setattr(twin, "random_model", lambda family: random_model(family, overrides=shallow))
    twin.write_twin(family, tmp_path / "twin.nemo")
    model, audio = ASRModel.restore_from(tmp_path / "twin.nemo").eval(), read(CLIPS[0])
    assert 1 <= len(search(model, audio).y_sequence) / CLIPS[0]["duration"] <= 8


@pytest.mark.skipif(shutil.which("espeak-ng") is None, reason="the recipe needs espeak-ng")
@pytest.mark.parametrize("family", FAMILIES)
def test_the_recipe_reaches_every_weight(family, monkeypatch):
    monkeypatch.setattr("scripts.standins.batches.SPEAKERS_PER_VOICE", 1)
    _, tokenizer, network = random_model(family, overrides=TINY, vocabulary_size=40)
    spellings = spell(tokenizer, [word for locale in LOCALES[family] for word in LANGUAGES[locale].words])
    loss = Learner(network, family, seed=0).loss(Batches(family, spellings, blank=40, seed=0).draw())
    loss.backward()
    assert math.isfinite(loss.item())
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []
