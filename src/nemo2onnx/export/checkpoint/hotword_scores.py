"""The score of each piece for `bpe.vocab`, by which sherpa-onnx splits a hotword into tokens."""

from itertools import pairwise

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

# Steep enough that one early merge outweighs several later ones, and flat enough for float32 to tell late ones apart.
RANK_EXPONENT = 1.5
SCALE = 1000


def hotword_scores(tokenizer: bytes) -> list[float]:
    """Scores under which the best-scoring split of a word is nearly always the split that the model was trained on.

    sherpa-onnx takes the split with the highest sum, as a unigram tokenizer does. A BPE tokenizer's own scores are
    only the order of its merges, and their sum favours other splits, which the model never emits. So a BPE piece
    gets a gain for each merge that builds it: the earlier the merge, the larger.
    """
    proto = ModelProto.FromString(tokenizer)
    if proto.trainer_spec.model_type != TrainerSpec.BPE:
        return [entry.score for entry in proto.pieces]
    normal = [entry for entry in proto.pieces if entry.type == ModelProto.SentencePiece.NORMAL]
    ranks = {entry.piece: rank for rank, entry in enumerate(sorted(normal, key=lambda entry: -entry.score), 1)}
    gains = (sum(SCALE / rank**RANK_EXPONENT for rank in _merges(entry.piece, ranks)) for entry in proto.pieces)
    return [round(float(gain), 9) for gain in gains]


def _merges(piece: str, ranks: dict[str, int]) -> list[int]:
    """The ranks of the merges that BPE makes in a piece's characters."""
    parts, made = list(piece), []
    while piece in ranks and (
        options := [(ranks[a + b], place) for place, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]
    ):
        rank, place = min(options)
        parts[place : place + 2] = [parts[place] + parts[place + 1]]
        made.append(rank)
    return made
