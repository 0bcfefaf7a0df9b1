"""Add up the hours that were kept and rejected, by reason and language."""

from collections import Counter
from typing import Any

from tabulate import tabulate

from nemo2onnx.speech.nemo_manifest import SKIP, Fields
from nemo2onnx.tools.curate.journal import Outcome
from nemo2onnx.tools.curate.label import NOTES, UNCONFIRMED
from nemo2onnx.tools.curate.language import code_of

KEPT = "kept"


class Tally:
    def __init__(self) -> None:
        self.recordings = self._damaged = self._unconfirmed = 0
        self.audio_seconds = 0.0
        self._rows = Counter[tuple[str, str]]()
        self._seconds = Counter[tuple[str, str]]()
        self._labellers = Counter[str]()

    def add_recording(self, outcome: Outcome | None) -> None:
        self.recordings += 1
        if outcome:
            self.audio_seconds += outcome.seconds
            self._damaged += bool(outcome.faults)

    def add(self, row: Fields) -> None:
        key = (row[SKIP] or KEPT, code_of(row.get("lang") or "") or "unknown")
        self._rows[key] += 1
        self._seconds[key] += row["duration"]
        if not row[SKIP]:
            self._labellers[row["labelled_by"]] += 1
            self._unconfirmed += row[NOTES].get("choice") == UNCONFIRMED

    def summary(self) -> dict[str, Any]:
        keys = sorted(self._rows, key=lambda key: (key[0] != KEPT, key))
        kept = [key for key in keys if key[0] == KEPT]
        rejected = [key for key in keys if key[0] != KEPT]
        return {
            "recordings": self.recordings,
            "recordings_with_faults": self._damaged,
            "audio_hours": _hours(self.audio_seconds),
            "hours_between_segments": _hours(max(0, self.audio_seconds - sum(self._seconds.values()))),
            "kept": self._group(kept) | {"labelled_by": dict(self._labellers), "unconfirmed": self._unconfirmed},
            "rejected": self._group(rejected)
            | {"by_reason": {reason: self._group([k for k in keys if k[0] == reason]) for reason, _ in rejected}},
        }

    def _group(self, keys: list[tuple[str, str]]) -> dict[str, Any]:
        languages = sorted({language for _, language in keys})
        by_language = {language: self._total([key for key in keys if key[1] == language]) for language in languages}
        return self._total(keys) | {"by_language": by_language}

    def _total(self, keys: list[tuple[str, str]]) -> dict[str, Any]:
        return {"rows": sum(self._rows[key] for key in keys), "hours": _hours(sum(self._seconds[key] for key in keys))}


def table(summary: dict[str, Any]) -> str:
    groups = {KEPT: summary["kept"], **summary["rejected"]["by_reason"]}
    rows = [
        [outcome, language, total["rows"], total["hours"]]
        for outcome, group in groups.items()
        for language, total in group["by_language"].items()
    ]
    rows.append(["between segments", None, None, summary["hours_between_segments"]])
    return tabulate(rows, ["outcome", "language", "rows", "hours"], floatfmt=".4f")


def _hours(seconds: float) -> float:
    return round(seconds / 3600, 6)
