"""Where things are in a workspace. `dvc.yaml` names the same paths."""

import os
from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.errors import UserError
from nemo2onnx.files import expand_home

PACKAGE = Path(__file__).parent
# What a new workspace starts from. A wheel carries a copy. In a checkout, they are the checkout's own files.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
CURATE_SETTINGS = "curate.yaml"  # in conf/, but no part of any build
# Under artifacts/. Each folder in the first is a stage's output, which DVC replaces whole. The second are the user's.
OUTPUT_FOLDERS = ("checkpoints", "architectures", "speech", "weights", "export", "reference", "plans", "bundles")
KEPT_FOLDERS = ("damaged", "kept", "removed", "withdrawn")


def is_utf8(text: str) -> bool:
    """Python stands in for a name's other bytes with surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in text)


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: Path) -> Workspace:
        for folder in (start.absolute(), *start.absolute().parents):
            if (folder / "dvc.yaml").is_file() and (folder / "conf").is_dir():
                return cls(folder)
        raise UserError(f"{start.absolute()} is not in a workspace. Make one with: nemo2onnx init DIR")

    def refuse_unusable_path(self) -> None:
        root = os.path.realpath(self.root)
        if "{" in root or "}" in root:  # DVC takes its cache's path for a format string
            raise UserError(f"DVC cannot work in {root}, as the path has a brace. Use a folder without one.")
        if not is_utf8(root):
            raise UserError(f"DVC cannot work in {root}, as the path is not UTF-8. Use a folder whose path is.")

    @property
    def conf(self) -> Path:
        return self.root / "conf"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    def path(self, setting: str) -> Path:
        """The file that a setting in `conf/` names."""
        return self.root / expand_home(setting)

    def setting_for(self, path: Path) -> str:
        """The reverse of `path`. It is never absolute: Git carries it to other machines and other people."""
        path, root, home = path.parent.resolve() / path.name, self.root.resolve(), expand_home("~").resolve()
        shared = Path(os.path.commonpath([root, path]))
        if shared == root:
            setting = f"./{path.relative_to(root)}"
        elif path.is_relative_to(home) and home.is_relative_to(shared):  # nothing nearer than the home holds both
            setting = f"~/{path.relative_to(home)}"
        else:
            setting = os.path.relpath(path, root)
        if not is_utf8(setting):
            raise UserError(f"The path {path} is not UTF-8, so conf/ cannot name it. Rename it.")
        return setting

    def is_in_an_output(self, path: Path) -> bool:
        """Whether DVC would delete it, or a link on the way to it, with a stage's output."""
        for place in (Path(os.path.normpath(path)), path.resolve()):
            holders = place.parents if path.is_file() else (place, *place.parents)
            if {holder.parent.resolve() for holder in holders} & {self.artifact(f).resolve() for f in OUTPUT_FOLDERS}:
                return True
        return False

    def artifact(self, *parts: str) -> Path:
        return self.root.joinpath("artifacts", *parts)

    def output(self, *parts: str) -> Path:
        """A stage's own folder, made ready to write in."""
        folder = self.artifact(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def nemo_file(self, checkpoint: str) -> Path:
        return self.artifact("checkpoints", checkpoint, "model.nemo")

    def weights(self, checkpoint: str, precision: str) -> Path:
        return self.artifact("weights", f"{checkpoint}-{precision}")

    def parity(self, build: str) -> Path:
        return self.artifact("parity", f"{build}.json")

    def archive(self, name: str) -> Path:
        return self.artifact("release", f"{name}.tar.bz2")
