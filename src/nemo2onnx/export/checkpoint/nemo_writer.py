"""Write a `.nemo` file laid out as NeMo writes one, but with the same bytes every time."""

import gzip
import io
import tarfile
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import torch
import yaml

from nemo2onnx.export.checkpoint.nemo_file import CONFIG, WEIGHTS


def pack_nemo(
    path: Path,
    config: Mapping[str, Any],
    tokenizer_files: Mapping[str, bytes],
    weights: Mapping[str, torch.Tensor],
    gzipped: bool = False,
) -> None:
    """Write the `.nemo` file. It appears at `path` only once it is complete."""
    files = {**tokenizer_files, CONFIG: yaml.safe_dump(config, sort_keys=False, allow_unicode=True).encode()}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with (
        partial.open("wb") as file,
        # Level 0 is quick, and weights hardly compress.
        gzip.GzipFile("", "wb", compresslevel=0, fileobj=file, mtime=0) if gzipped else nullcontext(file) as stream,
        tarfile.open(fileobj=stream, mode="w") as tar,
        tempfile.TemporaryFile(dir=path.parent) as saved,
    ):
        root = tarfile.TarInfo(".")
        root.type, root.mode = tarfile.DIRTYPE, 0o700
        tar.addfile(root)
        for member in sorted(files):
            _add(tar, member, io.BytesIO(files[member]))
        torch.save(weights, saved)
        _add(tar, WEIGHTS, saved)
    partial.replace(path)


def _add(tar: tarfile.TarFile, name: str, content: IO[bytes]) -> None:
    member = tarfile.TarInfo(f"./{name}")  # time and owner stay zero
    member.size = content.seek(0, io.SEEK_END)
    content.seek(0)
    tar.addfile(member, content)
