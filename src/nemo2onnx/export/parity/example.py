"""Gates that run the bundle's own usage example in the stock runtime, in a process of its own."""

import math
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nemo2onnx.core.clutter import files_in
from nemo2onnx.core.errors import ended_out_of_memory
from nemo2onnx.core.files import link_or_copy
from nemo2onnx.export.assemble.blueprint import EXAMPLE, SAMPLE
from nemo2onnx.export.calibrate.checks import Check, compare_texts
from nemo2onnx.export.parity.candidate import Candidate
from nemo2onnx.speech.audio import SAMPLE_RATE, write_wav
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.words import word_errors

RECORD_SILENCE_SECONDS = 2
TIMEOUT_SECONDS = 3600


class ExampleError(Exception):
    pass


@dataclass(frozen=True)
class Run:
    texts: dict[str, str]
    real_time_factor: float


def run_example(folder: Path, wavs: Mapping[str, Path], languages: Mapping[str, str] | None = None) -> Run:
    """Run the bundle's example on the files. It needs its own process, because sherpa-onnx exits on a bad bundle."""
    command = [sys.executable, "-X", "utf8", str(folder / EXAMPLE)]
    for name, wav in wavs.items():
        command += [f"language={languages[name]}", str(wav)] if languages else [str(wav)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", timeout=TIMEOUT_SECONDS)
    if done.returncode == -signal.SIGKILL or (done.returncode and ended_out_of_memory(done.stderr)):
        raise MemoryError  # a lack of memory says nothing about the build, so it must not fail the gate
    lines = done.stdout.split("\n")[:-1]
    speed = re.search(r"real-time factor ([\d.]+)", done.stderr)
    if done.returncode or len(lines) != len(wavs) or not speed:
        raise ExampleError(f"exit status {done.returncode}: {' '.join(done.stderr.strip().splitlines()[-2:])}")
    return Run(dict(zip(wavs, lines, strict=True)), float(speed[1]))


def example_gate(
    candidate: Candidate, name: str, folder: Path, clips: list[Clip], expected: Mapping[str, str]
) -> tuple[list[Check], Run | None]:
    """Compare the example's text with `expected`. Against our own text, only the runtime and its features differ.

    The bundle's own sample is always run, and compared only if it is among `clips`.
    """
    wavs = {clip.name: candidate.speech / f"{clip.name}.wav" for clip in clips} | {"sample": folder / SAMPLE}
    languages = {clip.name: clip.language for clip in (candidate.sample.clip, *clips)}
    try:
        run = run_example(folder, wavs, languages if candidate.blueprint.model.prompts else None)
    except (ExampleError, subprocess.TimeoutExpired) as error:
        return [Check(f"{name} runs", 0, math.inf, note=str(error))], None
    if not candidate.has_text:
        return [Check(f"{name} runs", 0), Check.needs_text(f"{name} text")], run
    text_check = compare_texts(f"{name} text", clips, expected, run.texts, candidate.gates.runtime_drift)
    return [Check(f"{name} runs", 0), text_check], run


def mixed_set(candidate: Candidate, packed: Mapping[str, Path], floats: Mapping[str, Path]) -> Path:
    """Return a copy of the bundle in which the float decoder and joiner replace the quantized ones."""
    folder = candidate.scratch / "mixed"
    swapped = {packed[graph]: path for graph, path in floats.items() if graph != "encoder"}
    for name, path in files_in(candidate.bundle).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        link_or_copy(swapped.get(path, path), folder / name)
    return folder


def agreement_with_record(candidate: Candidate, recorded: str) -> dict[str, object]:
    """Compare the sample's text with the stock export's. That was recorded once, so a difference is only reported."""
    wav = candidate.scratch / "record.wav"
    write_wav(wav, np.pad(candidate.sample.clip.samples, (0, RECORD_SILENCE_SECONDS * SAMPLE_RATE)))
    text = run_example(candidate.bundle, {"record": wav}).texts["record"]
    errors = word_errors(recorded, text)
    return {"recorded": recorded, "ours": text, "identical": text == recorded, "word_errors": errors}
