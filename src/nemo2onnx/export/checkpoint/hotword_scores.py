"""Score each piece for `bpe.vocab`, which sherpa-onnx uses to split a hotword into tokens."""

from itertools import pairwise

from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

# With this exponent, one early merge outweighs several later ones, and float32 can still tell late ones apart.
RANK_EXPONENT = 1.5
SCALE = 1000


def hotword_scores(tokenizer: bytes) -> list[float]:
    """Return scores under which a word's best-scoring split is nearly always the one that the model was trained on.

    sherpa-onnx takes the split with the highest sum, as a unigram tokenizer does. A BPE tokenizer's own scores are
    only the order of its merges, and their sum favours other splits, which the model never emits. So a BPE piece
    gets a gain for each merge that builds it: the earlier the merge, the larger.
    """
    proto = ModelProto.FromString(tokenizer)
    if proto.trainer_spec.model_type != TrainerSpec.BPE:
        return [entry.score for entry in proto.pieces]
    normal = [entry for entry in proto.pieces if entry.type == ModelProto.SentencePiece.NORMAL]
    ranks = {entry.piece: rank for rank, entry in enumerate(sorted(normal, key=lambda entry: -entry.score), 1)}
    gains = (sum(SCALE / rank**RANK_EXPONENT for rank in _merge_ranks(entry.piece, ranks)) for entry in proto.pieces)
    return [round(float(gain), 9) for gain in gains]


def _merge_ranks(piece: str, ranks: dict[str, int]) -> list[int]:
    """Return the ranks of the merges by which BPE builds a piece from its characters."""
    parts = list(piece)
    merge_ranks = []
    while piece in ranks and (
        options := [(ranks[a + b], place) for place, (a, b) in enumerate(pairwise(parts)) if a + b in ranks]
    ):
        rank, place = min(options)
        parts[place : place + 2] = [parts[place] + parts[place + 1]]
        merge_ranks.append(rank)
    return merge_ranks
