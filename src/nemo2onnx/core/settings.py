"""The schemas of `conf/` and `params.yaml`. Unknown keys are errors."""

from typing import Annotated, Literal, Self, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from nemo2onnx.core.geometry import WINDOWED, Geometry, Mode

Precision: TypeAlias = Literal["fp32", "fp16", "int8", "int4"]
Kind: TypeAlias = Literal["real", "standin", "twin"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
BUILT_IN_SPEECH = ("librispeech", "shipped")  # Any other `speech.source` is the path of a manifest.
# Names end up in file names, stage names and commands.
Key: TypeAlias = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
PublicName: TypeAlias = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
Frames: TypeAlias = Annotated[int, Field(ge=0, le=1000, strict=True)]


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
    ctc_branch: bool = False  # If set, a hybrid model's CTC branch is exported in place of its transducer.
    standin: Literal["unified", "eou", "nemotron"] | None = None
    cards: tuple[PublicName, ...] = ()
    licence: Licence = Licence()
    speech: str | None = None  # If set, it replaces `speech.source` for this checkpoint.
    languages: tuple[str, ...] = ()
    safer_plan: bool = False  # If set, calibration skips each precision's first plan.
    recorded_text: str | None = None
    plans: dict[Precision, str] = {}  # Each names a published archive or manifest whose plan is reused.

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
    suffix: PublicName | None = None  # It tells apart the archives of two tiers with the same latency.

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
    """A variant, and the precisions to build it in. Stages never see those, because they change no single build."""

    precisions: tuple[Precision, ...]
    also_in_demo: tuple[Precision, ...] = ()


class Speech(Section):
    source: str
    calibration_minutes: PositiveFloat
    trial_minutes: PositiveFloat
    evaluation_minutes: PositiveFloat


class WordBudget(Section):
    """How many words may differ: `share` of the words compared, or `floor` if that is more."""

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
    encoder: PositiveFloat  # This limits the encoder's error on the median clip.
    worst_clip: PositiveFloat = 2.5  # The worst clip's error may be this many times `encoder`.
    heads: PositiveFloat
    near_tie: PositiveFloat
    words: WordBudget


class HalfPrecisionGates(QuantizedGates):
    worst_clip: PositiveFloat = 30  # The usual error is so small that one sensitive frame stands far above it.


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
    swept: tuple[str, ...]  # These are built and evaluated, but packed only if they are also requested.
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
    # For each kind of stage and each key, this holds the names in the stage's paths and the remote of its outputs.
    stages: dict[str, dict[str, dict[str, str | None]]] = {}

    def speech_of(self, checkpoint: str) -> Speech:
        return self.speech.model_copy(update={"source": self.checkpoints[checkpoint].speech or self.speech.source})
