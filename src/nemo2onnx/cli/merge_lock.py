"""`nemo2onnx merge-lock`: Git's merge driver for `dvc.lock`."""

from pathlib import Path

from nemo2onnx.pipeline.dvc.lock_file import merge

# A conflict in these is not worth a message, since the next build simply reruns them.
QUICK_STAGES = {"configure", "report"}


def run(base: Path, ours: Path, theirs: Path) -> None:
    if contested := sorted(set(merge(base, ours, theirs)) - QUICK_STAGES):
        print(f"dvc.lock: both sides made {', '.join(contested)}, with different results. This side's are kept.")
        print("`nemo2onnx list` shows the builds that this leaves out of date.")
