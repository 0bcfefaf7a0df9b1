"""The baseline: NeMo's own exporter, then `quantize_dynamic` as sherpa-onnx's scripts call it.

python -m benchmarks.stock.export WORKSPACE VARIANT FOLDER int8|fp32     (about 11 GB of memory for a 0.6B checkpoint)
"""

import shutil
import sys
import tempfile
from functools import wraps
from pathlib import Path
from typing import Any

from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.export.parity.nemo_model import restore
from nemo2onnx.export.targets import TARGETS
from nemo2onnx.export.targets.base import Origin
from nemo2onnx.pipeline.conf.params import read_params
from nemo2onnx.pipeline.workspace import Workspace


def _fix_prompt(nemo: Any) -> None:
    """NeMo's encoder export leaves the prompt out. Trace `auto` into it, so that both sides emit the same tokens."""
    nemo.set_inference_prompt("auto")
    nemo.encoder.prompt_kernel, forward = nemo.prompt_kernel, type(nemo.encoder).forward_for_export

    @wraps(forward)
    def prompted(*inputs: Any, **named: Any) -> tuple[Any, ...]:
        frames, *rest = forward(*inputs, **named)
        return nemo._apply_prompt_to_encoded(frames), *rest

    type(nemo.encoder).forward_for_export = prompted  # the exporter looks on the class


def export_stock(workspace: Workspace, key: str, folder: Path, precision: str) -> None:
    import onnx
    from omegaconf import open_dict
    from onnxruntime.quantization import QuantType, quantize_dynamic

    params, target = read_params(workspace.params), TARGETS["sherpa-onnx"]
    variant = params.variants[key]
    nemo_file, geometry = workspace.nemo_file(variant.checkpoint), variant.geometry
    checkpoint = params.checkpoints[variant.checkpoint]
    model, scores = describe(nemo_file)
    metadata = target.describe(model, Origin(checkpoint.name, checkpoint.url), geometry).metadata
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        scratch, made = Path(name), Path(name, "made")
        made.mkdir()
        nemo = restore(nemo_file, scratch)
        with open_dict(nemo.cfg):
            nemo.cfg.validation_ds = {}
        if geometry.context:
            nemo.encoder.set_default_att_context_size(list(geometry.context))
        if geometry.has_caches:
            nemo.set_export_config({"cache_support": True})
            channel, time, _ = nemo.encoder.get_initial_cache_state()
            for cache, (layers, _, *sizes) in (("channel", channel.shape), ("time", time.shape)):
                for axis, size in enumerate((layers, *sizes), 1):
                    metadata["encoder"][f"cache_last_{cache}_dim{axis}"] = str(size)
        if model.prompts:
            _fix_prompt(nemo)
            del metadata["encoder"]["prompt_dictionary"], metadata["encoder"]["auto_prompt_id"]
        modules = {"encoder": nemo}
        if not model.is_ctc:
            modules = {"encoder": nemo.encoder, "decoder": nemo.decoder, "joiner": nemo.joint}
        for graph, module in modules.items():
            stem = "model" if model.is_ctc else graph
            path = (scratch if precision == "int8" else made) / f"{stem}.onnx"
            module.export(str(path))
            if precision == "int8":
                weights = QuantType.QUInt8 if graph == "encoder" else QuantType.QInt8
                quantize_dynamic(path, path := made / f"{stem}.int8.onnx", weight_type=weights)
            proto = onnx.load(path, load_external_data=False)
            onnx.helper.set_model_props(proto, metadata.get(graph, {}))
            onnx.save(proto, path)
        (made / "tokens.txt").write_text(target.token_files(model, scores)["tokens.txt"], "utf-8")
        shutil.move(made, folder)


if __name__ == "__main__":
    export_stock(Workspace(Path(sys.argv[1])), sys.argv[2], Path(sys.argv[3]), sys.argv[4])
