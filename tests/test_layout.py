"""Rules of the source that import-linter cannot hold."""

from collections import Counter

import yaml

from nemo2onnx.core.installation import PACKAGE, TEMPLATE
from nemo2onnx.pipeline.workspace import STAGES, Workspace


def test_no_two_modules_share_a_name():
    """Those in cli/ and stages/ are named after their command or stage."""
    paths = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("[!_]*.py"))
    names = Counter(path.name for path in paths if path.parts[0] not in ("cli", "stages"))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []


def test_dvc_yaml_has_the_stages_and_outputs_that_the_workspace_knows():
    stages = yaml.safe_load((TEMPLATE / "dvc.yaml").read_text())["stages"]
    assert set(stages) == {"configure", *STAGES} == {path.stem for path in TEMPLATE.glob("stages/*.py")}
    workspace, key = Workspace(TEMPLATE), "${key}"
    further = {
        "package": [workspace.archive("${item.archive}")],
        "evaluate": [workspace.evaluated_clips(key)],
        "report": [workspace.speeds, workspace.metrics, workspace.plot_table],
    }
    for name in STAGES:
        stage = stages[name].get("do", stages[name])
        entries = [entry for kind in ("outs", "metrics", "plots") for entry in stage.get(kind, ())]
        paths = {TEMPLATE / (entry if isinstance(entry, str) else next(iter(entry))) for entry in entries}
        if name == "speech":  # an output for each set, so that a change to one reruns only its readers
            paths = {path.parent for path in paths}
        assert paths == {workspace.output_of(name, key), *further.get(name, ())}, name
