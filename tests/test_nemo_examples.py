"""The FastConformer transducer configs that NeMo publishes, shrunk: each matches NeMo or is refused by name.

They are not in NeMo's wheel. Set NEMO_REPOSITORY to a clone of it to run this.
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

FOLDER = Path(os.environ.get("NEMO_REPOSITORY", "absent"), "examples/asr/conf")
CONFIGS = [
    path
    for path in sorted(FOLDER.rglob("*.yaml"))
    if re.search("fast.?conformer", path.relative_to(FOLDER).as_posix()) and "RNNTJoint" in path.read_text()
]


def save_shrunk(example, folder):
    """Built and saved by NeMo's own model class."""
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


@pytest.mark.parametrize(
    "example",
    CONFIGS or [pytest.param(None, marks=pytest.mark.skip("NEMO_REPOSITORY is not set"))],
    ids=lambda path: getattr(path, "stem", "none"),
)
def test_matches_nemo_or_is_refused_by_name(example, tmp_path):
    path = save_shrunk(example, tmp_path)
    try:
        exported = Exported.of(path)
        variants = preset_variants(exported.model)
    except UserError as error:
        print(f"REFUSED {example.stem}: {error}")
        assert re.search(r"target: |(preprocessor|encoder|decoder|joint|decoding|model_defaults)\.\w+", str(error))
        return
    for settings in variants.values():
        exported.assert_matches_nemo(VariantFile(checkpoint="model", **settings).geometry, SAMPLE[:50_000])
    print(f"MATCHED {example.stem}: {', '.join(variants)}")
