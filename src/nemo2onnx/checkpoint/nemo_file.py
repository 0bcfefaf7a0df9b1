"""Read the parts of a `.nemo` archive, without NeMo and without trusting the file."""

import pickle
import shutil
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from nemo2onnx.arrays import Floats
from nemo2onnx.errors import UserError
from nemo2onnx.files import name_substitute

CONFIG = "model_config.yaml"
WEIGHTS = "model_weights.ckpt"
SMALL_MEMBER_LIMIT = 64 << 20
WEIGHTS_LIMIT = 32 << 30


@contextmanager
def _member(path: Path, name: str, limit: int) -> Iterator[IO[bytes]]:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if PurePosixPath(member.name).name == name and member.isfile():
                    if member.size > limit:
                        raise UserError(f"{path}: {name} unpacks to {member.size:,} bytes; the limit is {limit:,}.")
                    file = archive.extractfile(member)
                    assert file is not None
                    yield file
                    return
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole .nemo archive: it is {_what_it_is(path)}. Get it again.") from error
    raise UserError(f"{path} holds no {name}: it is cut short, or not a NeMo speech-recognition checkpoint.")


def _what_it_is(path: Path) -> str:
    with path.open("rb") as file:
        return name_substitute(file.read(1024)) or "cut short, damaged or of another kind"


def read_member(path: Path, name: str) -> bytes:
    with _member(path, name, SMALL_MEMBER_LIMIT) as file:
        return file.read()


def read_tokenizer(path: Path, model_path: object) -> bytes:
    """`model_path` is the config's name for it: `nemo:HASH_tokenizer.model`."""
    return read_member(path, PurePosixPath(str(model_path).removeprefix("nemo:")).name)


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = OmegaConf.to_container(OmegaConf.create(read_member(path, CONFIG).decode()), resolve=False)
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeDecodeError) as error:
        raise UserError(f"{path}: {CONFIG} cannot be read: {str(error).splitlines()[0]}") from error
    if not isinstance(config, dict):
        raise UserError(f"{path}: {CONFIG} is not a mapping.")
    return {str(key): value for key, value in config.items()}


class StateDict(Mapping[str, Floats]):
    """The checkpoint's tensors, memory-mapped from a copy in `scratch` and read as float32."""

    def __init__(self, path: Path, scratch: Path) -> None:
        import torch

        with _member(path, WEIGHTS, WEIGHTS_LIMIT) as source, (scratch / WEIGHTS).open("wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 22)
        try:
            self._tensors: dict[str, Any] = torch.load(
                scratch / WEIGHTS, map_location="cpu", mmap=True, weights_only=True
            )
        except pickle.UnpicklingError as error:
            raise UserError(f"{path}: {WEIGHTS} holds pickled objects besides tensors; they are not run.") from error
        except RuntimeError as error:
            raise UserError(f"{path}: {WEIGHTS} is damaged. Get the checkpoint again.") from error
        if not isinstance(self._tensors, dict) or not all(map(torch.is_tensor, self._tensors.values())):
            raise UserError(f"{path}: {WEIGHTS} is not a plain state dict.")

    def __getitem__(self, name: str) -> Floats:
        values: Floats = self._tensors[name].detach().float().numpy()
        return values

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
