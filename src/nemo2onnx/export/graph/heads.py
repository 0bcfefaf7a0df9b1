"""The predictor and the joint."""

from nemo2onnx.core.architecture import Architecture
from nemo2onnx.export.graph.builder import Builder


def predictor(g: Builder, model: Architecture, token: str, hidden: str, cell: str) -> tuple[str, str, str]:
    """Map a token [batch, 1] and LSTM states [layers, batch, width] to a prediction [batch, 1, width] and new states.

    It is written as matrix products, not ONNX's LSTM, so that it is quantized like every other layer.
    """
    x = g.op("Gather", g.weight("predictor.embedding.weight"), g.transpose(token, 1, 0))
    hiddens, cells = (g.split(state, model.predictor_layers, axis=0) for state in (hidden, cell))
    for layer in range(model.predictor_layers):
        name = f"predictor.{layer}"
        gates = g.op("Add", g.linear(x, f"{name}.input"), g.linear(hiddens[layer], f"{name}.state"))
        write, keep, candidate, read = g.split(gates, 4, axis=2)
        kept = g.op("Mul", g.op("Sigmoid", keep), cells[layer])
        cells[layer] = g.op("Add", kept, g.op("Mul", g.op("Sigmoid", write), g.op("Tanh", candidate)))
        x = hiddens[layer] = g.op("Mul", g.op("Sigmoid", read), g.op("Tanh", cells[layer]))
    return g.transpose(x, 1, 0, 2), g.op("Concat", *hiddens, axis=0), g.op("Concat", *cells, axis=0)


def joint(g: Builder, model: Architecture, frames: str, predictions: str) -> str:
    """Map [batch, frames, width] and [batch, tokens, width] to logits [batch, frames, tokens, logits]."""
    from_frames = g.unsqueeze(g.linear(frames, "joint.frame"), 2)
    from_predictions = g.unsqueeze(g.linear(predictions, "joint.prediction"), 1)
    hidden = g.op("Relu", g.op("Add", from_frames, from_predictions))
    shared = g.op("MatMul", hidden, g.weight("joint.shared"))
    if model.durations:
        shared = g.op("Mul", shared, g.constant([1] * (model.blank + 1) + [0] * model.durations))
    return g.op("Add", g.linear(hidden, "joint.out"), shared)
