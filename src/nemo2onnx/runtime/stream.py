"""One stream of speech, from packets of samples to utterances."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from numpy.typing import ArrayLike

from nemo2onnx.core.architecture import END_OF_TURN
from nemo2onnx.core.errors import UserError
from nemo2onnx.runtime.listeners import listener
from nemo2onnx.runtime.recognizer import Recognizer
from nemo2onnx.runtime.search import LANGUAGE_TAG
from nemo2onnx.runtime.transcript import Token, Transcript, starts_word
from nemo2onnx.speech.clips import Clip
from nemo2onnx.speech.samples import SAMPLE_RATE, Resampler, as_floats

# Without an event, an utterance ends before a word that follows a pause or comes late, or failing that at a length.
PAUSE_SECONDS, LONG_SECONDS, MOST_TOKENS = 1.5, 30, 1000


@dataclass(frozen=True)
class Update:
    finished: list[Transcript]  # utterances that this packet ended. The stream does not keep them.
    partial: str  # the text so far of the one under way


class Stream:
    def __init__(
        self,
        recognizer: Recognizer,
        language: str,
        on_step: Callable[[float], None] | None = None,
        sample_rate: float = SAMPLE_RATE,
    ) -> None:
        """`on_step` is told the seconds that each step took."""
        self._ids, self._resampler = recognizer.model.piece_ids, Resampler(sample_rate)
        self._listener = listener(recognizer, language, on_step or (lambda seconds: None))
        self._tokens: list[Token] = []
        self._partial, self._is_finished = "", False

    def accept(self, samples: ArrayLike) -> Update:
        """Any number of mono samples at the stream's rate: floats from -1 to 1, or 16-bit integers."""
        if self._is_finished:
            raise UserError("This stream is finished. Start a new one.")
        return self._run(self._listener.push(self._resampler.push(as_floats(samples))))

    def finish(self) -> Update:
        """Let the last word out."""
        finished = []
        if not self._is_finished:
            if len(rest := self._resampler.finish()):
                finished += self._run(self._listener.push(rest)).finished
            finished += self._run(self._listener.finish()).finished
        self._is_finished = True
        return Update(finished + self._close(), "")

    def _run(self, heard: Iterable[tuple[float, str]]) -> Update:
        finished = []
        if tokens := [Token(piece, self._ids[piece], round(time, 2)) for time, piece in heard]:
            for token in tokens:
                finished += self._add(token)
            self._partial = Transcript(tuple(self._tokens)).text
        return Update(finished, self._partial)

    def _add(self, token: Token) -> list[Transcript]:
        finished, tokens = [], self._tokens
        is_late = tokens and (
            token.time - tokens[-1].time > PAUSE_SECONDS or token.time - tokens[0].time > LONG_SECONDS
        )
        if (is_late and starts_word(token.piece) and token.piece != "▁") or len(tokens) == MOST_TOKENS:
            finished = self._close()
        self._tokens.append(token)
        return finished + (self._close() if token.piece in END_OF_TURN or LANGUAGE_TAG.fullmatch(token.piece) else [])

    def _close(self) -> list[Transcript]:
        tokens, self._tokens = self._tokens, []
        return [Transcript(tuple(tokens))] if tokens else []


def transcribe_clip(recognizer: Recognizer, clip: Clip) -> str:
    """The text that `nemo2onnx transcribe` gives for it."""
    stream = Stream(recognizer, clip.language)
    return Transcript.joined(stream.accept(clip.samples).finished + stream.finish().finished).text
