"""What `conf/` may say. Unknown keys are errors."""

from typing import Annotated, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from nemo2onnx.core.geometry import WINDOWED, Geometry, Mode

type Precision = Literal["fp32", "fp16", "int8", "int4"]
type Kind = Literal["real", "standin", "twin"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision.__value__)
BUILT_IN_SPEECH = ("librispeech", "shipped")  # Any other `speech.source` is the path of a manifest.
# Names end up in file names, stage names and commands.
type Key = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
type PublicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
type Frames = Annotated[int, Field(ge=0, le=1000, strict=True)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Profile(Section):
    name: str
    checkpoints: Kind
    speech: str
    evaluation_minutes: PositiveFloat


class Hub(Section):
    repo: str
    filename: str
    revision: str
    sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None


class Licence(Section):
    name: str = "the licence of the checkpoint that they were made from"
    url: str = ""
    notice: str = ""


class Checkpoint(Section):
    name: PublicName
    kind: Kind
    file: str | None = None
    hub: Hub | None = None
    ctc_branch: bool = False  # of a hybrid, in place of its transducer
    standin: Literal["unified", "eou", "nemotron"] | None = None
    cards: tuple[PublicName, ...] = ()
    licence: Licence = Licence()
    speech: str | None = None  # in place of `speech.source`
    languages: tuple[str, ...] = ()
    safer_plan: bool = False  # calibration passes over each precision's first plan
    recorded_text: str | None = None
    plans: dict[Precision, str] = {}  # a published archive or manifest, whose plan is taken in place of a new one

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        source = "hub" if self.kind == "real" else "standin"
        if not self.file and getattr(self, source) is None:
            raise ValueError(f"needs `file` or `{source}`")
        return self

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.hub.repo}" if self.hub else ""


class Variant(Section):
    checkpoint: Key
    target: str
    mode: Mode
    context: tuple[Frames, ...] = ()
    allow_untrained_context: bool = False
    archive: Annotated[str, Field(pattern=r"^([A-Za-z0-9._-]|\{(name|latency|precision)\})+$")] | None = None
    suffix: PublicName | None = None  # tells apart the archives of two tiers with one latency

    @model_validator(mode="after")
    def _context_fits_mode(self) -> Self:
        parts = ["left", "chunk", "right"] if self.mode in WINDOWED else ["left", "look-ahead"]
        parts = [] if self.mode == "offline" else parts
        if len(self.context) != len(parts):
            raise ValueError(f"context must be [{', '.join(parts)}] when mode is {self.mode}")
        geometry = self.geometry
        if parts and not (geometry.chunk and geometry.left):
            raise ValueError("context needs a left part and a chunk of at least one frame")
        if geometry.is_causal and (geometry.left % geometry.chunk or geometry.step % geometry.chunk):
            raise ValueError(
                f"context: a chunk of {geometry.chunk} frames must divide both the left part ({geometry.left}) "
                f"and the step ({geometry.step})"
            )
        return self

    @property
    def geometry(self) -> Geometry:
        return Geometry.from_context(self.mode, self.context)


class VariantFile(Variant):
    """A variant and which builds to make of it. The latter shapes no build, so stages never see it."""

    precisions: tuple[Precision, ...]
    also_in_demo: tuple[Precision, ...] = ()


class Speech(Section):
    source: str
    calibration_minutes: PositiveFloat
    trial_minutes: PositiveFloat
    evaluation_minutes: PositiveFloat


class WordBudget(Section):
    """How many words may differ: `share` of some count, and never fewer than `floor`."""

    share: NonNegativeFloat
    floor: Annotated[int, Field(ge=0)]

    def allowed(self, count: int) -> int:
        return max(self.floor, int(self.share * count))


class FloatGates(Section):
    features: PositiveFloat
    absolute: PositiveFloat
    relative: PositiveFloat
    near_tie: PositiveFloat


class QuantizedGates(Section):
    encoder: PositiveFloat  # of the median clip
    worst_clip: PositiveFloat = 2.5  # times `encoder`
    heads: PositiveFloat
    near_tie: PositiveFloat
    words: WordBudget


class HalfPrecisionGates(QuantizedGates):
    worst_clip: PositiveFloat = 30  # its usual error is so small that one sensitive frame stands far above it


class Gates(Section):
    fp32: FloatGates
    fp16: HalfPrecisionGates
    int8: QuantizedGates
    int4: QuantizedGates
    runtime_drift: WordBudget
    cached: WordBudget = WordBudget(share=0.1, floor=3)
    long_recordings: WordBudget = WordBudget(share=0.015, floor=3)

    def quantized(self, precision: Precision) -> QuantizedGates:
        gates: QuantizedGates = getattr(self, precision)
        return gates


class Calibration(Section):
    fast_layer_error: PositiveFloat
    blockwise_layer_error: PositiveFloat
    int4_spared_share: Annotated[float, Field(ge=0, le=1)]
    float16_headroom: Annotated[float, Field(ge=1)]
    extra_errors: WordBudget
    noise_deviations: NonNegativeFloat
    extra_error_rate: PositiveFloat


class Share(Section):
    """The checkpoints, by key, whose private outputs `dvc push` is asked to upload."""

    speech: tuple[Key, ...] = ()
    checkpoints: tuple[Key, ...] = ()
    archives: tuple[Key, ...] = ()


class Conf(Section):
    profile: Profile
    speech: Speech
    calibration: Calibration
    gates: Gates
    share: Share = Share()
    checkpoints: dict[Key, Checkpoint] = {}
    variants: dict[Key, VariantFile] = {}


class Quantization(Section):
    checkpoint: str
    precision: Precision


class Build(Section):
    variant: str
    checkpoint: str
    precision: Precision
    archive: str


class Params(Section):
    """`params.yaml`: the composed settings, and the maps that `dvc.yaml` makes its stages from."""

    profile: str
    overrides: tuple[str, ...]
    requested: tuple[str, ...]
    swept: tuple[str, ...]  # built and evaluated, but packed only if also requested
    swept_variants: dict[str, VariantFile]
    conf_hash: str
    speech: Speech
    calibration: Calibration
    gates: Gates
    checkpoints: dict[str, Checkpoint]
    variants: dict[str, Variant]
    quantizations: dict[str, Quantization]
    builds: dict[str, Build]
    packages: dict[str, Build]
    share: Share = Share()
    # By kind and key: the names in each stage's paths, and the remote of its outputs.
    stages: dict[str, dict[str, dict[str, str | None]]] = {}

    def speech_of(self, checkpoint: str) -> Speech:
        return self.speech.model_copy(update={"source": self.checkpoints[checkpoint].speech or self.speech.source})
