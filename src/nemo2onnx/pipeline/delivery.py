"""Copy finished archives to a folder of the user's, and list them in the `SHA256SUMS` there."""

import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from nemo2onnx.core.checksums import SUMS, update_sums
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import ensure_folder, sha256_of, temporary_path
from nemo2onnx.core.installation import cache_folder


def deliver(archives: list[Path], folder: Path, record: Path) -> None:
    """Copy `archives` to `folder`, replacing only files that an earlier delivery wrote.

    The file `record` lists the hashes of all archives delivered so far.
    """
    in_the_way = []
    with FileLock(cache_folder() / "delivery.lock"):  # Two exports may write to the same folder at once.
        for archive in archives:
            sha256 = sha256_of(archive)
            destination = folder / archive.name
            existing_sha256 = sha256_of(destination) if destination.exists() else None
            delivered = record.read_text().split() if record.exists() else []
            if existing_sha256 not in (None, sha256, *delivered):
                in_the_way.append(destination)
                continue
            if sha256 not in delivered:
                with record.open("a") as file:
                    print(sha256, file=file)
            if existing_sha256 != sha256:
                partial = temporary_path(destination)
                shutil.copyfile(archive, partial)  # If this were a link, editing it would damage DVC's cache.
                partial.replace(destination)
            update_sums(folder / SUMS, {archive.name: sha256})
    if in_the_way:
        raise UserError(
            f"{in_the_way[0]} exists, and this export did not write it. Nothing is overwritten: move it away, or "
            "choose another --out or --name, and run the command again."
        )


def refuse_unusable_folder(out: Path) -> None:
    """Check that `out` can be written to, so that the user does not find out only after a long build."""
    try:
        tempfile.TemporaryFile(dir=ensure_folder(out)).close()
    except OSError as error:
        raise UserError(f"Cannot write in {out}: {error.strerror}. Give another folder as --out.") from error
