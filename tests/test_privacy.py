"""`dvc push` and Git carry nothing of the user's own that was not asked for."""

import json
import shutil

import pytest
import yaml
from dvc.exceptions import DvcException
from dvc.repo import Repo
from one_build import one_build
from workspaces import Sandbox, command, git

from nemo2onnx.cli import add, init
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import sha256_of
from nemo2onnx.core.installation import PACKAGE, TEMPLATE
from nemo2onnx.pipeline import new_workspace
from nemo2onnx.pipeline.conf.compose import compose, escape_for_hydra, without_absolute_paths
from nemo2onnx.pipeline.dvc.repository import DVC_CONFIG
from nemo2onnx.pipeline.privacy import PRIVATE_REMOTE, PUBLIC_MODELS, forget_outputs_of_unknown_origin
from nemo2onnx.pipeline.workspace import Workspace
from nemo2onnx.speech.shipped import SHIPPED

pytestmark = pytest.mark.lengthy
EOU = PACKAGE / "standins/data/eou.nemo"
MODEL = {"checkpoints", "architectures", "weights", "export", "reference", "plans", "bundles"}
SPEECH = {"speech", "reference", "evaluation", "report.html", "speed.json"}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    workspace = one_build(tmp_path / "workspace")
    monkeypatch.chdir(workspace.root)
    return workspace


@pytest.fixture
def manifest(tmp_path):
    rows = ({"audio_filepath": str(SHIPPED / f"{n}.flac"), "text": "my own secret words here"} for n in (10, 11, 12))
    (path := tmp_path / "it's ${mine}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def kept_home(workspace):
    with Repo(str(workspace.root)) as repo:
        return {
            out.def_path.split("/")[1] for out in repo.index.outs if out.remote == PRIVATE_REMOTE or not out.can_push
        }


def test_what_stays_home_follows_the_source_and_what_is_asked_for(workspace, manifest):
    speech, file = without_absolute_paths(
        [f"speech.source={escape_for_hydra(str(manifest))}", f"checkpoints.eou.file={EOU}"], workspace
    )
    hub = ["profile=release", "checkpoints.eou.hub.repo=me/tuned"]
    for overrides, folders in [
        (["profile=release"], set()),
        ([speech], SPEECH),
        ([speech, "share.speech=[eou]"], set()),
        (hub, {*MODEL, "release"}),
        ([file, "share.archives=[eou]"], MODEL),
        ([file, speech, "share.checkpoints=[eou]"], SPEECH),
    ]:
        workspace.configure(*overrides)
        assert kept_home(workspace) == folders, overrides
    assert {c.hub.repo for c in compose(TEMPLATE / "conf", []).checkpoints.values()} == PUBLIC_MODELS


def test_a_push_uploads_own_speech_and_weights_only_when_asked(workspace, manifest, tmp_path):
    def pushed():
        with Repo(str(workspace.root)) as repo:
            repo.push(run_cache=True)
        contents = [path.read_bytes() for path in (tmp_path / "remote").rglob("*") if path.is_file()]
        return any(b"secret" in data or data.startswith(b"RIFF") for data in contents), EOU.read_bytes() in contents

    with Repo(str(workspace.root)) as repo, repo.config.edit() as config:
        config["core"]["remote"], config["remote"]["shared"] = "shared", {"url": str(tmp_path / "remote")}
    plain = (settings := workspace.conf / "checkpoint/eou.yaml").read_text()
    workspace.edit(settings, "file: null", f"file: {EOU}\nspeech: {shutil.copy(manifest, tmp_path / 'own.jsonl')}")
    private = settings.read_text()
    command(workspace.root, "dvc", "repro", "speech@eou")
    assert pushed() == (False, False)
    lock = (workspace.root / "dvc.lock").read_bytes()

    settings.write_text(plain)  # as at the end of an override: the outputs are still those of the private files
    workspace.configure()
    assert set(yaml.safe_load((workspace.root / "dvc.lock").read_text())["stages"]) == {"configure"}
    assert pushed() == (False, False)

    settings.write_text(private)
    (workspace.root / "dvc.lock").write_bytes(lock)
    workspace.configure("share.checkpoints=[eou]")
    shutil.rmtree(tmp_path / "remote", ignore_errors=True)
    (tmp_path / "remote").touch()  # so that this push fails, and leaves DVC its list of what to upload
    with pytest.raises((DvcException, OSError)), Repo(str(workspace.root)) as repo:
        repo.push()
    (tmp_path / "remote").unlink()
    workspace.configure()
    assert pushed() == (False, False)
    workspace.configure("share.speech=[eou]")
    assert pushed() == (True, False)
    workspace.configure("share.checkpoints=[eou]")
    assert pushed() == (True, True)


def test_an_old_lock_forgets_outputs_whose_inputs_have_changed(workspace):
    command(workspace.root, "dvc", "repro", "check@eou")
    lock = yaml.safe_load((path := workspace.root / "dvc.lock").read_text())
    forget_outputs_of_unknown_origin(workspace)
    assert yaml.safe_load(path.read_text()) == lock
    next(dep for dep in lock["stages"]["check@eou"]["deps"] if dep["path"].endswith(".nemo"))["md5"] = "0" * 32
    path.write_text(yaml.safe_dump(lock))
    forget_outputs_of_unknown_origin(workspace)
    assert set(yaml.safe_load(path.read_text())["stages"]) == {"configure", "download@eou"}


def test_an_edited_pipeline_that_would_push_them_is_refused(workspace):
    workspace.edit("dvc.yaml", 'fp32: {remote: "${item.remote}"}', "fp32")
    workspace.configure()
    with pytest.raises(UserError, match="would upload your own"):
        add.run(str(EOU), "mine", None)


def test_nothing_that_git_carries_holds_an_absolute_path(manifest, tmp_path, monkeypatch):
    init.run(tmp_path / "new", "demo", str(manifest))
    monkeypatch.chdir((workspace := Sandbox(tmp_path / "new")).root)
    add.run(str(shutil.copyfile(EOU, tmp_path / "mine.nemo")), None, manifest)
    params = workspace.configure(
        *without_absolute_paths([f'+checkpoints.eou.speech="{escape_for_hydra(str(manifest))}"'], workspace)
    )
    assert all(workspace.path(params.speech_of(key).source).samefile(manifest) for key in params.checkpoints)
    assert sha256_of(workspace.path(params.checkpoints["mine"].file)) == sha256_of(EOU)
    git(workspace.root, "add", "--all")
    for name in git(workspace.root, "ls-files").splitlines():
        assert str(tmp_path) not in (workspace.root / name).read_text("utf-8"), name


def test_a_path_goes_by_the_workspace_or_by_the_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    workspace = Workspace(tmp_path / "me/work/models")
    for path, setting in {"me/work/models/a": "./a", "me/work/a": "../a", "me/a": "~/a", "a": "../../../a"}.items():
        assert workspace.setting_for(tmp_path / path) == setting


def test_a_new_workspace_gets_no_remote_from_the_checkout(tmp_path, monkeypatch):
    checkout = shutil.copytree(TEMPLATE / "conf", tmp_path / "checkout/conf").parent
    for name in ("stages", "artifacts", "dvc.yaml", ".dvcignore", ".gitattributes"):
        (checkout / name).symlink_to(TEMPLATE / name)
    (checkout / ".dvc").mkdir()
    (checkout / ".dvc/config").write_text("[core]\nremote = mine\n['remote \"mine\"']\nurl = /mnt/mine\n")
    Sandbox(checkout).edit("conf/config.yaml", "  speech: []", "  speech:\n  - eou")
    monkeypatch.setattr(new_workspace, "TEMPLATE", checkout)
    assert (Sandbox.new(tmp_path / "new").root / ".dvc/config").read_text() == DVC_CONFIG
    assert compose(tmp_path / "new/conf", []).share.speech == ()
    assert ".dvc/config" not in (TEMPLATE / "pyproject.toml").read_text()
