"""Write a graph as a loadable file, streaming its weights from their stores."""

from pathlib import Path

from onnx import GraphProto, ModelProto, TensorProto

from nemo2onnx.core.errors import UserError
from nemo2onnx.core.files import link_or_copy
from nemo2onnx.export.graph.store import Weights

PROTOBUF_LIMIT = 2**31 - 1


def save_external(model: ModelProto, weights: Weights, path: Path, weights_name: str) -> None:
    """Write the graph alone, and link the one store that it refers to beside it."""
    renamed = ModelProto()
    renamed.CopyFrom(model)
    locations = [tensor.external_data[0] for tensor in renamed.graph.initializer if tensor.external_data]
    (store,) = {location.value for location in locations}
    for location in locations:
        location.value = weights_name
    path.write_bytes(renamed.SerializeToString())
    link_or_copy(weights.files[store], path.with_name(weights_name))


def save_whole(model: ModelProto, weights: Weights, path: Path) -> None:
    """Write one file. Protobuf takes fields in any order, so the weights go first and are never held in memory."""
    rest = ModelProto()
    rest.CopyFrom(model)
    rest.graph.ClearField("initializer")
    rest.graph.initializer.extend(tensor for tensor in model.graph.initializer if not tensor.external_data)
    pieces: list[bytes | memoryview] = []
    # What every tier holds comes first, in one order, so that their archives share compressed blocks.
    for tensor in sorted(model.graph.initializer, key=lambda tensor: (".position" in tensor.name, tensor.name)):
        if tensor.external_data:
            values = weights[tensor.name].reshape(-1).data.cast("B")
            head = TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type).SerializeToString()
            head += _field(TensorProto.RAW_DATA_FIELD_NUMBER, len(values))
            pieces += [_field(GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + len(values)) + head, values]
    pieces.append(rest.graph.SerializeToString())
    rest.ClearField("graph")
    pieces = [_field(ModelProto.GRAPH_FIELD_NUMBER, sum(map(len, pieces))), *pieces, rest.SerializeToString()]
    if sum(map(len, pieces)) > PROTOBUF_LIMIT:
        raise UserError(f"{path.name} would pass ONNX's limit of 2 GB a file. Choose a smaller precision.")
    with path.open("wb") as file:
        file.writelines(pieces)


def _field(number: int, length: int) -> bytes:
    """Return the tag and length that open a length-delimited protobuf field."""
    encoded = bytearray([number << 3 | 2])
    while length > 0x7F:
        encoded.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*encoded, length])
