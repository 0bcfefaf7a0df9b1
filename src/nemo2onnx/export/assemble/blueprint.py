"""Write a build's bundle: the files that the gates examine and the archive then holds."""

from dataclasses import dataclass
from pathlib import Path

import jinja2
from onnx import ModelProto

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.core.files import link_or_copy, write_text
from nemo2onnx.core.geometry import Geometry
from nemo2onnx.core.settings import Checkpoint, Precision, Variant
from nemo2onnx.export.graph.store import Weights
from nemo2onnx.export.quantize.model_files import write_models
from nemo2onnx.export.quantize.plan import Plan
from nemo2onnx.export.targets import TARGETS
from nemo2onnx.export.targets.base import Description, ModelFile, Origin, Target
from nemo2onnx.runtime import pieces, spelling

EXAMPLE = "example.py"
SAMPLE = "test_wavs/0.wav"
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("nemo2onnx.export.assemble", "data"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class Blueprint:
    """Everything that a build is made from."""

    name: str
    checkpoint: Checkpoint
    variant: Variant
    precision: Precision
    model: Architecture
    scores: list[float]
    graphs: dict[str, ModelProto]
    weights: Weights
    plan: Plan | None
    is_derived: bool = False  # true if the checkpoint's file is not the one that `checkpoint.hub` pins

    @property
    def target(self) -> Target:
        return TARGETS[self.variant.target]

    @property
    def geometry(self) -> Geometry:
        return self.variant.geometry

    @property
    def origin(self) -> Origin:
        if self.is_derived:
            return Origin(f"a model derived from {self.checkpoint.name}", "")
        return Origin(self.checkpoint.name, self.checkpoint.url)

    @property
    def description(self) -> Description:
        return self.target.describe(self.model, self.origin, self.geometry)

    def model_files(self, precision: Precision) -> dict[str, ModelFile]:
        return self.target.model_files(self.model, precision)

    def write_models(self, precision: Precision, folder: Path) -> dict[str, Path]:
        plan = None if precision == "fp32" else self.plan
        files = self.model_files(precision)
        return write_models(self.graphs, files, self.weights, plan, self.description.metadata, folder)


def write_bundle(blueprint: Blueprint, copied: dict[str, Path], real_sample: bool, folder: Path) -> None:
    """Write the bundle into `folder`. `copied` go in as they are: token tables, model cards and the sample."""
    paths = blueprint.write_models(blueprint.precision, folder)
    for name, source in copied.items():
        (folder / name).parent.mkdir(exist_ok=True)
        link_or_copy(source, folder / name)
    cards = [name for name in blueprint.checkpoint.cards if name in copied]
    files = {graph: path.name for graph, path in paths.items()}
    for name, text in (blueprint.description.files | usage_files(blueprint, files, cards, real_sample)).items():
        write_text(folder / name, text)


def usage_files(blueprint: Blueprint, files: dict[str, str], cards: list[str], real_sample: bool) -> dict[str, str]:
    """Return the texts of the README and the example, by file name. `files` holds each graph's file name."""
    # The example includes the source of `spelling` from its first comment on, because it has those imports already.
    source = Path(spelling.__file__).read_text("utf-8")
    facts = {"build": blueprint, "files": files, "spelling": source[source.index("\n# ") + 1 :]}
    example = TEMPLATES.get_template(blueprint.target.example).render(facts)
    readme = TEMPLATES.get_template("README.md.jinja")
    texts = {EXAMPLE: example, "README.md": readme.render(facts, example=example, cards=cards, real_sample=real_sample)}
    if blueprint.geometry.mode == "offline":
        texts["pieces.py"] = Path(pieces.__file__).read_text("utf-8")
    return texts
