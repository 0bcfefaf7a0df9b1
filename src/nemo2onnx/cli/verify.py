"""`nemo2onnx verify`: check an archive against its manifest, and run its sample."""

from pathlib import Path

from nemo2onnx.tools.verification import verify


def run(archive: Path) -> None:
    findings = verify(archive)
    print(f"{archive}: OK", *findings, sep="\n  ")
