"""The stages of the pipeline, and where their outputs lie in a workspace. A test checks `dvc.yaml` against this."""

import os
from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import expand_home, is_utf8


@dataclass(frozen=True)
class Stage:
    runs_for: str | None  # The section of `params.yaml` that has a key for each run of the stage.
    output: str  # Its main output under `artifacts/`, a file or a folder. DVC replaces all of it.
    may_hold: tuple[str, ...] = ()  # The kinds of private data that its cached outputs can hold. See privacy.py.


# These are in the order that data flows. The `configure` stage runs before them all, and writes their stamps.
STAGES = {
    "download": Stage("checkpoints", "checkpoints/{key}", ("model",)),
    "check": Stage("checkpoints", "architectures/{key}", ("model",)),
    "speech": Stage("checkpoints", "speech/{key}", ("speech",)),
    "convert": Stage("checkpoints", "weights/{key}-fp32", ("model",)),
    "export": Stage("variants", "export/{key}", ("model",)),
    "reference": Stage("variants", "reference/{key}", ("model", "speech")),
    "calibrate": Stage("quantizations", "plans/{key}", ("model",)),
    "quantize": Stage("quantizations", "weights/{key}", ("model",)),
    "metadata": Stage("builds", "bundles/{key}", ("model",)),
    "parity": Stage("builds", "parity/{key}.json"),
    "package": Stage("packages", "packed/{key}.sha256", ("archive",)),
    "evaluate": Stage("builds", "evaluation/{key}.json", ("speech",)),
    "report": Stage(None, "report.html", ("speech",)),
}
# These folders under `artifacts/` hold what was moved out of a build's way. Their contents are the user's.
KEPT_FOLDERS = ("damaged", "kept", "removed", "withdrawn")


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def around(cls, start: Path) -> Workspace | None:
        """Return the workspace that `start` lies in, if it lies in one."""
        folders = (start.absolute(), *start.absolute().parents)
        return next((cls(f) for f in folders if (f / "dvc.yaml").is_file() and (f / "conf").is_dir()), None)

    @classmethod
    def find(cls, start: Path) -> Workspace:
        if workspace := cls.around(start):
            return workspace
        raise UserError(f"{start.absolute()} is not in a workspace. Make one with: nemo2onnx init DIR")

    def refuse_unusable_path(self) -> None:
        root = os.path.realpath(self.root)
        if "{" in root or "}" in root:  # DVC treats its cache's path as a format string.
            raise UserError(f"DVC cannot work in {root}, as the path has a brace. Use a folder without one.")
        if not is_utf8(root):
            raise UserError(f"DVC cannot work in {root}, as the path is not UTF-8. Use a folder whose path is.")

    @property
    def conf(self) -> Path:
        return self.root / "conf"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def lock_file(self) -> Path:
        return self.root / "dvc.lock"

    def path(self, setting: str) -> Path:
        """Return the file that a setting in `conf/` names."""
        return self.root / expand_home(setting)

    def setting_for(self, path: Path) -> str:
        """Return the setting that names `path`. It is never absolute, since Git carries it to other machines."""
        path = path.parent.resolve() / path.name
        root = self.root.resolve()
        home = expand_home("~").resolve()
        shared = Path(os.path.commonpath([root, path]))
        if shared == root:
            setting = f"./{path.relative_to(root)}"
        # No folder inside the home holds both the path and the workspace.
        elif path.is_relative_to(home) and home.is_relative_to(shared):
            setting = f"~/{path.relative_to(home)}"
        else:
            setting = os.path.relpath(path, root)
        if not is_utf8(setting):
            raise UserError(f"The path {path} is not UTF-8, so conf/ cannot name it. Rename it.")
        return setting

    def is_in_an_output(self, path: Path) -> bool:
        """Return whether DVC would delete `path`, or a link on the way to it, along with a stage's output."""
        outputs = (self.output_of(stage, "key") for stage in STAGES)
        folders_of_outputs = {output.parent.resolve() for output in outputs if not output.suffix}
        for place in (Path(os.path.normpath(path)), path.resolve()):
            holders = place.parents if path.is_file() else (place, *place.parents)
            if {holder.parent.resolve() for holder in holders} & folders_of_outputs:
                return True
        return False

    def artifact(self, *parts: str) -> Path:
        return self.root.joinpath("artifacts", *parts)

    def output_of(self, stage: str, key: str = "") -> Path:
        return self.artifact(STAGES[stage].output.format(key=key))

    def stamp(self, name: str) -> Path:
        return self.artifact("stamps", name)

    @property
    def downloads(self) -> Path:
        return self.artifact("downloads")

    def nemo_file(self, checkpoint: str) -> Path:
        return self.output_of("download", checkpoint) / "model.nemo"

    def provenance(self, checkpoint: str) -> Path:
        return self.output_of("download", checkpoint) / "source.json"

    def architecture(self, checkpoint: str) -> Path:
        return self.output_of("check", checkpoint) / "architecture.json"

    def hotword_scores(self, checkpoint: str) -> Path:
        return self.output_of("check", checkpoint) / "scores.json"

    def speech(self, checkpoint: str, speech_set: str) -> Path:
        return self.output_of("speech", checkpoint) / speech_set

    def weights(self, checkpoint: str, precision: str) -> Path:
        """Return the folder that `quantize` writes, or for fp32 the one beside it that `convert` writes."""
        return self.output_of("quantize", f"{checkpoint}-{precision}")

    def plan(self, quantization: str) -> Path:
        return self.output_of("calibrate", quantization) / "plan.json"

    def bundle(self, build: str) -> Path:
        return self.output_of("metadata", build)

    def parity(self, build: str) -> Path:
        return self.output_of("parity", build)

    @property
    def release(self) -> Path:
        return self.artifact("release")

    def archive(self, name: str) -> Path:
        return self.release / f"{name}.tar.bz2"

    def archive_record(self, build: str) -> Path:
        """Return the file in which Git carries the name and the SHA-256 of the build's archive."""
        return self.output_of("package", build)

    def evaluation(self, build: str) -> Path:
        return self.output_of("evaluate", build)

    def evaluated_clips(self, build: str) -> Path:
        return self.evaluation(build).with_suffix(".clips.json")

    @property
    def report(self) -> Path:
        return self.output_of("report")

    @property
    def speeds(self) -> Path:
        return self.artifact("speed.json")

    @property
    def plot_table(self) -> Path:
        return self.artifact("builds.csv")

    @property
    def metrics(self) -> Path:
        return self.artifact("metrics")
