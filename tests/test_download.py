import hashlib
import os
import random
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from hub_access import unless_refused
from huggingface_hub import constants

from nemo2onnx.core.errors import UserError
from nemo2onnx.export.checkpoint import fetch as download
from nemo2onnx.export.checkpoint.fetch import CHUNK_BYTES, NotFound, fetch, fetch_from_hub

BODY = random.Random(0).randbytes(10 * CHUNK_BYTES + 17)
PIN = f"sha256:{hashlib.sha256(BODY).hexdigest()}"
ADVICE = "Or give a local file."
REPIN = "Or change the pin."
SUBSTITUTES = {
    "an HTML page": b"\n<!DOCTYPE html><title>Log in</title>",
    "a Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
}


class Handler(BaseHTTPRequestHandler):
    """Takes one step of the server's script for each request, and serves properly once the script has run out."""

    def do_GET(self):
        self.server.seen.append(SimpleNamespace(path=self.path, headers=self.headers))
        step = self.server.script.pop(0) if self.server.script else "serve"
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        if isinstance(step, tuple):
            self.reply(*step)
        elif start >= len(BODY):
            self.reply(416, {"Content-Range": f"bytes */{len(BODY)}"})
        else:
            headers = {"Content-Range": f"bytes {start}-{len(BODY) - 1}/{len(BODY)}"} if start else {}
            self.reply(206 if start else 200, headers, BODY[start:], {"cut": CHUNK_BYTES, "drop": 0}.get(step))

    def reply(self, status, headers, body=b"", limit=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:limit])

    def log_message(self, *_):
        pass


def run_server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.seen, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server():
    yield from run_server()


@pytest.fixture
def cdn():
    yield from run_server()


@pytest.fixture
def hub(server, monkeypatch):
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", "hf_example")
    return server


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=waits.append))
    return waits


@pytest.fixture
def part(tmp_path):
    return tmp_path / "model.nemo.part"


def get(server, folder, checksum=PIN):
    return fetch(server.url + "/model.nemo", folder / "model.nemo", checksum=checksum, advice=ADVICE, repin=REPIN)


def get_from_hub(folder):
    return fetch_from_hub("acme/asr", "abc", "model.nemo", folder, checksum=PIN, advice=ADVICE)


def ranges(server):
    return [request.headers["Range"] for request in server.seen]


@pytest.mark.parametrize("checksum", [PIN, PIN.upper(), f"md5:{hashlib.md5(BODY).hexdigest()}", None])
def test_downloads_once_with_progress(server, tmp_path, capsys, checksum):
    for _ in range(2):
        assert get(server, tmp_path, checksum).read_bytes() == BODY
    assert ranges(server) == [None]
    assert [path.name for path in tmp_path.iterdir()] == ["model.nemo"]
    assert "model.nemo: 100%" in capsys.readouterr().err


def test_carries_on_through_cuts_while_it_gains_ground(server, tmp_path):
    server.script = ["cut"] * 6
    assert get(server, tmp_path).read_bytes() == BODY
    assert ranges(server) == [None, *(f"bytes={count * CHUNK_BYTES}-" for count in range(1, 7))]


def test_gives_up_and_the_next_run_resumes(server, tmp_path, part):
    server.script = ["cut", "drop", "drop", "drop"]
    with pytest.raises(UserError, match="connection was cut"):
        get(server, tmp_path)
    assert list(tmp_path.iterdir()) == [part]
    assert get(server, tmp_path).read_bytes() == BODY
    assert ranges(server)[-1] == f"bytes={CHUNK_BYTES}-"


@pytest.mark.parametrize(
    ("partial", "script", "expected"),
    [
        (BODY[:100], [(200, {}, BODY)], ["bytes=100-"]),
        (BODY[:100], [(206, {"Content-Range": "bytes 5-9/99"}, BODY[5:10])], ["bytes=100-", None]),
        (BODY, [], [f"bytes={len(BODY)}-"]),
        (BODY + b"x", [], [f"bytes={len(BODY) + 1}-", None]),
    ],
    ids=["range ignored", "wrong range", "already whole", "too long"],
)
def test_awkward_resumes(server, tmp_path, part, partial, script, expected):
    part.write_bytes(partial)
    server.script = script
    assert get(server, tmp_path).read_bytes() == BODY
    assert ranges(server) == expected


def test_waits_out_a_rate_limit_within_bounds(server, tmp_path, waits):
    server.script = [(429, {"Retry-After": "7"}), (503, {}), (429, {"Retry-After": "86400"})]
    assert get(server, tmp_path).read_bytes() == BODY
    assert waits == [7, 2, 301]


def test_waits_as_long_as_the_hubs_own_header_says(hub, tmp_path, waits, capsys):
    hub.script = [(429, {"RateLimit": '"resolvers";r=0;t=200'}), (503, {"RateLimit": '"resolvers";r=9;t=200'})]
    assert get_from_hub(tmp_path).read_bytes() == BODY
    assert waits == [201, 2]
    assert "Trying again in 201 s" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (404, "RevisionNotFound", "no such revision"),
        (404, "RepoNotFound", "Check the id"),
        (403, "EgressLimitReached", "limit on"),
    ],
)
def test_the_hubs_own_reason_is_given_and_is_no_missing_card(hub, tmp_path, status, code, message):
    hub.script = [(status, {"X-Error-Code": code})]
    with pytest.raises(UserError, match=message) as caught:
        get_from_hub(tmp_path)
    assert not isinstance(caught.value, NotFound)


def test_the_token_beats_netrc_and_is_withheld_on_request(hub, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other\n")
    with monkeypatch.context() as patch:
        patch.setenv("NETRC", str(tmp_path / "netrc"))
        get_from_hub(tmp_path / "first")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    get_from_hub(tmp_path / "second")
    assert [request.headers["Authorization"] for request in hub.seen] == ["Bearer hf_example", None]


@pytest.mark.parametrize(("status", "attempts"), [(401, 1), (403, 1), (404, 1), (429, 4), (500, 4)])
def test_refusal_gives_the_status_and_the_advice(server, tmp_path, status, attempts):
    server.script = [(status, {})] * 9
    with pytest.raises(UserError, match=f"HTTP {status}.*\n{ADVICE}") as caught:
        get(server, tmp_path)
    assert isinstance(caught.value, NotFound) == (status == 404)
    assert len(server.seen) == attempts


def test_no_network(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=f"no network.*\n{ADVICE}"):
            get(SimpleNamespace(url=f"http://127.0.0.1:{not_listening.getsockname()[1]}"), tmp_path)


def test_full_disk(server, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UserError, match=f"No space left.*\n{ADVICE}"):
        patch.setattr(Path, "open", full)
        get(server, tmp_path)


def test_mismatch_keeps_the_file_for_a_new_pin(server, tmp_path):
    for _ in range(2):
        with pytest.raises(UserError) as caught:
            get(server, tmp_path, "sha256:" + "0" * 64)
        for expected in (str(tmp_path / "model.nemo"), PIN, "delete it to download anew", REPIN):
            assert expected in str(caught.value)
    assert get(server, tmp_path).read_bytes() == BODY
    assert len(server.seen) == 1


def test_malformed_checksum_is_refused_before_downloading(server, tmp_path):
    with pytest.raises(UserError, match="sha256:HEX"):
        get(server, tmp_path, "abc123")
    assert server.seen == []


@pytest.mark.parametrize("name", SUBSTITUTES)
def test_substitute_is_named_and_spares_the_partial_file(server, tmp_path, part, name):
    part.write_bytes(BODY[:100])
    server.script = [(200, {}, SUBSTITUTES[name])]
    with pytest.raises(UserError, match=name) as served:
        get(server, tmp_path)
    assert part.read_bytes() == BODY[:100]
    (tmp_path / "model.nemo").write_bytes(SUBSTITUTES[name])
    with pytest.raises(UserError, match=name) as found:
        get(server, tmp_path)
    assert REPIN not in f"{served.value}{found.value}"


def test_token_stays_with_the_hub_and_the_range_follows_a_redirect(hub, cdn, tmp_path):
    hub.script = [(302, {"Location": cdn.url + "/blob"})] * 2
    cdn.script = ["cut"]
    assert get_from_hub(tmp_path).read_bytes() == BODY
    assert [request.headers["Authorization"] for request in hub.seen] == ["Bearer hf_example"] * 2
    assert [request.headers["Authorization"] for request in cdn.seen] == [None] * 2
    assert ranges(cdn) == [None, f"bytes={CHUNK_BYTES}-"]


@pytest.mark.parametrize("status", [401, 403])
def test_hub_refusal_points_to_the_licence(hub, tmp_path, status):
    hub.script = [(status, {})]
    with pytest.raises(UserError, match=f"HTTP {status}.*licence.*{hub.url}/acme/asr,.*HF_TOKEN.*\n{ADVICE}"):
        get_from_hub(tmp_path)


def test_file_missing_from_the_hub(hub, tmp_path):
    hub.script = [(404, {})]
    with pytest.raises(NotFound):
        get_from_hub(tmp_path)


def test_offline_mode_uses_only_what_is_there(hub, tmp_path, monkeypatch):
    get_from_hub(tmp_path)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert get_from_hub(tmp_path).read_bytes() == BODY
    with pytest.raises(UserError, match="HF_HUB_OFFLINE"):
        get_from_hub(tmp_path / "elsewhere")
    assert len(hub.seen) == 1


def test_endpoint_and_saved_login_come_from_the_environment(server, tmp_path):
    (tmp_path / "token").write_text("hf_saved\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
    program = (
        "from pathlib import Path; from nemo2onnx.export.checkpoint.fetch import fetch_from_hub;"
        "fetch_from_hub('acme/asr', 'abc', 'model.nemo', Path(), checksum=None, advice='')"
    )
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "acme/asr/abc/model.nemo").read_bytes() == BODY
    (request,) = server.seen
    assert (request.path, request.headers["Authorization"]) == ("/acme/asr/resolve/abc/model.nemo", "Bearer hf_saved")


def outcome(download):
    """Return "skipped" or "failed". A skip is caught here, because it would otherwise skip the test that checks it."""
    with pytest.raises((UserError, pytest.skip.Exception)) as caught:
        unless_refused(download, "the model")
    return "failed" if isinstance(caught.value, UserError) else "skipped"


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        *(pytest.param((status, {}), "skipped", id=f"HTTP {status}") for status in (401, 403, 404)),
        *(pytest.param((status, {}), "failed", id=f"HTTP {status}") for status in (400, 416, 500)),
        pytest.param((200, {}, b"other bytes"), "failed", id="wrong hash"),
        pytest.param("drop", "failed", id="connection cut"),
    ],
)
def test_only_a_refusal_skips_a_test(hub, tmp_path, step, expected):
    hub.script = [step] * 9
    assert outcome(lambda: get_from_hub(tmp_path)) == expected


def test_no_network_skips_a_test(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        absent = SimpleNamespace(url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        assert outcome(lambda: get(absent, tmp_path)) == "skipped"


def test_resumes_from_the_real_hub(tmp_path):
    repo, revision = "openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
    pin = "sha256:ffdccec4f3211f4c63310f2b7098f309fe70f3952cedc5e4d11e43f5b2379b98"

    def get_config():
        return fetch_from_hub(repo, revision, "config.json", tmp_path, checksum=pin, advice="")

    path = unless_refused(get_config, "resuming from the real hub")
    os.truncate(path.rename(path.with_name("config.json.part")), 100)
    assert get_config().stat().st_size == 1983
