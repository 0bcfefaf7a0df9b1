"""Turn one stream of speech, which arrives in packets of samples, into utterances."""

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

# If the model marks no end, an utterance ends before a word that follows a pause or makes it too long. Failing that, it
# ends at the limit on tokens.
PAUSE_SECONDS = 1.5
LONG_SECONDS = 30
MOST_TOKENS = 1000


@dataclass(frozen=True)
class Update:
    finished: list[Transcript]  # This packet ended these utterances. The stream does not keep them.
    partial: str  # This is the text so far of the unfinished utterance.


class Stream:
    def __init__(
        self,
        recognizer: Recognizer,
        language: str,
        on_step: Callable[[float], None] | None = None,
        sample_rate: float = SAMPLE_RATE,
    ) -> None:
        """Start a stream. `on_step` is called with each step's time in seconds."""
        self._ids = recognizer.model.piece_ids
        self._resampler = Resampler(sample_rate)
        self._listener = listener(recognizer, language, on_step or (lambda seconds: None))
        self._tokens: list[Token] = []
        self._partial = ""
        self._is_finished = False

    def accept(self, samples: ArrayLike) -> Update:
        """Take any number of mono samples at the stream's rate: floats from -1 to 1, or 16-bit integers."""
        if self._is_finished:
            raise UserError("This stream is finished. Start a new one.")
        return self._run(self._listener.push(self._resampler.push(as_floats(samples))))

    def finish(self) -> Update:
        """End the stream, and return its last utterances."""
        finished = []
        if not self._is_finished:
            if len(rest := self._resampler.finish()):
                finished += self._run(self._listener.push(rest)).finished
            finished += self._run(self._listener.finish()).finished
        self._is_finished = True
        return Update(finished + self._end_utterance(), "")

    def _run(self, heard: Iterable[tuple[float, str]]) -> Update:
        finished = []
        if tokens := [Token(piece, self._ids[piece], round(time, 2)) for time, piece in heard]:
            for token in tokens:
                finished += self._add(token)
            self._partial = Transcript(tuple(self._tokens)).text
        return Update(finished, self._partial)

    def _add(self, token: Token) -> list[Transcript]:
        finished = []
        tokens = self._tokens
        is_late = tokens and (
            token.time - tokens[-1].time > PAUSE_SECONDS or token.time - tokens[0].time > LONG_SECONDS
        )
        if (is_late and starts_word(token.piece) and token.piece != "▁") or len(tokens) == MOST_TOKENS:
            finished = self._end_utterance()
        self._tokens.append(token)
        if token.piece in END_OF_TURN or LANGUAGE_TAG.fullmatch(token.piece):
            finished += self._end_utterance()
        return finished

    def _end_utterance(self) -> list[Transcript]:
        tokens = self._tokens
        self._tokens = []
        return [Transcript(tuple(tokens))] if tokens else []


def transcribe_clip(recognizer: Recognizer, clip: Clip) -> str:
    """Return the text that `nemo2onnx transcribe` would give for `clip`."""
    stream = Stream(recognizer, clip.language)
    return Transcript.joined(stream.accept(clip.samples).finished + stream.finish().finished).text
