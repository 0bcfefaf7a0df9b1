"""`nemo2onnx transcribe`: files, or raw samples on standard input, to text."""

import io
import json
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from nemo2onnx.api import Model, Transcript
from nemo2onnx.arrays import Floats
from nemo2onnx.errors import UserError
from nemo2onnx.files import write_text
from nemo2onnx.runtime.subtitles import subtitles
from nemo2onnx.speech.audio import PCM_SCALE, resampled, stream_audio
from nemo2onnx.speech.progress import with_progress

SUBTITLES = ("srt", "vtt")


def run(
    bundle: Path,
    audio: list[str],
    form: str,
    language: str,
    output: Path | None,
    rate: int,
    threads: int,
    allow_unverified: bool,
) -> None:
    if form in SUBTITLES and len(audio) > 1 and output is None:
        raise UserError(f"Several {form.upper()} files cannot share standard output. Give a folder with --output.")
    destinations = _destinations(audio, form, output) if output else {}
    model = Model(bundle, threads, allow_unverified=allow_unverified)
    model.stream(language)  # an unknown language is one error, not one for each file
    failed = 0
    for name in tqdm(audio, unit="file", leave=False, delay=2, disable=None if len(audio) > 1 else True):
        packets = resampled(_standard_input(), rate) if name == "-" else with_progress(stream_audio(Path(name)), name)
        if name == "-" and form not in SUBTITLES and not output:
            _live(model, packets, language, form)
            continue
        try:
            text = _render(Transcript.joined(model.utterances(packets, language)), name, form)
        except UserError as error:
            failed += 1
            tqdm.write(f"error: {error}", sys.stderr)
            if not output and form not in SUBTITLES:  # so that line n is still file n
                _print(json.dumps({"file": name, "error": str(error)}) + "\n" if form == "json" else "\n")
        else:
            write_text(destinations[name], text) if output else _print(text)
    if failed:
        sys.exit(1)


def _destinations(audio: list[str], form: str, folder: Path) -> dict[str, Path]:
    paths = {name: folder / f"{'stdin' if name == '-' else Path(name).stem}.{form}" for name in audio}
    for path, count in Counter(paths.values()).items():
        if count > 1 or path.exists():
            cause = "would be written twice" if count > 1 else "exists already"
            raise UserError(f"{path} {cause}. Nothing is overwritten: choose another --output.")
    return paths


def _render(transcript: Transcript, name: str, form: str) -> str:
    if form in SUBTITLES:
        return subtitles(transcript, vtt=form == "vtt")
    if form == "txt":
        return transcript.text + "\n"
    parts: dict[str, Iterable[Any]] = {
        "words": transcript.words,
        "tokens": transcript.tokens,
        "events": transcript.events,
    }
    details = {key: [asdict(item) for item in items] for key, items in parts.items()}
    record = {"file": name, "text": transcript.text, "language": transcript.language, **details}
    return json.dumps(record, ensure_ascii=False) + "\n"


def _print(text: str) -> None:
    with tqdm.external_write_mode():
        print(text, end="", flush=True)


def _standard_input() -> Iterator[Floats]:
    """Whatever has arrived, without waiting for more. Ctrl-C ends it, as the end of the pipe does."""
    assert isinstance(sys.stdin.buffer, io.BufferedReader)
    data = sys.stdin.buffer.read(4)
    if data in (b"RIFF", b"OggS", b"fLaC") or data.startswith(b"ID3"):
        raise UserError("Standard input is an audio file, not raw 16-bit samples. Give the file's path instead.")
    with suppress(KeyboardInterrupt):
        while data := data + sys.stdin.buffer.read1(1 << 16):
            if len(data) == 1 and not sys.stdin.buffer.peek(1):
                return
            yield np.frombuffer(data, "<i2", len(data) // 2) / np.float32(PCM_SCALE)
            data = data[len(data) // 2 * 2 :]


def _live(model: Model, packets: Iterable[Floats], language: str, form: str) -> None:
    """A line for each utterance as it ends. On a terminal, the one under way shows too."""
    stream = model.stream(language)
    for packet in chain(packets, [None]):
        update = stream.finish() if packet is None else stream.accept(packet)
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        for utterance in update.finished:
            if utterance.text or form == "json":
                _print(_render(utterance, "-", form))
        if sys.stderr.isatty():
            print(update.partial[1 - shutil.get_terminal_size().columns :], end="", file=sys.stderr, flush=True)
