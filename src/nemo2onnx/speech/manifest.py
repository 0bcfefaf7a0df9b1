"""NeMo manifests: one JSON object a line, each naming a recording and its transcript."""

import json
import math
import os.path
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from nemo2onnx.errors import UserError

Fields: TypeAlias = dict[str, Any]
SKIP = "_skipme"  # why a row is rejected, as in Granary and NeMo; empty if it is not
MODEL_LABELLED = "model_labelled"
_EXAMPLE = 'Each line should look like {"audio_filepath": "clip.wav", "text": "hello there"}.'


@dataclass(frozen=True)
class Row:
    path: Path
    text: str
    offset: float
    duration: float | None  # None: to the end of the file.
    line: int
    language: str = ""
    model_labelled: bool = False  # a model wrote `text`, so it is not the truth


def read_manifest(path: Path) -> list[Row]:
    """The rows that are not marked to be skipped, with absolute audio paths. The audio files are not opened."""
    if rows := [row for row, fields in stream_manifest(path) if not fields.get(SKIP)]:
        return rows
    raise UserError(f'Every row of {path} is rejected. Each gives its reason under "{SKIP}".')


def stream_manifest(path: Path, needs_text: bool = True) -> Iterator[tuple[Row, Fields]]:
    """Every row, with all that its line says."""
    is_empty, folder = True, path.absolute().parent
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, start=1):
                if line.strip():
                    is_empty = False
                    try:
                        yield _parse_row(line.strip(), number, folder, needs_text)
                    except ValueError as error:
                        raise UserError(f"{path}, line {number}: {error}.\n{_EXAMPLE}") from error
    except OSError as error:
        raise UserError(f"Cannot read the manifest {path}: {error.strerror}. Check its path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"The manifest {path} is not UTF-8 text. Save it as UTF-8.") from error
    if is_empty:
        raise UserError(f"The manifest {path} is empty.\n{_EXAMPLE}")


def manifest_line(fields: Fields) -> bytes:
    """A file name that is not UTF-8 becomes a JSON escape, which reads back as the same name."""
    return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def _parse_row(line: str, number: int, folder: Path, needs_text: bool) -> tuple[Row, Fields]:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}, column {error.colno})") from error
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    audio = _string(fields, "audio_filepath")
    may_lack_text = not needs_text or fields.get(SKIP)
    text = "" if may_lack_text and fields.get("text") is None else _string(fields, "text")
    if not audio.strip():
        raise ValueError('"audio_filepath" is empty')
    row = Row(
        # Path.expanduser raises on a file name such as "~take2.wav".
        path=folder / os.path.expanduser(audio),  # noqa: PTH111
        text=text,
        offset=_seconds(fields, "offset"),
        duration=_seconds(fields, "duration") or None,  # As in NeMo, zero means the whole file.
        line=number,
        language=next((_string(fields, key).strip() for key in ("lang", "source_lang") if fields.get(key)), ""),
        model_labelled=_is_true(fields.get(MODEL_LABELLED)),
    )
    return row, fields


def _string(fields: dict[str, object], key: str) -> str:
    if key not in fields:
        raise ValueError(f'no "{key}"')
    value = fields[key]
    if not isinstance(value, str):
        raise ValueError(f'"{key}" must be a string, not {json.dumps(value)}')
    return value


def _is_true(value: object) -> bool:
    return value.strip().lower() not in ("", "0", "false", "no") if isinstance(value, str) else bool(value)


def _seconds(fields: dict[str, object], key: str) -> float:
    value = fields.get(key)
    # A spreadsheet's cells come as text. A comma is refused: "1,500" has two readings.
    if value is None or (isinstance(value, str) and not value.strip()):
        return 0.0
    if isinstance(value, str) and re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f'"{key}" must be a number of seconds, zero or more, not {json.dumps(value)}')
    return float(value)
