"""`nemo2onnx transcribe`: files, folders or standard input, to text."""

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
from nemo2onnx.runtime.rendering import SUBTITLES, Heard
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
    place: Path  # under --output, with the recording's own suffix
    problem: UserError | None = None


@dataclass(frozen=True)
class Choice:
    """What to hear of each input."""

    channel: int | str | None
    track: int | None
    raw_rate: int

    @property
    def is_by_channel(self) -> bool:
        return self.channel == "each"

    def channels(self, name: str, report: Report) -> Iterable[Iterable[Floats]]:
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
    inputs, choice = [found for name in audio for found in _inputs(name)], Choice(channel, track, rate)
    if form in SUBTITLES and len(inputs) > 1 and output is None:
        raise UserError(f"Several {form.upper()} files cannot share standard output. Give a folder with --output.")
    destinations = _destinations(inputs, form, output) if output else {}
    model = Model(bundle, threads, allow_unverified=allow_unverified)
    model.stream(language)  # an unknown language is one error, not one for each file
    # Line n is file n, unless the user cannot know the files' order or a file takes several lines.
    names_lines = form == "txt" and (any(map(_is_folder, audio)) or (choice.is_by_channel and len(audio) > 1))
    failed = False
    for each in tqdm(inputs, unit="file", leave=False, delay=2, disable=None if len(inputs) > 1 else True):
        try:
            if each.problem:
                raise each.problem
            if each.name == PIPED and form not in SUBTITLES and not output and not choice.is_by_channel:
                _live(model, choice, language, form)
                continue
            text = _hear(model, each.name, choice, language).render(form)
            if output:
                write_output(destinations[each], text)
        except UserError as error:
            failed = True
            show_traceback(error)
            tqdm.write(f"error: {error}", sys.stderr)
            record = manifest_line({"file": each.name, "error": str(error)}).decode()
            text = {"json": record, "txt": "\n"}.get(form, "")
        if not output:
            label = " ".join(each.name.replace("\t", " ").splitlines())
            _print("".join(f"{label}\t{line}" for line in text.splitlines(True)) if names_lines else text)
    if failed:
        sys.exit(1)


def _is_folder(name: str) -> bool:
    return name != PIPED and Path(name).is_dir()


def _inputs(name: str) -> list[Input]:
    if not _is_folder(name):
        return [Input(name, Path("stdin" if name == PIPED else Path(name).name or "unnamed"))]
    ignored = Counter[str]()
    try:
        found = [Input(os.path.join(name, place), place) for place in _places(Path(name), ignored)]  # noqa: PTH118
    except UserError as error:
        return [Input(name, Path("unnamed"), error)]
    if ignored:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in ignored.most_common())
        print(f"Passing over what is not audio in {name}: {kinds}.", file=sys.stderr)
    return found


def _places(folder: Path, ignored: Counter[str]) -> Iterator[Path]:
    return (path.relative_to(folder) for path in recordings_in(folder, ignored))


def _destinations(inputs: list[Input], form: str, folder: Path) -> dict[Input, Path]:
    """talk.mp3 becomes talk.txt, or talk.mp3.txt if there is a talk.wav too."""
    inputs = [each for each in inputs if not each.problem]
    stems = Counter(each.place.with_suffix("") for each in inputs)
    paths = [
        folder / f"{each.place if stems[each.place.with_suffix('')] > 1 else each.place.with_suffix('')}.{form}"
        for each in inputs
    ]
    for path, count in Counter(paths).items():
        if count > 1:
            raise UserError(f"{path} would be written twice. Give those files separate runs, or their common folder.")
        check_output(path)
    return dict(zip(inputs, paths, strict=True))


def _hear(model: Model, name: str, choice: Choice, language: str) -> Heard:
    heard = Heard(name, [], choice.is_by_channel)

    def report(fault: AudioFault) -> None:
        heard.warnings.append(str(fault))
        _warn(fault)

    for packets in choice.channels(name, report):
        packets = _until_interrupted(packets) if name == PIPED else with_progress(packets, name)
        heard.channels.append(list(model.utterances(packets, language)))
    return heard


def _live(model: Model, choice: Choice, language: str, form: str) -> None:
    """A line for each utterance as it ends. On a terminal, the one under way shows too."""
    stream, (packets,) = model.stream(language), choice.channels(PIPED, _warn)
    for packet in chain(_until_interrupted(packets), [None]):
        update = stream.finish() if packet is None else stream.accept(packet)
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        for utterance in update.finished:
            if utterance.text or form == "json":
                _print(Heard(PIPED, [[utterance]]).render(form))
        if sys.stderr.isatty():
            print(update.partial[1 - shutil.get_terminal_size().columns :], end="", file=sys.stderr, flush=True)


def _until_interrupted(packets: Iterable[Floats]) -> Iterator[Floats]:
    """Ctrl-C ends a recording, as the end of the pipe does."""
    with suppress(KeyboardInterrupt):
        yield from packets


def _warn(fault: AudioFault) -> None:
    tqdm.write(f"warning: {fault}", sys.stderr)


def _print(text: str) -> None:
    with tqdm.external_write_mode():
        print(text, end="", flush=True)
