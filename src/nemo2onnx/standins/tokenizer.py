"""SentencePiece tokenizers trained on generated text, as the three files that a .nemo holds."""

import io
import random
from collections.abc import Sequence

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

SPECIAL_PIECES = {"unified": (), "eou": ("<EOU>", "<EOB>")}


def invented_words(count: int = 6000) -> list[str]:
    """Pronounceable nonsense, varied enough to fill a full-size vocabulary."""
    rng = random.Random(0)
    onsets = [*"bcdfghjklmnpqrstvwxyz", "ch", "sh", "st", "th", ""]
    codas = [*"dlnrst", "", "", ""]

    def syllable() -> str:
        return rng.choice(onsets) + rng.choice("aeiou") + rng.choice(codas)

    return ["".join(syllable() for _ in range(rng.randint(1, 3))) for _ in range(count)]


def train_tokenizer(family: str, words: Sequence[str], size: int) -> bytes:
    """A serialised BPE model of `size` pieces, the family's special pieces being the last of them."""
    specials = SPECIAL_PIECES[family]
    trained = io.BytesIO()
    # Training from memory keeps file paths out of the proto, which also records the thread count.
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(words),
        model_writer=trained,
        model_type="bpe",
        vocab_size=size - len(specials),
        character_coverage=1.0,
        bos_id=-1,
        eos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    proto = ModelProto.FromString(trained.getvalue())
    for piece in specials:
        proto.pieces.add(piece=piece, score=0.0, type=ModelProto.SentencePiece.USER_DEFINED)
    return bytes(proto.SerializeToString(deterministic=True))


def scored_pieces(tokenizer: bytes) -> dict[str, float]:
    """Each piece with its score, in the order of the ids."""
    return {entry.piece: entry.score for entry in ModelProto.FromString(tokenizer).pieces}


def tokenizer_files(tokenizer: bytes) -> dict[str, tuple[str, bytes]]:
    """File name and content for each key of the config's `tokenizer` section that names a file."""
    pieces = scored_pieces(tokenizer)
    # NeMo's vocab.txt is in WordPiece notation and leaves <unk> out, so its line numbers are not token ids.
    word_pieces = [(piece[1:] or piece) if piece.startswith("▁") else f"##{piece}" for piece in list(pieces)[1:]]
    scores = [f"{piece}\t{score:g}" for piece, score in pieces.items()]
    return {
        "model_path": ("tokenizer.model", tokenizer),
        "vocab_path": ("vocab.txt", "\n".join([*word_pieces, ""]).encode()),
        "spe_tokenizer_vocab": ("tokenizer.vocab", "\n".join([*scores, ""]).encode()),
    }
