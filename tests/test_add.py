import hashlib
import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from tiny import TDT, write_tiny
from transformers_models import save_tiny
from workspaces import command

from nemo2onnx.cli import add
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json, sha256_of
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.export.checkpoint.nemo_file import StateDict, read_config, read_tokenizer
from nemo2onnx.speech.shipped import SHIPPED
from nemo2onnx.standins.packing import write_nemo

UNIFIED = PACKAGE / "standins/data/unified.nemo"


@pytest.fixture
def here(fresh, monkeypatch):
    monkeypatch.chdir(fresh.root)
    return fresh


def write_tdt_standin(path, scratch):
    """The trained stand-in as a 16-bit TDT model whose best duration is always 0, so that it hears the same."""
    config = read_config(UNIFIED)
    weights = {name: torch.tensor(values).half() for name, values in StateDict(UNIFIED, scratch).items()}
    config["joint"]["num_extra_outputs"], config["decoding"]["durations"] = 5, TDT["decoding.durations"]
    weight, bias = (weights[f"joint.joint_net.2.{part}"] for part in ("weight", "bias"))
    weights["joint.joint_net.2.weight"] = torch.cat([weight, torch.zeros(5, weight.shape[1]).half()])
    weights["joint.joint_net.2.bias"] = torch.cat([bias, torch.tensor([90.0, 1, 2, 3, 4]).half()])
    write_nemo(path, config, read_tokenizer(UNIFIED, config["tokenizer"]["model_path"]), weights)


@pytest.mark.slow
def test_a_users_tdt_checkpoint_is_built_on_its_own_speech_and_rebuilt_when_overwritten(here, tmp_path):
    nemo_file, manifest = tmp_path / "Mon modèle v1.2.nemo", tmp_path / "my speech/manifest.jsonl"
    write_tdt_standin(nemo_file, tmp_path)
    manifest.parent.mkdir()
    rows = [json.loads(line) for line in (SHIPPED / "manifest.jsonl").read_text().splitlines() if '"0' in line][:8]
    for row in rows:
        shutil.copy(SHIPPED / row["audio_filepath"], manifest.parent)
    manifest.write_text("\n".join(map(json.dumps, rows)), "utf-8-sig", newline="\r\n")
    command(here.root, "nemo2onnx", "add", nemo_file, "--name", "mine-1.2", "--manifest", manifest)
    (here.conf / "variant/mine-asr.yaml").write_text(
        "checkpoint: mine-1_2\ntarget: onnx-asr\nmode: offline\nprecisions: [fp32]\n"
    )
    here.configure()
    here.make_all("mine")

    assert sorted(path.name for path in here.artifact("release").glob("*.bz2")) == [
        "onnx-asr-mine-1.2-fp32.tar.bz2",
        "sherpa-onnx-nemo-mine-1.2-int8-non-streaming.tar.bz2",
    ]
    for key in ("mine-1_2-offline-int8", "mine-asr-fp32"):
        draft = read_json(here.artifact("bundles", key, "manifest.json"))
        assert read_json(here.parity(key))["sample_text"] == draft["sample"]["text"]
        assert draft["source"]["sha256"] == sha256_of(nemo_file)
        assert str(tmp_path) not in json.dumps(draft)
    assert len(list(here.artifact("speech", "mine-1_2").glob("[ct]*/speech-*.wav"))) == len(rows)

    command(here.root, "dvc", "repro", "download@mine-1_2")
    shutil.copy(UNIFIED, nemo_file)
    command(here.root, "dvc", "repro", "check@mine-1_2")
    assert read_json(here.artifact("architectures", "mine-1_2", "architecture.json"))["durations"] == 0


def test_a_refused_checkpoint_or_manifest_leaves_conf_as_it_was(here, tmp_path):
    before = sorted(here.conf.rglob("*"))
    strange = write_tiny(tmp_path / "a.nemo", change=lambda config, _: config["encoder"].update(reduction="pooling"))
    for arguments, message in [
        ((str(strange), None, None), "encoder.reduction"),
        ((str(UNIFIED), None, None), "exists already"),
        (("nvidia/parakeet-tdt-0.6b-v2", None, None), "nemo2onnx build tdt-v2"),
        ((str(UNIFIED), "my model", None), "cannot name an archive"),
        ((str(UNIFIED), "mine", tmp_path / "gone.jsonl"), "Cannot read the manifest"),
        (("models/gone.nemo", None, None), "There is no file"),
    ]:
        with pytest.raises(UserError, match=message):
            add.run(*arguments)
        assert sorted(here.conf.rglob("*")) == before


@contextmanager
def hub_with(files, hashes=True):
    """The model me/tuned, on loopback. `files` are by name. Yields the variable that points the client at it."""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            info = {"id": "me/tuned", "sha": "c" * 40, "cardData": {"license": "mit", "language": ["en", "de"]}}
            info["siblings"] = [
                {"rfilename": name, "lfs": {"sha256": hashlib.sha256(data).hexdigest(), "size": 1, "pointerSize": 130}}
                if hashes
                else {"rfilename": name}
                for name, data in files.items()
            ]
            bodies = {f"/me/tuned/resolve/{'c' * 40}/{name}": data for name, data in files.items()}
            body = (bodies | {"/api/models/me/tuned": json.dumps(info).encode()}).get(self.path.partition("?")[0])
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


def test_a_hub_id_is_pinned_by_its_nemo_file_and_downloaded_with_its_cards(here):
    files = {"model.safetensors": b"the other format", "tuned.nemo": UNIFIED.read_bytes(), "bias.md": b"None known."}
    with hub_with(files) as endpoint:
        missing = command(here.root, "nemo2onnx", "add", "me/absent", check=False, **endpoint)
        command(here.root, "nemo2onnx", "add", "me/tuned", **endpoint)
        command(here.root, "dvc", "repro", "check@tuned", **endpoint)
    assert "the hub gives no such model" in missing.stdout
    folder = here.artifact("checkpoints", "tuned")
    assert sorted(path.name for path in folder.iterdir()) == ["bias.md", "model.nemo", "source.json"]
    assert read_json(folder / "source.json")["revision"] == "c" * 40
    assert here.settings.checkpoints["tuned"].licence.name == "mit"
    assert [key for key in here.settings.builds if key.startswith("tuned")] == [
        f"tuned-{tier}-int8" for tier in ("1120ms", "240ms", "560ms", "offline")
    ]


def test_a_hub_id_in_the_transformers_format_is_pinned_by_its_weights(here, tmp_path):
    saved = save_tiny(tmp_path / "saved", "tdt")
    with hub_with({path.name: path.read_bytes() for path in saved.iterdir()}, hashes=False) as endpoint:
        command(here.root, "nemo2onnx", "add", "me/tuned", **endpoint)
        command(here.root, "dvc", "repro", "check@tuned", **endpoint)
    source = read_json(here.artifact("checkpoints", "tuned", "source.json"))
    assert (source["repo"], source["sha256"]) == ("me/tuned", sha256_of(saved / "model.safetensors"))
    assert here.settings.checkpoints["tuned"].languages == ("en", "de")
    assert read_json(here.artifact("architectures", "tuned", "architecture.json"))["durations"] == 5
