"""The FastConformer transducer configs that NeMo publishes, shrunk: each matches NeMo or is refused by name.

They are not in NeMo's wheel. To run this, set NEMO_REPOSITORY to a clone of NeMo at the tag v3.0.0.
"""

import os
import re
from pathlib import Path

import pytest
import torch
from omegaconf import OmegaConf
from tiny import SAMPLE, SMALL, Exported

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.settings import VariantFile
from nemo2onnx.pipeline.conf.presets import preset_variants
from nemo2onnx.standins.model import random_model
from nemo2onnx.standins.tokenizer import tokenizer_files

REPOSITORY = os.environ.get("NEMO_REPOSITORY")
pytestmark = pytest.mark.skipif(not REPOSITORY, reason="NEMO_REPOSITORY is not set")

# The configs that match NeMo, each with the tiers that it is exported in.
MATCHED = {
    "fast-conformer_transducer_bpe": ["offline"],
    "fastconformer_hybrid_tdt_ctc_bpe": ["offline"],
    "fastconformer_hybrid_transducer_ctc_bpe": ["offline"],
    "fastconformer_hybrid_transducer_ctc_bpe_streaming": ["1120ms"],
    "fastconformer_transducer_bpe_streaming": ["1120ms"],
    "fastconformer_transducer_bpe_streaming_adapter": ["160ms"],  # it has no adapters until training adds them
    "fastconformer_transducer_bpe_streaming_large": ["160ms"],
    "fastconformer_transducer_bpe_streaming_prompt": ["560ms"],
    "fastconformer_transducer_bpe_streaming_xlarge": ["160ms"],
}
# The configs that are refused, each with a pattern for the setting that the refusal must name.
REFUSED = {
    "fast-conformer-long_transducer_bpe": r"encoder\.self_attention_model: rel_pos_local_attn",
    "fastconformer_hybrid_transducer_ctc_bpe_prompt": r"model_defaults\.prompt_dictionary needs an `auto` entry",
    "fastconformer_hybrid_transducer_ctc_char": r"target: \S+\.EncDecHybridRNNTCTCModel is not",
    "fastconformer_hybrid_transducer_ctc_char_streaming": r"target: \S+\.EncDecHybridRNNTCTCModel is not",
    "fastconformer_transducer_char_streaming": r"target: \S+\.EncDecRNNTModel is not",
}


@pytest.fixture(scope="module")
def examples():
    folder = Path(REPOSITORY, "examples/asr/conf")
    return {
        path.stem: path
        for path in folder.rglob("*.yaml")
        if re.search("fast.?conformer", path.relative_to(folder).as_posix()) and "RNNTJoint" in path.read_text()
    }


def save_shrunk(example, folder):
    """Shrink the config, and build and save the model with NeMo's own class."""
    from nemo.collections.asr import models

    whole = OmegaConf.load(example)
    config = whole.model
    config.encoder.update(n_layers=2, d_model=32, n_heads=2, subsampling_conv_channels=8)
    config.model_defaults.update(pred_hidden=16, joint_hidden=16)
    config.update(train_ds=None, validation_ds=None, test_ds=None)
    if "tokenizer" in config:
        for name, content in tokenizer_files(random_model("unified", overrides=SMALL, vocabulary_size=96)[1]).values():
            (folder / name).write_bytes(content)
        config.tokenizer.dir = str(folder)
    name = "EncDec" + ("HybridRNNTCTC" if "aux_ctc" in config and "hybrid" in example.name else "RNNT")
    name += "BPE" * ("tokenizer" in config) + "Model" + "WithPrompt" * ("prompt" in example.name)
    torch.manual_seed(0)
    model = getattr(models, name)(OmegaConf.create(OmegaConf.to_container(config, resolve=True)))
    model.save_to(str(folder / "model.nemo"))
    return folder / "model.nemo"


def test_every_config_has_a_verdict(examples):
    assert sorted(examples) == sorted([*MATCHED, *REFUSED])


@pytest.mark.parametrize("name", MATCHED)
def test_matches_nemo(examples, name, tmp_path):
    exported = Exported.of(save_shrunk(examples[name], tmp_path))
    variants = preset_variants(exported.model)
    assert list(variants) == MATCHED[name]
    for settings in variants.values():
        exported.assert_matches_nemo(VariantFile(checkpoint="model", **settings).geometry, SAMPLE[:50_000])


@pytest.mark.parametrize("name", REFUSED)
def test_is_refused_by_name(examples, name, tmp_path):
    path = save_shrunk(examples[name], tmp_path)
    with pytest.raises(UserError, match=REFUSED[name]):
        preset_variants(Exported.of(path).model)
