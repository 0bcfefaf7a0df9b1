"""Nothing that the pipeline did not write is deleted or overwritten, and nor is a finished archive."""

import os
import random
import shutil

import pytest
from one_build import BUILD, archive, one_build
from workspaces import Sandbox, command, stages_run

from nemo2onnx.cli import add
from nemo2onnx.cli import list as listing
from nemo2onnx.core.checksums import read_sums, update_sums
from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import ensure_folder, sha256_of, write_json, write_text
from nemo2onnx.core.installation import PACKAGE
from nemo2onnx.pipeline.conf.adding import ConfFiles
from nemo2onnx.pipeline.dvc.strays import keep_all_strays
from nemo2onnx.pipeline.one_model import create_workspace, write_conf
from nemo2onnx.pipeline.release_folder import record_archive, refresh_listing

pytestmark = pytest.mark.lengthy
EOU = PACKAGE / "standins/data/eou.nemo"


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    workspace = one_build(tmp_path / "a $b 'c' [d] %s é")
    monkeypatch.chdir(workspace.root)
    return workspace


def texts_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def finish(workspace, content):
    """The package stage's last steps."""
    write_text(path := archive(workspace), content)
    record_archive(workspace, workspace.settings, BUILD, sha256_of(path))
    return path


@pytest.mark.parametrize("place", ["checkpoints/mine/mine.nemo", "checkpoints/mine/model.nemo", "weights/a/b/m.nemo"])
def test_a_checkpoint_in_a_stages_folder_is_refused_even_through_a_link(workspace, place):
    workspace.artifact(place).parent.mkdir(parents=True)
    shutil.copyfile(EOU, workspace.artifact(place))
    (workspace.root / "link.nemo").symlink_to(workspace.artifact(place))
    for given in (f"artifacts/{place}", "link.nemo"):
        with pytest.raises(UserError, match="Move it out of artifacts/"):
            add.run(given, "mine", None)
    assert not (workspace.conf / "checkpoint/mine.yaml").exists()
    add.run(shutil.copyfile(EOU, "artifacts/mine.nemo"), "mine", None)


def test_dvc_repro_keeps_every_file_that_no_stage_wrote_and_no_other(workspace, tmp_path):
    mine = {name: name for name in ("checkpoints/eou/model.nemo", "checkpoints/eou/.git/HEAD", "report.html")}
    left = {name: name for name in ("stamps/notes", "scratch/notes", "checkpoints/notes")}
    for name, text in (mine | left).items():
        write_text(workspace.artifact(name), text)
    write_text(tmp_path / "elsewhere/notes", "mine")
    (ensure_folder(workspace.artifact("architectures")) / "eou").symlink_to(tmp_path / "elsewhere")
    # The check fails once it has written its files, which DVC then has no record of.
    workspace.edit("conf/variant/eou-160ms.yaml", "\n", "\ncontext: [56, 1]\n")
    workspace.configure()
    assert "not trained on" in command(workspace.root, "dvc", "repro", "check@eou", check=False).stdout
    assert workspace.artifact("architectures", "eou", "scores.json").exists()
    assert workspace.artifact("kept", "architectures", "eou", "notes").read_text() == "mine"
    assert all(workspace.artifact(name).read_text() == text for name, text in left.items())
    keep_all_strays(workspace)
    assert texts_in(workspace.artifact("kept")) == mine

    # A copy of an output, an output that an editor saved anew, and a name that is not UTF-8.
    card, odd = workspace.artifact("checkpoints", "eou", "bias.md"), os.fsdecode(b"architectures/eou/caf\xe9")
    mine |= {"checkpoints/eou/bias.bak": card.read_text(), "checkpoints/eou/bias.md": "edited", odd: "odd"}
    card.unlink()
    for name in list(mine)[-3:]:
        workspace.artifact(name).write_text(mine[name])
    assert stages_run(command(workspace.root, "dvc", "repro", "download@eou").stdout) == set()
    mine[odd.replace("eou", "eou.2")] = mine.pop(odd)  # not through the link that has the folder's name
    assert texts_in(workspace.artifact("kept")) == mine

    for folder in (".dvc/cache", ".dvc/tmp"):  # dvc.lock alone vouches for the rest
        shutil.rmtree(workspace.root / folder)
    shutil.rmtree(workspace.artifact("architectures"))
    keep_all_strays(workspace)
    assert texts_in(workspace.artifact("kept")) == mine


def test_an_override_leaves_finished_archives_on_offer_and_a_withdrawn_one_is_kept(workspace):
    sums, own = ensure_folder(workspace.artifact("release")) / "SHA256SUMS", ["# Mine", f"{'0' * 64} *my notes.txt"]
    sums.write_text("\r\n".join(own))
    workspace.configure(request=["eou-160ms-fp16"])
    first = finish(workspace, "first")
    workspace.configure("profile=twin")
    second = finish(workspace, "second")
    write_json(workspace.parity(BUILD), {"passed": False, "archive": "of-some-other-profile"})
    workspace.configure("profile=release", "~variants.eou-160ms")
    assert set(read_sums(sums)) == {first.name, second.name, "my notes.txt"}
    assert "eou-160ms-fp16" in workspace.configure().builds
    assert sums.read_text().splitlines() == [*own, f"{sha256_of(first)}  {first.name}"]
    assert read_sums(workspace.artifact("packed", f"{BUILD}.sha256")) == {first.name: sha256_of(first)}

    refresh_listing(workspace, workspace.settings, failed=[BUILD])
    assert sums.read_text().splitlines() == own
    assert texts_in(workspace.artifact("withdrawn")) == {first.name: "first", second.name: "second"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_lines_of_a_list_of_sums_outlast_any_changes(tmp_path, encoding):
    rng, sums = random.Random(0), tmp_path / "SHA256SUMS"
    own = ["# a.bz2", "", "00  old/a.bz2", "SHA256 (é) = 00", "00 *b.bz2.sig"]
    sums.write_text("\n".join(own), encoding)
    for _ in range(30):
        listed = {name: f"{rng.getrandbits(256):064x}" for name in rng.sample(["a.bz2", "b.bz2"], rng.randint(0, 2))}
        update_sums(sums, listed | {"c.bz2": "00"}, ["a.bz2", "b.bz2"])
        assert sums.read_text("utf-8").splitlines()[: len(own)] == own
        assert len(sums.read_text("utf-8").splitlines()) == len(own) + len(listed) + 1
        assert listed.items() <= read_sums(sums).items()


def test_list_only_reads(workspace, capsys):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in workspace.root.rglob("*")}

    finish(workspace, "first")
    workspace.edit("conf/checkpoint/eou.yaml", "name: parakeet", "name: renamed")
    workspace.edit("conf/checkpoint/eou.yaml", "file: null", f"file: {EOU}")
    (workspace.conf / "variant/new.yaml").write_text("defaults: [/family/unified@_here_, _self_]\ncontext: [70, 7, 7]")
    for name in ("stages/check.py", ".dvc/template.json"):  # which an upgrade would write
        (workspace.root / name).unlink()
    before = snapshot()
    listing.run(all=False)
    assert capsys.readouterr().out.count("not built") == 3
    assert snapshot() == before


def test_export_keeps_a_conf_that_was_edited(tmp_path):
    create_workspace(workspace := Sandbox(tmp_path / "export"))
    for _ in range(2):
        write_conf(workspace, ConfFiles({}, {}))
    assert not workspace.artifact("kept").exists()
    write_text(workspace.conf / "variant/mine.yaml", "mine")
    write_conf(workspace, ConfFiles({}, {}))
    assert workspace.artifact("kept", "conf/variant/mine.yaml").read_text() == "mine"
