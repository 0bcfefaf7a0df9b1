"""Turn a tokenizer's pieces into text. Each archive's example holds a copy, so this uses only the standard library."""

import codecs
import re
from collections.abc import Iterable, Iterator

# Tokenizers do not mark their control pieces, but only those are a name in brackets: <pad>, <|en|>, <de-DE>, [SEP].
CONTROL_PIECE = re.compile(r"( ?)[<\[][|/]?(\w[^<>\[\]]*?)\|?[>\]]")


def spelled(pieces: Iterable[str]) -> Iterator[str]:
    """Yield the text that each piece adds."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    for piece in pieces:
        data = piece.replace("\u2581", " ").encode()
        if control := CONTROL_PIECE.fullmatch(data.decode()):
            space, name = control.groups()
            if re.fullmatch("0x[0-9A-F]{2}", name):  # This is one byte of a character that the tokenizer lacks.
                data = bytes.fromhex(name[2:])
            else:  # An unknown letter leaves a mark, and the end of a turn ends a word.
                data = (space + {"UNK": "\u2047", "EOU": " ", "EOB": " "}.get(name.upper(), "")).encode()
        yield decoder.decode(data)


def spoken_text(pieces: Iterable[str]) -> str:
    return " ".join("".join(spelled(pieces)).split())
