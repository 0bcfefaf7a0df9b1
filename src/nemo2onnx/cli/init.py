"""`nemo2onnx init`: make a workspace."""

from pathlib import Path

from nemo2onnx.pipeline.new_workspace import init_workspace


def run(folder: Path, profile: str, speech: str | None, empty: bool = False) -> None:
    params = init_workspace(folder, profile, speech, empty)
    step = "add CHECKPOINT" if empty else "build"
    print(f"Made a {profile} workspace with {len(params.builds)} builds in {folder}. Next, in it: nemo2onnx {step}")
