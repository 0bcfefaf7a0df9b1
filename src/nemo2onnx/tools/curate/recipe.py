"""Load and check the settings of `conf/curate.yaml`. The installed copy of that file gives the defaults."""

from collections.abc import Sequence
from pathlib import Path
from re import Pattern, PatternError
from typing import Annotated, Self

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.installation import CURATE_SETTINGS, TEMPLATE

DEFAULT = "default"  # A table's entry under this key applies to whatever the table does not list.


def _check_replacement(substitution: tuple[Pattern[str], str]) -> tuple[Pattern[str], str]:
    pattern, replacement = substitution
    try:
        pattern.sub(replacement, "")
    except (PatternError, IndexError) as error:
        raise ValueError(f"the replacement has a mistake: {error}") from error
    return substitution


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Segments(Section):
    threshold: Annotated[float, Field(gt=0, lt=1)]
    min_silence_ms: Annotated[int, Field(gt=0, le=10_000)]
    padding_ms: Annotated[int, Field(ge=0)]
    min_seconds: Annotated[float, Field(ge=0.1)]
    max_seconds: Annotated[float, Field(le=60)]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.padding_ms > self.min_silence_ms:
            raise ValueError("padding_ms must not exceed min_silence_ms")
        if self.max_seconds < 4 * (self.min_seconds + self.padding_ms / 1000):
            raise ValueError("max_seconds must be at least four times the sum of min_seconds and the padding")
        return self


class Opus(Section):
    kilobits: Annotated[int, Field(ge=6, le=256)]
    complexity: Annotated[int, Field(ge=0, le=10)]


class Language(Section):
    min_seconds: NonNegativeFloat
    known: dict[str, tuple[str, ...]]


class Hallucination(Section):
    max_characters_per_second: PositiveFloat
    distinct_word_share: Annotated[float, Field(ge=0, lt=1)]
    long_word: dict[str, PositiveInt]
    long_word_ratio: Annotated[float, Field(gt=1)]
    compounding_languages: tuple[str, ...]
    phrase_prefix_characters: PositiveInt
    phrases: tuple[str, ...]


class Choice(Section):
    rescue_wer_pct: NonNegativeFloat
    max_wer_pct: NonNegativeFloat | None
    max_disagreement_pct: Annotated[float, Field(ge=0, le=100)] | None = None  # Version 0.2.1 had no such limit.


class Text(Section):
    substitutions: tuple[Annotated[tuple[Pattern[str], str], AfterValidator(_check_replacement)], ...]
    merge_abbreviations: bool
    abbreviations: tuple[str, ...]


class Settings(Section):
    segments: Segments
    opus: Opus
    language: Language
    hallucination: Hallucination
    choice: Choice
    text: Text


def load_settings(conf: Path | None, overrides: Sequence[str] = (), recorded: Settings | None = None) -> Settings:
    """Return the defaults, changed first by the file in a workspace's `conf` and then by `overrides`.

    If `recorded` is given, it takes the place of both the defaults and the file.
    """
    files = [TEMPLATE / "conf" / CURATE_SETTINGS, *(conf.glob(CURATE_SETTINGS) if conf else ())]
    if recorded and not overrides:
        return recorded
    values = OmegaConf.create(recorded.model_dump(mode="json") if recorded else {})
    place = ""
    try:
        for file in () if recorded else files:
            place = str(file)
            values.merge_with(OmegaConf.load(file))
        for override in overrides:
            place = f"--set {override}"
            if "=" not in override:
                raise UserError(f"{place}: write it as KEY=VALUE, such as segments.max_seconds=20.")
            values.merge_with(OmegaConf.from_dotlist([override]))
        return Settings.model_validate(OmegaConf.to_container(values))
    except ValidationError as error:
        first = error.errors()[0]
        problem = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        key = ".".join(map(str, first["loc"]))
        raise UserError(f"conf/{CURATE_SETTINGS}: {key}: {problem.removeprefix('Value error, ')}.") from error
    except (yaml.YAMLError, OmegaConfBaseException, TypeError, ValueError) as error:
        raise UserError(f"{place}: {' '.join(str(error).split())}") from error
