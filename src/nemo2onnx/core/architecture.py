"""Describe a model: the dimensions and the vocabulary that inference needs."""

from contextlib import suppress
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.languages import AUTO, closest_language

END_OF_TURN = ("<EOU>", "<EOB>")
MAX_SYMBOLS = 10  # Greedy search emits at most this many tokens on one frame, as in NeMo.


class Dimensions(BaseModel):
    """Everything that shapes the graphs, apart from the vocabulary. An archive's manifest records it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mels: int
    normalize: bool  # If set, each mel bin is scaled to zero mean and unit variance.
    subsampling_channels: int
    causal_subsampling: bool
    scale_input: bool
    layers: int
    width: int
    heads: int
    feed_forward_width: int
    bias: bool
    convolution_padding: tuple[int, int]
    convolution_norm: Literal["batch_norm", "layer_norm"]
    # These are the attention contexts that it was trained on, in NeMo's notation. () means full context.
    contexts: tuple[tuple[int, ...], ...]
    predictor_layers: int  # A CTC model has no predictor and no joint, so this and the next two are 0.
    predictor_width: int
    joint_width: int
    durations: int = 0  # A TDT model's joint also scores skipping 0, 1 ... durations - 1 frames.
    prompt_slots: int = 0
    prompts: dict[str, int] = {}  # This maps each locale to the index of its prompt.


class Architecture(Dimensions):
    """A model's dimensions together with its vocabulary."""

    pieces: tuple[str, ...]

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def is_ctc(self) -> bool:
        return not self.predictor_layers

    @property
    def has_output_layers(self) -> bool:
        """Whether its encoder graph has layers after the conformer: prompt layers, or the CTC decoder."""
        return self.is_ctc or bool(self.prompt_slots)

    @property
    def blank(self) -> int:
        return len(self.pieces)

    @property
    def logits(self) -> int:
        return len(self.pieces) + 1 + self.durations

    def locale(self, typed: str) -> str:
        """Return the prompt's name for a language as typed. A bare code gets its first locale, as in sherpa-onnx."""
        wanted = typed.strip().lower() or AUTO
        found = next((name for name in self.prompts if name.lower() == wanted), None)
        if found is None:
            with suppress(UserError):  # The error below is more useful, because it lists the choices.
                found = closest_language(typed, self.prompts)
        if found:
            # A prompt may have several names. Return the proper one: `hi` and `hi-HI` both give `hi-IN`.
            names = (name for name, index in self.prompts.items() if index == self.prompts[found])
            return max(names, key=lambda name: (len(name), name[:2].upper() != name[3:]))
        raise UserError(f"The model has no language {typed!r}. Choose from: {', '.join(sorted(self.prompts))}")

    @cached_property
    def piece_ids(self) -> dict[str, int]:
        return {piece: index for index, piece in enumerate(self.pieces)}

    @property
    def end_of_turn_ids(self) -> frozenset[int]:
        return frozenset(self.piece_ids[piece] for piece in END_OF_TURN if piece in self.piece_ids)

    @property
    def is_causal(self) -> bool:
        return self.causal_subsampling and self.convolution_padding[1] == 0

    @property
    def subsampled_mels(self) -> int:
        bins = self.mels
        for _ in range(3):
            bins = bins // 2 + 1 if self.causal_subsampling else (bins + 1) // 2
        return bins
