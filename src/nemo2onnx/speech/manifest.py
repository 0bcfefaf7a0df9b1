"""NeMo manifests: one JSON object a line, each naming a recording and its transcript."""

import json
import math
import os.path
from dataclasses import dataclass
from pathlib import Path

from nemo2onnx.errors import UserError

_EXAMPLE = 'Each line should look like {"audio_filepath": "clip.wav", "text": "hello there"}.'


@dataclass(frozen=True)
class Row:
    path: Path
    text: str
    offset: float
    duration: float | None  # None: to the end of the file.
    line: int
    language: str = ""


def read_manifest(path: Path) -> list[Row]:
    """The manifest's rows, with absolute audio paths. The audio files are not opened."""
    try:
        content = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read the manifest {path}: {error.strerror}. Check its path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"The manifest {path} is not UTF-8 text. Save it as UTF-8.") from error
    rows = []
    # Not splitlines(), which also breaks at U+2028 and other characters that a transcript may hold.
    for number, line in enumerate(content.split("\n"), start=1):
        if line.strip():
            try:
                rows.append(_parse_row(line.strip(), number, path.absolute().parent))
            except ValueError as error:
                raise UserError(f"{path}, line {number}: {error}.\n{_EXAMPLE}") from error
    if not rows:
        raise UserError(f"The manifest {path} is empty.\n{_EXAMPLE}")
    return rows


def _parse_row(line: str, number: int, folder: Path) -> Row:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}, column {error.colno})") from error
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    audio, text = _string(fields, "audio_filepath"), _string(fields, "text")
    if not audio.strip():
        raise ValueError('"audio_filepath" is empty')
    return Row(
        # Path.expanduser raises on a file name such as "~take2.wav".
        path=folder / os.path.expanduser(audio),  # noqa: PTH111
        text=text,
        offset=_seconds(fields, "offset"),
        duration=_seconds(fields, "duration") or None,  # As in NeMo, zero means the whole file.
        line=number,
        language=next((_string(fields, key).strip() for key in ("lang", "source_lang") if fields.get(key)), ""),
    )


def _string(fields: dict[str, object], key: str) -> str:
    if key not in fields:
        raise ValueError(f'no "{key}"')
    value = fields[key]
    if not isinstance(value, str):
        raise ValueError(f'"{key}" must be a string, not {json.dumps(value)}')
    return value


def _seconds(fields: dict[str, object], key: str) -> float:
    value = fields.get(key)
    if value is None:
        return 0.0
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise ValueError(f'"{key}" must be a number of seconds, zero or more, not {json.dumps(value)}')
    return float(value)
