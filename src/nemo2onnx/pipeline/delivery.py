"""Add finished archives to a folder of the user's, and to the `SHA256SUMS` there. Nothing of the user's is replaced."""

import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from nemo2onnx.core.checksums import SUMS, update_sums
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import partial_of, sha256_of
from nemo2onnx.core.installation import cache_folder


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
                partial = partial_of(destination)
                shutil.copyfile(archive, partial)  # not a link: editing it would damage DVC's cache
                partial.replace(destination)
            update_sums(folder / SUMS, {archive.name: sha256})
    if in_the_way:
        raise UserError(
            f"{in_the_way[0]} exists, and this export did not write it. Nothing is overwritten: move it away, or "
            "choose another --out or --name, and run the command again."
        )


def refuse_unusable_folder(out: Path) -> None:
    """Now, and not after the minutes that a build takes."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        raise UserError(f"Cannot write in {out}: {error.strerror}. Give another folder as --out.") from error
