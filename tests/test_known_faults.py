"""Faults that users of other exports have met, where no other test rules them out."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from workspaces import command

from nemo2onnx.core.arrays import relative_error
from nemo2onnx.core.files import read_json
from nemo2onnx.runtime.bundle import Bundle
from nemo2onnx.runtime.encoder import encode_batch
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.search import Search, search
from nemo2onnx.runtime.windows import Window, cut
from nemo2onnx.speech.clips import read_clips


def load(demo, key):
    bundle = Bundle.open(demo.artifact("bundles", key))
    return Recognizer.load(bundle.model, bundle.geometry, bundle.graphs, threads=1)


def gate_clips(demo, checkpoint):
    return {clip.name: clip for clip in read_clips(demo.artifact("speech", checkpoint, "gates"))}


@pytest.mark.parametrize("key", ["eou-160ms-int8", "eou-1280ms-fp16"])
def test_decoding_in_chunks_gives_the_tokens_of_decoding_whole(demo, key):
    recognizer = load(demo, key)
    (frames,) = recognizer.frames(gate_clips(demo, "eou")["sample"])
    whole = search(recognizer.heads, frames)
    assert len(whole) > 10
    for size in (1, 2, 7):
        chunked = Search(recognizer.heads)
        assert [e for start in range(0, len(frames), size) for e in chunked.feed(frames[start : start + size])] == whole


def test_a_huge_feature_in_one_clip_leaves_the_others_of_an_int8_batch_alone(demo):
    recognizer, clip = load(demo, "unified-offline-int8"), gate_clips(demo, "unified")["sample"]
    windows = cut(clip.samples, recognizer.model, recognizer.geometry)
    huge = Window(np.full((recognizer.model.mels, 900), 1e6, np.float32), 900)
    (alone,), (beside,) = (encode_batch(recognizer.encoder, [windows, *others])[0] for others in ([], [[huge]]))
    assert recognizer.text(beside) == recognizer.text(alone) == clip.text
    assert relative_error(beside, alone) < 0.02


@pytest.mark.parametrize("key", ["eou-160ms-int8", "eou-1280ms-fp16"])
def test_every_cache_has_fixed_sizes_that_the_metadata_repeats(demo, key):
    encoder = onnx.load(Bundle.open(demo.artifact("bundles", key)).graphs["encoder"])
    sizes = {
        port.name: [d.dim_param or d.dim_value for d in port.type.tensor_type.shape.dim] for port in encoder.graph.input
    }
    assert {size for shape in list(sizes.values())[2:] for size in shape if isinstance(size, str)} <= {"batch"}
    if key == "eou-160ms-int8":  # sherpa-onnx reads them from here
        metadata = {entry.key: entry.value for entry in encoder.metadata_props}
        for cache in ("cache_last_channel", "cache_last_time"):
            assert sizes[cache][1:] == [int(metadata[f"{cache}_dim{axis}"]) for axis in (1, 2, 3)]


def test_the_gates_hear_a_long_and_a_quiet_clip_whole(demo):
    clips, report = gate_clips(demo, "unified"), read_json(demo.parity("unified-offline-int8"))
    assert clips["long"].seconds >= 60
    assert 0 < np.abs(clips["quiet"].samples).max() < 0.06
    assert {"long.frames.npy", "quiet.frames.npy"} <= {
        path.name for path in demo.artifact("reference", "unified-offline").iterdir()
    }
    assert not report["sampled_clips"]


def test_quantizing_holds_no_copy_of_the_model(sandbox):
    sandbox.stage("quantize", "unified-int8")  # its imports
    tracemalloc.start()
    try:
        sandbox.stage("quantize", "unified-int8")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (sandbox.weights("unified", "fp32") / "encoder.weights").stat().st_size


def test_external_weights_work_with_symbolic_links_and_are_packed_as_plain_files(demo, sandbox, tmp_path):
    """The demo itself has hard links."""

    def link_to_cache(*folders):
        for path in [path for folder in folders for path in folder.rglob("*") if path.is_file()]:
            path.symlink_to(path.rename(Path(tempfile.mkdtemp(dir=tmp_path), "object")))

    key = "unified-offline-fp32"
    link_to_cache(sandbox.weights("unified", "fp32"), sandbox.artifact("export", "unified-offline"))
    sandbox.stage("metadata", key)
    link_to_cache(sandbox.artifact("bundles", key))
    sandbox.make(key, start="parity")
    sandbox.stage("evaluate", key)
    archive = sandbox.archive(sandbox.settings.builds[key].archive)
    assert archive.read_bytes() == demo.archive(sandbox.settings.builds[key].archive).read_bytes()
    assert {line[0] for line in command(tmp_path, "tar", "-tvf", archive).stdout.splitlines()} == {"d", "-"}
