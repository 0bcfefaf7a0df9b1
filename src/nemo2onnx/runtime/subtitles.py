"""A transcript as SRT or WebVTT."""

import html
import re
from collections.abc import Iterator

from nemo2onnx.runtime.transcript import KANA_AND_HAN, Transcript, Word

LONGEST_SECONDS, MOST_CHARACTERS, PAUSE_SECONDS = 6, 84, 1.2
LINGER_SECONDS = 0.6  # a word's end is that of its last token, which is too soon to take it off the screen


def subtitles(transcript: Transcript, vtt: bool) -> str:
    cues, blocks = list(_cues(transcript.words)), ["WEBVTT\n\n"] if vtt else []
    for number, cue in enumerate(cues, 1):
        end = cue[-1].end + LINGER_SECONDS
        end = min(end, cues[number][0].start) if number < len(cues) else end
        text = re.sub(f"(?<=[^\x00-\x7f]) (?={KANA_AND_HAN})", "", " ".join(word.text for word in cue))
        times = f"{_clock(cue[0].start, vtt)} --> {_clock(end, vtt)}"
        blocks.append(f"{times}\n{html.escape(text, quote=False)}\n\n" if vtt else f"{number}\n{times}\n{text}\n\n")
    return "".join(blocks)


def _cues(words: list[Word]) -> Iterator[list[Word]]:
    cue: list[Word] = []
    for word in words:
        if (
            cue
            and word.start > cue[0].start
            and (
                word.start - cue[-1].end > PAUSE_SECONDS
                or word.end - cue[0].start > LONGEST_SECONDS
                or sum(len(w.text) + 1 for w in cue) + len(word.text) > MOST_CHARACTERS
                or cue[-1].text.endswith((".", "?", "!", "。"))
            )
        ):
            yield cue
            cue = []
        cue.append(word)
    if cue:
        yield cue


def _clock(seconds: float, vtt: bool) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{'.' if vtt else ','}{milliseconds:03}"
