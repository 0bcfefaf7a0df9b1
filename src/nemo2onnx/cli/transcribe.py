"""`nemo2onnx transcribe`: turn files, folders or standard input into text."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, cast

from tqdm import tqdm

from nemo2onnx.api import Model
from nemo2onnx.core.arrays import Floats
from nemo2onnx.core.errors import UserError, show_traceback
from nemo2onnx.core.files import check_output, write_output
from nemo2onnx.runtime.rendering import SUBTITLES, FileTranscript
from nemo2onnx.speech.audio import Source, each_channel, stream_audio
from nemo2onnx.speech.faults import AudioFault, Report
from nemo2onnx.speech.folders import recordings_in
from nemo2onnx.speech.nemo_manifest import manifest_line
from nemo2onnx.speech.piped import Pipe
from nemo2onnx.speech.progress import with_progress
from nemo2onnx.speech.samples import Resampler

PIPED = "-"


@dataclass(frozen=True)
class Input:
    name: str
    relative_path: Path  # This is its path under --output, still with the recording's suffix.
    error: UserError | None = None


@dataclass(frozen=True)
class AudioChoice:
    """Which channel and track of each input to transcribe, and the rate of raw samples."""

    channel: int | str | None
    track: int | None
    raw_rate: int

    @property
    def is_by_channel(self) -> bool:
        return self.channel == "each"

    def channels(self, name: str, report: Report) -> Iterable[Iterable[Floats]]:
        """Return the packets of each channel that is to be transcribed."""
        source: Source = Path(name)
        if name == PIPED:
            if not (pipe := Pipe(sys.stdin.buffer)).is_audio_file:
                return [self._raw(pipe)]
            source = cast(IO[bytes], pipe)
        if isinstance(self.channel, str):
            return each_channel(source, self.track, report)
        return [stream_audio(source, 0, self.channel, self.track, report)]

    def _raw(self, pipe: Pipe) -> Iterator[Floats]:
        if self.channel or self.track:
            raise UserError("Raw samples have one channel and one track. Pipe a WAV file to choose among several.")
        resampler = Resampler(self.raw_rate)
        yield from map(resampler.push, pipe.raw_samples())
        yield resampler.finish()


def run(
    bundle: Path,
    audio: list[str],
    form: str,
    language: str,
    output: Path | None,
    rate: int,
    channel: int | str | None,
    track: int | None,
    threads: int,
    allow_unverified: bool,
) -> None:
    inputs = [found for name in audio for found in _inputs(name)]
    choice = AudioChoice(channel, track, rate)
    if form in SUBTITLES and len(inputs) > 1 and output is None:
        raise UserError(f"Several {form.upper()} files cannot share standard output. Give a folder with --output.")
    destinations = _destinations(inputs, form, output) if output else {}
    model = Model(bundle, threads, allow_unverified=allow_unverified)
    model.stream(language)  # This reports an unknown language once, and not for each file.
    # Each line starts with its file's name if the order of the files is not obvious, or a file takes several lines.
    labels_lines = form == "txt" and (any(map(_is_folder, audio)) or (choice.is_by_channel and len(audio) > 1))
    failed = False
    for recording in tqdm(inputs, unit="file", leave=False, delay=2, disable=None if len(inputs) > 1 else True):
        try:
            if recording.error:
                raise recording.error
            if recording.name == PIPED and form not in SUBTITLES and not output and not choice.is_by_channel:
                _transcribe_live(model, choice, language, form)
                continue
            text = _transcribe(model, recording.name, choice, language).render(form)
            if output:
                write_output(destinations[recording], text)
        except UserError as error:
            failed = True
            show_traceback(error)
            tqdm.write(f"error: {error}", sys.stderr)
            record = manifest_line({"file": recording.name, "error": str(error)}).decode()
            text = {"json": record, "txt": "\n"}.get(form, "")
        if not output:
            label = " ".join(recording.name.replace("\t", " ").splitlines())
            _print("".join(f"{label}\t{line}" for line in text.splitlines(True)) if labels_lines else text)
    if failed:
        sys.exit(1)


def _is_folder(name: str) -> bool:
    return name != PIPED and os.path.isdir(name)  # noqa: PTH112 (Path.is_dir may raise before Python 3.14)


def _inputs(name: str) -> list[Input]:
    if not _is_folder(name):
        return [Input(name, Path("stdin" if name == PIPED else Path(name).name or "unnamed"))]
    ignored = Counter[str]()
    try:
        paths = [path.relative_to(name) for path in recordings_in(Path(name), ignored)]
    except UserError as error:
        return [Input(name, Path("unnamed"), error)]
    if ignored:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in ignored.most_common())
        print(f"Passing over what is not audio in {name}: {kinds}.", file=sys.stderr)
    return [Input(os.path.join(name, path), path) for path in paths]  # noqa: PTH118 (it keeps the name as typed)


def _destinations(inputs: list[Input], form: str, folder: Path) -> dict[Input, Path]:
    """Return each input's output file. talk.mp3 gets talk.txt, or talk.mp3.txt if there is a talk.wav too."""
    inputs = [recording for recording in inputs if not recording.error]
    names = [recording.relative_path for recording in inputs]
    stems = Counter(name.with_suffix("") for name in names)
    paths = [folder / f"{name if stems[name.with_suffix('')] > 1 else name.with_suffix('')}.{form}" for name in names]
    for path, count in Counter(paths).items():
        if count > 1:
            raise UserError(f"{path} would be written twice. Give those files separate runs, or their common folder.")
        check_output(path)
    return dict(zip(inputs, paths, strict=True))


def _transcribe(model: Model, name: str, choice: AudioChoice, language: str) -> FileTranscript:
    heard = FileTranscript(name, [], choice.is_by_channel)

    def report(fault: AudioFault) -> None:
        heard.warnings.append(str(fault))
        _warn(fault)

    for packets in choice.channels(name, report):
        packets = _until_interrupted(packets) if name == PIPED else with_progress(packets, name)
        heard.channels.append(list(model.utterances(packets, language)))
    return heard


def _transcribe_live(model: Model, choice: AudioChoice, language: str, form: str) -> None:
    """Print each utterance from standard input as it ends. A terminal also shows the unfinished one."""
    stream = model.stream(language)
    (packets,) = choice.channels(PIPED, _warn)
    for packet in chain(_until_interrupted(packets), [None]):
        update = stream.finish() if packet is None else stream.accept(packet)
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        for utterance in update.finished:
            if utterance.text or form == "json":
                _print(FileTranscript(PIPED, [[utterance]]).render(form))
        if sys.stderr.isatty():
            print(update.partial[1 - shutil.get_terminal_size().columns :], end="", file=sys.stderr, flush=True)


def _until_interrupted(packets: Iterable[Floats]) -> Iterator[Floats]:
    """Yield the packets, and treat Ctrl-C as the end of the recording."""
    with suppress(KeyboardInterrupt):
        yield from packets


def _warn(fault: AudioFault) -> None:
    tqdm.write(f"warning: {fault}", sys.stderr)


def _print(text: str) -> None:
    with tqdm.external_write_mode():
        print(text, end="", flush=True)
