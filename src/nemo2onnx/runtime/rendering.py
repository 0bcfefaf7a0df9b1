"""Render the transcripts of one file as text, JSON or subtitles."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from nemo2onnx.runtime.subtitles import subtitles
from nemo2onnx.runtime.transcript import Transcript
from nemo2onnx.speech.nemo_manifest import manifest_line

SUBTITLES = ("srt", "vtt")


@dataclass(frozen=True)
class FileTranscript:
    file: str
    channels: list[list[Transcript]]  # Each channel is a list of utterances.
    is_by_channel: bool = False
    warnings: list[str] = field(default_factory=list)

    def render(self, form: str) -> str:
        wholes = [Transcript.joined(utterances) for utterances in self.channels]
        if form in SUBTITLES:
            return subtitles(wholes if self.is_by_channel else wholes[0], vtt=form == "vtt")
        if form == "json":
            return "".join(self._json_line(whole, channel) for channel, whole in enumerate(wholes))
        return self._turns() if self.is_by_channel else wholes[0].text + "\n"

    def _turns(self) -> str:
        turns = sorted(
            (utterance.words[0].start, channel, utterance.text)
            for channel, utterances in enumerate(self.channels)
            for utterance in utterances
            if utterance.text
        )
        return "".join(f"[{channel}] {text}\n" for _, channel, text in turns) or "\n"

    def _json_line(self, whole: Transcript, channel: int) -> str:
        parts: dict[str, Iterable[Any]] = {"words": whole.words, "tokens": whole.tokens, "events": whole.events}
        return manifest_line(
            {"file": self.file}
            | ({"channel": channel} if self.is_by_channel else {})
            | {"text": whole.text, "language": whole.language}
            | {key: [asdict(item) for item in items] for key, items in parts.items()}
            | ({"warnings": self.warnings} if self.warnings else {})
        ).decode()
