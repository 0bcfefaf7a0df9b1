"""Load a checkpoint in NeMo itself, quietly."""

import logging
import tempfile
import warnings
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from nemo2onnx.checkpoint.nemo_file import read_config
from nemo2onnx.checkpoint.support import IMPLEMENTED, supported_settings


def restore(path: Path, scratch: Path) -> Any:
    """NeMo instantiates whatever classes a config names, so it is given only the sections whose classes we know."""
    config = read_config(path)
    supported_settings(config)
    known = {key: value for key, value in config.items() if key in (*IMPLEMENTED, "sample_rate", "labels")}
    known["model_defaults"] = {
        "enc_hidden": config["encoder"]["d_model"],
        "pred_hidden": config["decoder"]["prednet"]["pred_hidden"],
    }
    known["decoding"] = {"strategy": "greedy", "greedy": {}, "beam": {}}
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    from nemo.collections.asr.models import EncDecRNNTBPEModel

    tempfile.tempdir = str(scratch)  # NeMo unpacks gigabytes, and the system's temporary folder may be in memory
    model = EncDecRNNTBPEModel.restore_from(str(path), OmegaConf.create(known), map_location="cpu")
    model.freeze()
    return model
