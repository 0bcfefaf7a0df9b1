"""Outputs and cache objects that were written to behind the pipeline's back."""

import hashlib

import pytest
import yaml
from one_build import BUILD, archive, errors, one_build
from workspaces import command, commit, git

from nemo2onnx.core.files import ensure_folder

pytestmark = pytest.mark.lengthy


@pytest.fixture
def built(demo, tmp_path):
    return one_build(tmp_path / "workspace", demo)


def cache_object(workspace, output):
    digest = hashlib.md5(output.read_bytes()).hexdigest()
    return workspace.root / ".dvc/cache/files/md5" / digest[:2] / digest[2:]


def write_into(path, content):
    """As root or a forced save does, leaving the file read-only."""
    path.chmod(0o644)
    path.write_bytes(content)
    path.chmod(0o444)


@pytest.mark.slow
def test_edited_outputs_and_damaged_objects_are_made_anew(demo, built):
    command(built.root, "dvc", "repro", "configure")  # so that DVC has every hash on record
    tokens, weights = built.artifact("bundles", BUILD, "tokens.txt"), built.weights("eou", "int8") / "int8.weights"
    assert tokens.samefile(cache_object(built, tokens))
    tokens.chmod(0o644)  # DVC deletes a changed object that is writable, as soon as it looks at it
    tokens.write_bytes(b"my own tokens\n")
    (earlier := ensure_folder(built.artifact("damaged", "bundles", BUILD)) / "tokens.txt").write_bytes(
        b"an earlier edit"
    )
    # No output is left to show this one: only the run cache would restore it.
    write_into(cache_object(built, weights), bytes(weights.stat().st_size))
    weights.unlink()
    # An editor that saves by renaming leaves the cache alone.
    built.artifact("bundles", BUILD, "README.md").unlink()
    built.artifact("bundles", BUILD, "README.md").write_text("Mine")
    built.parity(BUILD).write_text("{")
    (message,) = errors(command(built.root, "nemo2onnx", "list", check=False).stdout)
    assert f"{BUILD}.json is damaged" in message
    assert tokens.read_bytes() == b"my own tokens\n"
    listing = command(built.root, "nemo2onnx", "configure").stdout
    assert f"artifacts/bundles/{BUILD}/tokens.txt was changed outside its stage" in listing
    assert "Dropped a damaged object" in listing
    assert earlier.read_bytes() == b"an earlier edit"
    assert earlier.with_name("tokens.txt.2").read_bytes() == b"my own tokens\n"

    write_into(archive(built), b"not an archive")
    output = command(built.root, "dvc", "repro").stdout
    assert f"{archive(built).name} was changed outside its stage" in output
    assert "[convert" not in output
    assert built.artifact("kept", "bundles", BUILD, "README.md").read_text() == "Mine"
    assert archive(built).read_bytes() == archive(demo).read_bytes()
    command(built.artifact("release"), "sha256sum", "--check", "SHA256SUMS")
    for path in built.root.glob(".dvc/cache/files/md5/*/*"):
        assert hashlib.md5(path.read_bytes()).hexdigest() == path.parent.name + path.stem


def test_a_conflicted_lock_is_left_for_the_command_that_merges_it(tmp_path):
    workspace = one_build(tmp_path / "workspace")
    lock_file = workspace.root / "dvc.lock"
    commit(workspace.root)
    git(workspace.root, "branch", "base")
    for stage in ("theirs", "ours"):
        git(workspace.root, "switch", "--create", stage, "base")
        lock_file.write_text(f"schema: '2.0'\nstages:\n  {stage}:\n    cmd: {stage}\n")
        commit(workspace.root)
    with pytest.raises(AssertionError, match="CONFLICT"):
        git(workspace.root, "merge", "theirs")
    done = command(workspace.root, "nemo2onnx", "list", check=False)
    message, advice = done.stdout.splitlines()
    assert (done.returncode, message) == (1, "error: dvc.lock has merge conflicts. Merge it stage by stage with:")
    assert "<<<<<<<" in lock_file.read_text()
    command(workspace.root, "sh", "-c", advice)
    assert set(yaml.safe_load(lock_file.read_text())["stages"]) == {"ours", "theirs"}
