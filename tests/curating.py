"""Recordings to curate, made from the shipped clips, and ways to run `curate` on them."""

import json
import time

import numpy as np

from nemo2onnx.cli import curate as cli
from nemo2onnx.speech.audio import SAMPLE_RATE, read_audio, write_wav
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED, non_english_rows

CLIPS = {row.path.stem: row for row in (*read_manifest(SHIPPED / "manifest.jsonl"), *non_english_rows())}
PAUSE = 2 * SAMPLE_RATE


def record(path, *names):
    """The clips, each followed by a pause. Returns their transcripts."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_wav(path, np.concatenate([np.pad(read_audio(CLIPS[name].path), (0, PAUSE)) for name in names]))
    return [CLIPS[name].text for name in names]


def numbered(first, count):
    return [f"{number:02}" for number in range(first, first + count)]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rows_of(out, name="manifest.jsonl"):
    return [json.loads(line) for line in (out / name).read_bytes().splitlines()]


def bundles_of(demo):
    """An English primary, and a fallback that tags languages."""
    return [demo.artifact("bundles", key) for key in ("unified-offline-int8", "nemotron-1120ms-int8")]


def options_for(demo):
    return [f"--bundle={bundle}" for bundle in bundles_of(demo)]


def curate(demo, source, out, *overrides, language="auto", bundles=None):
    cli.run(source, out, bundles or bundles_of(demo), language, list(overrides), threads=1, ray=None)
    return rows_of(out)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_for(find, process, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found
