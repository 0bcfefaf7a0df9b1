"""Add finished archives to a folder of the user's, and to the `SHA256SUMS` there. Nothing of the user's is replaced."""

import codecs
import shutil
from pathlib import Path

from filelock import FileLock

from nemo2onnx.errors import UserError
from nemo2onnx.files import sha256_of
from nemo2onnx.release.listing import SUMS
from nemo2onnx.runtime.bundle import cache_folder


def deliver(archives: list[Path], folder: Path, record: Path) -> None:
    """`record` lists the hashes of the archives delivered before. Only a file with one of them is replaced."""
    in_the_way = []
    with FileLock(cache_folder() / "delivery.lock"):  # two exports may share a folder
        for archive in archives:
            sha256, destination = sha256_of(archive), folder / archive.name
            present = sha256_of(destination) if destination.exists() else None
            earlier = record.read_text().split() if record.exists() else []
            if present not in (None, sha256, *earlier):
                in_the_way.append(destination)
                continue
            if sha256 not in earlier:
                with record.open("a") as file:
                    print(sha256, file=file)
            if present != sha256:
                partial = _partial(destination)
                shutil.copyfile(archive, partial)  # not a link: editing it would damage DVC's cache
                partial.replace(destination)
            _list(folder / SUMS, archive.name, sha256)
    if in_the_way:
        raise UserError(
            f"{in_the_way[0]} exists, and this export did not write it. Nothing is overwritten: move it away, or "
            "choose another --out or --name, and run the command again."
        )


def _list(sums: Path, name: str, sha256: str) -> None:
    """Every other line stays as it is."""
    own = f"{sha256}  {name}".encode()
    lines = sums.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines() if sums.exists() else []
    if own not in lines:
        names = {f"{prefix}{name}".encode() for prefix in ("", "*", "./", "*./")}
        others = [line for line in lines if b"".join(line.strip().split(maxsplit=1)[1:]) not in names]
        partial = _partial(sums)
        partial.write_bytes(b"".join(line + b"\n" for line in (*others, own)))
        partial.replace(sums)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.nemo2onnx-part")
