"""`nemo2onnx export`, `init --empty` and `remove`. The trained stand-in plays a user's real checkpoint."""

import json
import shutil
import tarfile

import pytest
import yaml
from damaging import refused, rewrite, tensor
from one_build import errors
from tiny import as_hybrid, write_tiny
from workspaces import Sandbox, command, stages_run

from nemo2onnx.cli import add, init, remove
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json, sha256_of
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.export.checkpoint.describe import describe
from nemo2onnx.pipeline.conf.adding import CheckpointSource, conf_files_for
from nemo2onnx.pipeline.conf.builds import builds_to_make
from nemo2onnx.pipeline.conf.compose import compose
from nemo2onnx.pipeline.delivery import deliver
from nemo2onnx.pipeline.one_model import chosen_builds
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.speech.shipped import SHIPPED

pytestmark = pytest.mark.lengthy
UNIFIED = PACKAGE / "standins/data/unified.nemo"


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def empty(tmp_path, monkeypatch):
    init.run(tmp_path / "empty", "release", None, empty=True)
    monkeypatch.chdir(tmp_path / "empty")
    return Sandbox(tmp_path / "empty")


def write_speech(path, text=None):
    rows = [row for row in read_manifest(SHIPPED / "manifest.jsonl") if row.path.stem.isdigit()][:16]
    path.write_text("".join(json.dumps({"audio_filepath": str(r.path), "text": text or r.text}) + "\n" for r in rows))
    return path


@pytest.mark.slow
def test_one_command_makes_the_archive_beside_the_users_files_and_resumes(tmp_path):
    with tarfile.open(UNIFIED) as archive:
        archive.extractall(tmp_path / "My model", filter="data")
    (out := tmp_path / "out").mkdir()
    (out / "notes.txt").write_text("mine")
    (out / "SHA256SUMS").write_text(own_line := f"{sha256_of(out / 'notes.txt')} *notes.txt")
    write_speech(tmp_path / "speech.jsonl")
    arguments = ["nemo2onnx", "export", "My model", "--out", "out", "--speech", "speech.jsonl", "--tier", "offline"]
    first = command(tmp_path, *arguments).stdout
    name = "sherpa-onnx-nemo-my-model-int8-non-streaming.tar.bz2"
    assert {path.name for path in out.iterdir()} == {name, "SHA256SUMS", "notes.txt"}
    assert (out / "SHA256SUMS").read_text().splitlines() == [own_line, f"{sha256_of(out / name)}  {name}"]
    assert "0 word errors" in command(out, "nemo2onnx", "verify", name).stdout
    (header,), (row,) = ([line for line in first.splitlines() if word in line] for word in ("float WER", " built "))
    assert all(column in header for column in ("latency", "MB", "real-time factor"))
    assert (row.split()[2], row.count("0.0% (0/")) == ("offline", 2)

    second = command(tmp_path, *arguments, "--target", "onnx-asr").stdout
    assert {stage.split()[0] for stage in stages_run(second)}.isdisjoint({"download", "convert", "calibrate"})
    assert "Withdrawn" not in second
    assert command(out, "sha256sum", "--check", "SHA256SUMS").stdout.count(": OK") == 3


@pytest.mark.parametrize(
    "source, tiers, target, precisions, builds",
    [
        (UNIFIED, [], "sherpa-onnx", [], "offline-int8 1120ms-int8 560ms-int8 240ms-int8"),
        (UNIFIED, ["560", "240 MS-cached"], "sherpa-onnx", ["fp16"], "560ms-fp16 240ms-cached-fp16"),
        ("nvidia/parakeet-ctc-0.6b", [], "sherpa-onnx", ["int4", "fp32"], "offline-int4 offline-fp32"),
        ("NVIDIA/parakeet-tdt-0.6b-v3", [], "onnx-asr", [], "offline-onnx-asr-int8"),
        ("nvidia/parakeet-unified-en-0.6b", [], "onnx-asr", [], "offline-onnx-asr-int8"),
        ("nvidia/parakeet_realtime_eou_120m-v1", [], "sherpa-onnx", [], "160ms-int8"),
        ("nvidia/parakeet_realtime_eou_120m-v1", [], "onnxruntime", [], "1280ms-fp16"),
    ],
)
def test_the_options_choose_the_builds(tmp_path, source, tiers, target, precisions, builds):
    source = CheckpointSource.parse(str(source), None)
    settings = conf_files_for(source, None, Workspace(tmp_path))
    chosen = chosen_builds(settings, source.key, tiers, target, precisions)
    assert chosen == [f"{source.key}-{build}" for build in builds.split()]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["nvidia/parakeet-ctc-0.6b", "--tier", "80ms"], "no tier 80ms for sherpa-onnx. Choose --tier from: offline"),
        (["nvidia/parakeet-ctc-0.6b", "--target", "onnxruntime"], "Choose --target from: sherpa-onnx, onnx-asr"),
        (["nvidia/parakeet-ctc-0.6b", "--speech", "gone.jsonl"], "Cannot read the manifest"),
        (["gone.nemo"], "There is no file or folder gone.nemo"),
    ],
)
def test_a_mistake_is_named_before_anything_is_downloaded(tmp_path, arguments, message):
    done = command(tmp_path, "nemo2onnx", "export", *arguments, "--out", "out", check=False, HF_HUB_OFFLINE="1")
    (line,) = errors(done.stdout)
    assert message in line


def test_only_an_archive_that_this_export_delivered_is_replaced(tmp_path):
    archive, out, record = tmp_path / "a.tar.bz2", tmp_path / "out", tmp_path / "record"
    out.mkdir()
    for content in ("first", "second"):
        archive.write_text(content)
        deliver([archive], out, record)
        assert (out / "SHA256SUMS").read_text() == f"{sha256_of(out / archive.name)}  {archive.name}\n"
        assert (out / archive.name).read_text() == content
    (out / archive.name).write_text("the user's")
    with pytest.raises(UserError, match="did not write it"):
        deliver([archive], out, record)
    assert (out / archive.name).read_text() == "the user's"


def test_an_empty_workspace_builds_only_what_is_added_and_forgets_what_is_removed(empty, tmp_path, capsys):
    for way in (["nemo2onnx", "build"], ["dvc", "repro"]):
        assert "nothing to build" in command(empty.root, *way, check=False).stdout
    add.run("nvidia/parakeet-tdt-0.6b-v3", None, None)  # its ready config needs no network
    for name in ("mine", "mine-2"):
        add.run(str(UNIFIED), name, None)
    assert capsys.readouterr().out.splitlines()[-1].endswith("nemo2onnx build mine-2")
    assert {empty.settings.builds[key].checkpoint for key in builds_to_make(compose(empty.conf, []), ["mine"])} == {
        "mine"
    }
    assert empty.settings.checkpoints["parakeet-tdt-0_6b-v3"].hub.filename == "model.safetensors"

    with pytest.raises(UserError, match="There is no checkpoint yours"):
        remove.run(["mine", "yours"])
    remove.run(["mine", "parakeet-tdt-0.6b-v3"])
    assert list(empty.settings.checkpoints) == ["mine-2"]
    assert empty.artifact("removed", "1", "conf/variant/mine-offline.yaml").exists()
    remove.run(["mine-2"])
    assert not empty.settings.builds


def test_removing_a_built_model_keeps_its_archives(sandbox, monkeypatch):
    monkeypatch.chdir(sandbox.root)
    archives = {path.name for path in sandbox.artifact("release").glob("*eou*")}
    remove.run(["eou"])
    assert {path.name for path in sandbox.artifact("removed", "1").glob("*.bz2")} == archives != set()
    assert "eou" not in sandbox.artifact("release", "SHA256SUMS").read_text()


@pytest.mark.slow
def test_a_hybrids_ctc_branch_is_built_for_both_runtimes_and_a_wrong_decoder_is_caught(empty, tmp_path):
    add.run(str(write_tiny(tmp_path / "hybrid.nemo", change=as_hybrid)), None, write_speech(tmp_path / "speech.jsonl"))
    variant = yaml.safe_load((empty.conf / "variant/hybrid-ctc.yaml").read_text()) | {"target": "onnx-asr"}
    (empty.conf / "variant/hybrid-ctc-asr.yaml").write_text(yaml.safe_dump(variant))
    empty.edit("conf/checkpoint/hybrid-ctc.yaml", "kind: real", "kind: twin")  # its weights are random
    empty.configure(request=["hybrid-ctc-int8", "hybrid-ctc-asr-fp32"])
    empty.make_all("hybrid-ctc")
    assert describe(empty.nemo_file("hybrid-ctc"))[0].is_ctc
    for key, files in {"int8": "model.int8.onnx tokens.txt", "asr-fp32": "model.onnx model.onnx.data"}.items():
        assert set(files.split()) <= set(read_json(empty.parity(f"hybrid-ctc-{key}"))["files"])

    rewrite(empty, "hybrid-ctc-int8", "model.int8.onnx", tensor("ctc.bias", lambda bias: bias * 10))
    assert {"int8 CTC decoder", "int8 weights"} == refused(empty, "hybrid-ctc-int8")[0]
    remove.run(["hybrid"])
    assert not list(empty.conf.glob("*/hybrid*"))


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_real_checkpoint_that_gets_most_of_the_speech_wrong_asks_for_other_speech(empty, tmp_path, precision):
    add.run(str(UNIFIED), "mine", write_speech(tmp_path / "speech.jsonl", text="das ist eine ganz andere sprache"))
    empty.configure(request=[f"mine-offline-{precision}"])
    with pytest.raises(UserError, match=r"(?s)of the words of this speech wrong.*own language"):
        empty.make(f"mine-offline-{precision}")


def test_a_file_with_another_hash_than_the_pinned_one_is_said_to_be_derived(empty, tmp_path):
    shutil.copy(UNIFIED, local := tmp_path / "parakeet-unified-en-0.6b.nemo")
    add.run(str(local), None, write_speech(tmp_path / "speech.jsonl"))
    empty.configure(request=[key := "parakeet-unified-en-0_6b-offline-fp32"])
    empty.make(key, stop="metadata")
    bundle = empty.artifact("bundles", key)
    manifest, readme = read_json(bundle / "manifest.json"), (bundle / "README.md").read_text("utf-8")
    assert manifest["source"].keys() == {"name", "kind", "derived_from", "sha256"}
    assert manifest["licence"]["name"] == "NVIDIA Open Model License"
    assert manifest["licence"]["notice"].startswith("Derived from")
    assert "**Derived from nvidia/parakeet-unified-en-0.6b" in readme
    assert b"huggingface.co/nvidia" not in (bundle / "encoder.onnx").read_bytes()
