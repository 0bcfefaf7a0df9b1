"""Write a transcript as SRT or WebVTT."""

import html
import re

from nemo2onnx.runtime.cues import cues
from nemo2onnx.runtime.transcript import Transcript

# SRT has no escapes, and players act on <i>, {\an8}, \N, &amp; and -->. An invisible word joiner disables each.
_SRT_MARKUP = re.compile(r"<(?=.*>)|\{(?=.*\})|\\|&(?=#?\w+;)|--(?=>)", re.DOTALL)


def subtitles(heard: Transcript | list[Transcript], vtt: bool) -> str:
    """Return the text of a subtitle file.

    With a transcript for each channel, cues name their channel and may overlap.
    """
    labelled = {"": heard} if isinstance(heard, Transcript) else {f"[{n}] ": each for n, each in enumerate(heard)}
    found = sorted(
        ((label, cue) for label, each in labelled.items() for cue in cues(each)), key=lambda pair: pair[1].start
    )
    blocks = ["WEBVTT\n\n"] if vtt else []
    for number, (label, cue) in enumerate(found, 1):
        times = f"{_clock(cue.start, vtt)} --> {_clock(cue.end, vtt)}"
        text = label + "\n".join(cue.lines)
        text = html.escape(text, quote=False) if vtt else _SRT_MARKUP.sub("\\g<0>\u2060", text)
        blocks.append(f"{times}\n{text}\n\n" if vtt else f"{number}\n{times}\n{text}\n\n")
    return "".join(blocks)


def _clock(seconds: float, vtt: bool) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{'.' if vtt else ','}{milliseconds:03}"
