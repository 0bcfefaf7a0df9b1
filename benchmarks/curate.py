"""Run `nemo2onnx curate` on recordings of any length, and report its pace, the models' share and its memory (Linux).

    python -m benchmarks.curate PRIMARY FALLBACK [--speech MANIFEST] [--hours H] [--recordings N] [CURATE OPTION...]

The recordings are the manifest's clips, over and over, with a pause after each. They take 115 MB of temporary disk an
hour. Memory is anonymous memory, of the command and all that it starts, sampled ten times a second.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile

from nemo2onnx.speech.audio import SAMPLE_RATE
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED


def write_recordings(folder: Path, speech: Path, hours: float, count: int, pause: float) -> None:
    folder.mkdir()
    rows = itertools.cycle(read_manifest(speech))
    for index in range(count):
        left = round(hours * 3600 / count * SAMPLE_RATE)
        with soundfile.SoundFile(folder / f"{index}.wav", "w", SAMPLE_RATE, 1, "PCM_16") as file:
            while left:
                row = next(rows)
                samples = np.pad(row.samples(), (0, round(pause * SAMPLE_RATE)))[:left]
                file.write(samples)
                left -= len(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundles", nargs=2, metavar="BUNDLE")
    parser.add_argument("--speech", type=Path, default=SHIPPED / "manifest.jsonl")
    parser.add_argument("--hours", type=float, default=0.2)
    parser.add_argument("--recordings", type=int, default=1)
    parser.add_argument("--pause", type=float, default=1.5, help="seconds")
    given, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, out = Path(scratch, "recordings"), Path(scratch, "out")
        write_recordings(source, given.speech, given.hours, given.recordings, given.pause)
        bundles = (f"--bundle={bundle}" for bundle in given.bundles)
        curate = subprocess.Popen(
            [Path(sys.executable).parent / "nemo2onnx", "curate", source, out, *bundles, *options]
        )
        process, sizes = psutil.Process(curate.pid), []
        while curate.poll() is None:
            with suppress(psutil.Error):
                family = [member.memory_info() for member in (process, *process.children(recursive=True))]
                sizes.append(sum(memory.rss - memory.shared for memory in family))
            time.sleep(0.1)
    peaks = ", ".join(f"{part.max(initial=0) / 1e6:.0f}" for part in np.array_split(sizes, 10))
    print(f"Peak memory in each tenth of the run, MB: {peaks}")
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    if not any(option.startswith("--ray") for option in options):  # Ray's workers are not counted there
        print(f"{given.hours * 3600 / (used.ru_utime + used.ru_stime):.1f} audio-hours per hour of processor time")
    sys.exit(curate.returncode)


if __name__ == "__main__":
    main()
