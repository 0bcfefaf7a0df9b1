"""Read the parts of a `.nemo` archive, packed or unpacked, without NeMo and without trusting the file."""

import pickle
import pickletools
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError, as_user_error
from nemo2onnx.core.files import describe_damage
from nemo2onnx.core.tar_limits import open_tar
from nemo2onnx.core.yaml_limits import check_yaml_size

CONFIG = "model_config.yaml"
WEIGHTS = "model_weights.ckpt"
SMALL_MEMBER_LIMIT = 64 << 20
ARCHIVE_LIMIT = 32 << 30


@contextmanager
def _member(path: Path, name: str, limit: int) -> Iterator[IO[bytes]]:
    if path.is_dir():
        if not (path / name).is_file():
            raise UserError(f"{path} holds no {name}. Unpack the whole .nemo archive there.")
        if (path / name).stat().st_size > limit:
            raise UserError(f"{path / name} passes the limit of {limit:,} bytes.")
        with (path / name).open("rb") as unpacked:
            yield unpacked
        return
    try:
        with open_tar(path, ARCHIVE_LIMIT) as (archive, members):
            for member in members:
                if PurePosixPath(member.name).name == name and member.isfile():
                    if member.size > limit:
                        raise UserError(f"{path}: {name} unpacks to {member.size:,} bytes; the limit is {limit:,}.")
                    file = archive.extractfile(member)
                    assert file is not None
                    yield file
                    if name == WEIGHTS:  # read on to the end, which is near, so that gzip verifies its checksum
                        list(members)
                    return
    except tarfile.TarError as error:
        raise UserError(f"{path} is not a whole .nemo archive: it is {describe_damage(path)}. Get it again.") from error
    raise UserError(f"{path} holds no {name}: it is cut short, or not a NeMo speech-recognition checkpoint.")


def read_member(path: Path, name: str) -> bytes:
    with _member(path, name, SMALL_MEMBER_LIMIT) as file:
        return file.read()


def read_tokenizer(path: Path, model_path: object) -> bytes:
    """Return the tokenizer that the config names in `model_path`, as `nemo:HASH_tokenizer.model`."""
    return read_member(path, PurePosixPath(str(model_path).removeprefix("nemo:")).name)


def read_config(path: Path) -> dict[str, Any]:
    try:
        text = read_member(path, CONFIG).decode()
        check_yaml_size(text)
        config = OmegaConf.to_container(OmegaConf.create(text), resolve=False)
    except (yaml.YAMLError, OmegaConfBaseException, ValueError) as error:
        raise UserError(f"{path}: {CONFIG} cannot be read: {str(error).splitlines()[0]}") from error
    except AssertionError:  # OmegaConf raises this if the file holds only a number
        config = None
    if not isinstance(config, dict):
        raise UserError(f"{path}: {CONFIG} is not a mapping.")
    return {str(key): value for key, value in config.items()}


def tensor_names(path: Path) -> list[str]:
    """Return every string in the weights' pickle, without running it. The tensors' names are among them."""
    with _member(path, WEIGHTS, ARCHIVE_LIMIT) as file:
        try:
            with zipfile.ZipFile(file) as records:
                (index,) = (name for name in records.namelist() if name.endswith("/data.pkl"))
                with records.open(index) as record:
                    pickled = record.read(SMALL_MEMBER_LIMIT)
            return [value for _, value, _ in pickletools.genops(pickled) if isinstance(value, str)]
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            raise UserError(f"{path}: {WEIGHTS} is cut short or damaged. Get the checkpoint again.") from error


def _refuse_compressed_records(path: Path, weights: Path) -> None:
    # torch never compresses. On loading, it would inflate a pickle of any size, and read compressed bytes as weights.
    with zipfile.ZipFile(weights) as records:
        if any(record.compress_type != zipfile.ZIP_STORED for record in records.infolist()):
            raise UserError(f"{path}: {WEIGHTS} was compressed after torch saved it. Save the model again in NeMo.")


def _is_stored_whole(value: object) -> bool:
    """Tell whether `value` is a plain tensor. A sparse or expanded one can be far larger than its stored bytes."""
    import torch

    return (
        isinstance(value, torch.Tensor)
        and value.layout == torch.strided
        and not value.is_meta
        and value.nbytes <= value.untyped_storage().nbytes()
    )


class StateDict(Mapping[str, Floats]):
    """The checkpoint's tensors, memory-mapped from a copy in `scratch` and read as float32."""

    def __init__(self, path: Path, scratch: Path) -> None:
        import torch

        with _member(path, WEIGHTS, ARCHIVE_LIMIT) as source, (scratch / WEIGHTS).open("wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 22)
        try:
            _refuse_compressed_records(path, scratch / WEIGHTS)
            self.tensors: dict[str, Any] = torch.load(
                scratch / WEIGHTS, map_location="cpu", mmap=True, weights_only=True
            )
        except pickle.UnpicklingError as error:
            raise UserError(f"{path}: {WEIGHTS} holds pickled objects besides tensors; they are not run.") from error
        except Exception as error:  # a broken pickle can raise nearly anything
            if as_user_error(error):
                raise
            raise UserError(f"{path}: {WEIGHTS} is damaged. Get the checkpoint again.") from error
        if not isinstance(self.tensors, dict) or not all(map(_is_stored_whole, self.tensors.values())):
            raise UserError(f"{path}: {WEIGHTS} is not a plain state dict.")

    def __getitem__(self, name: str) -> Floats:
        values: Floats = self.tensors[name].detach().float().numpy()
        return values

    def __contains__(self, name: object) -> bool:
        return name in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __len__(self) -> int:
        return len(self.tensors)
