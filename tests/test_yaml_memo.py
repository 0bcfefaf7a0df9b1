"""DVC's own readers and writers, with the commands' memo in between."""

import json

import pytest
from dvc.utils import strictyaml
from dvc.utils.serialize import dump_yaml, dumps_yaml, load_yaml, modify_yaml, parse_yaml
from ruamel.yaml import YAML

from nemo2onnx.cli.yaml_memo import remember_parsed_yaml


@pytest.fixture
def parses(monkeypatch):
    remember_parsed_yaml()
    texts, load = [], YAML.load
    monkeypatch.setattr(YAML, "load", lambda self, text: texts.append(text) or load(self, text))
    return texts


def test_a_text_is_parsed_once_and_an_edit_is_seen(tmp_path, parses):
    (path := tmp_path / "params.yaml").write_text("a: [1]")
    load_yaml(path)["a"].append(2)
    assert load_yaml(path) == strictyaml.load(path)[0] == {"a": [1]}
    path.write_text("a: [3]")
    assert load_yaml(path) == {"a": [3]}
    assert parses == ["a: [1]", "a: [3]"]


def test_a_lock_file_is_parsed_again_only_if_another_writer_changed_it(tmp_path, parses):
    def record(stage):
        with modify_yaml(tmp_path / "dvc.lock") as stages:
            stages[stage] = {"cmd": stage}
        dump_yaml(tmp_path / "run", {"cmd": stage})

    for stage in "abc":
        record(stage)
    assert parses == []
    (tmp_path / "dvc.lock").write_text("b: {cmd: b}\n")
    record("d")
    assert list(load_yaml(tmp_path / "dvc.lock")) == ["b", "d"]


def test_a_build_leaves_the_lock_file_as_dvc_would_write_it(demo):
    text = (demo.root / "dvc.lock").read_text("utf-8")
    assert dumps_yaml(json.loads(json.dumps(parse_yaml(text, "dvc.lock")))) == text
