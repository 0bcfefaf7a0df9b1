"""SentencePiece tokenizers trained on generated text, as the three files that a .nemo holds."""

import io
import random
from collections.abc import Sequence

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

SPECIAL_PIECES = {"unified": (), "eou": ("<EOU>", "<EOB>"), "nemotron": ()}
# The real vocabulary has this many language tags. Small vocabularies keep the first few, which the stand-in speaks.
TAGGED_LOCALES = (
    *("en-US", "de-DE", "es-ES", "hi-IN", "ru-RU", "ar-AR", "bg-BG", "cs-CZ", "da-DK", "el-GR", "en-GB", "es-US"),
    *("et-EE", "fi-FI", "fr-CA", "fr-FR", "he-IL", "hr-HR", "hu-HU", "it-IT", "ja-JP", "ko-KR", "lt-LT", "lv-LV"),
    *("nb-NO", "nl-NL", "nn-NO", "pl-PL", "pt-BR", "pt-PT", "ro-RO", "sk-SK", "sl-SI", "sv-SE", "th-TH", "tr-TR"),
    *("uk-UA", "vi-VN", "zh-CN"),
)


def invented_words(pieces: int) -> list[str]:
    """Return pronounceable nonsense, varied enough to fill a vocabulary of so many pieces."""
    rng = random.Random(0)
    onsets = [*"bcdfghjklmnpqrstvwxyz", "ch", "sh", "st", "th", ""]
    codas = [*"dlnrst", "", "", ""]

    def syllable() -> str:
        return rng.choice(onsets) + rng.choice("aeiou") + rng.choice(codas)

    return ["".join(syllable() for _ in range(rng.randint(1, 3))) for _ in range(max(6000, 2 * pieces))]


def train_tokenizer(family: str, words: Sequence[str], size: int) -> bytes:
    """Return a serialised BPE model of `size` pieces. Special pieces come last, and language tags are scattered."""
    specials = SPECIAL_PIECES[family]
    locales = sorted(TAGGED_LOCALES[: size // 8]) if family == "nemotron" else []
    trained = io.BytesIO()
    # Training from memory keeps file paths out of the proto, which also records the thread count.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(words),
        model_writer=trained,
        model_type="bpe",
        vocab_size=size - len(specials) - len(locales),
        character_coverage=1.0,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    proto = ModelProto.FromString(trained.getvalue())
    for index, locale in enumerate(locales):
        proto.pieces.insert(1 + index * size // len(locales), ModelProto.SentencePiece(piece=f"<{locale}>", score=0.0))
    for piece in specials:
        proto.pieces.add(piece=piece, score=0.0, type=ModelProto.SentencePiece.USER_DEFINED)
    return bytes(proto.SerializeToString(deterministic=True))


def scored_pieces(tokenizer: bytes) -> dict[str, float]:
    """Return each piece with its score, in the order of the ids."""
    return {entry.piece: entry.score for entry in ModelProto.FromString(tokenizer).pieces}


def tokenizer_files(tokenizer: bytes) -> dict[str, tuple[str, bytes]]:
    """Return a file name and content for each key of the config's `tokenizer` section that names a file."""
    pieces = scored_pieces(tokenizer)
    # NeMo's vocab.txt is in WordPiece notation and leaves <unk> out, so its line numbers are not token ids.
    word_pieces = [(piece[1:] or piece) if piece.startswith("▁") else f"##{piece}" for piece in list(pieces)[1:]]
    scores = [f"{piece}\t{score:g}" for piece, score in pieces.items()]
    return {
        "model_path": ("tokenizer.model", tokenizer),
        "vocab_path": ("vocab.txt", "\n".join([*word_pieces, ""]).encode()),
        "spe_tokenizer_vocab": ("tokenizer.vocab", "\n".join([*scores, ""]).encode()),
    }
