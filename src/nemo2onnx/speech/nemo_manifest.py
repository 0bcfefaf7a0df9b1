"""NeMo manifests: one JSON object a line, each naming a recording and its transcript."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import expand_home, write_text
from nemo2onnx.speech.row import Row as Row

Fields: TypeAlias = dict[str, Any]
OnBadRow: TypeAlias = Callable[["BadRow"], object]
SKIP = "_skipme"  # As in Granary and NeMo, this key says why a row is rejected. It is empty otherwise.
MODEL_LABELLED = "model_labelled"
# These keys are in the order that NeMo tries them.
AUDIO_KEYS = ("audio_filename", "audio_filepath", "video_filename", "video_filepath")
TEXT_KEYS = ("text", "text_filepath", "normalized_text")
LANGUAGE_KEYS = ("lang", "source_lang", "target_lang")
MOST_SECONDS = 10**7
MOST_TEXT_BYTES = 16 << 20
_WHOLE_FILE = (0, 100_000)  # NeMo writes these durations when it does not know the real one.
_LANGUAGE_TAG = re.compile(r"<([a-z]{2,3}[-_][A-Z]{2})>")  # Nemotron learns to write one after each sentence.
_EXAMPLE = 'Each line should look like {"audio_filepath": "clip.wav", "text": "hello there"}.'


class BadRow(UserError):
    def __init__(self, manifest: Path, line: int, cause: str) -> None:
        super().__init__(f"{manifest}, line {line}: {cause}")
        self.line = line
        self.cause = cause


def read_manifest(path: Path, on_bad_row: OnBadRow | None = None) -> list[Row]:
    """Return the rows that are not marked to be skipped, with absolute audio paths. No audio file is opened."""
    if rows := [row for row, fields in stream_manifest(path, True, on_bad_row) if not fields.get(SKIP)]:
        # A recording's first excerpt often goes without its offset of 0.
        divided = {row.path for row in rows if row.offset}
        return [replace(row, is_excerpt=True) if row.path in divided else row for row in rows]
    raise UserError(f'Every row of {path} is rejected. Each gives its reason under "{SKIP}".')


def stream_manifest(
    path: Path, needs_text: bool = True, on_bad_row: OnBadRow | None = None
) -> Iterator[tuple[Row, Fields]]:
    """Yield each row with all the fields of its line. With `on_bad_row`, bad rows are fatal only if all are bad."""
    waiting: list[BadRow] | None = []  # Bad rows are held back until a good one shows that the file is a manifest.
    for number, line in _lines(path):
        try:
            parsed = _parse_row(line, number, path.absolute().parent, needs_text)
        except ValueError as cause:
            error = BadRow(path, number, f"{cause}.")
            if not on_bad_row:
                raise UserError(f"{error}\n{_EXAMPLE}") from cause
            on_bad_row(error) if waiting is None else waiting.append(error)
            continue
        for error in waiting or []:
            assert on_bad_row
            on_bad_row(error)
        waiting = None
        yield parsed
    if waiting is not None:
        raise UserError(f"{waiting[0] if waiting else f'The manifest {path} is empty.'}\n{_EXAMPLE}")


def manifest_line(fields: Fields) -> bytes:
    """Encode `fields` as a line of JSON. A file name that is not UTF-8 is escaped, and reads back unchanged."""
    return json.dumps(fields, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"


def write_manifest(path: Path, rows: Iterable[Row]) -> None:
    """Write the rows with absolute paths. If they are in order, each keeps its line number."""
    lines: list[bytes] = []
    for row in rows:
        fields = {"audio_filepath": str(row.path), "text": row.text, "duration": row.duration, "lang": row.language}
        choices = {"channel_selector": row.channel, "track_selector": row.track, MODEL_LABELLED: row.model_labelled}
        lines += [b"\n"] * (row.line - 1 - len(lines))
        lines.append(manifest_line(fields | choices | ({"offset": row.offset} if row.is_excerpt or row.offset else {})))
    write_text(path, b"".join(lines).decode())


def audio_name(fields: Fields) -> str:
    """Return the recording's path as the row gives it."""
    key = next((key for key in AUDIO_KEYS if fields.get(key) is not None), "audio_filepath")
    if not _string(fields, key).strip():
        raise ValueError(f'"{key}" is empty')
    return _string(fields, key)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from ((number, line.strip()) for number, line in enumerate(file, start=1) if line.strip())
    except OSError as error:
        raise UserError(f"Cannot read the manifest {path}: {error.strerror}. Check its path.") from error
    except UnicodeDecodeError as error:
        raise UserError(f"The manifest {path} is not UTF-8 text. Save it as UTF-8.") from error


def _parse_row(line: str, number: int, folder: Path, needs_text: bool) -> tuple[Row, Fields]:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}, column {error.colno})") from error
    except RecursionError as error:
        raise ValueError("nested too deeply") from error
    if not isinstance(fields, dict):
        raise ValueError("not a JSON object")
    path = _located(audio_name(fields), folder)
    text = _text(fields, folder, needs_text and not fields.get(SKIP))
    tags = _LANGUAGE_TAG.findall(text)
    duration = _seconds(fields, "duration")
    languages = [_string(fields, key).strip() for key in LANGUAGE_KEYS if fields.get(key)] + tags[-1:]
    row = Row(
        path=path,
        text=" ".join(_LANGUAGE_TAG.sub(" ", text).split()) if tags else text,
        offset=_seconds(fields, "offset"),
        duration=None if duration in _WHOLE_FILE else duration,
        line=number,
        language=min(languages, key=lambda name: name.lower() in ("", "auto"), default=""),
        model_labelled=_is_true(fields.get(MODEL_LABELLED)),
        channel=_channel(fields),
        track=_index(fields.get("track_selector"), "track_selector"),
        is_excerpt=fields.get("offset") not in (None, ""),
    )
    return row, fields


def _located(name: str, folder: Path) -> Path:
    """Find a file as NeMo does: beside the manifest if it is there, and otherwise from the current folder."""
    beside = folder / expand_home(name)
    here = expand_home(name).absolute()
    return here if not beside.exists() and here.exists() else beside


def _text(fields: Fields, folder: Path, is_needed: bool) -> str:
    key = next((key for key in TEXT_KEYS if fields.get(key) is not None), None)
    if key is None:
        return _string(fields, "text") if is_needed else ""
    text = _string(fields, key)
    if key == "text_filepath":
        return _text_file(_located(text, folder))
    if re.search("[\ud800-\udfff]", text):
        raise ValueError(f'"{key}" holds bytes that are not UTF-8')
    return text


def _text_file(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_TEXT_BYTES or not path.is_file():
            raise ValueError(f"{path} is not a text file of at most {MOST_TEXT_BYTES >> 20} MB")
        return " ".join(path.read_text("utf-8-sig").split())
    except OSError as error:
        raise ValueError(f"cannot read {path} ({error.strerror})") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text") from error


def _channel(fields: Fields) -> int | None:
    if (selector := fields.get("channel_selector")) not in (None, ""):
        return None if selector == "average" else _index(selector, "channel_selector")
    # Other tools keep a broadcaster's name under this key.
    is_number = re.fullmatch(r"-?\d{1,2}(\.0)?", str(fields.get("channel")))
    return _index(fields["channel"], "channel") if is_number else None


def _index(value: object, key: str) -> int | None:
    if value in (None, ""):
        return None
    if not (digits := re.fullmatch(r"(\d{1,3})(\.0)?", str(value).strip())):
        raise ValueError(f'"{key}" must be a whole number, counted from 0, not {json.dumps(value)}')
    return int(digits[1])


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
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < MOST_SECONDS:
        raise ValueError(f'"{key}" must be a number of seconds, from 0 to {MOST_SECONDS:,}, not {json.dumps(value)}')
    return float(value)
