"""The two real checkpoints, exported as a user would export them."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.speed.contenders import Entry
from nemo2onnx.pipeline.conf.adding import CheckpointSource
from nemo2onnx.pipeline.one_model import workspace_of

MODELS = {"v3": "nvidia/parakeet-tdt-0.6b-v3", "ctc": "nvidia/parakeet-ctc-0.6b"}


def export(model: str, speech: Path, out: Path, precisions: Sequence[str], *settings: str) -> dict[str, Entry]:
    """Each precision's build. What an earlier run has made is not made again."""
    program = Path(sys.executable).with_name("nemo2onnx")
    options = ["--out", out, "--speech", speech, "--precision", ",".join(precisions), *(f"--set={s}" for s in settings)]
    subprocess.run([program, "export", MODELS[model], *options], check=True)
    source = CheckpointSource.parse(MODELS[model], None)
    return {name: Entry(workspace_of(source), f"{source.key}-offline-{name}") for name in precisions}
