"""Outputs and cache objects that were written to behind the pipeline's back."""

import hashlib

import pytest
from one_build import BUILD, archive, errors, one_build
from workspaces import command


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


def test_edited_outputs_and_damaged_objects_are_made_anew(demo, built):
    command(built.root, "dvc", "repro", "configure")  # so that DVC has every hash on record
    tokens, weights = built.artifact("bundles", BUILD, "tokens.txt"), built.weights("eou", "int8") / "int8.weights"
    assert tokens.samefile(cache_object(built, tokens))
    write_into(tokens, b"my own tokens\n")
    write_into(archive(built), b"not an archive")
    # No output is left to show this one: only the run cache would restore it.
    write_into(cache_object(built, weights), bytes(weights.stat().st_size))
    weights.unlink()
    # An editor that saves by renaming leaves the cache alone.
    built.artifact("bundles", BUILD, "README.md").unlink()
    built.artifact("bundles", BUILD, "README.md").write_text("Mine")
    built.parity(BUILD).write_text("{")
    (message,) = errors(command(built.root, "nemo2onnx", "list", check=False).stdout)
    assert f"{BUILD}.json is damaged" in message

    output = command(built.root, "dvc", "repro").stdout
    assert f"artifacts/bundles/{BUILD}/tokens.txt was changed outside its stage" in output
    assert "Dropped a damaged object" in output
    assert "[convert" not in output
    assert built.artifact("damaged", "bundles", BUILD, "tokens.txt").read_bytes() == b"my own tokens\n"
    assert archive(built).read_bytes() == archive(demo).read_bytes()
    command(built.artifact("release"), "sha256sum", "--check", "SHA256SUMS")
    for path in built.root.glob(".dvc/cache/files/md5/*/*"):
        assert hashlib.md5(path.read_bytes()).hexdigest() == path.parent.name + path.stem
