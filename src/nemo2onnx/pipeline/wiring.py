"""Keep the files that a workspace gets from the package, such as `dvc.yaml`, up to date after an upgrade."""

from nemo2onnx.core.files import read_json, text_sha256, write_json, write_text
from nemo2onnx.core.installation import PACKAGE, TEMPLATE
from nemo2onnx.pipeline.workspace import Workspace

RECORD = ".dvc/template.json"
HASH_DIGITS = 16


def wiring_files() -> list[str]:
    """List the files that an upgrade updates. It never touches `conf/` or `.dvc/config`, which are the user's."""
    scripts = (f"stages/{path.name}" for path in sorted(TEMPLATE.glob("stages/*.py")))
    return ["dvc.yaml", ".dvcignore", "artifacts/.gitignore", ".gitattributes", *scripts]


def update_wiring(workspace: Workspace) -> list[str]:
    """Write the files that the package has changed or added, and return their names.

    A file that the user has edited is not overwritten. Its new version is written beside it as `NAME.new`.
    """
    if (workspace.root / "src" / PACKAGE.name).is_dir():
        return []  # In a source checkout, these files are the template itself.
    record = workspace.root / RECORD
    written = []
    recorded_hashes = read_json(record) if record.exists() else {}
    template_hashes = {name: text_sha256(TEMPLATE / name)[:HASH_DIGITS] for name in wiring_files()}
    for name, wanted in template_hashes.items():
        path = workspace.root / name
        text = (TEMPLATE / name).read_text("utf-8")
        found = text_sha256(path)[:HASH_DIGITS] if path.exists() else None
        new_version = path.with_name(f"{path.name}.new")
        if wanted not in (recorded_hashes.get(name), found):
            if found in (recorded_hashes.get(name), None):
                write_text(path, text)
                written.append(name)
            else:
                write_text(new_version, text)
        if new_version.exists():
            print(f"This nemo2onnx has another {name}. Yours was edited: merge {name}.new into it, then delete that.")
    if template_hashes != recorded_hashes:
        write_json(record, template_hashes)
    return written
