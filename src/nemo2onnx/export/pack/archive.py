"""Write a tar.bz2 whose bytes depend only on its members' names and contents."""

import hashlib
import io
import os
import shutil
import tarfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from nemo2onnx.core.errors import UserError
from nemo2onnx.export.pack import bzip2
from nemo2onnx.export.pack.shared_blocks import SharedBlocks

# 2020-01-01. GNU tar warns about a time stamp of zero.
MEMBER_MTIME = 1_577_836_800


def write_archive(
    files: Mapping[str, Path | bytes], top_folder: str, destination: Path, indexes: Path, scratch: Path
) -> str:
    """Pack `files`, keyed by their posix paths inside `top_folder`, and return the archive's SHA-256."""
    members = _members(files, top_folder)
    shared = SharedBlocks(indexes, destination)
    temporary = scratch / f"{destination.name}.part"  # the scratch folder is cleared even if the stage is killed
    digest = hashlib.sha256()
    try:
        total = sum(map(_size, files.values()))
        destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            with (
                temporary.open("wb") as output,
                tqdm(desc=destination.name, total=total, unit="B", unit_scale=True, disable=None) as progress,
            ):
                blocks = _compressed_blocks(_tar_pieces(members, progress.update), shared)
                for compressed in bzip2.stream(shared.recorded(blocks)):
                    output.write(compressed)
                    digest.update(compressed)
            shutil.move(temporary, destination)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot pack {destination}: {error}.\nPut that right and run again.") from error
    return digest.hexdigest()


def _compressed_blocks(pieces: Iterator[bytes], shared: SharedBlocks) -> Iterator[tuple[str, bzip2.Block]]:
    """Compress the pieces on every core, and yield them in order. Executor.map would read them all into memory."""
    threads = os.cpu_count() or 1
    pending: deque[Future[tuple[str, bzip2.Block]]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for piece in pieces:
            pending.append(pool.submit(shared.block, piece))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _members(files: Mapping[str, Path | bytes], top_folder: str) -> dict[str, Path | bytes | None]:
    """Return the members in archive order. A folder's content is None."""
    members: dict[PurePosixPath, Path | bytes | None] = {PurePosixPath(top_folder): None}
    for name, content in files.items():
        path = PurePosixPath(top_folder, name)
        if path.is_absolute() or ".." in path.parts:
            raise ValueError(f"{name!r} is not a path inside {top_folder!r}")
        members.update(dict.fromkeys(path.parents[:-1]))
        members[path] = content
    return {str(path): members[path] for path in sorted(members)}


def _tar_pieces(members: Mapping[str, Path | bytes | None], advance: Callable[[int], object]) -> Iterator[bytes]:
    """Yield the tar stream in pieces. Each file starts a new piece, so equal files make equal blocks in any archive."""
    position = 0
    for name, content in members.items():
        header = bytes(-position % tarfile.BLOCKSIZE) + _header(name, content)
        position += len(header)
        yield header
        if content is None:
            continue
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            while piece := file.read(bzip2.PIECE_BYTES):
                position += len(piece)
                advance(len(piece))
                yield piece
    ending = -position % tarfile.BLOCKSIZE + 2 * tarfile.BLOCKSIZE
    yield bytes(ending + -(position + ending) % tarfile.RECORDSIZE)


def _header(name: str, content: Path | bytes | None) -> bytes:
    member = tarfile.TarInfo(name)
    member.mtime = MEMBER_MTIME
    if content is None:
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    else:
        member.size, member.mode = _size(content), 0o644
    return member.tobuf(tarfile.GNU_FORMAT, encoding="utf-8")


def _size(content: Path | bytes) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size
