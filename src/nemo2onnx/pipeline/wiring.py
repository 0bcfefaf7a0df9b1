"""The files that a workspace gets from the package, and keeping them in step with it after an upgrade."""

from pathlib import Path

from nemo2onnx.core.files import read_json, text_sha256, write_json, write_text
from nemo2onnx.core.installation import PACKAGE, TEMPLATE
from nemo2onnx.pipeline.workspace import Workspace

RECORD = ".dvc/template.json"


def wiring_files() -> list[str]:
    """Those that follow the package. `conf/` and `.dvc/config` are the user's from the start."""
    scripts = (f"stages/{path.name}" for path in sorted(TEMPLATE.glob("stages/*.py")))
    return ["dvc.yaml", ".dvcignore", "artifacts/.gitignore", ".gitattributes", *scripts]


def update_wiring(workspace: Workspace) -> list[str]:
    """Write the files that the package has changed or added, and name them. Never overwrites a user's edit."""
    if (workspace.root / "src" / PACKAGE.name).is_dir():
        return []  # a checkout's files are the template, whichever copy of the package runs there
    record, written = workspace.root / RECORD, []
    before = read_json(record) if record.exists() else {}
    after = {name: _hash(TEMPLATE / name) for name in wiring_files()}
    for name, wanted in after.items():
        path, text = workspace.root / name, (TEMPLATE / name).read_text("utf-8")
        found = _hash(path) if path.exists() else None
        offered = path.with_name(f"{path.name}.new")
        if wanted not in (before.get(name), found):
            if found in (before.get(name), None):
                write_text(path, text)
                written.append(name)
            else:
                write_text(offered, text)
        if offered.exists():
            print(f"This nemo2onnx has another {name}. Yours was edited: merge {name}.new into it, then delete that.")
    if after != before:
        write_json(record, after)
    return written


def _hash(path: Path) -> str:
    return text_sha256(path)[:16]
