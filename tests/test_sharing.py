"""Colleagues and machines that share a Git repository and a DVC remote."""

import hashlib
import json
import os
import re
import shutil
import uuid

import boto3
import pytest
import yaml
from guests.hosting import runtime
from moto.server import ThreadedMotoServer
from workspaces import Sandbox, command, commit, git, stages_run, with_own_mounts

from nemo2onnx.core.checksums import read_sums
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import read_json, write_json
from nemo2onnx.core.installation import PACKAGE, TEMPLATE
from nemo2onnx.pipeline.dvc import lock_file
from nemo2onnx.speech.shipped import SHIPPED

ONE, OTHER = "unified-offline-int8", "eou-1280ms-fp32"
LAST_STAGES = ("parity", "package", "evaluate")


@pytest.fixture(scope="module")
def small_demo(demo, tmp_path_factory):
    """The built demo, cut down to two variants so that DVC loads it quickly."""
    return Sandbox.part_of(demo, tmp_path_factory.mktemp("small") / "demo", "unified-offline", "eou-1280ms")


@pytest.fixture
def origin(small_demo, tmp_path):
    return Sandbox(shutil.copytree(small_demo.root, tmp_path / "origin"))


def use_folder(workspace):
    folder = workspace.root.with_name("remote")
    with (workspace.root / ".dvc/config").open("a") as config:
        config.write(f"['remote \"shared\"']\nurl = {folder}\n")
    workspace.edit(".dvc/config", "[core]\n", "[core]\nremote = shared\n")
    return folder


@pytest.fixture
def bucket(origin, tmp_path, monkeypatch):
    (empty := tmp_path / "aws").touch()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    dummies = {"ACCESS_KEY_ID": "none", "SECRET_ACCESS_KEY": "none", "DEFAULT_REGION": "us-east-1"}
    isolation = {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": str(empty), "SHARED_CREDENTIALS_FILE": str(empty)}
    for name, value in (dummies | isolation).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint, name = f"http://127.0.0.1:{server.get_host_and_port()[1]}", uuid.uuid4().hex
    bucket = boto3.resource("s3", endpoint_url=endpoint).create_bucket(Bucket=name)
    origin.edit(".dvc/config", str(use_folder(origin)), f"s3://{name}/builds\nendpointurl = {endpoint}")
    yield bucket
    server.stop()


def clone(origin, name):
    git(origin.root.parent, "clone", origin.root, name)
    return Sandbox(origin.root.with_name(name))


def archive_of(workspace, key):
    return workspace.archive(workspace.settings.builds[key].archive)


def offered(workspace):
    """Having seen that SHA256SUMS is right, and lists all that is there."""
    command(workspace.artifact("release"), "sha256sum", "--check", "--strict", "SHA256SUMS")
    sums = read_sums(workspace.artifact("release", "SHA256SUMS"))
    assert set(sums) == {path.name for path in workspace.artifact("release").glob("*.bz2")}
    return {key for key in workspace.settings.builds if archive_of(workspace, key).name in sums}


@pytest.mark.slow
def test_from_s3_a_clone_pulls_one_archive_and_builds_without_redoing_work(origin, bucket):
    command(origin.root, "dvc", "push", "--with-deps", f"package@{ONE}", f"evaluate@{ONE}")
    commit(origin.root)
    colleague = clone(origin, "colleague")
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": f"arn:aws:s3:::{bucket.name}/*"}
    bucket.Policy().put(Policy=json.dumps({"Version": "2012-10-17", "Statement": [denial]}))
    dvcs_line, ours = command(colleague.root, "nemo2onnx", "pull", ONE, check=False).stdout.splitlines()
    assert re.search("Forbidden|Denied", dvcs_line)
    assert ours.startswith("error: Cannot read the DVC remote shared: ")
    bucket.Policy().delete()
    command(colleague.root, "nemo2onnx", "pull", ONE)
    assert offered(colleague) == {ONE}
    assert archive_of(colleague, ONE).read_bytes() == archive_of(origin, ONE).read_bytes()
    assert not colleague.artifact("checkpoints").exists()
    assert stages_run(command(colleague.root, "nemo2onnx", "build", ONE).stdout) <= {"report"}
    assert colleague.nemo_file("unified").exists()
    assert not colleague.nemo_file("eou").exists()


@pytest.mark.slow
def test_two_machines_continue_their_own_builds_and_a_merge_offers_both(demo, origin):
    use_folder(origin)
    lock_file.forget_stages(origin.root / "dvc.lock", [f"{s}@{key}" for s in LAST_STAGES for key in (ONE, OTHER)])
    for key in (ONE, OTHER):
        for path in (archive_of(origin, key), *origin.artifact().glob(f"[pe]*/{key}.*")):
            path.unlink()
    command(origin.root, "dvc", "push", "--with-deps", f"parity@{ONE}", f"parity@{OTHER}", f"evaluate@{ONE}")
    commit(origin.root)
    gatherer = clone(origin, "gatherer")
    git(gatherer.root, "config", "merge.nemo2onnx.driver", "nemo2onnx merge-lock %O %A %B")
    for key in (ONE, OTHER):
        machine = clone(origin, key)
        ran = stages_run(command(machine.root, "nemo2onnx", "build", key).stdout)
        assert ran == {"report", *(f"{stage} {key}" for stage in LAST_STAGES)}
        command(machine.root, "dvc", "push")
        commit(machine.root)
        git(machine.root, "bundle", "create", "../commit.bundle", "HEAD~1..HEAD")
        git(gatherer.root, "pull", "--no-rebase", "--no-edit", "../commit.bundle")
    command(gatherer.root, "nemo2onnx", "pull", ONE, OTHER)
    assert offered(gatherer) == {ONE, OTHER}
    for key in (ONE, OTHER):
        assert archive_of(gatherer, key).read_bytes() == archive_of(Sandbox(demo.root), key).read_bytes()
    states = dict(line.split()[:2] for line in command(gatherer.root, "nemo2onnx", "list").stdout.split("\n") if line)
    assert states[ONE] == states[OTHER] == "built"


def test_an_archive_that_the_remote_lacks_or_has_damaged_is_not_offered(origin):
    remote = use_folder(origin)
    command(origin.root, "dvc", "push", f"package@{ONE}")
    (stored,) = (path for path in remote.rglob("*") if path.is_file())
    stored.unlink()
    stored.write_bytes(b"damaged")
    commit(origin.root)
    colleague = clone(origin, "colleague")
    done = command(colleague.root, "nemo2onnx", "pull", ONE, OTHER, check=False)
    assert done.returncode == 1
    assert done.stdout.splitlines()[0] == f"error: The remote has no sound archive of {ONE}, {OTHER}."
    assert not list(colleague.artifact("release").glob("*"))


def test_a_pull_that_fills_the_disk_does_not_blame_the_remote(origin):
    md5 = hashlib.md5((archive := archive_of(origin, ONE)).read_bytes()).hexdigest()
    shutil.copytree(origin.root / ".dvc/cache/files/md5" / md5[:2], use_folder(origin) / "files/md5" / md5[:2])
    archive.unlink()
    script = f"mount -t tmpfs -o size=64k cache .dvc/cache && nemo2onnx pull {ONE}; echo $?"
    message, status = with_own_mounts(origin.root, script).stdout.splitlines()
    assert (message.partition(".")[0], status) == ("error: The disk is full", "75")


def test_a_build_goes_on_without_a_remote_that_it_cannot_read(origin):
    origin.edit(".dvc/config", str(use_folder(origin)), "ssh://127.0.0.1:1/needs-a-plug-in")
    clips = origin.artifact("evaluation", f"{ONE}.clips.json")
    md5 = hashlib.md5(clips.read_bytes()).hexdigest()
    for path in (clips, origin.root / ".dvc/cache/files/md5" / md5[:2] / md5[2:]):
        path.unlink()
    output = command(origin.root, "nemo2onnx", "build", ONE).stdout
    assert re.search(r"Cannot read the DVC remote shared: .*dvc-ssh.*\nBuilding without it", output)
    assert stages_run(output) - {"report"} == {f"evaluate {ONE}"}


def test_a_failed_gate_withdraws_the_archive_for_good_and_for_colleagues_too(origin):
    commit(origin.root)
    colleague = clone(origin, "colleague")
    shutil.copytree(origin.artifact("release"), colleague.artifact("release"))
    colleague.artifact("release", "notes.txt").touch()
    colleague.configure()
    assert {ONE, OTHER} <= offered(colleague)

    (origin.conf / "variant/eou-1280ms.yaml").unlink()
    origin.configure("gates.int8.encoder=1e-9")
    with pytest.raises(UserError, match="failed a gate"):
        origin.stage("parity", ONE)
    command(origin.root, "dvc", "checkout", "--allow-missing", "--force", f"package@{ONE}")
    commit(origin.root)
    git(colleague.root, "pull", "--ff-only")
    colleague.configure("gates.int8.encoder=1e-9")
    assert offered(origin) == offered(colleague) == {"unified-offline-fp32"}
    assert colleague.artifact("release", "notes.txt").exists()
    assert colleague.artifact("withdrawn", archive_of(origin, ONE).name).exists()


def test_an_archive_that_differs_from_its_record_is_not_listed(origin):
    archive, record = archive_of(origin, ONE), origin.artifact("packed", f"{ONE}.sha256")
    record.write_text(f"{'0' * 64}  {archive.name}\n")  # as a pull of a colleague's newer build leaves it
    origin.configure()
    listed = read_sums(origin.artifact("release", "SHA256SUMS"))
    assert archive.name not in listed
    assert archive_of(origin, OTHER).name in listed


def test_outside_files_are_stamped_by_content_and_a_clone_can_do_without_them(fresh, capsys):
    def stamps(workspace):
        workspace.configure()
        return [workspace.artifact("stamps", f"{kind}-eou").read_text() for kind in ("file", "manifest")]

    (private := fresh.root / "private").mkdir()
    shutil.copyfile(PACKAGE / "standins/data/eou.nemo", private / "eou.nemo")
    shutil.copyfile(SHIPPED / "10.flac", private / "a.flac")
    (private / "speech.jsonl").write_text(json.dumps({"audio_filepath": "a.flac", "text": "a word"}))
    (private / "bias.md").write_text("A word on bias")
    fresh.edit("conf/checkpoint/eou.yaml", "file: null", "file: private/eou.nemo\nspeech: private/speech.jsonl")
    ours = stamps(fresh)
    (fresh.root / "dvc.lock").write_text("schema: '2.0'\nstages: {}\n")
    for paths in re.findall(r"git add ([^&\n]+)", (TEMPLATE / "docs/sharing.md").read_text()):
        git(fresh.root, "add", *paths.split())
    git(fresh.root, "commit", "--message", "As the docs say")
    assert git(fresh.root, "status", "--short") == "?? private/\n"

    colleague = clone(fresh, "colleague")
    with pytest.raises(UserError, match="there is no file"):
        stamps(colleague)
    use_folder(colleague)
    assert stamps(colleague) == ours
    assert re.findall(r"The data of (\S+) is not here. `share`", capsys.readouterr().out) == [
        "private/eou.nemo",
        "private/speech.jsonl",
    ]
    colleague.configure("share.speech=[eou]", "share.checkpoints=[eou]")
    assert capsys.readouterr().out.count("Going by artifacts/sources.json and the remote") == 2
    (colleague.root / "private").mkdir()
    for name in ("bias.md", "speech.jsonl"):
        (colleague.root / "private" / name).write_text((private / name).read_text().replace("word", "change"))
        with pytest.raises(UserError, match=f"{name} has changed since it was recorded"):
            stamps(colleague)
        shutil.copyfile(private / name, colleague.root / "private" / name)
    assert stamps(colleague) == ours
    copied = shutil.copytree(private, colleague.root / "private", copy_function=shutil.copyfile, dirs_exist_ok=True)
    assert stamps(colleague) == ours
    for path in (copied / "eou.nemo", copied / "a.flac"):
        before = path.stat()
        path.write_bytes(path.read_bytes()[::-1])
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not set(stamps(colleague)) & set(ours)
    colleague.edit("conf/checkpoint/eou.yaml", "private/eou.nemo", "~no-such-user/eou.nemo")
    with pytest.raises(UserError, match="there is no file"):
        stamps(colleague)


def test_locks_merge_stage_by_stage(tmp_path):
    sides = {
        "base": {"kept": 0, "ours": 0, "theirs": 0, "dropped": 0, "both": 0},
        "ours": {"kept": 0, "ours": 1, "theirs": 0, "dropped": 0, "both": 1, "alike": 3},
        "theirs": {"kept": 0, "ours": 0, "theirs": 2, "both": 2, "alike": 3, "added": 2},
        "merged": {"kept": 0, "ours": 1, "theirs": 2, "both": 1, "alike": 3, "added": 2},
    }
    for side, stages in sides.items():
        write_json(tmp_path / side, {"schema": "2.0", "stages": {name: {"cmd": n} for name, n in stages.items()}})
    assert "both sides made both," in command(tmp_path, "nemo2onnx", "merge-lock", "base", "ours", "theirs").stdout
    assert yaml.safe_load((tmp_path / "ours").read_text()) == read_json(tmp_path / "merged")


def test_the_ci_example_passes_actionlint(tmp_path):
    actionlint = shutil.which("actionlint") or runtime("actionlint") / "env/bin/actionlint"
    assert command(tmp_path, actionlint, TEMPLATE / "docs/examples/release.yml").stdout == ""
