"""Where things are in a workspace. `dvc.yaml` names the same paths."""

from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.errors import UserError
from nemo2onnx.files import expand_home

PACKAGE = Path(__file__).parent
# What a new workspace starts from. A wheel carries a copy. In a checkout, they are the checkout's own files.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]
CURATE_SETTINGS = "curate.yaml"  # in conf/, but no part of any build


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: Path) -> "Workspace":
        for folder in (start.absolute(), *start.absolute().parents):
            if (folder / "dvc.yaml").is_file() and (folder / "conf").is_dir():
                return cls(folder)
        raise UserError(f"{start.absolute()} is not in a workspace. Make one with: nemo2onnx init DIR")

    @property
    def conf(self) -> Path:
        return self.root / "conf"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    def path(self, setting: str) -> Path:
        """The file that a setting in `conf/` names."""
        return self.root / expand_home(setting)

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
