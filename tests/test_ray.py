"""`--ray`. A cluster is costly to start, so one test does all that needs one, whichever process it lands in."""

import ipaddress
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from curating import contents, curate, numbered, options_for, record, rows_of, wait_for, write_rows
from workspaces import command

from nemo2onnx.core.errors import UserError
from nemo2onnx.speech.nemo_manifest import read_manifest
from nemo2onnx.tools.evaluate.measure import evaluate
from nemo2onnx.tools.ray.cluster import LOCAL, SCRATCH_BYTES, check_ray, scratch_folder


@pytest.fixture
def cluster():
    """Its process, its address, and the environment of a client."""
    guest = Path(__file__).parent / "guests" / "two_nodes.py"
    with subprocess.Popen([sys.executable, guest], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        found = json.loads(process.stdout.readline())
        variables = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": found["token"]}
        yield psutil.Process(process.pid), found["address"], variables


def of_each(family, ask):
    """Leaving out the processes that end meanwhile."""
    answers = {}
    for process in family:
        with suppress(psutil.Error):
            answers[process] = ask(process)
    return answers


def is_loopback(host):
    address = ipaddress.ip_address(host)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.mark.slow
def test_two_nodes_give_the_same_results_though_a_worker_is_killed(demo, cluster, tmp_path):
    head, address, variables = cluster
    names = [f"{index}.wav" for index in range(4)]
    for index, name in enumerate(names):
        record(tmp_path / name, *numbered(2 + index, 24 if index < 2 else 2), "de-02")
    (tmp_path / "bad.wav").write_text("not audio")
    rows = [{"audio_filepath": name, "extra": {name: 1}} for name in (*names, "bad.wav", "gone.wav")]
    manifest, out = write_rows(tmp_path / "m.jsonl", rows), tmp_path / "ray"

    def writers():
        if not any(out.glob("audio/*/*/000003.opus")):
            return []
        files = of_each(head.children(recursive=True), psutil.Process.open_files)
        return [process for process, held in files.items() if any(str(out / "audio") in file.path for file in held)]

    arguments = [Path(sys.executable).parent / "nemo2onnx", "curate", manifest, out, *options_for(demo)]
    with subprocess.Popen([*arguments, "--ray", address], env=os.environ | variables) as driver:
        victim = wait_for(writers, driver)[0]
        victim.kill()
        family = [head, psutil.Process(driver.pid), *head.children(recursive=True)]
        sockets = [one for found in of_each(family, psutil.Process.net_connections).values() for one in found]
        commands = [" ".join(words) for words in of_each(family, psutil.Process.cmdline).values()]
    assert driver.returncode == 0
    assert sum(line.split()[0].endswith("/raylet") for line in commands if line) == 2
    assert not any("dashboard/dashboard.py" in line for line in commands)
    assert sockets
    assert all(is_loopback(end.ip) for one in sockets for end in (one.laddr, one.raddr) if end)
    assert len(curate(demo, manifest, tmp_path / "here")) == 58
    assert contents(out) == contents(tmp_path / "here")

    bundle = demo.artifact("bundles", "nemotron-1120ms-int8")
    text = command(out, "nemo2onnx", "evaluate", "kept.jsonl", bundle, "--json", "--ray", address, **variables).stdout
    (there,) = json.loads(text).values()
    here = evaluate(bundle, read_manifest(out / "kept.jsonl"), "kept.jsonl", threads=1).model_dump()
    assert there["clips"] == here["clips"]
    for key in ("scores", "speech_seconds"):
        assert there["summary"][key] == here["summary"][key]


def test_bare_ray_runs_a_job_in_the_longest_scratch_folder_and_clears_it(demo, tmp_path):
    texts = record(tmp_path / "in" / "a.wav", "02")
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        scratch = Path(f"{short}/".ljust(SCRATCH_BYTES, "x"))
        variables = {"RAY_TMPDIR": str(scratch), "RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": 1})}
        command(tmp_path, "nemo2onnx", "curate", "in", "out", *options_for(demo), "--ray", **variables)
        assert list(scratch.iterdir()) == []
    assert [row["text"] for row in rows_of(tmp_path / "out")] == texts


def test_a_folder_too_long_for_sockets_is_avoided_or_refused(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / ("x" * SCRATCH_BYTES)))
    assert scratch_folder() == Path("/tmp")
    monkeypatch.setenv("RAY_TMPDIR", tempfile.gettempdir())
    with pytest.raises(UserError, match="RAY_TMPDIR is too long"):
        check_ray(LOCAL)


def test_a_wrong_address_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match="No Ray cluster answers"):
            check_ray(f"127.0.0.1:{unused.getsockname()[1]}")
    for address in ("cluster", "ray://127.0.0.1:10001", "127.0.0.1:99999"):
        with pytest.raises(UserError, match="takes HOST:PORT"):
            check_ray(address)
