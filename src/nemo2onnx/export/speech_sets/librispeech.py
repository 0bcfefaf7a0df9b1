"""Take a small, fixed sample of a LibriSpeech archive, such as OpenSLR 31's dev-clean-2.tar.gz."""

import io
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest
from pathlib import Path, PurePosixPath

import soundfile

from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.nemo_manifest import Row

# The transcript of LibriSpeech clip 2086-149220-0033, which is the archive's sample when the source is `librispeech`.
SAMPLE_TEXT = (
    "well i don't wish to see it any more observed phoebe turning away her eyes it is certainly very like the old "
    "portrait"
)


def sample_rows(archive: Path, folder: Path, seconds: float) -> list[Row]:
    """Write at least `seconds` of clips into `folder`, or all there are, taking one from each speaker in turn."""
    # The archive is read twice from start to end, because each backward seek in gzip decompresses it all again.
    try:
        texts, durations = _survey(archive)
        chosen = _choose(durations, seconds)
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in _files(archive):
            if name in chosen:
                (folder / name).write_bytes(content)
    except (tarfile.TarError, soundfile.LibsndfileError, UnicodeDecodeError) as error:
        raise UserError(f"{archive} is damaged or not a tar.gz ({error}). Delete it to download anew.") from error
    except OSError as error:
        raise UserError(f"Cannot unpack {archive}: {error}.\nPut that right and run again.") from error
    return [Row(folder / name, texts[name], 0.0, durations[name], line) for line, name in enumerate(chosen, start=1)]


def _survey(archive: Path) -> tuple[dict[str, str], dict[str, float]]:
    """Return the transcripts and the durations of the transcribed clips, by file name."""
    texts, durations = {}, {}
    for name, content in _files(archive):
        if name.endswith(".flac"):
            durations[name] = soundfile.info(io.BytesIO(content)).duration
        elif name.endswith(".trans.txt"):
            for line in content.decode().splitlines():
                clip, _, text = line.partition(" ")
                texts[f"{clip}.flac"] = text
    transcribed = {name: duration for name, duration in durations.items() if name in texts}
    if not transcribed:
        raise UserError(f"{archive} holds no transcribed LibriSpeech clips. Use OpenSLR 31's dev-clean-2.tar.gz.")
    return texts, transcribed


def _choose(durations: Mapping[str, float], seconds: float) -> list[str]:
    by_speaker = defaultdict(list)
    for name in sorted(durations):
        by_speaker[name.partition("-")[0]].append(name)
    chosen = []
    total = 0.0
    for name in filter(None, chain.from_iterable(zip_longest(*by_speaker.values()))):
        if total >= seconds:
            break
        chosen.append(name)
        total += durations[name]
    return chosen


def _files(archive: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the base name and the content of each plain file."""
    with tarfile.open(archive, "r|gz") as tar:
        for member in tar:
            if member.isfile() and (file := tar.extractfile(member)):
                yield PurePosixPath(member.name).name, file.read()
